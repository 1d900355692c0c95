"""The layers of facts: the user's profile, and those that bear on this turn."""

from collections.abc import Collection, Sequence
from dataclasses import replace
from functools import cached_property
from uuid import UUID
from weakref import WeakKeyDictionary

from context_broker.conversations.owners import anonymous_user, owner_of
from context_broker.conversations.records import SQL
from context_broker.db.database import as_json
from context_broker.knowledge import profile
from context_broker.knowledge.records import FACTS, FactFilter, Memory
from context_broker.knowledge.search import HEADING, find_facts
from context_broker.windows.draft import Draft, Item, Layer
from context_broker.windows.layers.builder import LayerBuilder
from context_broker.windows.layers.wanted import Wanted
from context_broker.windows.source import Source

# A short fact and a long one, with their dates. They size the search and the layer.
SHORT_ITEM_TOKENS, LONG_ITEM_TOKENS = 20, 60
# The profile's room is rounded up to this, so that a new fact seldom moves the history.
STEP_TOKENS = 64


# The facts that each window's profile shows, which its other layer need not repeat.
_in_profile: WeakKeyDictionary[Source, set[UUID]] = WeakKeyDictionary()


class ProfileLayer(LayerBuilder):
    heading = profile.HEADING
    late = False

    def __init__(self, source: Source, name: str, share: float) -> None:
        super().__init__(source, name, share)
        self._facts = profile.candidates(source.services, _whose(source))
        self._room = int(share * source.room)
        every, _ = profile.chosen(self._facts, lambda facts: True)
        needed = self._layer_of(every).demand(source.encoding, enough=self._room)
        self.share = min(share, -(-needed // STEP_TOKENS) * STEP_TOKENS / source.room)

    def items(self, history: Draft) -> list[Item]:
        return [*self.layer(history).items]

    def layer(self, history: Draft) -> Layer:
        """What was said only in turns that are verbatim waits until they have left the window.

        So stating a fact does not change the start of the window in which it was stated.
        """
        source, verbatim = self.source, _verbatim(self._facts, history)
        shown, warnings = profile.chosen(
            [fact for fact in self._facts if fact.pinned or fact.id not in verbatim],
            lambda facts: self._layer_of(facts).demand(source.encoding) <= self._room,
        )
        source.warnings += [f"{each} Raise its share, or max_tokens." for each in warnings]
        _in_profile[source] = {fact.id for fact in shown}
        return self._layer_of(shown)

    def corrections(self, shown: Collection[str]) -> list[Item]:
        if not shown:
            return []
        wanted = _whose(self.source)
        with self.source.services.db.connect(wanted.scope) as session:
            ended = wanted.select(session, "ended", ids=as_json([*shown]))
        lines = ((fact, f"No longer true: {fact.dated}") for fact in ended)
        home_of = self.source.home_of
        return [Item(line, [str(f.id)], [-1], home_of(f.user_id), line) for f, line in lines]

    def _layer_of(self, facts: list[Memory]) -> Layer:
        items = [
            Item(
                profile.line_for(f),
                [str(f.id)],
                [*f.order],
                self.source.home_of(f.user_id),
                passage=f.own_words or f.content,
            )
            for f in facts
        ]
        note = profile.note_for(facts)
        today = self.source.today if facts else ""
        return Layer(self.name, self.heading, items, takes_leftovers=False, note=note, today=today)


class FactsLayer(LayerBuilder):
    heading = HEADING
    is_dated = True

    @cached_property
    def _wanted(self) -> FactFilter:
        return _whose(self.source)

    @cached_property
    def _known(self) -> int:
        with self.source.services.db.connect(self._wanted.scope) as session:
            size = FACTS.size(session, self._wanted.user, *self._wanted.spaces)
        return size.passages if size else 0

    def most_tokens(self) -> float:
        return LONG_ITEM_TOKENS * self._known

    def items(self, history: Draft) -> list[Item]:
        if not self._known or (wanted := Wanted.of(source := self.source)) is None:
            return []
        limit = min(int(self.share * source.room) // SHORT_ITEM_TOKENS + 5, wanted.turns)
        found, warnings = find_facts(
            source.services,
            self._wanted,
            source.topic,
            limit,
            least_similarity=wanted.fact_floor,
            vectors=source.query_vectors,
        )
        source.warnings += warnings
        shown = _verbatim(found, history).union(_in_profile.get(source, ()))
        return [
            Item(
                fact.dated,
                [str(fact.id)],
                details={"score": fact.score, "hops": fact.hops} | source.home_of(fact.user_id),
                passage=fact.own_words or fact.content,
            )
            for fact in found
            if fact.id not in shown
        ]


def _verbatim(facts: Sequence[Memory], history: Draft) -> set[UUID]:
    """The ids of those that were said only in turns which the window shows whole."""
    rendered = (each for exchange in history.exchanges for each in exchange.rendered)
    whole = {each.turn.id for each in rendered if each.turn and not each.clipped}
    return {f.id for f in facts if all(str(origin.message_id) in whole for origin in f.sources)}


def _whose(source: Source) -> FactFilter:
    window, caller = source.window, source.caller
    user = window.user_id or anonymous_user(window.conversation_id)
    if not window.user_id and source.live is None:
        turns = (exchange.turns[0] for exchange in reversed(source.recent))
        sender = next((turn.sender for turn in turns if turn.role == "user"), "user")
        rows = source.services.db.rows(caller.scope, SQL["flow"], {"id": window.conversation_id})
        user = owner_of(window.conversation_id, None, rows[0][0] if rows else None, sender)
    return FactFilter.current(replace(caller, project=source.project), user, source.spaces)
