"""Filling a layer, and the account of what each layer took."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field, replace

from pydantic import Field

from context_broker.core.fields import Output
from context_broker.core.tokens import EncodingName
from context_broker.protocols import wire
from context_broker.windows.draft import Item, Layer, Verbatim

SYSTEM = "system_prompt"
# The user's requests and the pinned messages, where they are older than the other verbatim ones.
HELD = "requests"
LEFT_OUT_SHOWN = 10


def _unset(value: object) -> bool:
    return value is None


class Tier(Output):
    tokens: int
    ids: list[str] = Field(description="The messages, summaries or other records in this layer.")
    first_sequence: int | None = Field(None, exclude_if=_unset)
    last_sequence: int | None = Field(None, exclude_if=_unset)
    method: str | None = Field(None, exclude_if=_unset, description="What made its summaries.")


@dataclass(slots=True)
class Filling:
    layer: Layer
    chosen: dict[int, Item] = field(default_factory=dict)
    tokens: int = 0
    # What the layers of memory before it quote, such as a fact's own sentence.
    told: str = ""

    def take(self, allowance: int, shown: Verbatim, encoding: EncodingName) -> int:
        """Add the best items that fit in `allowance`, and say how much of it they took."""
        before = self.tokens
        for place, item in enumerate(self.layer.items):
            is_told = item.passage and self.layer.today and item.passage in self.told
            if place not in self.chosen and not (is_told or item.repeats(shown)):
                grown = (self.tokens or self.layer.frame_cost(encoding)) + item.cost(encoding)
                if grown - before <= allowance:
                    self.chosen[place], self.tokens = item, grown
        if self.chosen and any(item.is_instruction for item in self.layer.items):
            # Room was kept for both headings, if it had both kinds of item.
            chosen = replace(self.layer, items=[*self.chosen.values()])
            self.tokens = chosen.demand(encoding)
        return self.tokens - before

    def items(self) -> list[Item]:
        return [item for _, item in sorted(self.chosen.items(), key=lambda e: (e[1].order, e[0]))]

    def message(self) -> wire.ChatMessage:
        return self.layer.message(self.items())

    def tier(self) -> Tier:
        first, last = self.layer.covers if self.layer.covers and self.chosen else (None, None)
        return Tier(
            tokens=self.tokens,
            ids=[id_ for item in self.items() for id_ in item.ids],
            first_sequence=first,
            last_sequence=last,
            method=self.layer.method,
        )


def fill(
    layers: Sequence[Layer],
    allowances: Iterable[int],
    room: int,
    shown: Verbatim,
    encoding: EncodingName,
) -> list[Filling]:
    """Each layer takes its allowance out of `room`, and then those that may take what is left."""
    fillings = list(map(Filling, layers))
    told = ""
    for each, allowance in zip(fillings, allowances, strict=True):
        each.told = told
        room -= each.take(min(allowance, room), shown, encoding)
        told += "".join(item.text for item in each.chosen.values() if each.layer.today)
    for each in fillings:
        if each.layer.takes_leftovers:
            room -= each.take(room, shown, encoding)
    return fillings
