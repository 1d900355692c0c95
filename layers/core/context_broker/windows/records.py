"""Window records and summaries, as they are stored."""

from dataclasses import dataclass
from datetime import datetime
from typing import Any, Literal, NamedTuple
from uuid import UUID

from pydantic import computed_field

from context_broker.core.fields import Output
from context_broker.db.database import queries
from context_broker.windows.settings import Strategy

SQL = queries(__package__)


class ContextWindow(Output):
    id: UUID
    conversation_id: UUID
    participant_id: str
    build_type: str
    max_token_budget: int
    created_at: datetime

    @computed_field
    def context_window_id(self) -> UUID:
        return self.id


@dataclass(frozen=True, slots=True)
class OpenWindow:
    """A window with what building it needs to know of its conversation."""

    id: UUID
    conversation_id: UUID
    build_type: str
    budget: int
    user_id: str | None
    project: str | None
    # The defaults are those of a conversation that is not stored yet.
    collection: int = 0
    total_messages: int = 0
    total_tokens: int = 0
    last_sequence: int = 0
    unread_seconds: float = 0
    system_sequence: int | None = None
    has_pins: bool = False
    is_sealed: bool = False
    # What earlier reads left, by name, and how many deletions the tenant had seen at this one.
    saved: dict[str, Any] | None = None
    deletions: int | None = None
    # Set by `conv_compress`.
    compressed_through: int = 0
    strategy: Strategy | None = None


class Summary(NamedTuple):
    id: str
    tier: Literal["archive", "chunk"]
    first_sequence: int
    last_sequence: int
    content: str
    method: str
