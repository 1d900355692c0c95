"""The English ways of taking something back. Which facts are meant is for the caller to find."""

import re
from collections.abc import Iterator
from typing import Literal, NamedTuple

from context_broker.knowledge.rules import plainly
from context_broker.search.passages import sentences

# What was `just_said`; the facts that are `named`, or `everything`; a job that is `quit`; a request
# that is `stopped`, or a ban whose object is `allowed`; or a word that is `corrected`. One that is
# `added` sounds like a correction, and takes nothing back.
Kind = Literal[
    "just_said", "named", "everything", "quit", "stopped", "allowed", "corrected", "added"
]


class Retraction(NamedTuple):
    kind: Kind
    sentence: str
    # Those that name the facts, or the right ones.
    words: str = ""
    wrong_words: str = ""
    # It could also be an answer to the assistant.
    is_ambiguous: bool = False

    @property
    def forgets(self) -> bool:
        """Whether the words themselves are to go, and are not only untrue."""
        return self.kind in ("just_said", "named", "everything") and bool(
            _GONE.search(self.sentence)
        )


_ASKING = (
    r"(?:(?:please|pls|plz|(?:can|could|would|will) you|you can|just|"
    r"I(?:'d like| would like| want| need) you to),? )*"
)
_THAT = (
    r"(?:(?:all (?:of )?)?(?:that|this)(?: last \w+| info\w*)?|my (?:last|previous) message|"
    r"(?:what|everything) I (?:just )?(?:said|wrote|told you)|"
    r"(?:that )?I (?:ever )?(?:said|mentioned|told you) (?:that|this|it|anything))"
)
_FROM_MEMORY = r" from (?:your |the )?(?:memory|memories|records|notes|profile)"
_REMOVE = r"(?:delete|remove|erase|drop)"
_FORGET = r"(?:forget|ignore|disregard|(?:don't|do not) (?:remember|store|save|record))(?: about)?"
# One who "left Acme" any later may only have gone home.
_WEEKS_AGO = r"(?:last (?:week|month|year)|\w+ (?:week|month|year)s? ago|for good)"
# By kind, and by whether the form is ambiguous.
_FORMS: dict[tuple[Kind, bool], str] = {
    ("just_said", False): (
        rf"{_ASKING}(?:{_FORGET} {_THAT}|{_REMOVE} {_THAT}{_FROM_MEMORY})|(?:scratch|strike) that|"
        rf"I (?:don't|do not) want you to (?:remember|store|save) {_THAT}|"
        r"(?:I was |I'm )?(?:just |only )?(?:kidding|joking)|jk|I take (?:that|it) back|"
        r"that was (?:a joke|a lie|a typo)|I (?:lied|misspoke|made that up)"
    ),
    ("just_said", True): (
        rf"{_ASKING}(?:forget (?:about )?it|{_REMOVE} {_THAT})|"
        r"(?:that|it)(?:'s| is| was) (?:not true|no longer true|"
        r"not right|wrong|false|incorrect|a mistake)|"
        r"that isn't (?:true|right)|I was (?:wrong|mistaken)|"
        r"I(?:'m not(?: allergic(?: to (?:them|it|those))?)?| don't)(?: really| after all)?"
    ),
    ("everything", False): (
        rf"{_ASKING}(?:forget|{_REMOVE}) (?:everything|all|what)"
        r"(?:(?: that)? (?:you (?:know|remember|have|(?:have |'ve )?(?:learn\w+|stored))|"
        rf"I(?:'ve)? (?:ever )?(?:said|told you)))? about (?:me|myself)(?:{_FROM_MEMORY})?"
    ),
    ("quit", False): (
        r"I(?:'ve)? (?:just |recently )?(?:(?:quit|resigned from|got (?:fired|laid off) from) "
        rf"(?P<words>.+?)(?: today| yesterday| {_WEEKS_AGO})?|left (?P<words2>.+?) {_WEEKS_AGO})"
    ),
    ("named", False): (
        rf"{_ASKING}(?:forget (?:(?:about|that) )?(?:(?:what|"
        r"everything) I (?:said|told you) about |"
        r"(?=(?:where )?I\b|my |the .*(?:thing|allerg\w+|rule)$))(?P<words>.+?)(?: thing| rule)?|"
        rf"{_REMOVE} (?P<words2>.+){_FROM_MEMORY})|"
        r"I(?:'ve no|(?: don't| do not| no longer) have(?: any)?) (?P<words3>allergies)"
        r"(?: at all| any ?more)?"
    ),
    ("named", True): rf"{_ASKING}forget (?:about )?the (?P<words>.+)",
    ("stopped", False): (
        rf"{_ASKING}(?:stop \w+ing (?P<words>.+)|"
        r"(?:you (?:don't|do not|no longer) (?:need|have) to|"
        r"no need to) (?:always )?\w+ (?P<words2>.+?)(?: any ?more)?|"
        r"(?:don't|do not) \w+ (?P<words3>.+) any ?more)"
    ),
    ("allowed", False): r"you (?:can|may) \w+ (?P<words>.+) (?:again|now)",
    ("corrected", False): (
        r"(?:(?:I )?meant(?: to (?:say|write|type))?|make that|(?:that|it) should (?:be|say)) "
        r"(?P<words>[^,]+?)(?:,? not (?P<wrong>.+))?|"
        r"(?:it's )?(?P<words2>[^,]+?), not (?P<wrong2>.+)|"
        r"(?:it's )?not (?P<wrong3>[^,.]+?)(?:[,.]|,? but) (?:it's )?(?P<words3>[^,]+)"
    ),
    ("corrected", True): (
        r"(?:I mean |it's |\*)(?P<words>[^,]+?)(?: (?:that )?I'm allergic to)?|(?P<words2>[^,]+)\*"
    ),
}
_COMPILED = {key: re.compile(form, re.I) for key, form in _FORMS.items()}
_GONE = re.compile(rf"\b(?:forget|remember|store|save|record|{_REMOVE})\b", re.I)
_APOLOGY = re.compile(r"\b(?:sorry|oops|wait|correction|typo|my (?:mistake|bad))\b", re.I)
_ADDS = re.compile(r"\b(?:also|too|as well)\b|(?:^|[,:!–—-] |\b(?:oh|wait) )(?:and|plus) ", re.I)
_ADDING_WORDS = re.compile(r"^(?:(?:and|plus|also|to) )+|,? (?:too|also|as well)$", re.I)
_OPENS_NO_REQUEST = re.compile(
    r"(?:I(?!(?: want| need|'d like))|my|it|that|we|hi|hello|hey|thanks?)\b", re.I
)
_COURTESY = re.compile(r"(?:,? (?:please|thanks|thank you|sorry))*[.!? ]*$", re.I)
_ACKNOWLEDGES = re.compile(
    r"(?:(?:noted|ok|okay|got it|understood|thanks|"
    r"thank you|I see|good to know|sure|al(?:l )?right)"
    r"\W*)+|[^?]*\b(?:remember|noted|a note|in mind|for (?:letting|telling) me)\b[^?]*",
    re.I,
)


