"""Reading plain English statements without a model. In any doubt, a sentence yields nothing."""

import re
from collections.abc import Iterator, Sequence
from datetime import datetime
from typing import NamedTuple

from context_broker.core.secrets import MARK
from context_broker.knowledge import patterns, places
from context_broker.knowledge.patterns import KIN, PROPER, Rule
from context_broker.knowledge.sections import Section
from context_broker.knowledge.speech import own_speech
from context_broker.knowledge.statements import Stance, Triple, as_predicate, as_request, as_said
from context_broker.search.dates import Precision, start_in
from context_broker.search.passages import sentences

# Longer text is probably pasted, so what it says of third parties is not taken as the user's word.
THIRD_PARTY_CHARS = 300
# And a longer one is probably a brief, whose "always" is about that piece of work.
REQUEST_CHARS = 600


class Found(NamedTuple):
    content: str
    triple: Triple | None = None
    valid_from: datetime | None = None
    valid_from_precision: Precision | None = None
    stance: Stance = "states"
    # Left out if it follows from the wording.
    section: Section | None = None


_SOMEONE = re.compile(
    rf"(?:[Mm]y (?P<kin>{KIN}),? )?(?:(?P<name>{PROPER}),? )?"
    r"(?P<rest>(?:works|is|lives|moved|has) .*)"
)
_NOT_A_NAME = re.compile(
    r"(?:He|She|It|We|You|They|Who|This|That|\w+(?:one|body|thing)|My|Our|Your|The)\b"
)
# Other ways to say what a rule reads.
_REWORDINGS = {
    re.compile(rf"^I'm ({PROPER}), (an? )(?:\d\d-year-old )?(?={patterns.JOB})"): (
        r"My name is \1, I'm \2"
    ),
    re.compile(r"^(?:(?:Hi|Hello|Hey)[,!]? )I'm (?=[A-Z])"): "Call me ",
    re.compile(r"^(?!.*[Rr]emember)[\w ]{1,30}: (?=I\b|My )"): "",
    re.compile(r",? (?:btw|by the way|if that (?:matters|helps))(?=\W*$)"): "",
    re.compile(r"\bNOT\b"): "not",
    re.compile(r"^[Tt]he user "): "User ",
    re.compile(r"'s (?:main )?office is in "): " has its office in ",
    # A statement that leads up to a request.
    re.compile(r", (?:so )?(?:can|could|what|where|which|how|any) .*\?$"): "",
    re.compile(r", so (?:please|no|avoid|don't|keep|make sure) .*"): "",
    re.compile(r"^As (an? (?:vegan|vegetarian|diabetic|coeliac|celiac|wheelchair user))$"): (
        r"I'm \1"
    ),
    re.compile(r"\bI can(?:'t|not) have (?=dairy|gluten|nuts|eggs|wheat)"): "I can't eat ",
    # Test results are the one report that is taken at its word.
    re.compile(
        r"^(?:The|My) (?:doctor|allergist|tests?) (?:says?|said|show(?:s|ed)?) (?:that )?"
    ): "",
}

