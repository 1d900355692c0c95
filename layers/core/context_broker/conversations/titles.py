"""Titles that are taken from a message. Each names that message, and goes when it goes."""

from collections.abc import Sequence
from uuid import UUID

from context_broker.conversations.creation import retitle
from context_broker.conversations.documents import title_from
from context_broker.conversations.erasure import Erasure, Excerpt
from context_broker.conversations.records import SQL, get_conversation
from context_broker.core.services import Services
from context_broker.db.database import Session
from context_broker.jobs.kinds import Job
from context_broker.protocols import wire

A_SLICE = 100


def offer(
    tx: Session,
    services: Services,
    conversation_id: UUID,
    asked: Sequence[tuple[UUID, wire.Content]],
    *,
    is_new: bool,
) -> None:
    """Title a locked conversation from these questions, if it is new or its title's source went."""
    if asked and tx.rows(SQL["wants_title"], {"id": conversation_id, "is_new": is_new}):
        titled = ((id_, title_from(wire.text_of(content))) for id_, content in asked)
        source, title = next((each for each in titled if each[1]), (asked[0][0], None))
        retitle(tx, services, get_conversation(tx, conversation_id), title, source)


def withdraw(tx: Session, services: Services, gone: Excerpt) -> None:
    """A title that names no message goes too if it repeats one, as an imported chat's does."""
    for title, source, first, content in tx.rows(SQL["title_source"], gone._asdict()):
        repeats = first and title == title_from(wire.text_of(content))
        if repeats or source in gone.message_ids:
            retitle(tx, services, get_conversation(tx, gone.conversation_id), None, source or first)


def erase(erasure: Erasure) -> dict[str, int]:
    for excerpt in erasure.excerpts:
        withdraw(erasure.tx, erasure.services, excerpt)
    return {}


def remove_orphans(job: Job, services: Services) -> bool:
    """Titles whose message went while an earlier release was running."""
    with job.commit() as tx:
        found = tx.rows(SQL["lock_orphaned_titles"], {"limit": A_SLICE})
        for id_, source in found:
            retitle(tx, services, get_conversation(tx, id_), None, source)
    return len(found) == A_SLICE
