"""The tools that create conversations and store messages."""

import hashlib
from itertools import accumulate, chain
from typing import Annotated, Any
from uuid import UUID, uuid4

from pydantic import Field, model_validator

from context_broker.conversations import store
from context_broker.conversations.creation import start_conversation
from context_broker.conversations.new_message import NewMessage, in_turns
from context_broker.conversations.records import (
    SQL,
    Conversation,
    missing_window,
)
from context_broker.core import limits
from context_broker.core.caller import Access, Caller
from context_broker.core.errors import InvalidInput
from context_broker.core.fields import ConversationId, Input, Metadata, Moment, Name, Output
from context_broker.core.services import Services
from context_broker.core.tool import Need, tool
from context_broker.protocols import PROTOCOLS
from context_broker.protocols.turn import ProtocolName


class CreateConversation(Input):
    for_programs = ("conversation_name", "flow_id", "created_at", "metadata")
    conversation_id: ConversationId | None = Field(
        None, description="Your own id or name. Repeating it is safe."
    )
    conversation_name: Name | None = Field(None, description="Its name, if you give an id too.")
    title: Annotated[str, Field(max_length=limits.TITLE_CHARS)] | None = None
    flow_id: Name | None = Field(None, description="A label for the workflow that it belongs to.")
    user_id: Name | None = Field(None, description="The end user whose memory it is.")
    created_at: Moment | None = Field(None, description="When it began (ISO 8601). Default: now.")
    metadata: Metadata | None = None


@tool(access=Access.WRITE, toolsets=["conversations", "memory"], needs=[Need.QUEUES])
def conv_create_conversation(
    request: CreateConversation, caller: Caller, services: Services
) -> Conversation:
    """Start a conversation. Given an id that exists, returns that conversation unchanged."""
    fields = {name: value for name, value in vars(request).items() if name != "conversation_id"}
    return start_conversation(services, caller, request.conversation_id or uuid4(), **fields)


class Destination(Input):
    conversation_id: ConversationId | None = Field(
        None, description="Give this or context_window_id."
    )
    context_window_id: UUID | None = Field(None, description="Stands for its conversation.")

    def resolve(self, caller: Caller, services: Services) -> UUID:
        if self.context_window_id is None:
            if self.conversation_id is None:
                raise InvalidInput("conversation_id: give it, or give context_window_id.")
            return self.conversation_id
        rows = services.db.rows(caller.scope, SQL["of_window"], {"id": self.context_window_id})
        if not rows:
            raise missing_window(self.context_window_id)
        found: UUID = rows[0][0]
        if self.conversation_id not in (None, found):
            raise InvalidInput("conversation_id: the window is on another conversation. Give one.")
        return found


class StoreMessage(NewMessage, Destination):
    for_programs = (
        "context_window_id",
        "recipient",
        "tool_calls",
        "tool_call_id",
        "name",
        "model_name",
        "priority",
        "idempotency_key",
        "interrupted",
        "metadata",
        "original",
    )


@tool(access=Access.WRITE, toolsets=["conversations", "memory"], needs=[Need.QUEUES])
def conv_store_message(request: StoreMessage, caller: Caller, services: Services) -> store.Stored:
    """Store one message. It is durable, and found by keyword, as soon as this returns."""
    request.require_size("")
    return store.append(services, caller, request.resolve(caller, services), in_turns(request))[-1]


class StoreMessages(Destination):
    messages: list[NewMessage] = Field(min_length=1, max_length=limits.BATCH_MESSAGES)
    protocol: ProtocolName | None = Field(
        None, description="Takes `messages` as this protocol writes them, and keeps them whole."
    )
    idempotency_key: Name | None = Field(None, description="Makes a retry store nothing twice.")

    @model_validator(mode="before")
    @classmethod
    def _as_turns(cls, given: Any) -> Any:
        match given:
            case {"protocol": str(name), "messages": list(items)} if name in PROTOCOLS:
                turns = PROTOCOLS[given["protocol"]].turns(items)
                return given | {"messages": [turn.fields() for turn in turns]}
        return given

    def turns(self) -> list[list[NewMessage]]:
        """For each message."""
        key = self.idempotency_key and hashlib.sha256(self.idempotency_key.encode()).hexdigest()
        return [
            in_turns(each.model_copy(update={"idempotency_key": f"{key}:{place}"}))
            if key and not each.idempotency_key
            else in_turns(each)
            for place, each in enumerate(self.messages)
        ]


class StoredMessages(Output):
    messages: list[store.Stored]


@tool(access=Access.WRITE, toolsets=["conversations"], needs=[Need.QUEUES])
def conv_store_messages(
    request: StoreMessages, caller: Caller, services: Services
) -> StoredMessages:
    """Store up to 500 messages in order: all of them, or none."""
    for place, message in enumerate(request.messages):
        message.require_size(f"messages[{place}].")
    turns = request.turns()
    stored = store.append(services, caller, request.resolve(caller, services), [*chain(*turns)])
    return StoredMessages(messages=[stored[end - 1] for end in accumulate(map(len, turns))])