# Every rule needs one of these words, and looking for them is far cheaper than the rules.
_WORTH_READING = re.compile(
    r"\b(?:im?|my|me|as an?|answers?|repl(?:y|ies)|responses?|"
    r"remember|forget|mind|works|working|lives|moved|"
    r"based|headquartered|office|user|always|n?ever|whenever|now|forward|future|time)\b",
    re.I,
)
_REMEMBER = re.compile(
    r"(?:please |can you |could you )?(?:remember|don't forget|keep in mind)"
    r"(?: that|:|(?= I\b| my )) "
    r"(?!(?:time|day|night|place|movie|song|thing) (?:we|you|I|when|where)\b)(.{3,})",
    re.I,
)
_PERSONAL = re.compile(r"\b(?:I|my|me|we|our|please|can you|could you|later|next time)\b", re.I)
# A turn with no more than this besides a sentence is there to say that sentence.
BESIDE_CHARS = 40
LEAD_IN = re.compile(
    r"^(?:(?:hi|hello|hey|well|so|oh|ok|okay|yes|yeah|no(?=,)|also|and|but|actually|btw|by the way|"
    r"fyi|now|update|these days|personally|sorry|oops|wait|correction|note|important|turns out|"
    r"just so you know|for the record|one more thing|heads up|my (?:mistake|bad)|never ?mind|"
    r"unfortunately|sadly|apologies|whoops|typo|(?:(?:please )?note|you should know|be aware|"
    r"I should (?:mention|say|add))(?: that)?|no(?= wait))\b(?:[,:!]| [-–—])? )+",
    re.I,
)
_CLAUSE = re.compile(r"(?:,? (?:and|but)|[,;]) (?=I\b|[Mm]y )")
_SAME_SUBJECT = re.compile(
    r",? (?:and|but) (?=(?:live|work|love|like|hate|enjoy|prefer|use|take|can't|don't) )"
)
_OF_ONESELF = re.compile(
    r"My name|I'm (?:an? |\d|\w+,? and )|I (?:\w+ )?(?:live|work|love|like|hate|enjoy|prefer) "
)
_DOUBT = re.compile(
    r"\b(?:if|unless|would|could|might|maybe|perhaps|wish|whether|suppose|said|says|told|"
    r"lie|dream|used to|(?<!I )thinks?)\b|[\"“”]|"
    r"^(?:in (?:the|my|this|our)|when|once|until|next|tomorrow|someday)\b",
    re.I,
)
_JOKE = re.compile(
    r"\b(?:a?(?:ha){2,}h?|(?:he){2,}|lol|lmao|rofl|jk|(?<!not )(?:kidding|joking)|yeah right)\b|"
    r"[😂🤣😜😉🙃😆😅]|;-?\)|/s\b|\bnot!$",
    re.I,
)
# A sentence this short, such as "Haha.", is about the one before it.
ASIDE_CHARS = 20
_CLOSING = re.compile(r"(?:[\s.!\u2600-\u27bf\ufe0f\U0001f300-\U0001faff]|[:;]-?\))+$")
# A word that says that something has changed, or that an earlier claim was wrong.
_OF_A_CHANGE = re.compile(
    r"\b(?:moved|relocated|started|(?-i:new)|now|actually|update|correction|by the way|btw)\b", re.I
)
_OWN = re.compile(
    r"\b(?:I|[Ii]'?m|[Ww]e|news)\b|^(?:i|My|Hi|Hello|Hey|Thank|Good|Great|Sorry|That|It|Yes|No)"
)
_CONVERSES = re.compile(
    rf"\b(?:I|me|my|please|thanks?|too)\b|\?|^(?:you|your|that|it|{patterns.ORDER})\b", re.I
)
# With a time, these still hold. With none, they may be long over.
_PERFECT = re.compile(r"I've (?!never)(?:\w+ )?(?:lived|worked)\b")


def read(text: str, said_at: datetime, who: str) -> list[Found]:
    """What a user's message states. `who` is how a fact's wording names them."""
    return [found for found, _ in read_with_sentences(own_speech(text), said_at, who)]


def read_with_sentences(
    speech: str, said_at: datetime, who: str, follows_material: bool = False
) -> Iterator[tuple[Found, str]]:
    """From a user's own speech: each reading, with the sentence that it came from.

    No list has every way to introduce a paste. So after a sentence that is not about the speaker,
    only a denial ends another fact, and after a turn of material, only what tells of a change.
    An "always" that follows impersonal prose is that prose's, and no request of the user's.
    """
    said = [*sentences(speech)] if _WORTH_READING.search(speech) else []
    is_introduced = is_a_document = False
    for sentence, following in zip(said, [*said[1:], ""], strict=False):
        is_a_joke = _JOKE.search(
            f"{sentence} {following * (len(following) <= ASIDE_CHARS)}".strip()
        )
        is_in_doubt = is_introduced or (follows_material and not _OF_A_CHANGE.search(sentence))
        for found in () if is_a_joke else _sentence(sentence, said_at, who, speech):
            if MARK in found.content or (is_a_document and found.section == "request"):
                continue
            claims = found.triple and not found.triple.predicate.startswith("not_")
            yield found._replace(stance="suggests") if is_in_doubt and claims else found, sentence
        is_introduced |= len(sentence.split()) > 2 and not _OWN.search(sentence)
        is_a_document |= len(sentence) > ASIDE_CHARS and not _CONVERSES.search(sentence)


