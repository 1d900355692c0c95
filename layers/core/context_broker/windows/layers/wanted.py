"""How much a turn may recall, and how close that must be. It follows from the kind of request."""

import math
from collections.abc import Sequence
from datetime import UTC, datetime
from typing import NamedTuple

from context_broker.search import need_of
from context_broker.search.corpus import Floor
from context_broker.search.dates import periods
from context_broker.search.need import Need
from context_broker.search.passages import QUESTION_MARKS
from context_broker.search.terms import names_a_topic
from context_broker.windows.source import Source

# The closeness that is needed: of a turn in another conversation, of one in this, and of a fact.
FLOOR = Need(past=0.15, said=0.25, recap=0.25, advice=0.5, general=0.54)
OWN_FLOOR = Need(past=0.1, said=0.1, recap=0.1, advice=0.3, general=0.45)
FACT_FLOOR = Need(past=0.2, said=0.3, recap=0.2, advice=0.3, general=0.55)
# A preference seldom looks like the request that it bears on, and an old request often does.
LASTING_BONUS = Need(advice=0.3)
IDLE_PENALTY = Need(past=0.08, advice=0.3, general=0.35)
# A question that memory has an answer to is about the user's past after all.
GIVE = Need(general=0.2)
BY_CLOSENESS = Need(past=2, advice=20, general=10)
MOST_TURNS = Need(past=80, said=15, recap=20, advice=10, general=8)
# How far below a turn's closest sentence another may be, and still be quoted.
WITHIN = Need(past=0.15, said=0.2, recap=0.2, advice=0.08, general=0.1)
# An old answer or document may be out of date. It comes only if the request is this likely to ask
# what was said.
ASKS_WHAT_WAS_SAID = 0.3
# Missing the answer to a question about the past costs more than the room that it takes.
PAST_ODDS = 3


class Wanted(NamedTuple):
    floor: Floor
    fact_floor: float
    turns: int
    within: float
    takes_documents: bool
    # It asks about the latest chats as a whole.
    is_recap: bool

    @classmethod
    def of(cls, source: Source, speakers: Sequence[str] = ()) -> "Wanted | None":
        """None for small talk."""
        topic = source.topic.strip()
        need = need_of(source.services, topic, speakers, source.query_vectors)
        if not names_a_topic(topic) and need.general > 0.5:
            return None
        is_question = topic.endswith(QUESTION_MARKS) and "\n" not in topic
        asks_what_was_said = need.said + need.recap >= ASKS_WHAT_WAS_SAID
        is_recap = need.recap > 0.5 and not periods(topic, datetime.now(UTC))
        if is_question:
            need = need._replace(past=need.past * PAST_ODDS)
            need = Need(*(chance / sum(need) for chance in need))
        least = -1 if is_recap else need.mix(FLOOR)
        floor = Floor(
            user=least,
            assistant=least if asks_what_was_said else math.inf,
            tool=FLOOR.advice if need.past + need.said > 0.5 else math.inf,
            own_collection=source.window.collection,
            own=need.mix(OWN_FLOOR),
            lasting_bonus=need.mix(LASTING_BONUS),
            idle_penalty=need.mix(IDLE_PENALTY),
            give=need.mix(GIVE) if is_question else 0,
            weight=need.mix(BY_CLOSENESS),
            takes_named_days=need.general + need.advice < 0.5,
        )
        sizes = need.mix(FACT_FLOOR), round(need.mix(MOST_TURNS)), need.mix(WITHIN)
        return cls(floor, *sizes, need.said >= ASKS_WHAT_WAS_SAID, is_recap)
