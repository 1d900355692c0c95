"""Remembering what was erased, so that no copy of it is stored again.

A tombstone is a digest of a name, under a secret of the tenant's that no tool gives out. It says
whether something that is shown to it was erased, and cannot give that back.
"""

from collections.abc import Iterable
from datetime import datetime
from typing import NamedTuple
from uuid import UUID

from context_broker.conversations.erasure import Erasure
from context_broker.db.database import Session, as_json, queries

SQL = queries(__package__, "tombstones.sql")
# Says that the broker has had keys, once those have gone with their tenant.
OF_KEYS = "keys"


class Tombstone(NamedTuple):
    erased_at: datetime
    # The tenant's newest event once the erasure was done.
    event: int


def of_tenant(tenant: str) -> str:
    return f"tenant {tenant}"


def of_user(user: str) -> str:
    return f"user {user}"


def of_former(user: str) -> str:
    """An id that had been merged into a user who is erased. It may be in use again."""
    return f"former {user}"


def of_conversation(id_: UUID) -> str:
    return f"conversation {id_}"


def of_part(conversation_id: UUID) -> str:
    return f"part of {conversation_id}"


def of_message(id_: UUID) -> str:
    return f"message {id_}"


def of_document(id_: UUID) -> str:
    return f"document {id_}"


def lay(tx: Session, names: Iterable[str]) -> None:
    tx.run(SQL["lay"], {"names": as_json([*set(names)])})


def lift(tx: Session, names: Iterable[str]) -> None:
    tx.run(SQL["lift"], {"names": as_json([*names])})


def find(session: Session, names: Iterable[str], after: int = -1) -> dict[str, Tombstone]:
    """Those of the names that were erased after that event."""
    if not (wanted := [*set(names)]):
        return {}
    rows = session.rows(SQL["find"], {"names": as_json(wanted), "after": after})
    return {name: Tombstone(*rest) for name, *rest in rows}


def any_after(session: Session, event: int) -> bool:
    return bool(session.rows(SQL["any_after"], {"after": event}))


def erase(erasure: Erasure) -> dict[str, int]:
    if erasure.lasts:
        names = [of_user(erasure.user)] if erasure.user else []
        names += map(of_conversation, erasure.conversations)
        for each in erasure.excerpts:
            names += [of_part(each.conversation_id), *map(of_message, each.message_ids)]
        lay(erasure.tx, names)
    return {}
