"""Settings that follow their source, and stay at the last good version when it goes bad."""

import logging
import threading
from collections.abc import Callable, Iterable, Mapping
from contextlib import suppress
from typing import Any

from context_broker.core.errors import InvalidInput, InvalidSettings
from context_broker.core.settings import BaseSettings
from context_broker.core.settings_file import with_changes

log = logging.getLogger(__name__)

# Replaces the source with what a function makes of its newest version.
Rewrite = Callable[[Callable[[bytes], bytes]], None]


class LiveSettings:
    def __init__(
        self,
        read: Callable[[], bytes],
        load: Callable[[bytes], tuple[BaseSettings, list[str]]],
        rewrite: Rewrite,
        earlier: Iterable[bytes] = (),
    ) -> None:
        """`read` is called on every use, so it must be cheap.

        Bad settings raise here, unless one of the `earlier` versions, newest first, is good.
        """
        self._read = read
        self._load = load
        self._rewrite = rewrite
        self._lock = threading.Lock()
        self.warnings: list[str] = []
        self.problem: str | None = None
        self._source: bytes | None = read()
        try:
            self._settings = self._adopt(self._source)
        except InvalidSettings as error:
            for source in earlier:
                with suppress(InvalidSettings):
                    self._settings = self._adopt(source)
                    self._keep_last_good(error)
                    return
            raise

    def current(self) -> BaseSettings:
        with self._lock:
            source = None
            try:
                if (source := self._read()) != self._source:
                    self._reload(source)
            except InvalidSettings as error:
                self._keep_last_good(error)
            self._source = source
            return self._settings

    def change(self, changes: Mapping[str, Any]) -> None:
        """Write some fields into the source, if the settings are valid with them."""

        def checked(source: bytes) -> bytes:
            try:
                self._load(source)
                self._load(new := with_changes(source, changes))
            except InvalidSettings as error:
                raise InvalidInput(f"Nothing was changed: {error}") from None
            return new

        self._rewrite(checked)

    def _reload(self, source: bytes) -> None:
        before, self._settings = self._settings, self._adopt(source)
        self.problem = None
        log.info("Reloaded the settings.")
        for name in before.read_at_start:
            if getattr(self._settings, name) != getattr(before, name):
                self.warnings.append(f"The change to `{name}` takes effect at the next start.")
                log.warning(self.warnings[-1])

    def _adopt(self, source: bytes) -> BaseSettings:
        settings, warnings = self._load(source)
        logging.getLogger("context_broker").setLevel(settings.log_level)
        self.warnings = warnings
        for warning in warnings:
            log.warning(warning)
        return settings

    def _keep_last_good(self, error: InvalidSettings) -> None:
        problem = (
            f"The last good settings are still in use, because the new ones are not valid: {error}"
        )
        if problem != self.problem:
            log.error(problem)
        self.problem = problem
