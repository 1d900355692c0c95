"""Explaining a window: what entered and what was left out, and where each stored message is."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any, Literal

from pydantic import Field

from context_broker.core.fields import Output
from context_broker.core.tokens import EncodingName
from context_broker.protocols import PROTOCOLS
from context_broker.windows.account import HELD, LEFT_OUT_SHOWN, SYSTEM, Filling
from context_broker.windows.draft import Item, Verbatim
from context_broker.windows.exchanges import Exchange, Rendered

Form = Literal["verbatim", "clipped", "quoted", "summarised", "logged", "left_out"]

_WHY_VERBATIM = {
    "prompt": "It is the system prompt.",
    "a request": "The user's requests stay, however old.",
    "pinned": "It is pinned.",
    "recent": "It is among the newest messages.",
}
_WHY_CUT = "The budget has no room for all of it."


class Decision(Output):
    layer: str
    ids: list[str]
    tokens: int
    reason: str
    details: dict[str, Any] = Field(default_factory=dict)
    text: str | None = Field(None, description="What a layer quotes, or would have quoted.")
    positions: list[int] = Field(
        default_factory=list, description="Of verbatim messages, in a `chat` message list."
    )


class Placement(Output):
    """It is of one message, or of a range of sequence numbers."""

    form: Form
    layer: str | None
    reason: str
    message_id: str | None = None
    first_sequence: int | None = None
    last_sequence: int | None = None


class Explanation(Output):
    included: list[Decision]
    left_out: list[Decision]
    message_layers: list[str] = Field(description="For each message of a `chat` list, its layer.")
    placements: list[Placement] = Field(
        description="The first that holds a stored message says in what form the window has it."
    )


@dataclass(frozen=True, slots=True)
class Choices:
    """What packing chose."""

    system: Exchange | None
    verbatim_name: str
    held: Sequence[Exchange]
    recent: Sequence[Exchange]
    fillings: Sequence[Filling]
    shown: Verbatim
    encoding: EncodingName

    def explained(self, rendered: Sequence[Rendered]) -> Explanation:
        # A stored message may be several in a protocol's own form.
        sent = [each for each in rendered for _ in PROTOCOLS["chat"].items_for(each.shown)]
        positions: dict[int, list[int]] = {}
        for position, each in enumerate(sent):
            positions.setdefault(id(each), []).append(position)
        included = [
            Decision(
                layer=name,
                ids=[turn.id for turn in exchange.turns],
                tokens=exchange.tokens,
                reason=why.replace("prompt", "pinned")
                + (", clipped" if any(each.clipped for each in exchange.rendered) else ""),
                details={"sequence_number": exchange.first_sequence},
                positions=[n for each in exchange.rendered for n in positions.get(id(each), ())],
            )
            for name, exchange, why in self._verbatim()
        ]
        layers = {position: each.layer for each in included for position in each.positions}
        left_out = []
        for filling in self.fillings:
            decisions = [self._decision(filling, *each) for each in enumerate(filling.layer.items)]
            order = {id(item): place for place, item in enumerate(filling.items())}
            chosen = sorted(filling.chosen, key=lambda place: order[id(filling.chosen[place])])
            included += [decisions[place] for place in chosen]
            left_out += [each for each in decisions if each.reason != "chosen"][:LEFT_OUT_SHOWN]
            message = filling.message()
            own = (n for n, each in enumerate(sent) if n not in layers and each.message == message)
            layers |= dict.fromkeys(own, filling.layer.name)
        return Explanation(
            included=included,
            left_out=[*left_out, *self._older_messages()],
            # What is left are notes of gaps, which the verbatim messages pay for.
            message_layers=[layers.get(n, self.verbatim_name) for n in range(len(sent))],
            placements=list(self._placements()),
        )

    def _verbatim(self) -> Iterator[tuple[str, Exchange, str]]:
        if self.system:
            yield SYSTEM, self.system, "prompt"
        for each in self.held:
            yield HELD, each, "a request" if each.is_request else "pinned"
        for each in self.recent:
            yield self.verbatim_name, each, "recent"

    def _decision(self, filling: Filling, place: int, item: Item) -> Decision:
        passed_over = "already verbatim" if item.repeats(self.shown) else "did not fit"
        return Decision(
            layer=filling.layer.name,
            ids=list(item.ids),
            tokens=item.cost(self.encoding),
            reason="chosen" if place in filling.chosen else passed_over,
            details=dict(item.details),
            text=item.text,
        )

    def _older_messages(self) -> list[Decision]:
        """One entry for those that a summary stands for, and one for those that nothing does."""
        pinned = len(self.system.turns) if self.system else 0
        last = self.recent[0].first_sequence - 1 if self.recent else 0
        covers = [f.layer.covers[1] for f in self.fillings if f.chosen and f.layer.covers]
        summarised = min(max([pinned, *covers]), last)
        ranges = {"summarised": (pinned + 1, summarised), "did not fit": (summarised + 1, last)}
        return [
            Decision(
                layer=self.verbatim_name,
                ids=[],
                tokens=0,
                reason=reason,
                details={"first_sequence": first, "last_sequence": end},
            )
            for reason, (first, end) in ranges.items()
            if first <= end
        ]

    def _placements(self) -> Iterator[Placement]:
        """The fullest form first."""
        for name, exchange, why in self._verbatim():
            cut = {each.turn.id for each in exchange.rendered if each.turn and each.clipped}
            for turn in exchange.turns:
                is_cut = turn.id in cut or (bool(cut) and name == SYSTEM)
                yield Placement(
                    form="clipped" if is_cut else "verbatim",
                    layer=name,
                    reason=f"{_WHY_VERBATIM[why]} {_WHY_CUT}" if is_cut else _WHY_VERBATIM[why],
                    message_id=turn.id,
                )
        for filling in self.fillings:
            yield from _quoted(filling, is_chosen=True)
        for filling in self.fillings:
            yield from _covered(filling)
        for filling in self.fillings:
            yield from _quoted(filling, is_chosen=False)
        if self.recent:
            yield Placement(
                form="left_out",
                layer=None,
                reason="Newer messages took the room, and no summary or layer brings it back.",
                first_sequence=1,
                last_sequence=self.recent[-1].turns[-1].sequence_number,
            )


def _quoted(filling: Filling, *, is_chosen: bool) -> Iterator[Placement]:
    layer = filling.layer
    outcome = "quotes from it" if is_chosen else "found it, and had no room for it"
    for place, item in enumerate(layer.items):
        if "sequence_number" in item.details and (place in filling.chosen) is is_chosen:
            for id_ in item.ids:
                yield Placement(
                    form="quoted" if is_chosen else "left_out",
                    layer=layer.name,
                    reason=f"The layer {layer.name} {outcome}.",
                    message_id=id_,
                )


def _covered(filling: Filling) -> Iterator[Placement]:
    """By item, since a layer may have had room for only some of those that it offered."""
    layer, is_log = filling.layer, filling.layer.method == "work log"
    for item in filling.items():
        match item.details:
            case {"first_sequence": int(first), "last_sequence": int(last)} if layer.covers:
                what = "A line of the work log" if is_log else "A summary"
                which = "it" if first == last else f"messages {first} to {last}"
                yield Placement(
                    form="logged" if is_log else "summarised",
                    layer=layer.name,
                    reason=f"Newer messages took the room. {what} stands for {which}.",
                    first_sequence=first,
                    last_sequence=last,
                )