def read_whole(text: str, said_at: datetime) -> Found | None:
    """A text's triple, if it says nothing else: the rest would be superseded along with it."""
    found = read(text, said_at, "The user")
    return found[0] if len(found) == 1 and found[0].triple and _is_one_claim(text) else None


def one_allergen_each(readings: Sequence[Found]) -> list[Found]:
    return [each for found in readings for each in _split_by_allergen(found)]


def _split_by_allergen(found: Found) -> list[Found]:
    """So that one of them can be denied or corrected by itself."""
    if not (triple := found.triple) or not triple.predicate.endswith("allergic_to"):
        return [found]
    allergens = patterns.LIST.split(triple.object)
    if not all(map(patterns.ALLERGEN.search, allergens)):
        return [found]
    return [
        found._replace(
            content=found.content.replace(triple.object, each), triple=triple._replace(object=each)
        )
        for each in allergens
    ]


def _sentence(sentence: str, said_at: datetime, who: str, turn: str) -> list[Found]:
    if patterns.REQUEST.match(LEAD_IN.sub("", sentence)):
        is_standing = len(turn) <= REQUEST_CHARS and not patterns.PASSING.search(sentence)
        return [Found(as_request(who, sentence), section="request")] * is_standing
    plain = plainly(sentence)
    if asked := _REMEMBER.fullmatch(plain):
        # "Remember that time we got lost?" asks, where "Can you remember that ...?" tells.
        tells = not plain.endswith("?") or plain.lower().startswith("c")
        # Amid a brief, "Remember that the reader is a child" is about that piece of work.
        tells &= len(turn) - len(sentence) <= BESIDE_CHARS or bool(_PERSONAL.search(plain))
        return _remembered(asked[1].rstrip(".!?"), said_at, who) if tells else []
    if _DOUBT.search(plain):
        return []
    found = [] if "?" in plain else _stated(plain, said_at, who, len(turn) <= THIRD_PARTY_CHARS)
    found = [judged for each in found if (judged := _judged(each, sentence, turn, who))]
    if not found and "?" not in plain and patterns.OTHER_NEED.match(plain):
        found.append(Found(as_said(who, sentence), section="need"))
    for kin in patterns.NAMED_KIN.finditer(plain):
        triple = Triple("user", as_predicate(f"has {kin['k']}"), kin["o"])
        if not patterns.NOT_PROPER.search(kin["o"]) and all(f.triple != triple for f in found):
            found.append(Found(f"{who}'s {kin['k']} is {kin['o']}.", triple))
    return found


def _judged(found: Found, sentence: str, turn: str, who: str) -> Found | None:
    """The same form of words may be a figure of speech, which only its object tells."""
    assert found.triple
    _, predicate, object_ = found.triple
    doubtful = found._replace(stance="suggests")
    if predicate == "lives_in":
        reading = places.reading_of(object_, sentence, turn)
        quoted = doubtful._replace(content=as_said(who, sentence))
        return {"place": found, "doubtful": quoted, "other": None}[reading]
    # "Cat videos" names an allergen, and is none.
    heads = (each.split()[-1] for each in patterns.LIST.split(object_) if each.strip())
    if predicate == "allergic_to" and not any(map(patterns.ALLERGEN.search, heads)):
        is_a_figure = patterns.NO_ALLERGEN.search(object_) or patterns.NOT_PROPER.search(object_)
        return None if is_a_figure else Found(as_said(who, sentence), section="need")
    is_offhand = predicate == "name" and not re.search(r"name|called|, an? ", sentence)
    return doubtful if is_offhand else found