def retractions_in(speech: str) -> Iterator[Retraction]:
    # "Not walnuts. Cashews." is one thought.
    for sentence in sentences(re.sub(r"\A(Not [\w ]+)\.\n", r"\1, ", speech)):
        if sentence.endswith("?") and not re.match(r"(?i)(?:can|could|would|will) you", sentence):
            continue
        bare = _COURTESY.sub("", plainly(sentence))
        # "Ignore that, I was wrong."
        found = _read(bare, sentence) or next(
            (r for part in bare.split(", ") if (r := _read(part, sentence)) and not r.words), None
        )
        words = _ADDING_WORDS.sub("", found.words if found else bare)
        is_a_word = 0 < len(words.split()) <= 2
        may_add = found.kind == "corrected" and not found.wrong_words if found else is_a_word
        if may_add and _ADDS.search(sentence):
            yield Retraction("added", sentence, words)
        elif found and found.kind == "just_said" and (others := _other_clauses(bare)):
            # "Forget that, give me a soup" drops a request, and "Forget that, I'll cook" may.
            if all(re.match(r"I\b|it\b|that\b", part) for part in others):
                yield found._replace(is_ambiguous=True)
        elif found:
            yield found
        elif is_a_word and _APOLOGY.search(sentence):
            yield Retraction("corrected", sentence, bare, is_ambiguous=True)


def asks_for_something(text: str) -> bool:
    return any(
        len(each.split()) > 2 and not _OPENS_NO_REQUEST.match(each) for each in sentences(text)
    )


def only_acknowledges(reply: str) -> bool:
    """Any other reply gives "that" something else to mean."""
    return all(map(_ACKNOWLEDGES.fullmatch, sentences(reply)))


def _read(words: str, sentence: str) -> Retraction | None:
    for (kind, is_ambiguous), form in _COMPILED.items():
        if match := form.fullmatch(words):
            parts = {name.rstrip("23"): part for name, part in match.groupdict().items() if part}
            right, wrong = parts.get("words", ""), parts.get("wrong", "")
            return Retraction(kind, sentence, right, wrong, is_ambiguous)
    return None


def _other_clauses(bare: str) -> list[str]:
    """Those after the first that are no retraction."""
    parts = [] if _read(bare, bare) else bare.split(", ")[1:]
    return [part for part in parts if not _read(part, bare)]
