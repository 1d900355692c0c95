"""Creating a conversation, with its collection in the search index."""

from datetime import UTC, datetime
from typing import Any
from uuid import UUID

import psycopg

from context_broker.conversations.records import (
    MESSAGES,
    SQL,
    TITLE_POSITION,
    Conversation,
    get_conversation,
    indexed_text,
)
from context_broker.core.caller import Caller, person
from context_broker.core.services import Services
from context_broker.db.database import Session, as_json
from context_broker.search import index


def start_conversation(
    services: Services,
    caller: Caller,
    id_: UUID,
    *,
    conversation_name: str | None = None,
    title: str | None = None,
    flow_id: str | None = None,
    user_id: str | None = None,
    created_at: datetime | None = None,
    metadata: dict[str, Any] | None = None,
) -> Conversation:
    """One that exists is returned as it is, if it is the caller's to see."""
    fields = {
        "id": id_,
        "name": conversation_name,
        "title": title,
        "flow_id": flow_id,
        "user_id": caller.user_for(person("user_id", user_id)),
        "project": caller.project,
        "agent": caller.agent,
        "created_at": created_at or datetime.now(UTC),
        "metadata": metadata,
    }
    with services.db.transaction(caller.scope) as tx:
        if not add_conversation(tx, services, fields):
            raise psycopg.Rollback
    with services.db.connect(caller.scope) as session:
        return get_conversation(session, id_)


def add_conversation(tx: Session, services: Services, fields: dict[str, Any]) -> bool:
    """False if the id is taken, and then the transaction should be undone."""
    collection = index.create_collection(tx)
    stored = {"collection": collection, "metadata": as_json(fields.get("metadata") or {})}
    if not tx.run(SQL["create"], {"name": None} | fields | stored):
        return False
    if fields["title"]:
        document = index.Document(indexed_text(fields["title"], None), fields["created_at"])
        index.add(tx, collection, TITLE_POSITION, [document])
        MESSAGES.request(services, tx.tenant, fields["id"]).add(tx)
    return True


def retitle(
    tx: Session,
    services: Services,
    conversation: Conversation,
    title: str | None,
    source: UUID | None = None,
) -> None:
    """Of a conversation that is held. Nothing of the old title stays in the index."""
    tx.run(SQL["set_title"], {"id": conversation.id, "title": title, "source": source})
    MESSAGES.request(services, tx.tenant, conversation.id).add(tx)
    # A worker that has read the old title must not commit its vector.
    tx.run(SQL["restart_embedding"], {"kind": MESSAGES.job_name, "subject": str(conversation.id)})
    document = index.Document(indexed_text(title, None), conversation.created_at)
    index.rewrite(tx, conversation.collection, TITLE_POSITION, document)
