"""What a sentence is about, and so whether it belongs in its speaker's profile, and with which."""

import re
from collections.abc import Iterator
from typing import TYPE_CHECKING, Literal, NamedTuple

from context_broker.search.terms import is_english

if TYPE_CHECKING:
    from context_broker.search.speech import Judge

# A `request` is a user's own sentence, and is followed. A `preference` is only reported. One that
# is `later` is shown only beside an earlier fact on its matter.
Section = Literal["need", "request", "identity", "preference", "later", "none"]

# Each section's matters, and the score that they must reach together.
_SECTIONS: dict[Section, tuple[tuple[str, ...], float]] = {
    "request": (("request",), 0.44),
    "need": (("diet", "allergy", "health", "pregnancy"), 0.34),
    "identity": (("self", "home", "work", "partner", "children"), 0.44),
}
# A clause means less out of its sentence, which has this share in its score for each of its words.
SHARE_A_WORD, MOST_SHARE = 0.012, 0.35
# To miss a change is worse than to show one sentence too many, so this is low.
CHANGED = 0.3
_SEVERAL = ("request", "allergy", "health", "self")
_OF_A_RELATION = {
    **dict.fromkeys(("name", "age", "timezone", "pronouns"), "self"),
    **dict.fromkeys(("works_at", "works_as", "studies_at"), "work"),
    **dict.fromkeys(("diet", "avoids"), "diet"),
    **dict.fromkeys(("has_condition", "needs", "takes"), "health"),
    "lives_in": "home",
    "allergic_to": "allergy",
}
_BREAK = re.compile(r"[,;]\s+(?:(?:and|but|so) )?|\s[-–—]\s|\s(?:and|but|so) (?=(?i:I|my|we)\b)")
_GOES_ON = re.compile(r"\s(?:and|but|so|because)\s")
_FIRST_PERSON = re.compile(r"\b(?:i|im|ive|my|me|we|our|us)\b", re.I)
# English has few ways to say "not only this once". An order with none of them must score far more.
_EVERY_TIME = re.compile(
    r"\b(?:always|n?ever|every|each|any|all|when(?:ever)?|unless|default|future|again|stop|quit|"
    r"no more|forward|hence\w+|now on|(?:here|point|moment) on|habit|rule|prefer|me as|call me|"
    r"answers|replies|responses|remember to|with me|in general|rest of our)\b",
    re.I,
)
MARKED, UNMARKED = -0.06, 0.16
# A question, or a sentence about the speaker, asks for nothing unless it says so.
_ASKS_NOTHING = re.compile(
    r"(?!(?:can|could|would|will) you).*\?$|"
    r"(?:\w+, )?(?:we\b|I\b(?!.*\b(?:you|prefer|rather|want|like)))",
    re.I,
)
# One this short may leave its "I" out: "Vegan here."
FRAGMENT_WORDS = 7
FACT_CHARS = 300
ALLERGY_NAMED = 0.1
# The one need that must not be missed, even in a language that the embedder cannot read.
_ALLERGY = re.compile(r"al+[eé]rgi|ал+ерг|アレルギー|過敏|过敏|알레르기", re.I)


class Reading(NamedTuple):
    section: Section = "none"
    matters: frozenset[str] = frozenset()


def of_relation(relation: str, object_: str | None = None) -> Reading:
    if (matter := _OF_A_RELATION.get(relation)) is None:
        return Reading()
    section = next(name for name, (matters, _) in _SECTIONS.items() if matter in matters)
    return Reading(section, frozenset(["pregnancy" if object_ == "pregnant" else matter]))


def clauses(sentence: str) -> Iterator[str]:
    """And the sentence itself. People tell things on the way to asking for something else."""
    parts = _BREAK.split(sentence)
    parts += [] if parts[0].endswith("?") else _GOES_ON.split(parts[0])[:1]
    return (each for each in dict.fromkeys([sentence, *parts]) if " " in each or not each.isascii())


def of_sentence(
    judge: "Judge", sentence: str, doubt: float = 0, *, is_a_fact: bool = False
) -> Reading:
    """`doubt` raises the thresholds. A fact is known to be about the user, whatever its grammar."""
    reached: set[Section] = set()
    matters: set[str] = set()
    whole, is_foreign = judge[sentence], not is_english(sentence, least=0.1)
    share = min(SHARE_A_WORD * len(sentence.split()), MOST_SHARE)
    for clause in clauses(sentence):
        scores = {k: n + (whole[k] - n) * share for k, n in judge[clause].items()}
        is_a_fragment = (
            len(clause.split()) <= FRAGMENT_WORDS
            and sentence.startswith(clause)
            and not clause.istitle()
        )
        is_own = is_a_fact or is_a_fragment or _FIRST_PERSON.search(clause)
        tells = (is_own or is_foreign) and not clause.endswith(("?", "？"))
        if tells and _ALLERGY.search(clause):
            is_sure = is_foreign and (is_a_fact or is_a_fragment)
            scores["allergy"] += 1 if is_sure else ALLERGY_NAMED
        may_ask = len(clause.split()) > 2 and not _ASKS_NOTHING.match(clause)
        for section, (own, least) in _SECTIONS.items():
            if section == "request":
                least += MARKED if _EVERY_TIME.search(clause) else UNMARKED
            if not (may_ask if section == "request" else tells):
                continue
            # A sentence may lie between two matters, as an intolerance does.
            first, second, *_ = *sorted((scores[each] for each in own), reverse=True), 0
            now = first + max(second, 0) / 2
            over = {each: scores.get(f"{each} over", 0) for each in own}
            if now >= least + doubt and now > max(over.values()):
                reached.add(section)
                matters.add(max(own, key=scores.__getitem__))
            # News of one illness or one wish says nothing of another, unless it is of an end.
            more = {m: min(scores[m], over[m]) if m in _SEVERAL else scores[m] for m in own}
            matters |= {m for m in own if over[m] + more[m] >= CHANGED + doubt}
    found = next((each for each in _SECTIONS if each in reached), "later" if matters else "none")
    return Reading(found, frozenset(matters))


def of_fact(judge: "Judge", content: str, category: str) -> tuple[Section | None, list[str] | None]:
    """For one that a caller words. Only a user's own sentence can be a request."""
    if category in ("ephemeral", "historical"):
        return None, None
    judge.read(clauses(content := content[:FACT_CHARS]))
    section, matters = of_sentence(judge, content, is_a_fact=True)
    if section == "none":
        return None, None
    return "preference" if section == "request" else section, sorted(matters)
