"""Changing another program's settings file, and leaving the rest of it as it was."""

import codecs
import json
import os
import re
import stat
import tomllib
from collections.abc import Iterator, MutableMapping
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

import tomlkit
from tomlkit.exceptions import TOMLKitError

from context_broker.core.errors import InvalidInput

Table = MutableMapping[str, Any]


class SettingsFile:
    """JSON or TOML. `changes` says what was done to `root`, and nothing is written without one."""

    def __init__(self, path: Path) -> None:
        self.path, self.changes = path, list[str]()
        self._is_toml = path.suffix == ".toml"
        with self._explaining("read"):
            self._bytes = path.read_bytes() if path.exists() else b""
            self._text = text = self._bytes.decode("utf-8-sig")
            root = tomlkit.parse(text) if self._is_toml else json.loads(text.strip() or "{}")
            self.root: Table = self._expect(root, dict, "it")

    def table(self, name: str) -> Table:
        """An empty one, if the file has none."""
        table: Table = self._expect(self.root.get(name, {}), dict, f"`{name}`")
        return table

    def list_in(self, table: Table, name: str) -> list[Any]:
        return list(self._expect(table.get(name, []), list, f"`{name}`"))

    def put(self, table: str, name: str, value: Any) -> None:
        if self._is_toml:
            # Among dotted keys, tomlkit would add a header that takes the later keys for its own.
            text = tomlkit.dumps(self.root)
            text += ("\n" if text else "") + tomlkit.dumps({table: {name: value}})
            with suppress(tomllib.TOMLDecodeError):  # An inline table cannot be added to so.
                tomllib.loads(text)
                self.root = tomlkit.parse(text)
                return
        self.root.setdefault(table, {})[name] = value

    def remove(self, table: str, name: str) -> None:
        text = tomlkit.dumps(self.root) if self._is_toml else ""
        del self.root[table][name]
        if not self.root.get(table):
            self.root.pop(table, None)
        # tomlkit takes the comments after a table to be part of it, and they are the user's.
        ours = rf"(?:^\r?\n)?^\[{re.escape(f'{table}.{name}')}(?:\.\w+)?\]\r?\n(?:\w.*\n)*"
        cut = re.sub(ours, "", text, flags=re.M)
        with suppress(tomllib.TOMLDecodeError):
            if text and tomllib.loads(cut) == tomllib.loads(tomlkit.dumps(self.root)):
                self.root = tomlkit.parse(cut)

    def save(self) -> None:
        """A link stays a link, and the file is whole at every moment."""
        if not self.changes:
            return
        with self._explaining("written"):
            text = self._toml() if self._is_toml else self._json()
            if text.strip() in ("", "{}") and not self.path.is_symlink():
                self.path.unlink(missing_ok=True)
                return
            mark = codecs.BOM_UTF8 if self._bytes.startswith(codecs.BOM_UTF8) else b""
            write_whole(self.path.resolve(), mark + text.encode(errors="backslashreplace"))

    def require_writable(self) -> None:
        target = self.path.resolve()
        folder = next(each for each in target.parents if each.exists())
        places = [folder, target] if target.exists() else [folder]
        if self.changes and not all(os.access(each, os.W_OK) for each in places):
            raise InvalidInput(f"{self.path} is read-only. Nothing was changed.")

    def _toml(self) -> str:
        """Without the empty line that a table leaves when it is taken from the end."""
        text = tomlkit.dumps(self.root)
        if self._text.count("\r\n") == self._text.count("\n") > 0:
            text = re.sub(r"\r?\n", "\r\n", text)
        return re.sub(r"(\r?\n)\s+\Z", r"\1", text)

    def _json(self) -> str:
        indent = found[1] if (found := re.search(r"\n([ \t]+)", self._text)) else "  "
        text = json.dumps(self.root, indent=indent, ensure_ascii=False)
        text += "\n" if self._text.endswith("\n") or not self._text else ""
        return text.replace("\n", "\r\n") if "\r\n" in self._text else text

    def _expect(self, value: Any, kind: type, what: str) -> Any:
        if not isinstance(value, kind):
            shape = "a list" if kind is list else "a table" if self._is_toml else "an object"
            raise InvalidInput(f"In {self.path}, {what} is not {shape}. Nothing was changed.")
        return value

    @contextmanager
    def _explaining(self, done: str) -> Iterator[None]:
        try:
            yield
        except (OSError, ValueError, TOMLKitError) as error:
            cause = error.strerror if isinstance(error, OSError) else error
            raise InvalidInput(f"{self.path} cannot be {done}: {cause}.") from None


def write_whole(path: Path, content: bytes) -> None:
    """A new file is its owner's alone."""
    path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
    draft = path.with_name(f"{path.name}.{os.getpid()}.part")
    try:
        draft.touch(0o600)
        draft.write_bytes(content)
        if path.exists():
            draft.chmod(stat.S_IMODE(path.stat().st_mode))
        draft.replace(path)
    finally:
        draft.unlink(missing_ok=True)
