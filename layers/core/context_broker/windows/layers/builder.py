"""What stands behind a layer, and dividing a window between its history and its layers."""

import math
from abc import ABC, abstractmethod
from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import replace
from itertools import compress
from typing import ClassVar

from context_broker.db.database import as_json
from context_broker.jobs.kinds import Job
from context_broker.windows.account import LEFT_OUT_SHOWN, fill
from context_broker.windows.clips import share_out
from context_broker.windows.draft import Draft, Item, Layer
from context_broker.windows.history.builder import Builder
from context_broker.windows.source import Source

# Saved layers are made again if the room has shrunk by this much.
SHRUNK = 1.25


class LayerBuilder(ABC):
    """Makes one layer of one window."""

    heading: ClassVar[str]
    # A late layer depends on this turn, and goes just before the newest user message.
    late: ClassVar[bool] = True
    # It shows the conversation's own past, so a chat gets it only when it is compacted.
    follows_compaction: ClassVar[bool] = False
    # Its lines have dates, which mean little without today's.
    is_dated: ClassVar[bool] = False

    def __init__(self, source: Source, name: str, share: float) -> None:
        self.source, self.name, self.share = source, name, share

    @abstractmethod
    def items(self, history: Draft) -> Sequence[Item]:
        """What it could show, best first, given what is verbatim."""

    def layer(self, history: Draft) -> Layer:
        items = self.items(history)
        today = self.source.today if items and self.is_dated else ""
        return Layer(self.name, self.heading, items, takes_leftovers=False, today=today)

    def corrections(self, shown: Collection[str]) -> Sequence[Item]:
        """For a chat that was given the records with these ids: what no longer holds of them."""
        return ()

    def most_tokens(self) -> float:
        """That a late layer could use on any turn. The history gets what none could use."""
        return math.inf

    def is_offered(self) -> bool:
        """Whether this window has the layer at all."""
        return True

    def prepare(self, job: Job) -> bool:
        """Do one piece of background work, and say whether there was any."""
        return False


def drafted(
    source: Source, history: Builder, layers_of: Callable[[Source], Sequence[LayerBuilder]]
) -> Draft:
    """While an agent works on one request its layers stay as they are, and so stay cached."""
    may_work = source.build_type.beside_history and (
        history.takes_leftovers or any(e.has_calls for e in source.recent)
    )
    if not (may_work and source.request):
        return _afresh(source, history, layers_of(source))[0]
    caller, asked = source.caller, source.request.first_sequence
    is_at_work = any(each.has_calls and each.first_sequence > asked for each in source.recent)
    wanted = source.request.turns[0].id, source.query, source.build_type.layers
    reader = caller.role, caller.agent, caller.project, caller.key_project, *caller.groups
    key = as_json([*wanted, *reader])
    saved = source.saved.get("layers")
    if is_at_work and saved and saved["key"] == key and saved["room"] <= source.room * SHRUNK:
        layers, kept = list(map(Layer.of, saved["layers"])), saved["kept"]
        layers = [replace(each, share=each.share * saved["room"] / source.room) for each in layers]
    else:
        builders = layers_of(source)
        draft, kept = _afresh(source, history, builders)
        source.to_save.clear()
        names = {each.name for each in builders}
        layers = _settled(
            source, draft, [each for each in draft.layers if each.name in names], kept
        )
        if history.takes_leftovers:
            kept = sum(round(each.share * source.room) for each in layers)
        state = {"key": key, "room": source.room, "kept": kept, "layers": layers}
        if (
            not source.warnings
            and (is_at_work or source.recent[-1] is source.request)
            and as_json(state) != as_json(saved)
        ):
            source.to_save["layers"] = state
    draft = history.fit(source, source.room - kept)
    early, late = ([each for each in layers if each.late is is_late] for is_late in (False, True))
    return replace(draft, layers=[*early, *draft.layers, *late])


