"""Facts as tools return them and as search finds them, and choosing among them."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from datetime import UTC, date, datetime
from typing import Any, Self
from uuid import UUID

from pydantic import Field, computed_field, model_validator

from context_broker.core.caller import Caller, Scope
from context_broker.core.errors import NotFound
from context_broker.core.fields import Output, local
from context_broker.core.text import one_line
from context_broker.db.database import Parameters, Session, queries
from context_broker.knowledge.matters import Section, of_relation
from context_broker.knowledge.statements import UNKNOWN_START, as_said, indexed_text, relation_of
from context_broker.search.dates import Precision, written
from context_broker.search.kinds import RecordKind, Wanted
from context_broker.spaces.membership import space_of

SQL = queries(__package__)


class Origin(Output):
    message_id: UUID | None = Field(description="Null if the fact was added directly.")
    conversation_id: UUID | None
    said_at: datetime


class Memory(Output):
    id: UUID
    user_id: str
    content: str
    subject: str | None
    predicate: str | None
    object: str | None
    category: str
    project: str | None
    topic: str | None
    valid_from: datetime | None = Field(description="Null if the start is not known.")
    invalid_at: datetime | None = Field(description="The first moment at which it was not true.")
    valid_from_precision: Precision | None = Field(description="Null for an exact moment.")
    invalid_at_precision: Precision | None
    utc_offset: int = Field(exclude=True, default=0)
    superseded_by: UUID | None
    confirmed_at: datetime = Field(description="When it was last said.")
    created_at: datetime
    method: str = Field(description="What made it: direct, rules, or model:NAME.")
    sources: list[Origin] = Field(description="The newest 20.")
    quote: str | None = Field(description="The user's sentence that it was last read from.")
    pinned: bool
    section: Section | None = Field(description="The part of the profile that it belongs in.")
    metadata: dict[str, Any]
    matters: list[str] | None = Field(exclude=True, default=None)
    last_statement: int | None = Field(exclude=True, default=None)

    @computed_field
    def memory_id(self) -> UUID:
        return self.id

    @computed_field
    def space(self) -> str | None:
        return space_of(self.user_id)

    @model_validator(mode="after")
    def _by_the_speakers_clock(self) -> Self:
        start, end = None if self.valid_from == UNKNOWN_START else self.valid_from, self.invalid_at
        self.valid_from, self.invalid_at = (t and local(t, self.utc_offset) for t in (start, end))
        return self

    @property
    def said_on(self) -> date:
        return local(self.confirmed_at, self.utc_offset).date()

    @property
    def order(self) -> tuple[float, int]:
        return self.confirmed_at.timestamp(), self.last_statement or 0

    @property
    def subject_matters(self) -> frozenset[str]:
        """What it says something of, such as the user's home."""
        if self.matters or not self.section:
            return frozenset(self.matters or ())
        of_triple = of_relation(relation_of(self.predicate or "")[0], self.object).matters
        return of_triple or frozenset(["request"] if self.section == "request" else [])

    @property
    def own_words(self) -> str | None:
        """Its sentence, if that is the user's and needs no rewording."""
        is_read = self.method.startswith("rules") or self.section == "request"
        is_own = self.section or self.content.startswith("The user")
        return self.quote if is_read and is_own else None

    @property
    def dated(self) -> str:
        """For a prompt, on one line."""
        notes = [f"space {space}"] if (space := space_of(self.user_id)) else []
        if self.valid_from and (self.valid_from_precision or not self.quote):
            notes.append(f"since {written(self.valid_from, self.valid_from_precision)}")
        if self.invalid_at:
            notes.append(f"until {written(self.invalid_at, self.invalid_at_precision)}")
        if self.quote:
            notes.append(f"said {self.said_on}")
        text = as_said("The user", self.own_words) if self.own_words else self.content
        return one_line(f"{text} ({'; '.join(notes)})" if notes else text)


def require_memory(session: Session, caller: Caller, argument: str, id_: UUID) -> None:
    if not session.rows(SQL["owner"], {"id": id_, "project": caller.project}):
        raise NotFound(f"{argument}: {id_} was not found. knowledge_list lists memories.")


def load(session: Session, ids: Sequence[UUID]) -> list[Memory]:
    """In the order given, without any that has just been deleted."""
    return session.records(Memory, SQL["by_ids"], {"ids": list(ids)})


def selected(session: Session, sql: str, where: Parameters) -> list[Memory]:
    """Those whose ids the statement gives."""
    ids = [id_ for (id_,) in session.rows(sql, where)]
    return load(session, ids) if ids else []


_CONDITIONS = {
    "as_of": "f.valid_from <= %(as_of)s AND coalesce(f.invalid_at > %(as_of)s, true)",
    "project": "f.project = %(project)s",
    "within_project": "coalesce(f.project = %(within_project)s, true)",
    "topic": "f.topic = %(topic)s",
    "metadata": "f.metadata @> %(metadata)s::jsonb",
    "contains": 'strpos(lower(f.content COLLATE "default"), lower(%(contains)s::text)) > 0',
    "not_ended_at": "coalesce(f.invalid_at > %(not_ended_at)s, true)",
}


@dataclass(frozen=True)
class FactFilter:
    tenant: str
    user: str
    as_of: datetime | None
    project: str | None = None
    # That project's facts, and those of no project.
    within_project: str | None = None
    topic: str | None = None
    # As JSON.
    metadata: str | None = None
    contains: str | None = None
    not_ended_at: datetime | None = None
    # The caller's. Then not even the facts of no project are seen.
    key_project: str | None = None
    # The owners of other facts that are searched too.
    spaces: list[str] = field(default_factory=list)

    @classmethod
    def current(cls, reader: Caller, user: str, spaces: Iterable[str] = ()) -> Self:
        """What holds now, as seen from the reader's project."""
        return cls(
            reader.tenant,
            user,
            datetime.now(UTC),
            within_project=reader.project,
            key_project=reader.key_project,
            spaces=list(spaces),
        )

    @property
    def scope(self) -> Scope:
        return Scope(self.tenant, self.user, self.key_project, tuple(self.spaces))

    @property
    def sql(self) -> str:
        """About `facts f`, besides its tenant and user."""
        used = [sql for name, sql in _CONDITIONS.items() if getattr(self, name) is not None]
        return " AND ".join(used) or "true"

    def select(self, session: Session, statement: str, **more: object) -> list[Memory]:
        return selected(session, SQL[statement].format(filters=self.sql), vars(self) | more)

    def newest(self, session: Session, limit: int, offset: int = 0) -> list[Memory]:
        return self.select(session, "list", limit=limit, offset=offset)


def _texts(session: Session, wanted: Wanted) -> dict[int, str]:
    rows = session.rows(SQL["texts"], wanted._asdict())
    return {position: indexed_text(*wording) for position, *wording in rows}


FACTS = RecordKind(
    "fact_embedding", _texts, table="memories", key_column="user_id", subject_column="collection"
)
