"""Following a provider's reply, and passing it on."""

from abc import ABC, abstractmethod
from typing import Any

from context_broker.core.text import Json


class ReplyReader(ABC):
    """Follows one reply, streamed or whole. It is passed on as it came, unless the model calls the
    broker's own tool: those calls are then left out, and several rounds read as one reply.
    """

    def __init__(self, own_tool: str | None) -> None:
        self.own_tool = own_tool
        # The provider's items of each round that has ended, and what those rounds cost.
        self.rounds: list[list[Json]] = []
        self.earlier_usage: Json = {}
        # The reply's id, as the client has it.
        self.id: str | None = None
        self.start_round()

    def start_round(self) -> None:
        self.is_finished = False
        self.usage: Json = {}
        # A client may send its next turn as soon as it sees the end, so that waits for the store.
        self.held: list[Json] = []

    def next_round(self) -> None:
        self.rounds.append(self.items())
        self.earlier_usage = self.total_usage()
        self.start_round()

    def total_usage(self) -> Json:
        return dict(_summed(self.earlier_usage, self.usage))

    def end(self) -> list[Json]:
        """Take a stream's `[DONE]`."""
        return []

    def opening(self) -> list[Json]:
        """The events that were held back in case the request had to be sent again."""
        return []

    @abstractmethod
    def feed(self, part: Json) -> list[Json]:
        """Take an event, or the whole reply, and give what the client gets now."""

    @abstractmethod
    def items(self) -> list[Json]:
        """What this round has said so far, as the provider would be sent it again."""

    @abstractmethod
    def visible(self) -> list[Json]:
        """What all rounds have said, as the client has it."""

    @abstractmethod
    def ending(self) -> list[Json]:
        """The rest of what the client gets."""

    def failure(self, body: Json) -> Json:
        """The last event of a stream that broke."""
        return body


def _summed(earlier: Any, later: Any) -> Any:
    """Two usages as one, down to their details."""
    if isinstance(earlier, dict) and isinstance(later, dict):
        return earlier | {name: _summed(earlier.get(name), n) for name, n in later.items()}
    if type(earlier) is type(later) and type(later) in (int, float, list):
        return earlier + later
    return earlier if later is None else later
