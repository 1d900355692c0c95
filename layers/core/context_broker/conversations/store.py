"""Appending messages: their numbers, their index entries and their jobs, in one commit."""

import hashlib
import os
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from datetime import UTC, datetime
from operator import attrgetter
from struct import iter_unpack
from typing import Any
from uuid import UUID, uuid4

import orjson
from psycopg.errors import UniqueViolation
from pydantic import Field

from context_broker.conversations.attachments import Attachments
from context_broker.conversations.new_message import NewMessage
from context_broker.conversations.records import (
    SQL,
    MessageRef,
    indexed_text,
    missing_conversation,
)
from context_broker.core import limits
from context_broker.core.caller import Caller
from context_broker.core.fields import utc_offset
from context_broker.core.services import Services
from context_broker.db.database import Session, as_json
from context_broker.jobs.outbox import REQUEST_CTE, JobRequest
from context_broker.protocols.turn import Original
from context_broker.search import index

_APPEND = SQL["append"].format(request=REQUEST_CTE, index="{index}")
_PLACE = ("digest", "follows", "aliases", "discarded", "aside", "as_said")
_NOWHERE = {"discarded": False, "aside": False}
_FIELDS_OF = attrgetter(*NewMessage.__pydantic_fields__)


class Stored(MessageRef):
    was_collapsed: bool = Field(False, description="It repeated a message that is already stored.")


@dataclass(frozen=True, slots=True)
class Placed:
    """A message that has its id, and its place among a chat's branches."""

    message: NewMessage
    id: UUID = field(default_factory=uuid4)
    repeat_count: int = 1
    digest: str | None = None
    follows: UUID | None = None
    aliases: list[str] | None = None
    # It is off its conversation's path, and then whether it is remembered all the same.
    discarded: bool = False
    aside: bool = False
    # What it held before some of its sentences were forgotten.
    as_said: dict[str, Any] | None = None


@dataclass(slots=True)
class _Row:
    """A message made ready before any lock is taken."""

    message: NewMessage
    created_at: datetime
    digest: str
    tokens: int
    id: UUID
    repeat_count: int = 1
    placed: Placed | None = None

    @classmethod
    def of(cls, message: NewMessage, now: datetime, id_: UUID) -> "_Row":
        said = list(_FIELDS_OF(message))
        if message.role == "tool" and not message.tool_call_id:
            said.append(uuid4())  # Two equal results with no ids answer two calls.
        fields = orjson.dumps(said, option=orjson.OPT_SORT_KEYS)
        digest = hashlib.sha256(fields).hexdigest()
        created_at = message.created_at.astimezone(UTC) if message.created_at else now
        return cls(message, created_at, digest, message.tokens, id_)

    @property
    def discarded(self) -> bool:
        return bool(self.placed and self.placed.discarded)

    def document(self) -> index.Document:
        message = self.message
        if self.placed and self.placed.discarded and not self.placed.aside:
            return index.Document("", self.created_at)
        text = indexed_text(message.content, message.tool_calls)
        return index.Document(text, self.created_at, message.speaker, message.role)

    def _is_plain(self) -> bool:
        """A name that a client sent is told from a sender's by being in an original."""
        plain = Original(protocol="chat", items=[self.message.rendered])
        return self.message.original == plain and "name" not in plain["items"][0]

    def columns(self, bodies: dict[str, bytes]) -> dict[str, Any]:
        """Without most of those that are null. Its attachments are added to `bodies`."""
        message = self.message
        columns = {name: value for name, value in vars(message).items() if value is not None}
        columns |= (
            {name: getattr(self.placed, name) for name in _PLACE} if self.placed else _NOWHERE
        )
        parts = columns.pop("content") if isinstance(message.content, list) else None
        if parts is not None or message.original:
            attachments = Attachments()
            columns |= attachments.columns(parts, None if self._is_plain() else message.original)
            bodies |= attachments.bodies
        columns.update(
            id=self.id,
            sender=message.speaker,
            created_at=self.created_at,
            utc_offset=utc_offset(message.created_at) if message.created_at else 0,
            metadata=message.metadata or {},
            tokens=self.tokens,
            repeat_count=self.repeat_count,
        )
        return columns


