"""From a file's bytes, or from text, to its sections."""

import re
from typing import NamedTuple

from context_broker.core.text import clean

_HEADING = re.compile(r"^#{1,6} +(.*)\n?", re.M)


class Section(NamedTuple):
    # With those above it, as "Leave > Part-timers". Empty before the first.
    heading: str
    # From 1, in a format that has pages. A section that runs on is one for each page.
    page: int | None
    text: str


class Parsed(NamedTuple):
    format: str
    sections: list[Section]
    pages: int | None = None
    warnings: tuple[str, ...] = ()


def parse(name: str, given: bytes | str) -> Parsed:
    """Raises InvalidInput, with the cause."""
    first, *rest = _HEADING.split(clean(given if isinstance(given, str) else given.decode()))
    pairs = [("", first), *zip(rest[::2], rest[1::2], strict=True)]
    return Parsed("markdown", [Section(heading, None, text) for heading, text in pairs])
