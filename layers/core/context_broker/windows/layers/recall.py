"""The layer of earlier messages that bear on this turn."""

import math
from datetime import datetime
from functools import cached_property

from context_broker.conversations.documents import own_words
from context_broker.conversations.matches import ConversationFilter, Found, find_messages
from context_broker.conversations.quotations import quotation
from context_broker.conversations.records import SQL, SUB_AGENT
from context_broker.core.caller import Scope
from context_broker.core.fields import local
from context_broker.search.corpus import Collections, Condition, Corpus
from context_broker.search.dates import periods
from context_broker.windows.draft import Draft, Item
from context_broker.windows.exchanges import attributed
from context_broker.windows.layers.builder import LayerBuilder
from context_broker.windows.layers.wanted import Wanted
from context_broker.windows.source import Source

# A short turn with its date and speaker. It sizes the search, with some to spare.
SHORT_ITEM_TOKENS = 25
# A whole passage, likewise.
LONG_ITEM_TOKENS = 250
MOST_TURNS = 100
# So short a turn of the conversation's own is quoted whole.
SHORT_TURN_CHARS = 300
# "Where were we?" is about the newest few.
RECAPPED_CONVERSATIONS = 2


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
    is_dated = True

    @cached_property
    def _scope(self) -> Scope:
        return Scope(self.source.tenant, self.source.user_id, self.source.caller.key_project)

    @cached_property
    def _collections(self) -> Collections:
        # With no user there is nobody whose other conversations these would be.
        only = None if self.source.user_id else self.source.window.conversation_id
        with self.source.services.db.connect(self._scope) as session:
            return ConversationFilter(id=only, within_project=self.source.project).searchable(
                session
            )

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
        if (wanted := Wanted.of(source, self._collections.speakers)) is None:
            return []
        whose = {"own": source.window.collection, "agent": source.caller.agent}
        # A model that has our tool reads old results through that, and not in the user's turn.
        whose["takes_results"] = not (source.live and source.live.reader)
        corpus = Corpus(
            self._scope,
            self._latest() if wanted.is_recap else self._collections,
            first_position=1,
            except_role="system",
            except_collection=source.window.collection,
            except_from=end,
            condition=Condition(SQL["may_be_recalled"], whose | {"sub_agent": SUB_AGENT}),
            floor=wanted.floor,
            fills_a_budget=True,
            now=self._now(),
            vectors=source.query_vectors,
        )
        most = min(int(self.share * source.room) // SHORT_ITEM_TOKENS + 10, MOST_TURNS)
        most = most if source.last_before(start) or clipped else min(most, wanted.turns)
        repeats = sum(turn.sequence_number < end for turn in whole)
        found, warnings = find_messages(source.services, corpus, source.topic, most + repeats)
        source.warnings += warnings
        # Not the same words twice, such as a question that was also asked in another chat.
        seen = {(turn.sender, turn.text.strip()) for turn in whole}
        items: list[Item] = []
        for each in found:
            if each.hit.collection != source.window.collection and len(items) >= wanted.turns:
                continue
            text = self._quoted(each, wanted)
            if text and seen.isdisjoint(
                said := {(each.message.sender, t.strip()) for t in (text, each.text)}
            ):
                seen |= said
                items.append(_item(each, text))
        return items[:most]

    def _latest(self) -> Collections:
        every, own = self._collections, self.source.window.collection
        pairs = list(zip(every.ids, every.last_positions, strict=True))
        where = {"among": [id_ for id_ in every.ids if id_ != own], "limit": RECAPPED_CONVERSATIONS}
        latest = {
            own,
            *(id_ for (id_,) in self.source.services.db.rows(self._scope, SQL["latest"], where)),
        }
        ids, ends = zip(*(pair for pair in pairs if pair[0] in latest), strict=True)
        return every._replace(ids=ids, last_positions=ends)

    def _quoted(self, found: Found, wanted: Wanted) -> str | None:
        is_own = found.hit.collection == self.source.window.collection
        if is_own and len(found.text) <= SHORT_TURN_CHARS and own_words(found.text) == found.text:
            return found.text
        return quotation(
            found,
            self.source.topic,
            within=wanted.within,
            least=wanted.floor.user,
            kinds={"pasted", *wanted.kinds} if is_own else wanted.kinds,
        )

    def _now(self) -> datetime | None:
        """The newest message's time. Its zone is looked up only if the topic names a date."""
        source = self.source
        if not source.recent:
            return None
        now = source.recent[-1].turns[-1].created_at
        names_a_date = periods(source.topic[: source.tuning.query_truncation_chars], now)
        return local(now, source.utc_offset) if names_a_date else now


def _item(found: Found, text: str) -> Item:
    message = found.message
    return Item(
        attributed(message.said_at, message.sender, text),
        ids=[str(message.id)],
        # Turns with one time keep the order in which they were said.
        order=(message.created_at.timestamp(), found.hit.collection, message.sequence_number),
        details={
            "conversation_id": message.conversation_id,
            "sequence_number": message.sequence_number,
            "score": found.hit.score,
            "signals": found.hit.signals,
        },
        passage=text.removeprefix("…"),
    )