@dataclass(frozen=True, slots=True)
class _Writer:
    services: Services
    caller: Caller
    conversation_id: UUID

    @property
    def _where(self) -> dict[str, Any]:
        return {"id": self.conversation_id}

    def append_if_all_new(self, rows: Sequence[_Row]) -> list[Stored]:
        """The usual case, in one statement. Gives nothing if any message may be a repeat."""
        if len({row.digest for row in rows}) == len(rows):
            with suppress(UniqueViolation), self.services.db.connect(self.caller.scope) as session:
                return self.write(session, rows)
        return []

    def append_around_repeats(self, rows: Sequence[_Row]) -> list[Stored]:
        with self.services.db.transaction(self.caller.scope) as tx:
            if not (locked := tx.rows(SQL["lock"], self._where)):
                raise missing_conversation(self.conversation_id)
            [(last_digest,)] = locked
            keys = [key for row in rows if (key := row.message.idempotency_key)]
            known: dict[UUID, Stored] = {}
            by_key: dict[str, UUID] = {}
            for key, *ref in tx.rows(SQL["by_keys"], self._where | {"keys": keys}):
                by_key[key], known[ref[0]] = ref[0], self._stored(*ref)

            new: list[_Row] = []
            ids: list[UUID] = []
            for row in rows:
                key = row.message.idempotency_key
                if key in by_key:
                    ids.append(by_key[key])
                elif key or row.digest != last_digest:
                    new.append(row)
                    ids.append(by_key.setdefault(key, row.id) if key else row.id)
                    last_digest = row.digest
                elif new:
                    new[-1].repeat_count += 1
                    ids.append(new[-1].id)
                else:
                    [newest] = tx.rows(SQL["repeat_newest"], self._where)
                    known[newest[0]] = self._stored(*newest)
                    ids.append(newest[0])
            if new:
                known |= {stored.id: stored for stored in self.write(tx, new, locked=True)}
        return [
            known[id_].model_copy(update={"was_collapsed": id_ != row.id})
            for id_, row in zip(ids, rows, strict=True)
        ]

    def write(self, tx: Session, rows: Sequence[_Row], *, locked: bool = False) -> list[Stored]:
        services, tenant = self.services, self.caller.tenant
        jobs = JobRequest(
            services,
            [kind for kind in services.catalog.after_messages if kind.is_on(services)],
            tenant,
            str(self.conversation_id),
            self.caller.correlation_id,
            max(row.message.priority for row in rows),
            len(rows),
        )
        bodies: dict[str, bytes] = {}
        columns, offset = [], 0
        for shift, row in enumerate(rows):
            columns.append(row.columns(bodies) | {"shift": shift, "token_offset": offset})
            offset += 0 if row.discarded else row.tokens
        batch: dict[str, Any] = {
            "digests": list(bodies),
            "bodies": list(bodies.values()),
            "messages": as_json(columns),
            "count": len(rows),
            "kept": sum(not row.discarded for row in rows),
            "tokens": offset,
            "unless_after": "" if locked else rows[0].digest,
            "last_digest": rows[-1].digest,
        }
        if len(batch["messages"]) + sum(map(len, bodies.values())) > limits.MESSAGE_BYTES:
            tx.connection.retire()  # libpq never shrinks its buffers.
        documents = index.parameters([row.document() for row in rows])
        values = self._where | batch | documents | jobs.parameters()
        for base, new_jobs in tx.rows(index.statement(_APPEND, values), values):
            jobs.announce(tx, new_jobs)
            tx.after_commit.append(lambda: services.meter.add(tenant, "messages_stored", len(rows)))
            return [self._stored(row.id, base + n, row.created_at) for n, row in enumerate(rows)]
        return []

    def _stored(self, id_: UUID, sequence_number: int, created_at: datetime) -> Stored:
        return Stored(
            id=id_,
            conversation_id=self.conversation_id,
            sequence_number=sequence_number,
            created_at=created_at,
        )


def append(
    services: Services, caller: Caller, conversation_id: UUID, messages: Sequence[NewMessage]
) -> list[Stored]:
    """Store all of the messages or none, and give each one's record in the order sent."""
    # One read of random bytes, since each would hand the interpreter to a worker's thread.
    now, randoms = datetime.now(UTC), iter_unpack("16s", os.urandom(16 * len(messages)))
    ids = (UUID(bytes=each, version=4) for (each,) in randoms)
    rows = [_Row.of(message, now, id_) for message, id_ in zip(messages, ids, strict=True)]
    writer = _Writer(services, caller, conversation_id)
    return writer.append_if_all_new(rows) or writer.append_around_repeats(rows)


def restore(
    tx: Session,
    services: Services,
    caller: Caller,
    conversation_id: UUID,
    messages: Sequence[Placed],
) -> None:
    """Append messages as they are, to a conversation that is locked."""
    now = datetime.now(UTC)
    rows = [
        replace(_Row.of(each.message, now, each.id), repeat_count=each.repeat_count, placed=each)
        for each in messages
    ]
    _Writer(services, caller, conversation_id).write(tx, rows, locked=True)
