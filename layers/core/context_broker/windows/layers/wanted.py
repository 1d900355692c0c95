"""How much a turn may recall, and how close that must be. It follows from the kind of request."""

import math
import re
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
FLOOR = Need(past=0.17, said=0.25, recap=0.25, advice=0.43, general=0.57)
OWN_FLOOR = Need(past=0.1, said=0.1, recap=0.1, advice=0.25, general=0.4)
FACT_FLOOR = Need(past=0.2, said=0.3, recap=0.2, advice=0.35, general=0.7)
# A preference seldom looks like the request that it bears on, and an old request often does.
LASTING_BONUS = Need(advice=0.25)
IDLE_PENALTY = Need(advice=0.2, general=0.35)
WORDS = Need(past=0.6, said=0.4, recap=0.3, advice=0.6, general=0.35)
# A question that memory has an answer to is about the user's past after all.
GIVE = Need(general=0.2)
BY_CLOSENESS = Need(past=2, advice=15, general=10)
# Of other conversations.
MOST_TURNS = Need(past=80, said=15, recap=20, advice=20, general=8)
# How far below a turn's closest sentence another may be, and still be quoted.
WITHIN = Need(past=0.15, said=0.2, recap=0.2, advice=0.08, general=0.1)
# An old answer or document may be out of date. It comes only if the request is this likely to ask
# what was said.
ASKS_WHAT_WAS_SAID = 0.3
# Missing the answer to a question about the past costs more than the room that it takes.
PAST_ODDS = 4
# A longer one may be an identifier.
_FIGURES = re.compile(r"(?<![\w-])\d{1,5}\b")


class Wanted(NamedTuple):
    floor: Floor
    fact_floor: float
    turns: int
    within: float
    # The kinds of part of a user's turn that may be quoted.
    kinds: Sequence[str]
    # It asks about the latest chats as a whole.
    is_recap: bool

    @classmethod
    def of(cls, source: Source, speakers: Sequence[str] = ()) -> "Wanted | None":
        """None for small talk, and for a sum."""
        topic = source.topic.strip()
        need = need_of(source.services, topic, speakers, source.query_vectors)
        if need.general > 0.5 and not names_a_topic(_FIGURES.sub("", topic)):
            return None
        is_question = topic.endswith(QUESTION_MARKS) and "\n" not in topic
        asks_what_was_said = need.said + need.recap >= ASKS_WHAT_WAS_SAID
        is_recap = need.recap > 0.5 and not periods(topic, datetime.now(UTC))
        is_about_this_chat = is_recap and source.has_a_subject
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
            words=need.mix(WORDS),
            give=need.mix(GIVE) if is_question else 0,
            weight=need.mix(BY_CLOSENESS),
            takes_named_days=need.general + need.advice < 0.5,
        )
        sizes = (
            need.mix(FACT_FLOOR),
            round(0 if is_about_this_chat else need.mix(MOST_TURNS)),
            need.mix(WITHIN),
        )
        kinds = {
            "own": True,
            "pasted": is_question or need.past + need.said > 0.5,
            "document": need.said >= ASKS_WHAT_WAS_SAID,
        }
        return cls(floor, *sizes, [*filter(kinds.get, kinds)], is_recap)
