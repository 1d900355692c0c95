"""A document's text under its headings, whatever format it came in."""

import re
import unicodedata
from collections.abc import Iterable
from typing import NamedTuple

from context_broker.core import limits
from context_broker.core.errors import TooLarge
from context_broker.core.text import one_line

# Of a heading with those above it, which is stored with each of its passages.
PATH_CHARS = 200
# Controls, soft hyphens, byte-order marks, and PDFium's mark for a word broken over two lines.
UNSEEN = re.compile("[\x00-\x08\x0e-\x1f\x7f-\x9f\xad\u200b\ud800-\udfff\ufeff\ufffe\uffff]")
_COLOUR = re.compile(r"\x1b\[[\d;]*m")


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


class Block(NamedTuple):
    """Text after a heading. With no title, it goes on under the last one."""

    level: int
    title: str
    text: str
    page: int | None = None


def tidy(text: str) -> str:
    """The same, whichever system or editor saved it."""
    lines = UNSEEN.sub("", _COLOUR.sub("", text).replace("\xa0", " ")).splitlines()
    return unicodedata.normalize("NFC", "\n".join(map(str.rstrip, lines)))


def require_short(size: int) -> None:
    if size > limits.DOCUMENT_BYTES:
        raise TooLarge(f"has over {limits.DOCUMENT_BYTES:,} bytes of text. Split it.")


def sections(blocks: Iterable[Block]) -> list[Section]:
    """A heading that has nothing under it, or is too long for a path, is kept as text."""
    found: list[Section] = []
    above: dict[int, str] = {}
    path, size, bare = "", 0, list[Section]()
    for level, title, text, page in blocks:
        if len(title := one_line(title)) > PATH_CHARS:
            title, text = "", f"{title}\n{text}"
        if title:
            if level <= max(above, default=0):
                found += bare
            above = {depth: each for depth, each in above.items() if depth < level} | {level: title}
            if len(path := " > ".join(above.values())) > PATH_CHARS:
                path = "…" + path[1 - PATH_CHARS :]
            bare = [Section(path, page, title)]
        if text := text.strip():
            require_short(size := size + len(text.encode()))
            found.append(Section(path, page, text))
            bare = []
    return found + bare
