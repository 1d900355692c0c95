"""Keeping an import from writing into, or bringing back, what was erased.

An import's first call is told the tenant's newest event, and its later calls send that back as
`since`. What is erased after that stays out even of an import that restores erased records.
"""

from collections.abc import Iterable, Sequence
from datetime import datetime
from typing import Any, NamedTuple
from uuid import UUID

from pydantic import Field

from context_broker.conversations import tombstones
from context_broker.core.fields import Input
from context_broker.db.database import Session, as_json, queries

SQL = queries(__package__, "fence.sql")


class Fence(NamedTuple):
    since: int
    restores: bool

    @property
    def after(self) -> int:
        """The erasures after this event hold."""
        return self.since if self.restores else -1

    def erased(self, session: Session, names: Iterable[str]) -> dict[str, tombstones.Tombstone]:
        return tombstones.find(session, names, self.after)

    def covers(self, user: tombstones.Tombstone | None, dated: datetime | None) -> bool:
        """Whether a user's erasure keeps out a record of theirs. They may have come back since."""
        if user is None:
            return False
        return user.event > self.since or (dated is not None and dated <= user.erased_at)


class Fenced(Input):
    since: int | None = Field(
        None, ge=0, lt=2**63, description="As the first call of this import returned it."
    )
    restore_erased: bool = Field(False, description="Bring back what was erased before it began.")

    def fence(self, session: Session) -> Fence:
        since = session.rows(SQL["newest_event"])[0][0] if self.since is None else self.since
        return Fence(since, self.restore_erased)


def hold_off_user_erasure(tx: Session) -> None:
    """Before any other lock. An erasure then sees all that this commits, or is seen by it."""
    tx.run(SQL["hold_off_user_erasure"])


def with_lost_sources(tx: Session, records: Sequence[Any]) -> set[UUID]:
    """Of facts or traces, those whose messages were erased, at any time, and are not back.

    One user's bundle may name a conversation that was never here, and that is no erasure.
    """
    names = {
        name(each.conversation_id): each.conversation_id
        for each in records
        for name in (tombstones.of_conversation, tombstones.of_part)
    }
    touched = {names[name] for name in tombstones.find(tx, names)}
    sources = [
        each.model_dump(include={"id", "conversation_id", "message_ids"})
        for each in records
        if each.conversation_id in touched
    ]
    return {id_ for (id_,) in tx.rows(SQL["lost_sources"], {"records": as_json(sources)})}
