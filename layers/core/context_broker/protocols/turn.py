"""One turn of a conversation, whichever protocol it came in, and whether or not it is stored."""

from datetime import UTC, datetime
from typing import Any, Literal, NamedTuple, NotRequired, TypedDict

from context_broker.core.text import Json
from context_broker.protocols import wire

ProtocolName = Literal["chat", "responses", "messages"]
UNDATED = datetime.min.replace(tzinfo=UTC)


class Original(TypedDict):
    """A turn as its protocol wrote it."""

    protocol: ProtocolName
    items: list[Json]
    # From an adapter: its `framework`, that one's own `value`, and the `tokens` that this adds.
    native: NotRequired[Json]
    # Of a reply in Responses: its fields beside the items.
    response: NotRequired[Json]


class Turn(NamedTuple):
    """A message in its plain view, beside its original. One that is not stored has no id."""

    id: str
    sequence_number: int
    role: str
    sender: str
    content: wire.Content
    tool_calls: wire.Parts | None
    tool_call_id: str | None
    created_at: datetime
    tokens: int
    token_offset: int
    original: Original | None = None
    # Its first item is one message with the item before it, as Anthropic's tool results are.
    joins: bool = False

    @classmethod
    def of(
        cls, role: str, content: Any, calls: Any = None, answers: Any = None, original: Any = None
    ) -> "Turn":
        """One that is known only by what it says."""
        return cls("", 0, role, role, content, calls, answers, UNDATED, 0, 0, original)

    @property
    def text(self) -> str:
        return wire.full_text(self.content, self.tool_calls)

    @property
    def items(self) -> list[Json]:
        return self.original["items"] if self.original else []

    def with_items(self, protocol: ProtocolName, items: list[Json]) -> "Turn":
        return self._replace(original=Original(protocol=protocol, items=items))

    def fields(self) -> Json:
        """As `conv_store_message` takes it."""
        given = {
            "role": self.role,
            "name": None if self.sender == self.role else self.sender,
            "content": self.content,
            "tool_calls": self.tool_calls,
            "tool_call_id": self.tool_call_id,
            "original": self.original,
        }
        return {name: value for name, value in given.items() if value is not None}


class Shown(NamedTuple):
    """A message of a window, on its way out."""

    message: wire.ChatMessage
    original: Original | None = None
    # Whether `message` says all that the original does, and if not, whether reasoning and
    # attachments still have room.
    is_whole: bool = True
    keeps_extras: bool = True
    # The broker wrote it, or placed it, so it may be joined to the user's turn beside it.
    is_added: bool = False
    # So may one that the broker's leaving out has brought next to another.
    follows_gap: bool = False
