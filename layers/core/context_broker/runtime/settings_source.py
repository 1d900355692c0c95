"""The file that a broker on one machine takes its settings from."""

import threading
import time
from collections.abc import Callable
from pathlib import Path

from context_broker.core.errors import InvalidSettings

DEFAULT_SETTINGS_FILE = Path("config.yml")
# An editor empties a file before it writes it. That is not a return to the defaults.
REWRITE_SECONDS = 1.0


class SettingsFile:
    """Reads the file again only when it has changed."""

    def __init__(self, path: Path | None) -> None:
        """With no path, the default file is used from whenever it appears."""
        self._path = path or DEFAULT_SETTINGS_FILE.resolve()
        self._optional = path is None
        self._seen: tuple[int, int, int] | None = None
        self._content = b""
        self._empty_since: float | None = None
        self._writing = threading.Lock()

    def __call__(self) -> bytes:
        if self._optional and not self._content and not self._path.exists():
            return b""
        try:
            stat = self._path.stat()
            version = stat.st_mtime_ns, stat.st_size, stat.st_ino
            # A second write within the clock's resolution would look like the first.
            fresh = abs(time.time() - stat.st_mtime) < REWRITE_SECONDS
            if version != self._seen:
                if content := self._path.read_bytes():
                    self._seen, self._content = None if fresh else version, content
                    self._empty_since = None
                else:  # By our own clock: a file may be empty before its time has changed.
                    self._empty_since = since = self._empty_since or time.monotonic()
                    if time.monotonic() - since >= REWRITE_SECONDS:
                        self._seen, self._content, self._empty_since = version, b"", None
        except OSError as error:
            raise InvalidSettings(f"Cannot read {self._path}: {error.strerror}.") from None
        return self._content

    def rewrite(self, edit: Callable[[bytes], bytes]) -> None:
        with self._writing:
            try:
                self._path.write_bytes(edit(self()))
            except OSError as error:
                raise InvalidSettings(f"Cannot write {self._path}: {error.strerror}.") from None