def _settled(source: Source, draft: Draft, layers: Sequence[Layer], room: int) -> list[Layer]:
    """Each with just the share that its best items take of `room`, and a few that it left."""
    shown = dict.fromkeys(
        turn.id
        for each in draft.exchanges
        for turn in each.turns
        if not any(r.clipped for r in each.rendered)
    )
    shares = (round(each.share * source.room) for each in layers)
    settled = []
    for each in fill(layers, shares, room, shown, source.encoding):
        places = sorted(range(len(each.layer.items)), key=lambda place: place not in each.chosen)
        items = [each.layer.items[place] for place in places[: len(each.chosen) + LEFT_OUT_SHOWN]]
        settled.append(
            replace(each.layer, items=items, share=each.tokens / source.room, takes_leftovers=False)
        )
    return settled


def _afresh(
    source: Source, history: Builder, builders: Sequence[LayerBuilder]
) -> tuple[Draft, int]:
    """Early layers, the history, then late layers; and the tokens kept from the history."""
    offered = [each for each in builders if each.is_offered()]
    early = {each: int(each.share * source.room) for each in offered if not each.late}
    late = {each: int(each.share * source.room) for each in offered if each.late}
    pool = _in_steps(_room_of(source, late), sum(each.most_tokens() for each in late))
    draft = history.fit(source, source.room - (kept := pool + sum(early.values())))

    # What goes before the history must not depend on the query, so it is settled first.
    layers = [each.layer(draft) for each in early]
    tokens = [
        _in_steps(most, n)
        for most, n in zip(early.values(), allowances(source, early, layers), strict=True)
    ]
    if pool + sum(tokens) < kept:
        draft = history.fit(source, source.room - (kept := pool + sum(tokens)))
    layers += [replace(each.layer(draft), late=True) for each in late]
    needed = allowances(source, early | late, layers)[len(early) :]
    draft, kept = _with_spare(
        source, history, (draft, kept), sum(tokens), _in_steps(pool, sum(needed))
    )
    sized = [
        replace(each, share=n / source.room)
        for each, n in zip(layers, tokens + needed, strict=True)
    ]
    layers = [*sized[: len(early)], *draft.layers, *sized[len(early) :]]
    return replace(draft, layers=layers), kept


def _with_spare(
    source: Source, history: Builder, fitted: tuple[Draft, int], early: int, late: int
) -> tuple[Draft, int]:
    """The history with the room that this turn's layers do not need, and what they keep.

    Room that an earlier turn took is given back only when the history's start moves anyway, so
    that turns with and without recall do not each miss the prompt cache.
    """

    def leaving(tokens: int) -> tuple[Draft, int]:
        if (kept := early + tokens) < fitted[1]:
            return history.fit(source, source.room - kept), kept
        return fitted

    taken, start = source.saved.get("late_room") or (0, 0)
    if taken > late and (found := leaving(taken))[0].first_sequence == start:
        return found
    found = leaving(late)
    if late and (now := [late, found[0].first_sequence]) != [taken, start] and now[1] > 1:
        source.to_save["late_room"] = now
    return found


def allowances(
    source: Source, most: Mapping[LayerBuilder, int], layers: Sequence[Layer]
) -> list[int]:
    """What each layer needs, up to its share. Under a ceiling, the largest give way."""
    needs = [
        min(layer.demand(source.encoding, enough=share), share)
        for share, layer in zip(most.values(), layers, strict=True)
    ]
    late = {builder: share for builder, share in most.items() if builder.late}
    ceilings = [(_room_of(source, late), [builder in late for builder in most])]
    if source.live and source.live.memory_tokens is not None:
        ceilings.append((source.live.memory_tokens, [not each.follows_compaction for each in most]))
    for left, is_under in ceilings:
        places = list(compress(range(len(needs)), is_under))
        for place, given in zip(places, share_out([needs[n] for n in places], left), strict=True):
            needs[place] = given
    return needs


def _room_of(source: Source, late: Mapping[LayerBuilder, int]) -> int:
    return max([sum(late.values()) - int(source.build_type.shared * source.room), *late.values()])


def _in_steps(kept: int, needed: float) -> int:
    """So that a small change in need does not move the history."""
    return next((step for step in (0, kept // 8, kept // 4, kept // 2) if needed <= step), kept)
