"""Reading a query: its terms, and the people and dates that it names."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from datetime import UTC, datetime

from context_broker.core.secrets import redact
from context_broker.search.dates import Period, periods
from context_broker.search.settings import SearchSettings
from context_broker.search.terms import (
    CHATTER,
    is_stop_word,
    terms,
    uncommonness,
    without_false_names,
    words,
)

# A speaker's name is mostly in what others say to them, so it counts for little as a keyword. So
# do the words that only frame a question.
ASIDE_TERM_WEIGHT = 0.15
MOST_PERIODS = 40
_TITLES = frozenset(("dr", "miss", "mr", "mrs", "ms", "mx", "prof", "sir"))
_FIRST_PERSON = re.compile(r"\b(?:I|[Mm]y|me|mine)\b")
# What the assistant said is asked for, by itself or as a part of the whole.
_SUMMARY = r"summar(?:y|i[sz]e)|overview|recap"
_OF_THE_ASSISTANT = re.compile(
    rf"\b(?:{_SUMMARY}|"
    r"did you|you(?: had| have|'ve)? (?:\w+ly )?(?:said|told|gave|wrote|made|\w+[^e\W]ed)|"
    r"your (?:advice|answer|suggestion|recommendation|reply)s?)\b",
    re.I,
)
_ASKS_FOR_A_SUMMARY = re.compile(rf"\b(?:{_SUMMARY})\b", re.I)
# It counts, lists, sums up or orders, as in "What books has Ana read?".
_ASKS_FOR_MANY = re.compile(
    rf"\b(?:{_SUMMARY}|how many(?! (?:days|weeks|months|years))|total|list|all (?:of )?(?:the|my)|"
    r"(?:what|which) (?:\w+ )?\w+[^s\W]s (?:has|have|do|does|did)|"
    r"(?:what|which|the|in|chronological) order(?! to\b)|timeline|walk me through)\b",
    re.I,
)
# Words about the asking and the conversation, which say nothing of what is looked for.
_FRAMING = re.compile(
    r"\b(?:please|(?:give|tell|show|remind) me|walk me through|summari[sz]e|"
    r"an? (?:\w+ )?(?:summary|overview|recap) of|(?:list )?the order in which|in order(?! to\b)|"
    r"(?:brought|bring) up|(?:different )?aspects of|over time|so far|mention only(?: and only)?|"
    r"(?:our|my) (?:previous |earlier |last |past )?(?:conversation|discussion|chat)s?|"
    r"across|throughout)\b",
    re.I,
)
_ASKS_WHEN = re.compile(
    r"\b(?:when (?:did|do|does|is|was|were|are|will|has|have)|how long|"
    r"(?:what|which) (?:year|month|day|date)|how many (?:days|weeks|months|years))\b",
    re.I,
)
# A turn that has one of these probably says when something happened.
_TIME_TERMS = terms(
    "yesterday today tonight tomorrow ago last next week weekend month year recently "
    "monday tuesday wednesday thursday friday saturday sunday"
)


def prepared(query: str, settings: SearchSettings) -> str:
    return redact(query)[: settings.tuning.query_truncation_chars]


@dataclass(frozen=True, slots=True)
class ParsedQuery:
    # What is embedded: the query without the speakers' names, and without its framing.
    text: str
    term_weights: dict[str, float]
    speakers: list[str]
    # It says "I" or "my", and does not ask what the assistant said.
    first_person: bool
    periods: list[Period]
    now: datetime
    # Empty unless it asks when.
    time_terms: Sequence[str] = ()
    # Its answer is probably spread over many sessions.
    is_broad: bool = False
    wants_summary: bool = False

    @classmethod
    def of(
        cls, query: str, known_speakers: Sequence[str], now: datetime | None = None
    ) -> "ParsedQuery":
        folded, cased = query.casefold(), without_false_names(query)
        patterns = {
            s: _name_pattern(s) for s in known_speakers if _first_name(s).casefold() in folded
        }
        named = [speaker for speaker, pattern in patterns.items() if pattern.search(cased)]
        topic = query
        for speaker in named:
            topic = patterns[speaker].sub("", topic)
        if all(map(is_stop_word, words(topic))):
            topic = query  # The name is all that is asked for.
        unframed = _FRAMING.sub("", topic)
        topic = topic if all(map(is_stop_word, words(unframed))) else unframed
        telling = terms(topic)
        weights = dict.fromkeys(terms(query), ASIDE_TERM_WEIGHT) | dict.fromkeys(telling, 1.0)
        now = now or datetime.now(UTC)
        dated = periods(query, now)[:MOST_PERIODS]
        first_person = bool(_FIRST_PERSON.search(query) and not _OF_THE_ASSISTANT.search(query))
        time_terms = _TIME_TERMS if _ASKS_WHEN.search(query) else ()
        breadth = bool(_ASKS_FOR_MANY.search(query)), bool(_ASKS_FOR_A_SUMMARY.search(query))
        return cls(topic, weights, named, first_person, dated, now, time_terms, *breadth)

    def telling(self, *, is_foreign: bool) -> dict[str, float]:
        """How much each term says of the subject. Small talk says nothing.

        Where the words alone must decide, nor do the commonest words of any language.
        """
        weights = {t: 0 if t in CHATTER else weight for t, weight in self.term_weights.items()}
        if not is_foreign:
            return weights
        rarity = uncommonness(self.text)
        return {term: weight * rarity.get(term, 1) for term, weight in weights.items()}


def _first_name(speaker: str) -> str:
    """The first word that tells the speaker apart: not the "The" of "The Assistant", nor "Dr"."""
    names = (
        word
        for word in speaker.split()
        if not is_stop_word(word.capitalize()) and word.lower().rstrip(".") not in _TITLES
    )
    return next(names, speaker)


def _name_pattern(speaker: str) -> re.Pattern[str]:
    """The whole or first name, with a capital: "support" is a topic, and "Support" a speaker."""
    forms = (re.escape(name[0].upper() + name[1:]) for name in (speaker, _first_name(speaker)))
    return re.compile(rf"(?<![\w-])(?:{'|'.join(forms)})(?:['’]s)?(?![\w-])", re.ASCII)
