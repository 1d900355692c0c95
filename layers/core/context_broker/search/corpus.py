"""What a search looks through, and what it gives back."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from datetime import datetime
from typing import TYPE_CHECKING, Any, NamedTuple

from context_broker.core.caller import Scope
from context_broker.db.database import as_json

if TYPE_CHECKING:
    from context_broker.search.meaning import Meaning

_CONDITIONS = {
    "speaker": "speaker = %(speaker)s",
    "role": "role = %(role)s",
    "since": "said_at >= %(since)s",
    "until": "said_at <= %(until)s",
    "first_position": "position >= %(first_position)s",
    "except_role": "role <> %(except_role)s",
    "except_collection": "NOT (collection = %(except_collection)s AND position >= %(except_from)s)",
}

# Queries that one request has already embedded, so that its next search need not.
Vectors = dict[str, "Meaning"]


def int_array(values: Iterable[int]) -> str:
    """An array literal, which is much faster to send than a list."""
    return "{" + as_json(list(values))[1:-1] + "}"


class Collections(NamedTuple):
    """Some collections, with their size taken together."""

    # Given in order, they are not sorted again for each term that is looked up in them.
    ids: Sequence[int]
    last_positions: Sequence[int]
    passages: int
    terms: int
    speakers: Sequence[str]


class Condition(NamedTuple):
    """A filter of the documents' owner: SQL about a row of `passages`."""

    sql: str
    parameters: Mapping[str, Any]
    is_selective: bool = False
    # How many passages it leaves, if its owner knows. That spares a search from counting them.
    passages: int | None = None


UNFILTERED = Condition("true", {})


class Floor(NamedTuple):
    """The closeness that a turn needs, by who said it. None reaches infinity."""

    user: float
    assistant: float
    tool: float
    # One conversation whose turns need no more than `own`.
    own_collection: int | None = None
    own: float = 0
    # What a sentence gains if it states a lasting preference, and loses if it tells nothing.
    lasting_bonus: float = 0
    idle_penalty: float = 0
    # What holding all of the query's words adds to a similarity.
    words: float = 0.3
    # How far the floor drops once something has reached it.
    give: float = 0
    # How much closeness counts in the order, beside the score.
    weight: float = 0
    # Whether being said on a day that the query names is enough.
    takes_named_days: bool = True


@dataclass(frozen=True, slots=True)
class Corpus:
    scope: Scope
    collections: Collections
    speaker: str | None = None
    role: str | None = None
    since: datetime | None = None
    until: datetime | None = None
    first_position: int | None = None
    except_role: str | None = None
    # Leaves out the end of one collection, from a position on.
    except_collection: int | None = None
    except_from: int = 0
    condition: Condition = UNFILTERED
    # Documents that are not turns of a conversation take nothing from their neighbours or their
    # age. Their hits also say how well each matches by itself, as `similarity` and `bm25`.
    standalone: bool = False
    # With none, the nearest turns are given however far they are.
    floor: Floor | None = None
    # The hits will share a number of tokens, so of two that match alike the shorter comes first.
    fills_a_budget: bool = False
    # What "yesterday" in a query counts from, by the speaker's clock. The default is the present.
    now: datetime | None = None
    vectors: Vectors = field(default_factory=dict)

    @property
    def is_selective(self) -> bool:
        """Whether its filters may leave only a small part of its collections."""
        return any((self.speaker, self.role, self.since, self.until, self.condition.is_selective))

    def filters(self) -> str:
        """SQL for only the filters that are set, so that each mix gets a plan of its own."""
        used = [sql for name, sql in _CONDITIONS.items() if getattr(self, name) is not None]
        return " AND ".join([*used, self.condition.sql])

    def parameters(self) -> dict[str, Any]:
        ids = int_array(self.collections.ids)
        filters = {name: getattr(self, name) for name in (*_CONDITIONS, "except_from")}
        return {**self.condition.parameters, **filters, "collections": ids}


class Hit(NamedTuple):
    """A document, by its best passage."""

    collection: int
    position: int
    span: slice
    score: float
    # What each signal added.
    signals: Mapping[str, float]
    # Where there is a floor, its sentences that have vectors: by start, the end and the closeness.
    sentences: Mapping[int, tuple[int, float]] = {}

    @property
    def key(self) -> int:
        return self.collection << 32 | self.position

    def relates(self, least_similarity: float) -> bool:
        """Whether a standalone document is close to the query. A shared word halves the bar."""
        similarity, shares_a_word = self.signals["similarity"], self.signals["bm25"] > 0
        if not similarity:  # It has no vector.
            return shares_a_word
        return similarity >= least_similarity / (1 + shares_a_word)


@dataclass(frozen=True, slots=True)
class Ranking:
    hits: list[Hit] = field(default_factory=list)
    warnings: list[str] = field(default_factory=list)
