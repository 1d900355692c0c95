"""Changing a conversation that is already stored."""

from typing import Annotated
from uuid import UUID

from pydantic import Field

from context_broker.conversations.creation import retitle
from context_broker.conversations.records import (
    SQL,
    Conversation,
    get_conversation,
    hold_conversation,
)
from context_broker.core import limits
from context_broker.core.caller import Access, Caller
from context_broker.core.errors import InvalidInput, NotFound
from context_broker.core.fields import ConversationId, Input, Metadata
from context_broker.core.services import Services
from context_broker.core.tool import Need, tool
from context_broker.db.database import as_json

MessageIds = Annotated[list[UUID], Field(default_factory=list, max_length=limits.BATCH_MESSAGES)]


class UpdateConversation(Input):
    conversation_id: ConversationId
    title: Annotated[str, Field(max_length=limits.TITLE_CHARS)] | None = Field(
        None, description="An empty one removes the title."
    )
    metadata: Metadata | None = Field(None, description="Takes the place of all that it had.")
    pin: MessageIds = Field(description="Messages to keep verbatim in every window.")
    unpin: MessageIds


@tool(access=Access.WRITE, toolsets=["conversations"], needs=[Need.QUEUES])
def conv_update(request: UpdateConversation, caller: Caller, services: Services) -> Conversation:
    """Change a conversation's title or metadata, or pin and unpin its messages.
    If any part is refused, nothing changes."""
    if both := set(request.pin) & set(request.unpin):
        raise InvalidInput(f"unpin: {min(both)} is also in `pin`. Leave it out of one.")
    with services.db.transaction(caller.scope) as tx:
        hold_conversation(tx, request.conversation_id)
        for name, ids in (("pin", request.pin), ("unpin", request.unpin)):
            change = {"id": request.conversation_id, "ids": ids, "pinned": name == "pin"}
            if unknown := set(ids) - {id_ for (id_,) in tx.rows(SQL["pin"], change)}:
                raise NotFound(f"{name}: {min(unknown)} was not found in this conversation.")
        if request.title is not None:
            conversation = get_conversation(tx, request.conversation_id)
            retitle(tx, services, conversation, request.title or None)
        if request.metadata is not None:
            change = {"id": request.conversation_id, "metadata": as_json(request.metadata)}
            tx.run(SQL["set_metadata"], change)
        return get_conversation(tx, request.conversation_id)
