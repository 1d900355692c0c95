"""Whether the user has excluded the place where a session works, or a path in it."""

from __future__ import annotations

import json
import os
import re

from context_broker.transfer.sessions.repository import name_of

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Iterable, Iterator

# What ends a path in a command.
_SEPARATORS = r"""[\s"'`;|&<>()=,:]+"""
_QUOTED = r""""([^"\n]+)"|'([^'\n]+)'|((?:\\ |\S)+)"""


def as_pattern(given: str) -> str:
    """A pattern that means the same in any folder."""
    given = given.strip().removeprefix("**/")
    if given.startswith(("~", "/", "./", "../")) or given in (".", ".."):
        given = os.path.abspath(os.path.expanduser(given))
    return given.removesuffix("/**").rstrip("/") or "/*"


class Exclusions:
    """A pattern is a project, a whole path, or a name or path in any folder. It may have `*`."""

    def __init__(self, patterns: Iterable[str] = ()) -> None:
        self._folders: dict[str, bool] = {}
        self._pattern = None
        if patterns := list(patterns):
            patterns += [os.path.realpath(each) for each in patterns if each.startswith("/")]
            self._pattern = re.compile("|".join(map(_expression, patterns)), re.I)

    def has_folder(self, folder: str) -> bool:
        if self._pattern and folder not in self._folders:
            self._folders[folder] = self._has(folder, os.path.realpath(folder), name_of(folder))
        return self._folders.get(folder, False)

    def named_in(self, arguments: object, folder: str | None) -> bool:
        """Whether any word of a call's arguments is such a path."""
        if not self._pattern:
            return False
        words = {word for text in strings(arguments) for word in _words(text) if word}
        paths = (os.path.join(folder or "/", _expanded(word)) for word in words)
        return self._has(*map(os.path.normpath, paths))

    def _has(self, *paths: str) -> bool:
        assert self._pattern
        return any(self._pattern.search(path.replace("\\", "/")) for path in paths)


def _expression(pattern: str) -> str:
    pieces = {r"\*\*/": "(?:.*/)?", r"\*\*": ".*", r"\*": "[^/]*", r"\?": "[^/]"}
    glob = re.sub("|".join(map(re.escape, pieces)), lambda m: pieces[m[0]], re.escape(pattern))
    return f"{'^' if pattern.startswith('/') else '(?:^|/)'}{glob}(?:/|$)"


def _expanded(word: str) -> str:
    home = re.sub(r"^\$(?:HOME\b|{HOME})", "~", word)
    return os.path.expanduser(home) if home == "~" or home.startswith("~/") else word


def _words(text: str) -> Iterator[str]:
    """A path may have spaces if it is a whole value, a whole line, or is quoted."""
    yield from re.split(_SEPARATORS, text)
    yield from (line.rpartition("File: ")[2] for line in text.splitlines())
    yield from ("".join(groups).replace("\\ ", " ") for groups in re.findall(_QUOTED, text))


def strings(value: object) -> Iterator[str]:
    if isinstance(value, dict | list):
        for each in value.values() if isinstance(value, dict) else value:
            yield from strings(each)
    elif isinstance(value, str):
        try:
            decoded = json.loads(value) if value.startswith("{") else None
        except ValueError:
            decoded = None
        yield from strings(decoded) if decoded else [value]
