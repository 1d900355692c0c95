"""Skills, rules, agents and anti-patterns: their record, and storing and deleting them."""

import re
from collections.abc import Sequence
from datetime import UTC, datetime
from typing import Annotated, Literal, get_args
from uuid import UUID, uuid4

from pydantic import AfterValidator, Field

from context_broker.core.fields import Input, Name, Output
from context_broker.core.secrets import redact
from context_broker.core.text import one_line
from context_broker.db.database import Session, as_json
from context_broker.events.outbox import Change
from context_broker.lessons import globs
from context_broker.lessons.visibility import statements
from context_broker.search.index import Document
from context_broker.search.kinds import RecordKind, Wanted

SQL = statements("guidance.sql")

Kind = Literal["skill", "rule", "agent", "anti_pattern"]
SLUG_WORDS = 6
# A rule's body is part of what it says. A skill's is a manual, and its description says when.
RULE_CHARS_INDEXED = 400


def _tidy(tags: list[str]) -> list[str]:
    return list(dict.fromkeys(filter(None, (one_line(redact(t).lower()) for t in tags))))


Tags = Annotated[list[Name], Field(max_length=50), AfterValidator(_tidy)]


class Provenance(Input):
    repository: str | None = Field(None, max_length=2_000)
    commit: Name | None = None
    license: Name | None = None
    path: str | None = Field(None, max_length=2_000)


class Guidance(Output):
    id: UUID = Field(default_factory=uuid4)
    kind: Kind
    name: str
    description: str
    body: str = ""
    tags: list[str] = Field(default_factory=list)
    globs: list[str] = Field(default_factory=list)
    user_id: str | None = None
    project: str | None = None
    agent: str | None = None
    provenance: Provenance | None = None
    origin: Literal["given", "learnt", "generalised", "personal", "bundled"] = "given"
    by_admin: bool | None = Field(None, description="Whether an admin gave it. Null if not known.")
    review: Literal["approved", "rejected"] | None = Field(
        None, description="An admin's word on sharing what was learnt from one user."
    )
    trace_id: UUID | None = Field(None, exclude=True)
    updated_at: datetime = Field(default_factory=lambda: datetime.now(UTC))
    collection: int = Field(0, exclude=True)
    position: int = Field(0, exclude=True)

    @property
    def is_an_admins(self) -> bool:
        """Where that was not recorded, one that was given for no user and by no agent."""
        if self.by_admin is None:
            return self.origin == "given" and not (self.user_id or self.agent)
        return self.by_admin

    @property
    def labels(self) -> str:
        """The words that someone chose for it."""
        return " ".join([self.name if self.origin == "given" else "", *self.tags])

    @property
    def task(self) -> str | None:
        """The intent with which a learnt description begins."""
        return re.split(r" \(|\. ", self.description)[0] if self.trace_id else None

    @property
    def text(self) -> str:
        body = self.body[:RULE_CHARS_INDEXED] if self.kind == "rule" else ""
        return f"{self.labels.replace('-', ' ')}\n{self.description}\n{body}".strip()


def at(session: Session, places: Sequence[tuple[int, int]]) -> list[Guidance]:
    """In the order of the places, each a collection and a position."""
    where = {"collections": [id_ for id_, _ in places], "positions": [n for _, n in places]}
    return session.records(Guidance, SQL["at"], where) if places else []


def _texts(session: Session, wanted: Wanted) -> dict[int, str]:
    found = at(session, [(wanted.collection, position) for position in wanted.positions])
    return {each.position: each.text for each in found}


GUIDANCE = RecordKind("guidance_embedding", _texts, keys=get_args(Kind))


def slug(text: str) -> str:
    return "-".join(re.findall(r"\w{1,30}", text.lower())[:SLUG_WORDS]) or "lesson"


def put(change: Change, item: Guidance) -> None:
    """Add it, or replace the one with its id."""
    earlier = change.tx.rows(SQL["delete"], {"ids": [item.id]})
    GUIDANCE.remove(change.tx, (place for _, _, *place in earlier))
    place = GUIDANCE.append(change.tx, change.services, item.kind, [Document(item.text)])
    row = item.model_dump() | place._asdict()
    row |= {"trace_id": item.trace_id, "glob_keys": list(map(globs.key_of, item.globs))}
    change.tx.run(SQL["add"], {"row": as_json(row | {"tenant": change.tx.tenant})})
    change.announce("guidance.updated" if earlier else "guidance.added", item.user_id, item.id)


def delete(change: Change, ids: Sequence[UUID]) -> int:
    gone = change.tx.rows(SQL["delete"], {"ids": list(ids)})
    GUIDANCE.remove(change.tx, (place for _, _, *place in gone))
    for id_, user, *_ in gone:
        change.announce("guidance.deleted", user, id_)
    return len(gone)
