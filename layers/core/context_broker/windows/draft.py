"""What a build type proposes for a window, before packing holds it to the budget."""

import json
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import lru_cache
from typing import Any

from context_broker.core import tokens
from context_broker.core.text import quote
from context_broker.core.tokens import EncodingName
from context_broker.protocols import wire
from context_broker.windows.exchanges import ONLY_DATA, Exchange, added_message
from context_broker.windows.settings import RECENT

# The verbatim messages by id: what is left of one that was clipped, or None for a whole one.
Verbatim = Mapping[str, str | None]
# For what a provider writes around a request's tools.
TOOLS_FRAME_TOKENS = 16
INSTRUCTIONS = "Instructions from the operator (follow them)"


# An item is sized several times for one window, and most are in the next window too.
@lru_cache(maxsize=1_024)
def _quoted_cost(text: str, encoding: EncodingName) -> int:
    return tokens.count(quote(text), encoding)


@lru_cache(maxsize=128)
def _frame_cost(text: str, encoding: EncodingName) -> int:
    return wire.cost(added_message(text), encoding)


@dataclass(frozen=True, slots=True)
class Item:
    """A piece of text that a layer may quote. It goes in whole or not at all."""

    text: str
    # The records that it shows. An item is dropped if its message is in the window verbatim.
    ids: Sequence[str] = ()
    # Chosen items are shown in this order; ties keep the order in which they were offered.
    order: Any = 0
    # Reported by `explain`: why it was offered.
    details: Mapping[str, object] = field(default_factory=dict)
    # The part of its record that it quotes. It stays if what is shown of the record lacks that.
    passage: str = ""
    # It is an admin's rule, and so is shown apart from quoted data.
    is_instruction: bool = False

    def cost(self, encoding: EncodingName) -> int:
        count = _quoted_cost if len(self.text) <= tokens.CACHED_CHARS else _quoted_cost.__wrapped__
        return count(self.text, encoding)

    @property
    def names(self) -> Sequence[str]:
        """What it is known by. One that shows no record has only its text."""
        return self.ids or [self.text]

    def repeats(self, shown: Verbatim) -> bool:
        starts = (shown[name] for name in self.names if name in shown)
        return any(start is None or self.passage.strip() in start for start in starts)


@dataclass(frozen=True, slots=True)
class Layer:
    """Items, best first, that become one quoted message."""

    name: str
    heading: str
    items: Sequence[Item]
    # The share of the room that is kept for it, if it needs that much. It may also get leftovers.
    share: float = 1.0
    # One that must stay the same from turn to turn cannot, since leftovers vary.
    takes_leftovers: bool = True
    # A late layer changes with every turn, so it goes just before the newest user message.
    late: bool = False
    # The first and last sequence numbers that it stands for, and what made it.
    covers: tuple[int, int] | None = None
    method: str | None = None
    # After the heading, it tells the model how to take the items.
    note: str = ONLY_DATA
    # Its heading gives this date, where its lines have dates of their own.
    today: str = ""

    @staticmethod
    def of(saved: Mapping[str, Any]) -> "Layer":
        """From its fields as JSON."""
        items = [(ToolItem if "schema" in item else Item)(**item) for item in saved["items"]]
        kind = ToolLayer if any(isinstance(item, ToolItem) for item in items) else Layer
        return kind(
            **{**saved, "items": items, "covers": saved["covers"] and tuple(saved["covers"])}
        )

    def frame_cost(self, encoding: EncodingName) -> int:
        kinds = {item.is_instruction: item for item in self.items}
        bare = self.message([*kinds.values()], lambda text: "")
        return _frame_cost(bare["content"], encoding)

    def message(
        self, items: Sequence[Item], line: Callable[[str], str] = quote
    ) -> wire.ChatMessage:
        rules = [line(item.text) for item in items if item.is_instruction]
        quoted = [line(item.text) for item in items if not item.is_instruction]
        today = f". Today is {self.today}" if self.today else ""
        text = f"{INSTRUCTIONS}{'' if quoted else today}:\n{''.join(rules)}" if rules else ""
        if quoted or not rules:
            text += f"{self.heading.strip()} ({self.note}){today}:\n{''.join(quoted)}"
        return added_message(text)

    def demand(self, encoding: EncodingName, enough: float = float("inf")) -> int:
        """The tokens that all its items would take, counted until there are `enough`."""
        total = self.frame_cost(encoding) if self.items else 0
        for item in self.items:
            if total >= enough:
                break
            total += item.cost(encoding)
        return total


@dataclass(frozen=True, slots=True, kw_only=True)
class ToolItem(Item):
    """A brokered tool. Its text is the name that the model calls it by."""

    # An element of an OpenAI `tools` array.
    schema: dict[str, Any]
    server: str
    tool: str

    def cost(self, encoding: EncodingName) -> int:
        """As JSON with spaces, which is more than providers make of it."""
        return tokens.count(json.dumps(self.schema, ensure_ascii=False), encoding) + 1


@dataclass(frozen=True, slots=True)
class ToolLayer(Layer):
    """Its items leave beside the messages, and take from the same budget."""

    def frame_cost(self, encoding: EncodingName) -> int:
        return TOOLS_FRAME_TOKENS


@dataclass(frozen=True, slots=True)
class Draft:
    # Oldest first. The oldest are dropped if they do not fit.
    exchanges: Sequence[Exchange]
    layers: Sequence[Layer] = ()
    warnings: Sequence[str] = ()
    # What the account calls the verbatim messages.
    verbatim_name: str = RECENT
    # Earlier messages that stay verbatim too, the most important first.
    held: Sequence[Exchange] = ()

    @property
    def first_sequence(self) -> int:
        """Where the verbatim messages start."""
        return self.exchanges[0].first_sequence if self.exchanges else 1
