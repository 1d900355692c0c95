"""The user's earlier messages that a run keeps verbatim, and how much of each."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from itertools import dropwhile, takewhile

from context_broker.windows.clips import clip_exchange, share_out
from context_broker.windows.exchanges import Exchange, group
from context_broker.windows.source import MOST_REQUESTS, Source

# A message is not clipped to less than this.
LEAST_TOKENS = 100
OPENING_MESSAGES = 5
# What the opening request is sure of, however many follow it.
OPENING_SHARE = 0.5


@dataclass(frozen=True, slots=True)
class Requests:
    source: Source
    opening: Sequence[Exchange]
    # Newest first.
    later: Sequence[Exchange]

    @classmethod
    def before(cls, source: Source, recent: Sequence[Exchange]) -> "Requests":
        if not (later := source.requests_before(recent, MOST_REQUESTS)):
            return cls(source, [], [])
        if len(later) == 1 and not source.last_before(later[0].first_sequence):
            return cls(source, later, [])
        end = recent[0].first_sequence
        first = source.turns_between(0, end, OPENING_MESSAGES, tokens=source.room)
        said = dropwhile(lambda each: not each.is_request, group(first, source.encoding))
        opening = list(takewhile(lambda each: each.is_request, said))[::-1]
        last = opening[0].first_sequence if opening else 0
        return cls(source, opening, [each for each in later if each.first_sequence > last])

    def limits(self, room: int) -> dict[str, int]:
        """Tokens by message id. Those that every window holds take none of the room."""
        protected = {each.first_sequence for each in self.source.protected}
        limits, wants = {}, {}
        for exchange in (*self.opening, *self.later):
            sure = int(room * OPENING_SHARE) if exchange in self.opening else 0
            id_, least = exchange.turns[0].id, min(exchange.tokens, max(sure, LEAST_TOKENS))
            if exchange.first_sequence in protected:
                limits[id_] = exchange.tokens
            elif least <= room:
                limits[id_], wants[id_], room = least, exchange.tokens - least, room - least
        for id_, more in zip(wants, share_out(list(wants.values()), room), strict=True):
            limits[id_] += more
        return limits

    def within(self, limits: Mapping[str, int]) -> list[Exchange]:
        protected = {each.first_sequence for each in self.source.protected}
        clipped = (
            clip_exchange(each, limits[each.turns[0].id], self.source.encoding)
            for each in (*self.opening, *self.later)
            if each.turns[0].id in limits and each.first_sequence not in protected
        )
        return [each for each in clipped if each]
