"""Bringing up to date the statements that release 0.1.0 stored, or that its bundles hold."""

from dataclasses import dataclass
from typing import Any
from uuid import UUID

from context_broker.conversations.documents import own_words
from context_broker.conversations.owners import MISFILED, anonymous_user
from context_broker.conversations.records import indexed_text
from context_broker.db.database import as_json, queries
from context_broker.events.outbox import Change
from context_broker.knowledge import ledger, matters, speech
from context_broker.knowledge.statements import (
    Statement,
    Triple,
    Wording,
    names_the_user,
)
from context_broker.knowledge.timeline import Said
from context_broker.protocols import wire

SQL = queries(__package__, "upgrade.sql")
_OLD = SQL["old"].format(misfiled=MISFILED)

# The tenant's other changes wait while a slice commits.
SLICE = 500
# What gives a statement its slot. One that does not move keeps these as they are.
_PLACE = ("fact_id", "user_id", "subject", "object", "relation", "about", "value")
_UPDATE = SQL["update"].format(columns=", ".join(["section", "quote", *_PLACE]))


@dataclass(frozen=True, kw_only=True)
class _Old(Said):
    fact_id: UUID
    user_id: str
    relation: str
    about: str
    # Its conversation, if that is anonymous and it was filed under a sender.
    misfiled_in: UUID | None
    # Of its first source, if that is a user's turn.
    said: wire.Content


def upgrade(change: Change) -> bool:
    """Give a slice their sections and sentences, and move those of anonymous chats."""
    old = change.tx.records(_Old, _OLD, {"limit": SLICE})
    rows = [_columns(each) for each in old]
    ledger.open_memories(change, {str(row["user_id"]) for row in rows})
    slots = [(each.user_id, each.relation, each.about, each.value) for each in old]
    moved = change.tx.rows(_UPDATE, {"rows": as_json(rows)})
    change.tx.run(SQL["keep_linked_entities"])
    ledger.reconcile(change, slots, [each.fact_id for each in old if each.misfiled_in])
    ledger.reconcile(change, set(moved).difference(slots))
    return len(old) == SLICE


def _columns(old: _Old) -> dict[str, object]:
    from context_broker.search.speech import Judge  # It is slow to import.

    triple = None
    if old.subject and old.predicate and old.object:
        subject, object_ = (
            "user" if names_the_user(name, old.user_id) else name
            for name in (old.subject, old.object)
        )
        triple = Triple(subject, old.predicate, object_)
    own = speech.own_speech(judge := Judge(), own_words(indexed_text(old.said, None)))
    # Its sentence must be the user's own, for a rule's reading to enter the profile.
    quotes = (each for each in own.splitlines() if (old.object or old.content) in each)
    quote = next(quotes, None) if old.method.startswith("rules") else None
    is_trusted = old.method == "direct" or quote or (own and old.method.startswith("model"))
    section = matters.of_fact(judge, old.content, old.category)[0] if is_trusted else "none"
    user = anonymous_user(old.misfiled_in) if old.misfiled_in else old.user_id
    wording: dict[str, Any] = old.fields_of(Wording) | {"quote": quote, "section": section}
    new = Statement(user=user, said_at=old.said_at, triple=triple, **wording).columns()
    kept = () if old.misfiled_in else _PLACE
    return new | {name: getattr(old, name) for name in ("id", *kept)}
