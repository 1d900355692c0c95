"""The layer of earlier messages that bear on this turn."""

import math
from collections.abc import Sequence
from datetime import datetime
from functools import cached_property

from context_broker.conversations.matches import ConversationFilter, Found, find_messages
from context_broker.conversations.records import SQL
from context_broker.core.caller import Scope
from context_broker.core.fields import local
from context_broker.protocols.turn import Turn
from context_broker.search.corpus import Collections, Corpus
from context_broker.search.dates import periods
from context_broker.windows.draft import Draft, Item
from context_broker.windows.exchanges import attributed
from context_broker.windows.layers.builder import LayerBuilder
from context_broker.windows.source import Source

# A short turn with its date and speaker. It sizes the search, with some to spare.
SHORT_ITEM_TOKENS = 25
# A whole passage, likewise.
LONG_ITEM_TOKENS = 250
MOST_RECALLED = 200


def _clipped(source: Source, draft: Draft) -> set[int]:
    """The sequence numbers of verbatim messages that are clipped, or that packing may clip."""
    return {
        each.turn.sequence_number
        for exchange in draft.exchanges
        for each in exchange.rendered
        if each.turn and (each.clipped or exchange.tokens > source.room)
    }


class RecallLayer(LayerBuilder):
    heading = "Earlier messages that may be relevant"

    @cached_property
    def _scope(self) -> Scope:
        return Scope(self.source.tenant, self.source.user_id)

    @cached_property
    def _collections(self) -> Collections:
        # With no user there is nobody whose other conversations these would be.
        only = None if self.source.user_id else self.source.window.conversation_id
        with self.source.services.db.connect(self._scope) as session:
            return ConversationFilter(id=only).searchable(session)

    def most_tokens(self) -> float:
        source, window = self.source, self.source.window
        ids, sizes = self._collections.ids, self._collections.last_positions
        own = sizes[ids.index(window.collection)] if window.collection in ids else 0
        elsewhere = LONG_ITEM_TOKENS * (sum(sizes) - own)
        all_verbatim = (
            source.recent_is_everything
            and not window.compressed_through
            and sum(each.tokens for each in source.recent) + elsewhere <= source.room
            and not _clipped(source, Draft(source.recent))
        )
        return elsewhere if all_verbatim else math.inf

    def items(self, history: Draft) -> list[Item]:
        source, start = self.source, history.first_sequence
        clipped = _clipped(source, history)
        has_others = any(id_ != source.window.collection for id_ in self._collections.ids)
        if not (source.last_before(start) or clipped or has_others):
            return []
        turns = (turn for exchange in history.exchanges for turn in exchange.turns)
        whole = [turn for turn in turns if turn.sequence_number not in clipped]
        # The search runs on to the last clipped message, and so may meet some whole ones.
        end = max(clipped) + 1 if clipped else start
        if source.logs_steps and source.request and not source.query:
            # The log tells of the steps since the request, whenever the window is first read.
            end = min(end, source.request.first_sequence + 1)
        corpus = Corpus(
            self._scope,
            self._collections,
            first_position=1,
            except_role="system",
            except_collection=source.window.collection,
            except_from=end,
            fills_a_budget=True,
            now=self._now(),
            vectors=source.query_vectors,
        )
        room = source.room - source.history_tokens
        limit = min(room // SHORT_ITEM_TOKENS + 10, MOST_RECALLED)
        limit += min(sum(turn.sequence_number < end for turn in whole), MOST_RECALLED)
        found, warnings = find_messages(source.services, corpus, source.topic, limit)
        source.warnings += warnings
        return [_item(each) for each in _unrepeated(found, whole)]

    def _now(self) -> datetime | None:
        """The newest message's time. Its zone is looked up only if the topic names a date."""
        source = self.source
        if not source.recent:
            return None
        now = source.recent[-1].turns[-1].created_at
        if periods(source.topic[: source.tuning.query_truncation_chars], now):
            where = {"id": source.window.conversation_id}
            for (offset,) in source.services.db.rows(self._scope, SQL["newest_offset"], where):
                return local(now, offset)
        return now


def _unrepeated(found: Sequence[Found], verbatim: Sequence[Turn]) -> list[Found]:
    """Without the same words twice, such as a question that was also asked in another chat."""
    seen = {(turn.sender, turn.text.strip()) for turn in verbatim}
    kept = []
    for each in found:
        if (said := (each.message.sender, each.passage.strip())) not in seen:
            seen.add(said)
            kept.append(each)
    return kept


def _item(found: Found) -> Item:
    message = found.message
    return Item(
        attributed(
            message.said_at, message.sender, "…" * bool(found.hit.span.start) + found.passage
        ),
        ids=[str(message.id)],
        # Turns with one time keep the order in which they were said.
        order=(message.created_at.timestamp(), found.hit.collection, message.sequence_number),
        details={
            "conversation_id": message.conversation_id,
            "sequence_number": message.sequence_number,
            "score": found.hit.score,
            "signals": found.hit.signals,
        },
        passage=found.passage,
    )
