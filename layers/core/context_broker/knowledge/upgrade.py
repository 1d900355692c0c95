"""Bringing up to date the statements that release 0.1.0 stored, or that its bundles hold."""

from collections.abc import Sequence
from dataclasses import dataclass
from datetime import datetime
from uuid import UUID

from context_broker.conversations.documents import own_words
from context_broker.conversations.owners import MISFILED, anonymous_user
from context_broker.conversations.records import indexed_text
from context_broker.core.services import Services
from context_broker.db.database import as_json, queries
from context_broker.events.outbox import Change, changing
from context_broker.jobs.kinds import Job
from context_broker.knowledge import ledger, matters, speech
from context_broker.knowledge.statements import Category, Statement, Triple, names_the_user
from context_broker.protocols import wire

SQL = queries(__package__, "upgrade.sql")
_OLD = SQL["old"].format(misfiled=MISFILED)

# The tenant's other changes wait while a slice commits.
SLICE = 500


@dataclass(frozen=True, slots=True)
class _Old:
    id: int
    fact_id: UUID
    user_id: str
    relation: str
    about: str
    value: str
    content: str
    category: Category
    subject: str | None
    predicate: str | None
    object: str | None
    project: str | None
    topic: str | None
    said_at: datetime
    method: str
    conversation_id: UUID | None
    is_misfiled: bool
    # Of its first source, if that is a user's turn.
    said: wire.Content


def tend(job: Job, services: Services) -> bool:
    with job.commit() as tx, changing(tx, services) as change:
        return upgrade(change)


def upgrade(change: Change) -> bool:
    """Give a slice their sections and sentences, and move those of anonymous chats."""
    old: Sequence[_Old] = change.tx.records(_Old, _OLD, {"limit": SLICE})
    rows = [_columns(each) for each in old]
    ledger.open_memories(change, {str(row["user_id"]) for row in rows})
    slots = [ledger.Slot(each.user_id, each.relation, each.about, each.value) for each in old]
    moved = change.tx.rows(SQL["update"], {"rows": as_json(rows)})
    shrunk = [each.fact_id for each in old if each.is_misfiled]
    change.tx.run(SQL["keep_linked_entities"])
    ledger.reconcile(change, slots, shrunk)
    ledger.reconcile(change, set(map(ledger.Slot._make, moved)).difference(slots))
    return len(old) == SLICE


def _columns(old: _Old) -> dict[str, object]:
    from context_broker.search.speech import Judge  # It is slow to import.

    user = anonymous_user(old.conversation_id) if old.is_misfiled and old.conversation_id else None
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
    columns = Statement(
        user or old.user_id,
        old.content,
        old.said_at,
        old.said_at,
        old.method,
        triple,
        category=old.category,
        project=old.project,
        topic=old.topic,
        quote=quote,
        section=matters.of_fact(judge, old.content, old.category)[0] if is_trusted else "none",
    ).columns()
    return columns | {"id": old.id, "moves": user is not None}
