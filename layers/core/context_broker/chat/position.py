"""Where a request stands: its conversation, its branch, and which of its turns are new."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any
from uuid import UUID

from context_broker.chat.history import History
from context_broker.chat.request import ChatRequest
from context_broker.chat.writer import Entry
from context_broker.core.caller import Caller
from context_broker.core.services import Services
from context_broker.search.corpus import Vectors


@dataclass(frozen=True, slots=True)
class Position:
    services: Services
    caller: Caller
    request: ChatRequest
    history: History
    conversation_id: UUID
    # False for a first turn until it is answered, and for a request that matches nothing.
    exists: bool = False
    # The last stored message of its history, and that one's number.
    question: UUID | None = None
    through: int = 0
    # The last message that was stored before it came, and how many of its turns follow that.
    known: UUID | None = None
    unseen: int = 0
    # The last turns, if they are not stored: they wait for their answer, or are never to be.
    waiting: Sequence[Entry] = ()
    # It is off its conversation's path, as a side request is.
    is_aside: bool = False
    # Its row among the replies that are on their way. None if it stores nothing.
    pending: UUID | None = None
    # The database could not be had, so the request is all that there is.
    is_alone: bool = False
    # A turn that is compacted searches again, and embeds its question only once.
    query_vectors: Vectors = field(default_factory=dict)

    @property
    def unstored(self) -> list[Entry]:
        """Those that wait, but for a system prompt."""
        return [each for each in self.waiting if each.digest]

    @property
    def stores(self) -> bool:
        return self.pending is not None

    def rows(self, sql: str, **where: Any) -> list[tuple[Any, ...]]:
        """Of a statement about its conversation, which is `id`."""
        return self.services.db.rows(self.caller.scope, sql, {"id": self.conversation_id} | where)