def _is_one_claim(text: str) -> bool:
    return len([*sentences(text)]) == 1 and not re.search(r";| (?:and|but) |, (?:I|my)\b", text)


def plainly(sentence: str) -> str:
    """In the one wording that the rules know."""
    sentence = re.sub(r"\b[Ii](?:'?m| am)\b", "I'm", re.sub(r"\bi\b", "I", sentence))
    sentence = re.sub(r"\bI have\b", "I've", sentence)
    for pattern, plain in _REWORDINGS.items():
        sentence = pattern.sub(plain, sentence)
    return LEAD_IN.sub("", sentence)


def _remembered(claim: str, said_at: datetime, who: str) -> list[Found]:
    parsed = [] if _DOUBT.search(claim) else _stated(claim, said_at, who, third_parties=True)
    judged = (_judged(each, claim, claim, who) for each in parsed)
    parsed = [each for each in judged if each and each.triple]
    content = f"{who} asked to remember: {claim}."
    if len(parsed) == 1 and _is_one_claim(claim):
        return [parsed[0]._replace(content=content)]
    return [*parsed, Found(content)]


def _stated(sentence: str, said_at: datetime, who: str, third_parties: bool) -> list[Found]:
    sentence = _CLOSING.sub("", sentence)
    if (dated := start_in(sentence, said_at)) and not dated.words.start:
        # The comma after an opening date does not end a clause.
        sentence = sentence[dated.words] + sentence[dated.words.stop :].removeprefix(",")
    if _OF_ONESELF.match(sentence):
        sentence = _SAME_SUBJECT.sub(", I ", sentence)
    if sentence.startswith("I'm "):
        sentence = patterns.ALSO_IS.sub(", I'm ", sentence)
    if sentence.startswith("I've "):
        sentence = patterns.ALSO_HAS.sub(", I've ", sentence)
    found = []
    for clause in _CLAUSE.split(sentence):
        start, precision, words = start_in(clause, said_at) or (None, None, slice(0, 0))
        if not start and _PERFECT.search(clause):
            continue
        bare = LEAD_IN.sub("", (clause[: words.start] + clause[words.stop :]).strip(" ,"))
        bare = " ".join(bare.split())
        matches = [*_matches(patterns.FIRST_PERSON, bare, who, "user")]
        if third_parties and not matches:
            matches += _about_another(bare, who)
        found += [Found(content, triple, start, precision) for content, triple in matches]
    return found


def _about_another(clause: str, who: str) -> Iterator[tuple[str, Triple]]:
    if not (someone := _SOMEONE.fullmatch(clause)) or _NOT_A_NAME.match(someone["name"] or ""):
        return
    kin, name = someone["kin"], someone["name"]
    if subject := name or (kin and f"{who}'s {kin}"):
        clauses = re.split(r",? and (?=works |lives )", someone["rest"])
        claims = [
            c for each in clauses for c in _matches(patterns.THIRD_PARTY, each, subject, subject)
        ]
        if claims and kin and name:
            yield f"{who}'s {kin} is {name}.", Triple("user", as_predicate(f"has {kin}"), name)
        yield from claims


def _matches(
    rules: tuple[Rule, ...], clause: str, named: str, subject: str
) -> Iterator[tuple[str, Triple]]:
    for rule in rules:
        if (match := rule.pattern.fullmatch(clause)) is None:
            continue
        parts = match.groupdict()
        if not rule.unless.search(parts["o"]):
            parts["o"] = re.sub(r"\bmy\b", "their", parts["o"])
            predicate = as_predicate(rule.predicate.format(**parts))
            yield rule.wording.format(s=named, **parts), Triple(subject, predicate, parts["o"])
