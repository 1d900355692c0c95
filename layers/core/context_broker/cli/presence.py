"""How processes on one machine find the broker of a data directory, and tell it that they use it.

Both rest on file locks, which the system drops when a process dies. So a killed broker's address
is never believed, and a killed client never keeps a broker running.
"""

import json
import os
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import IO, NamedTuple

from context_broker.cli.hooks.connection import try_lock

# The broker locks it for as long as it lives, and it is empty while the broker starts or stops.
ADDRESS_FILE = "address.json"
# Every client holds a shared lock on it.
CLIENTS_FILE = "clients.lock"
POLL_SECONDS = 0.05
# Someone who only looks holds the lock for an instant.
CLAIM_TRIES = 5


class Address(NamedTuple):
    url: str
    pid: int
    on_demand: bool


class Sighting(NamedTuple):
    is_alive: bool
    address: Address | None

    @property
    def url(self) -> str | None:
        return self.address.url if self.is_alive and self.address else None

    @property
    def has_crashed(self) -> bool:
        return not self.is_alive and self.address is not None


def look(data_dir: Path) -> Sighting:
    try:
        with (data_dir / ADDRESS_FILE).open("rb") as file:
            is_alive, note = not try_lock(file, shared=True), file.read()
    except OSError:
        return Sighting(False, None)
    try:
        return Sighting(is_alive, Address(**json.loads(note)))
    except (ValueError, TypeError):
        return Sighting(is_alive, None)


def claim(data_dir: Path) -> IO[bytes] | None:
    """The address file, locked and emptied, unless a broker has it. Closing it gives it up."""
    file = _open(data_dir, ADDRESS_FILE)
    for _ in range(CLAIM_TRIES):
        if try_lock(file, shared=False):
            file.truncate(0)
            return file
        time.sleep(POLL_SECONDS)
    file.close()
    return None


class Presence:
    """The broker's side. With DATABASE_URL it may share the directory, or be unable to write it."""

    def __init__(self, data_dir: Path, claimed: IO[bytes] | None = None) -> None:
        self._data_dir = data_dir
        self._file = claimed
        self._claim()

    def announce(self, url: str, *, on_demand: bool) -> None:
        self._claim()
        if self._file:
            self._file.write(json.dumps(Address(url, os.getpid(), on_demand)._asdict()).encode())

    def withdraw(self) -> None:
        if self._file:
            self._file.truncate(0)

    def close(self) -> None:
        if self._file:
            self._file.close()

    def withdraw_when_unused(self, seconds: float) -> None:
        """Returns once no client has been seen for that long."""
        last_seen = time.monotonic()
        while True:
            with _open(self._data_dir, CLIENTS_FILE) as clients:
                if not try_lock(clients, shared=False):
                    last_seen = time.monotonic()
                elif time.monotonic() - last_seen >= seconds:
                    self.withdraw()  # Under the lock, so that no newcomer is given the address.
                    return
            time.sleep(4 * POLL_SECONDS)

    def _claim(self) -> None:
        with suppress(OSError):
            self._file = self._file or claim(self._data_dir)


@contextmanager
def attending(data_dir: Path) -> Iterator[None]:
    """While inside, a broker that was started on demand stays up."""
    with _open(data_dir, CLIENTS_FILE) as clients:
        while not try_lock(clients, shared=True):
            time.sleep(POLL_SECONDS)
        yield


def _open(data_dir: Path, name: str) -> IO[bytes]:
    data_dir.mkdir(mode=0o700, parents=True, exist_ok=True)
    return (data_dir / name).open("ab", buffering=0)
