"""A statement: one time that something was said to be true, and what makes two of them alike."""

import hashlib
import re
from collections.abc import Sequence
from dataclasses import dataclass, field, fields
from datetime import UTC, datetime
from typing import Any, Literal, NamedTuple
from uuid import UUID, uuid4

from context_broker.core.fields import utc_offset
from context_broker.core.text import without_accents
from context_broker.knowledge.matters import Section, of_relation
from context_broker.search.dates import Precision

Category = Literal["ephemeral", "contextual", "factual", "historical"]
# One that `suggests` is a doubtful reading, and ends nothing. One that `retracts` ends a fact and
# states none. One that `recants` also takes back its last statement, so what that ended holds.
Stance = Literal["states", "suggests", "retracts", "recants"]

# Stands for a start that is not known. It is before any time that a caller can give.
UNKNOWN_START = datetime(2, 1, 1, tzinfo=UTC)
# An entity's key goes into a B-tree, beside its tenant and user.
KEY_CHARS = 128

_THE_USER = frozenset({"i", "me", "myself", "user"})
_NEGATIONS = ("does_not_", "doesnt_", "no_longer_", "not_")
_NEGATION = re.compile(f"^(?:{'|'.join(_NEGATIONS)})")
# Other words for a relation, so that "loves" and "hates" meet on one timeline.
_SYNONYMS = {
    **dict.fromkeys(("like", "love", "loves", "enjoy", "enjoys"), "likes"),
    **dict.fromkeys(("dislike", "dislikes", "hate", "hates"), "not_likes"),
    **dict.fromkeys(("live_in", "resides_in", "moved_to"), "lives_in"),
    **dict.fromkeys(("work_at", "works_for", "employed_by", "employer"), "works_at"),
    **dict.fromkeys(("has_name", "is_named", "named", "name_is"), "name"),
}


def folded(text: str) -> str:
    """Without case, accents, extra spaces or a closing stop. `C++` and `C#` stay apart."""
    return " ".join(without_accents(text).casefold().split()).rstrip(".!。") or text


def entity_key(name: str) -> str:
    return folded(name).removeprefix("the ")[:KEY_CHARS]


def as_predicate(text: str) -> str:
    """`Lives in`, `livesIn` and `LIVES_IN` are all `lives_in`."""
    spaced = re.sub(r"(?<=[a-z])(?=[A-Z])", " ", text).replace("'", "").casefold()
    return re.sub(r"[\s_-]+", "_", spaced).strip("_") or "_"


def names_the_user(name: str, user: str) -> bool:
    return entity_key(name) in _THE_USER or entity_key(name) == entity_key(user)


def relation_of(predicate: str) -> tuple[str, bool]:
    """The relation that a predicate is about, and whether it denies it."""
    bare, denials = _NEGATION.subn("", predicate.replace("favourite", "favorite"))
    relation, more = _NEGATION.subn("", _SYNONYMS.get(bare, bare))
    return relation, denials + more == 1


def predicates_of(relation: str) -> list[str]:
    """Those that `relation_of` leads to it from, whether they state it or deny it."""
    same = [word for word, meant in _SYNONYMS.items() if meant.removeprefix("not_") == relation]
    words = {relation, relation.replace("favorite", "favourite"), *same}
    return [f"{prefix}{word}" for word in words for prefix in ("", *_NEGATIONS)]


def indexed_text(content: str, predicate: str | None, object_: str | None) -> str:
    """A fact is also found by those parts of its triple that its wording leaves out."""
    parts = (part.replace("_", " ") for part in (predicate, object_) if part)
    return " ".join([content, *(part for part in parts if folded(part) not in folded(content))])


def as_said(who: str, sentence: str) -> str:
    """The wording of a fact that claims no more than that something was said."""
    return f'{who} said: "{sentence}"'


def as_request(who: str, sentence: str) -> str:
    return f"{who} asked: {sentence}"


def digest(*parts: str | None) -> str:
    return hashlib.sha256(repr(parts).encode()).hexdigest()[:32]


class Triple(NamedTuple):
    subject: str
    predicate: str
    object: str


@dataclass(frozen=True, kw_only=True)
class Wording:
    """What a statement says, and a fact takes from its statements."""

    content: str
    method: str
    valid_from: datetime
    invalid_at: datetime | None = None
    valid_from_precision: Precision | None = None
    invalid_at_precision: Precision | None = None
    category: Category = "factual"
    project: str | None = None
    topic: str | None = None
    # The user's own sentence.
    quote: str | None = None
    # A new statement leaves it out if it follows from the triple.
    section: Section | None = None
    matters: list[str] | None = None
    pinned: bool = False
    metadata: dict[str, Any] = field(default_factory=dict)

    def fields_of(self, base: type["Wording"]) -> dict[str, Any]:
        return {each.name: getattr(self, each.name) for each in fields(base)}


@dataclass(frozen=True, kw_only=True)
class StoredWording(Wording):
    subject: str | None = None
    predicate: str | None = None
    object: str | None = None
    utc_offset: int = 0


@dataclass(frozen=True, kw_only=True)
class Statement(Wording):
    user: str
    said_at: datetime
    triple: Triple | None = None
    conversation_id: UUID | None = None
    message_ids: list[UUID] = field(default_factory=list)
    key: UUID = field(default_factory=uuid4)
    stance: Stance = "states"
    # The facts that it ends, whatever their triples.
    replaces: Sequence[UUID] = ()
    # The columns of a slot that a correction takes over, in place of its own.
    slot: dict[str, object] = field(default_factory=dict)

    def columns(self) -> dict[str, object]:
        """Statements with one `about` may conflict. With one `value` too, they are repeats."""
        subject = predicate = object_ = None
        relation, denies = "", False
        about, value = digest(self.project, self.topic), digest(folded(self.content))
        if self.triple:
            subject, object_ = self._named(self.triple.subject), self._named(self.triple.object)
            relation, denies = relation_of(predicate := as_predicate(self.triple.predicate))
            about = digest(self.project, entity_key(subject), relation)
            value = digest(folded(object_).removeprefix("the "))
        is_lasting = not denies and self.category not in ("ephemeral", "historical")
        is_own = is_lasting and names_the_user(subject or "", self.user)
        section = self.section or of_relation(relation if is_own else "").section
        return vars(self) | {
            "triple": None,
            "section": section,
            "utc_offset": utc_offset(self.valid_from),
            "user_id": self.user,
            "subject": subject,
            "predicate": predicate,
            "object": object_,
            "relation": relation,
            "denies": denies,
            "about": about,
            "value": value,
            **self.slot,
        }

    def _named(self, name: str) -> str:
        return self.user if entity_key(name) in _THE_USER else " ".join(name.split())
