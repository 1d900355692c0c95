"""Storing what is new in a session's file. The file is the queue: only a place in it is kept."""

from __future__ import annotations

import json
import os
import time
import zlib

from context_broker.cli.hooks.connection import Connection, Refused, try_lock
from context_broker.transfer.sessions import READERS
from context_broker.transfer.sessions.places import Exclusions
from context_broker.transfer.sessions.repository import claim_of

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Iterator
    from typing import BinaryIO

    from context_broker.core.text import Json
    from context_broker.transfer.sessions.reader import Entry, Reader

LOG_FILE, LOG_BYTES = "hooks.log", 100_000
# A batch ends at either of these. With one more step, it still fits Lambda's 6 MB.
BATCH_MESSAGES, BATCH_BYTES = 200, 1_000_000
# The agent of a file that has not changed for this long was closed, or killed.
ABANDONED_SECONDS = 3_600
LOCK_POLL_SECONDS = 0.02
# A checksum of so many bytes before the place tells whether the file is still the same.
ENDING_BYTES = 200


def log(folder: str, text: object) -> None:
    with open(os.path.join(folder, LOG_FILE), "a", encoding="utf-8", errors="replace") as file:
        if file.tell() > LOG_BYTES:
            file.truncate(0)
        file.write(f"{time.strftime('%Y-%m-%d %H:%M:%S')} {text}\n")


def open_sessions(connection: Connection) -> list[Session]:
    if not os.path.exists(done := os.path.join(connection.folder, "read", ".checksums")):
        # Once, since an earlier release kept text there.
        for session in _sessions(connection, "read"):
            if "ending" in (cursor := session.load("read")):
                ending = cursor.pop("ending").encode("latin-1")
                session.save("read", {"checksum": zlib.crc32(ending)} | cursor)
        open(done, "wb").close()
    return _sessions(connection, "open")


def _sessions(connection: Connection, kind: str) -> list[Session]:
    names = os.listdir(os.path.join(connection.folder, kind))
    return [Session(connection, name) for name in names if "." not in name]


