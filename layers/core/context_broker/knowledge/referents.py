"""Which facts a user's words refer to, when the user takes something back or corrects it."""

import re
from collections.abc import Sequence

from context_broker.knowledge import patterns, places, rules
from context_broker.knowledge.batch import Line
from context_broker.knowledge.records import Memory
from context_broker.knowledge.retractions import Retraction
from context_broker.search.passages import sentences
from context_broker.search.terms import terms

# Words that match more kinds of fact than this do not say which are meant.
MOST_ENDED = 5
# So that "allergy" meets "allergic".
ROOT_CHARS = 6

_BANS = re.compile(r"\b(?:never|no|not|don't|avoid|stop)\b", re.I)
_THE_LAST_ONE = re.compile(r"\blast (?:one|item|bit|part)\b", re.I)
_ORDERS = re.compile(r"\b(?:forget|ignore|disregard|delete|remove|erase|remember)\b", re.I)
_CLEARS = re.compile(r"\b(?:can (?:eat|drink|have)|(?:is|are) (?:just )?(?:fine|ok|okay))\b", re.I)
_UPHOLDS = re.compile(
    r"\b(?:only(?! (?:kidding|joking))|except|apart from|but|though|still|real|true|keep|"
    r"can ?not|can['’]t|not(?! allergic))\b",
    re.I,
)
_NAME_WITHIN = re.compile(r"(?<=[a-z,] )[A-ZÀ-Þ][a-zß-ÿ]")


def roots(text: str) -> set[str]:
    return {term[:ROOT_CHARS] for term in terms(text)}


# What a fact's wording may have besides its claim.
FILLER = roots(
    "user said asked remember not no longer anymore now always severe severely serious mild mildly "
    "highly extremely deathly also really"
)
# What a sentence that calls something harmless may have besides its name.
_CLEARING = roots(
    "lied misspoke kidding joking joke jk sorry actually really forget ignore please "
    "can eat drink have just fine ok okay"
)


def if_few(facts: Sequence[Memory]) -> Sequence[Memory]:
    kinds = {fact.predicate or fact.id for fact in facts}
    return facts if len(kinds) <= MOST_ENDED else []


def singled_out(facts: list[Memory], line: Line, said: Retraction) -> list[Memory]:
    """Of the last turn's facts, those that this turn points at; all, if it points at none.

    An item may be named as the true one, and losing an allergy is worse than keeping a false one.
    So where the meaning is in doubt, none is given.
    """
    means_the_last = line.previous and _THE_LAST_ONE.search(said.sentence)
    if len(facts) < 2:
        return _closing(facts, line) if facts and means_the_last else facts
    read = rules.read(line.speech, line.said_at, line.speaker)
    again = {each.triple[1:3] for each in rules.one_allergen_each(read) if each.triple}
    doubted = [fact for fact in facts if (fact.predicate, fact.object) not in again]
    pointing = [
        each
        for each in sentences(line.speech)
        if _THE_LAST_ONE.search(each) or _named(doubted, each)
    ]
    if any(map(_UPHOLDS.search, pointing)):
        return []
    if means_the_last:
        return _closing(facts, line)
    cleared = {fact.id for each in pointing for fact in _cleared(doubted, each)}
    if cleared or (pointing and not _ORDERS.search(said.sentence)):
        return [fact for fact in facts if fact.id in cleared]
    return facts


def _named(facts: Sequence[Memory], sentence: str) -> list[Memory]:
    """With "pine nuts" in the sentence, neither "brazil nuts" nor "nuts" is named."""
    said = roots(sentence)
    found = [(fact, roots(fact.object or "") & said) for fact in facts]
    return [fact for fact, own in found if own and not any(own < other for _, other in found)]


def _cleared(facts: Sequence[Memory], sentence: str) -> list[Memory]:
    """Those that the sentence calls harmless, if it says nothing else."""
    named = _named(facts, sentence)
    rest = roots(sentence) - _CLEARING - roots(" ".join(fact.object or "" for fact in named))
    return named if _CLEARS.search(sentence) and not rest else []


def _closing(facts: Sequence[Memory], line: Line) -> list[Memory]:
    """The fact with which the last turn ended, unless it went on to something else."""
    turn = besides(line, [])

    def end_of(words: str | None) -> int:
        if not words:
            return 0
        found = re.finditer(rf"(?<!\w){re.escape(words)}(?!\w)", turn, re.I)
        return max((each.end() for each in found), default=0)

    last = max(
        reversed(facts), key=lambda f: (end_of(f.quote), end_of(f.object), len(f.object or ""))
    )
    return [] if re.search(r"\w", turn[end_of(last.quote) :]) else [last]


def besides(line: Line, facts: Sequence[Memory]) -> str:
    """The user's last turn, without the sentences that these facts came from."""
    rest = line.previous[1].replace("’", "'") if line.previous else ""
    for fact in facts:
        rest = rest.replace(fact.quote or "", "")
    return rest.strip()


def is_of_kind(fact: Memory, said: Retraction) -> bool:
    if said.kind == "quit":
        return (fact.section, fact.predicate, fact.object) == ("identity", "works_at", said.words)
    # "Stop using emojis" agrees with "Never use emojis", and "use them again" does not.
    return said.kind == "named" or (
        fact.section in ("request", "preference")
        and bool(_BANS.search(fact.content)) == (said.kind == "allowed")
    )


def is_meant(fact: Memory, line: Line, said: Retraction) -> bool:
    """Whether a correction is of this fact's object, and not of something else in its turn."""
    if said.wrong_words:
        return roots(said.wrong_words) <= roots(fact.object or "")
    turn, rest = besides(line, []), besides(line, [fact])
    if fact.predicate == "allergic_to":
        return not patterns.ALLERGEN.search(rest) and "?" not in (fact.quote or "")
    if fact.predicate == "lives_in":
        is_a_place = not said.is_ambiguous or places.is_known(said.words)
        return is_a_place and len(_NAME_WITHIN.findall(turn)) <= len((fact.object or "").split())
    return not (rest or said.is_ambiguous or "?" in turn)
