"""Conversations and messages, as tools return them and as search finds them."""

from datetime import datetime
from typing import Any
from uuid import UUID

from pydantic import Field, SkipValidation, computed_field

from context_broker.conversations.documents import parts_of
from context_broker.core import limits
from context_broker.core.errors import NotFound
from context_broker.core.fields import Output, Role, local
from context_broker.core.secrets import redact
from context_broker.db.database import Session, queries
from context_broker.protocols import wire
from context_broker.search.kinds import RecordKind, Wanted

SQL = queries(__package__)

# The sender of a prompt that one agent wrote for another. Nothing is learnt of the user from it.
SUB_AGENT = "sub-agent"


class Conversation(Output):
    id: UUID
    name: str | None = Field(description="The app's own, which stands for its id.")
    title: str | None
    user_id: str | None
    flow_id: str | None
    project: str | None
    created_at: datetime
    updated_at: datetime
    total_messages: int
    total_tokens: int
    metadata: dict[str, Any]
    collection: int = Field(exclude=True)

    @computed_field
    def conversation_id(self) -> UUID:
        return self.id


class MessageRef(Output):
    id: UUID
    conversation_id: UUID
    sequence_number: int
    created_at: datetime

    @computed_field
    def message_id(self) -> UUID:
        return self.id


class Message(MessageRef):
    role: Role
    sender: str
    recipient: str | None
    content: wire.Content
    tool_calls: wire.Parts | None
    tool_call_id: str | None
    model_name: str | None
    priority: int
    repeat_count: int
    interrupted: bool = Field(description="It is the part of a reply that came before a failure.")
    pinned: bool
    metadata: dict[str, Any]
    utc_offset: int = Field(description="The minutes by which the speaker's clock was ahead.")
    original: SkipValidation[dict[str, Any] | None] = Field(
        description="Its `protocol` and `items` as they were sent, if those say more than the rest."
    )
    # Its `content` and `original` as they came, if sentences have since been forgotten.
    as_said: SkipValidation[dict[str, Any] | None] = Field(None, exclude=True)

    @property
    def said_at(self) -> datetime:
        """By the speaker's clock."""
        return local(self.created_at, self.utc_offset)


def indexed_text(content: wire.Content, tool_calls: wire.Parts | None) -> str:
    """What search, summaries and every other derived use see of a message.

    Only the proxy stores one that is longer than this, and its index would be too large.
    """
    text = wire.full_text(content, tool_calls)
    if len(text) > limits.MESSAGE_BYTES // 4:
        text = text.encode()[: limits.MESSAGE_BYTES].decode(errors="ignore")
    return redact(text)


def missing_conversation(conversation_id: UUID) -> NotFound:
    return NotFound(
        f"conversation_id: {conversation_id} was not found. conv_search lists conversations, and "
        "conv_create_conversation makes one."
    )


def missing_window(window_id: UUID) -> NotFound:
    return NotFound(
        f"context_window_id: {window_id} was not found. conv_search_context_windows lists "
        "windows, and conv_create_context_window makes one."
    )


def get_conversation(session: Session, conversation_id: UUID) -> Conversation:
    found = session.record(Conversation, SQL["get"], {"id": conversation_id})
    if found is None:
        raise missing_conversation(conversation_id)
    return found


def hold_conversation(tx: Session, conversation_id: UUID) -> None:
    """Lock it before anything that belongs to it, as an erasure does, so the two take turns."""
    if not tx.rows(SQL["lock"], {"id": conversation_id}):
        raise missing_conversation(conversation_id)


# Messages start at position 1 of their collection, which leaves this one for the title.
TITLE_POSITION = 0


def _texts(session: Session, wanted: Wanted) -> dict[int, str]:
    rows = session.rows(SQL["texts"], {"id": wanted.key, "positions": wanted.positions})
    return {position: indexed_text(content, calls) for position, content, calls in rows}


MESSAGES = RecordKind(
    "embedding",
    _texts,
    table="conversations",
    key_column="id",
    subject_column="id",
    is_turns=True,
    spoken=lambda text: (part.span for part in parts_of(text) if part.kind != "document"),
    batch_seconds=0.25,
)