class Session:
    """It has a file of its name in up to three folders.

    `open` names its session file while that may grow, `read` has the place up to which all is
    stored, and `owed` says that it has yet to get its briefing. Beside those, `owed.chosen` is a
    prompt's briefing that has yet to be given, and `read.told` names what the session was told.
    """

    def __init__(self, connection: Connection, name: str) -> None:
        self.connection, self.name = connection, name
        self.reader_type = READERS[connection.settings["tool"]]

    def load(self, kind: str) -> Json:
        try:
            with open(self._file(kind), "rb") as file:
                return dict(json.load(file))
        except (FileNotFoundError, ValueError):
            return {}

    def save(self, kind: str, value: Json) -> None:
        draft = f"{self._file(kind)}.{os.getpid()}"
        with open(draft, "w") as file:
            file.write(json.dumps(value))
        os.replace(draft, self._file(kind))

    def drop(self, kind: str) -> bool:
        try:
            os.remove(self._file(kind))
        except FileNotFoundError:
            return False
        return True

    def catch_up(self, patience: float = 0) -> bool:
        """False if another process was still doing so after `patience` seconds."""
        path, deadline = self.load("open").get("path"), time.monotonic() + patience
        if not path:
            return True
        if not os.path.exists(path):
            # An agent makes the file with its first message.
            if time.time() - os.path.getmtime(self._file("open")) > ABANDONED_SECONDS:
                self._close()
            return True
        with open(self._file("read") + ".lock", "wb") as lock, open(path, "rb") as file:
            while not try_lock(lock, shared=False):
                if time.monotonic() >= deadline:
                    return False
                time.sleep(LOCK_POLL_SECONDS)
            is_abandoned = time.time() - os.path.getmtime(path) > ABANDONED_SECONDS
            noted = self.load("open")
            self._store(file, is_at_rest=is_abandoned or bool(noted.get("is_at_rest")))
            if is_abandoned and time.time() - noted.get("time", 0) > ABANDONED_SECONDS:
                self._close()
        return True

    def store_reply(self, event: Json) -> None:
        """The file may not have the turn's last reply yet. The broker keeps it only once."""
        cursor, noted = self.load("read"), self.load("open")
        exclusions = Exclusions(self.connection.settings["exclude"])
        if noted.get("is_at_rest") and not exclusions.has_folder(event["cwd"]):
            reader = self.reader_type(exclusions, cursor.get("state"))
            reply, key = event["last_assistant_message"], str(noted["time"])
            if entries := reader.early(event["session_id"], event["cwd"], reply, key):
                self._send(entries, cursor)

    def project(self, folder: str, cursor: Json) -> str:
        if folder not in (known := cursor.setdefault("projects", {})):
            known[folder] = self.connection.call("project_claim", **claim_of(folder))["project"]
        return str(known[folder])

    def conversation_id(self, session: str, cursor: Json) -> str:
        """The one that `import` gives it. It is kept, since its modules are slow to load."""
        if session not in (known := cursor.setdefault("conversations", {})):
            from context_broker.transfer.identity import conversation_id

            known[session] = conversation_id(self.connection.user, self.reader_type.format, session)
        return str(known[session])

    def _file(self, kind: str) -> str:
        folder, dot, ending = kind.partition(".")
        return os.path.join(self.connection.folder, folder, self.name + dot + ending)

    def _close(self) -> None:
        for kind in ("open", "owed", "owed.chosen"):
            self.drop(kind)

    def _store(self, file: BinaryIO, *, is_at_rest: bool) -> None:
        cursor = self.load("read")
        checksum = _checksum(file, file.seek(cursor.get("place", 0)))
        if cursor.get("checksum", checksum) != checksum:
            # It was written anew. Each message has a key, so none is stored twice.
            cursor |= {"place": file.seek(0), "state": {}}
        reader = self.reader_type(
            Exclusions(self.connection.settings["exclude"]), cursor.get("state")
        )
        for entries, end in self._batches(file, reader, is_at_rest):
            for session in dict.fromkeys(entry[0] for entry in entries):
                self._send([entry for entry in entries if entry[0] == session], cursor)
            place, state = reader.held_from or (end, reader.state)
            if entries or place != cursor.get("place", 0):
                cursor |= {"place": place, "state": state, "checksum": _checksum(file, place)}
                self.save("read", cursor)

    def _batches(
        self, file: BinaryIO, reader: Reader, is_at_rest: bool
    ) -> Iterator[tuple[list[Entry], int]]:
        """Each with the place that has been read up to."""
        entries: list[Entry] = []
        start = place = file.tell()
        for line in file:
            try:
                if line.strip():
                    entries += reader.feed(json.loads(line.decode("utf-8-sig", "replace")), place)
            except (AttributeError, LookupError, TypeError, ValueError) as error:
                if not line.endswith(b"\n"):  # The agent is still writing it.
                    is_at_rest = False
                    break
                problem = f"{file.name}: passed over byte {place} ({type(error).__name__})."
                log(self.connection.folder, problem)
            place += len(line)
            if len(entries) >= BATCH_MESSAGES or (entries and place - start > BATCH_BYTES):
                yield entries, place
                entries, start = [], place
        yield entries + (reader.flush() if is_at_rest else []), place

    def _send(self, entries: list[Entry], cursor: Json) -> None:
        (session, folder, _, parents), messages = entries[0], [entry[2] for entry in entries]
        conversation = {
            "conversation_id": self.conversation_id(session, cursor),
            "project": folder and self.project(folder, cursor),
            "forked_from": [self.conversation_id(each, cursor) for each in parents],
            "flow_id": self.reader_type.tool,
        }
        if self._has_fitted(conversation, messages, cursor):
            return
        for message in messages:
            for batch in self._made_to_fit(message):
                if not self._has_fitted(conversation, batch, cursor):
                    problem = "passed over a message that a proxy finds too large."
                    log(self.connection.folder, f"Session {self.name}: {problem}")

    def _has_fitted(self, conversation: Json, messages: list[Json], cursor: Json) -> bool:
        try:
            self._import(conversation, messages, cursor)
        except Refused as refusal:
            if refusal.status != 413:
                raise
            return False
        return True

    def _import(self, conversation: Json, messages: list[Json], cursor: Json) -> None:
        if cursor.get("is_erased"):
            return
        receipt = self.connection.call(
            "import_messages", **conversation, messages=messages, since=cursor.get("since")
        )
        for failure in receipt["failures"]:
            log(self.connection.folder, f"Session {self.name}: passed over {failure}")
        cursor["since"] = receipt["since"]
        if receipt["erased"]:
            cursor["is_erased"] = True

    def _made_to_fit(self, message: Json) -> list[list[Json]]:
        """As `import` would cut it. That needs the libraries, which is slow, and rare."""
        import site

        site.main()
        from context_broker.core.errors import InvalidInput
        from context_broker.transfer.batches import batched, prepared

        try:
            return list(batched(prepared([message], has_ids=True)))
        except InvalidInput as error:
            log(self.connection.folder, f"Session {self.name}: passed over {error.message}")
            return []


def _checksum(file: BinaryIO, place: int) -> int:
    start = max(place - ENDING_BYTES, 0)
    return zlib.crc32(os.pread(file.fileno(), place - start, start))
