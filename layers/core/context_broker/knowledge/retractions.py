"""The English ways of taking something back. Which facts are meant is for the caller to find."""

import re
from collections.abc import Iterator
from typing import Literal, NamedTuple

from context_broker.knowledge.rules import plainly
from context_broker.search.passages import sentences

# What was `just_said`, the facts that are `named`, or `everything`.
Kind = Literal["just_said", "named", "everything"]


class Retraction(NamedTuple):
    kind: Kind
    sentence: str
    # Those that name the facts.
    words: str = ""
    # It could also be an answer to the assistant.
    is_ambiguous: bool = False

    @property
    def forgets(self) -> bool:
        """Whether the words themselves are to go, and are not only untrue."""
        return bool(_GONE.search(self.sentence))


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
# By kind, and by whether the form is ambiguous.
_FORMS: dict[tuple[Kind, bool], str] = {
    ("just_said", False): (
        rf"{_ASKING}(?:{_FORGET} {_THAT}|{_REMOVE} {_THAT}{_FROM_MEMORY})|(?:scratch|strike) that|"
        rf"I (?:don't|do not) want you to (?:remember|store|save) {_THAT}|"
        r"(?:I was |I'm )?(?:just |only )?(?:kidding|joking)|jk|I take (?:that|it) back|"
        r"that was (?:a joke|a lie|a typo)|I (?:lied|misspoke|made that up)"
    ),
    ("just_said", True): rf"{_ASKING}(?:forget (?:about )?it|{_REMOVE} {_THAT})",
    ("everything", False): (
        rf"{_ASKING}(?:forget|{_REMOVE}) (?:everything|all|what)"
        r"(?:(?: that)? (?:you (?:know|remember|have|(?:have |'ve )?(?:learn\w+|stored))|"
        rf"I(?:'ve)? (?:ever )?(?:said|told you)))? about (?:me|myself)(?:{_FROM_MEMORY})?"
    ),
    ("named", False): (
        rf"{_ASKING}(?:forget (?:(?:about|that) )?(?:(?:what|"
        r"everything) I (?:said|told you) about |"
        r"(?=(?:where )?I\b|my |the .*(?:thing|allerg\w+|rule)$))(?P<words>.+?)(?: thing| rule)?|"
        rf"{_REMOVE} (?P<words2>.+){_FROM_MEMORY})"
    ),
    ("named", True): rf"{_ASKING}forget (?:about )?the (?P<words>.+)",
}
_COMPILED = {key: re.compile(form, re.I) for key, form in _FORMS.items()}
_GONE = re.compile(rf"\b(?:forget|remember|store|save|record|{_REMOVE})\b", re.I)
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
    for sentence in sentences(speech):
        if sentence.endswith("?") and not re.match(r"(?i)(?:can|could|would|will) you", sentence):
            continue
        bare = _COURTESY.sub("", plainly(sentence))
        # "Ignore that, I was wrong."
        found = _read(bare, sentence) or next(
            (r for part in bare.split(", ") if (r := _read(part, sentence)) and not r.words), None
        )
        if found and found.kind == "just_said" and (others := _other_clauses(bare)):
            # "Forget that, give me a soup" drops a request, and "Forget that, I'll cook" may.
            if all(re.match(r"I\b|it\b|that\b", part) for part in others):
                yield found._replace(is_ambiguous=True)
        elif found:
            yield found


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
            named = next(filter(None, match.groupdict().values()), "")
            return Retraction(kind, sentence, named, is_ambiguous)
    return None


def _other_clauses(bare: str) -> list[str]:
    """Those after the first that are no retraction."""
    parts = [] if _read(bare, bare) else bare.split(", ")[1:]
    return [part for part in parts if not _read(part, bare)]
