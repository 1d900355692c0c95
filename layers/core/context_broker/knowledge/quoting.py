"""What one turn states, with no language model: the sentences that will matter, as said."""

import re
from collections.abc import Iterator

from context_broker.core.secrets import MARK
from context_broker.knowledge import matters, rules
from context_broker.knowledge.batch import Batch, Line
from context_broker.knowledge.matters import Reading
from context_broker.knowledge.statements import Statement, as_request, as_said, folded, relation_of

# A longer turn is probably a brief, whose "always" is about that piece of work, or a paste, whose
# word on third parties is not the user's.
SHORT_TURN_CHARS = 600
# The more that a turn says, the likelier some of it is to look like what is sought.
MOST_DOUBT, DOUBTED_CHARS = 0.14, 170
_REMEMBER = re.compile(
    r"(?:please |can you |could you )?(?:remember|don't forget|keep in mind)"
    r"(?: that(?! time)|:|(?= I\b| my )) (.{3,}?)[.!?]*",
    re.I,
)
# A turn with no more than this besides a sentence is there to say that sentence.
BESIDE_CHARS = 40
# What is to be remembered often has one value at a time, as a parking spot has.
_HAS_A_VALUE = re.compile(r"\b(?:my|the|our) ([\w' -]{2,40}?) (?:is|are) (now )?", re.I)
_FOR_NOW = re.compile(
    r"\b(?:this (?:chat|conversation|thread|session|task|time|one)|for now|above)\b", re.I
)
_CONVERSES = re.compile(r"\b(?:I|me|my|we|you|your|please|thanks?)\b|\?|^.{,20}$", re.I)
_LAUGHS = re.compile(r"\b(?:(?:ha){2,}|lol|lmao|jk|yeah right)\b|[😂🤣😜😉🙃]", re.I)


def stated_in(batch: Batch, line: Line) -> Iterator[Statement]:
    follows_prose, doubt = False, MOST_DOUBT * min(len(line.text) / DOUBTED_CHARS, 1) ** 2
    for sentence in line.speech.splitlines():
        if MARK in sentence:
            continue
        reading = matters.of_sentence(batch.judge, sentence, doubt)
        if reading.section == "request":
            is_brief = len(line.speech) > SHORT_TURN_CHARS or follows_prose
            if line.may_order and not (is_brief or _FOR_NOW.search(sentence)):
                content = as_request(line.speaker, sentence)
                yield quoted(batch, line, sentence, reading, content)
                continue
            reading = Reading()
        else:
            follows_prose |= not (reading.matters or _CONVERSES.search(sentence))
        yield from _told(batch, line, sentence, reading)


def _told(batch: Batch, line: Line, sentence: str, reading: Reading) -> Iterator[Statement]:
    asked = _REMEMBER.fullmatch(rules.plainly(sentence))
    is_amid_more = len(line.speech) - len(sentence) > BESIDE_CHARS
    if is_amid_more and not _CONVERSES.search(sentence):
        asked = None  # Amid a brief, "Remember that the reader is a child" is about that work.
    claim = asked[1] if asked else sentence
    if asked:
        reading = matters.of_sentence(batch.judge, claim)
        reading = Reading() if reading.section == "request" else reading
    covered: set[str] = set()
    is_plain = False
    plain = rules.read(claim, line.said_at, line.speaker)
    for found in () if _LAUGHS.search(line.speech) else plain:
        is_own = found.triple.subject == "user"
        relation, denies = relation_of(found.triple.predicate)
        own = matters.of_relation(relation) if is_own else Reading()
        is_a_figure = relation == "allergic_to" and not reading.matters  # "Allergic to meetings"
        if is_a_figure or (not is_own and len(line.speech) > SHORT_TURN_CHARS):
            continue
        section = "later" if denies and own.matters else own.section
        if not line.is_the_user:
            triple = found.triple._replace(subject=line.speaker) if is_own else found.triple
            found, section = found._replace(triple=triple), "none"
        yield batch.statement([line], quote=sentence, section=section, **found._asdict())
        covered, is_plain = covered | own.matters, True
    named = _HAS_A_VALUE.search(claim)
    if named and (asked or named[2]) and not (is_plain or reading.matters):
        reading = Reading("later", frozenset([folded(named[1])]))
    reading = reading._replace(matters=reading.matters - covered) if line.is_the_user else Reading()
    if asked and (reading.matters or not is_plain):
        content = f"{line.speaker} asked to remember: {claim}."
        yield quoted(batch, line, sentence, reading, content)
    elif reading.matters and not (is_plain and reading.section == "later"):
        yield quoted(batch, line, sentence, reading)


def quoted(batch: Batch, line: Line, words: str, reading: Reading, content: str = "") -> Statement:
    return batch.statement(
        [line],
        content=content or as_said(line.speaker, words),
        quote=words,
        section=reading.section,
        matters=sorted(reading.matters) or None,
    )
