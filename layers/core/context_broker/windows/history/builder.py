"""What a history strategy does, and the one that keeps only the newest messages."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from typing import NamedTuple

from context_broker.windows.clips import clip_exchange
from context_broker.windows.draft import Draft
from context_broker.windows.exchanges import Exchange
from context_broker.windows.source import Source

LEAST_EDGE_TOKENS = 100


class SummaryNeed(NamedTuple):
    """The sequence numbers through which a window wants summaries."""

    # Whole chunks are prepared this far, ahead of their use.
    soon: int
    # This far must be covered, even by a chunk that is not full.
    now: int
    archive_tokens: int


class Builder(ABC):
    """Proposes what a window could hold. Packing then keeps the budget and the other promises."""

    # Whether it is sized after the layers beside it, and so gets all that they do not use.
    takes_leftovers = False
    # Whether it shows the user's earlier requests, and a log of the steps since the newest.
    logs_steps = False

    @abstractmethod
    def build(self, source: Source) -> Draft: ...

    def fit(self, source: Source, tokens: int) -> Draft:
        """The history in `tokens`, which is what the layers beside it leave."""
        return self.build(source)

    def summary_need(self, source: Source) -> SummaryNeed | None:
        return None


class Passthrough(Builder):
    """The newest messages that fit, as they are."""

    def build(self, source: Source) -> Draft:
        return self.fit(source, source.room)

    def fit(self, source: Source, tokens: int) -> Draft:
        recent = source.recent
        sizes = source.sizes
        if not recent or (sizes[0] <= tokens and source.recent_is_everything):
            return Draft(recent)
        starts = steps(recent, int((source.build_type.step_pct or 0) * tokens))
        start = next((place for place in starts if sizes[place] <= tokens), len(recent) - 1)
        is_answer = [each.role for each in recent[start : start + 2]] == ["assistant", "user"]
        # A short answer is worth less than the note that would have to stand before it.
        if is_answer and recent[start].tokens < LEAST_EDGE_TOKENS:
            start += 1
        # Messages stay as they are, unless that would leave half of the window empty.
        return Draft(with_edge(source, start, tokens - sizes[start], tokens // 2))


def with_edge(source: Source, start: int, spare: int, step: int) -> list[Exchange]:
    """The exchanges from `start`, after the beginning of a large one that just missed the window.

    It is clipped to whole steps, so that it changes no more often than the start does.
    """
    recent, step = source.recent, max(step, LEAST_EDGE_TOKENS)
    has_room = start > 0 and spare >= step
    edge = has_room and clip_exchange(recent[start - 1], spare - spare % step, source.encoding)
    return [edge, *recent[start:]] if edge else recent[start:]


def steps(exchanges: Sequence[Exchange], step: int) -> list[int]:
    """Where verbatim text may start, so that it moves rarely and a prompt cache stays warm.

    The places are where the conversation's running total passes a multiple of `step`. They are
    the same for every later window, with nothing to remember.
    """
    step = max(step, 1)
    marks = [each.turns[0].token_offset // step for each in exchanges]
    return [place for place in range(1, len(marks)) if marks[place] != marks[place - 1]]
