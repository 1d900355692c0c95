"""The passages that bear on a question, among the documents of some owners."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import cached_property

from context_broker.core.caller import Caller, Scope
from context_broker.core.services import Services
from context_broker.db.database import as_json
from context_broker.documents.records import PASSAGES, SQL, Passage
from context_broker.search import rank
from context_broker.search.corpus import (
    UNFILTERED,
    Collections,
    Condition,
    Corpus,
    Floor,
    Hit,
    Vectors,
)
from context_broker.search.passages import QUESTION_MARKS
from context_broker.search.settings import SearchSettings

# What the question before counts for, in the order of a follow-up's passages.
EARLIER_SHARE = 1 / 3
DEPTH = 30
# Beside a passage that reaches the floor, another needs this share of it.
OF_THE_FLOOR = 0.7
PLAINLY_RELATED = 0.55
# Under this similarity, a word in common is chance: "See you!" and "see the table below".
UNRELATED = 0.22
# How much closeness counts beside the ranking's other signals.
_WEIGHT = 4
_FLOOR = Floor(-1, -1, -1, words=0.4, weight=_WEIGHT, takes_named_days=False)


@dataclass(frozen=True)
class Library:
    services: Services
    caller: Caller
    # A user or a space, and the spaces that are read beside them.
    owner: str | None
    spaces: Sequence[str] = ()
    project: str | None = None
    metadata: dict[str, object] = field(default_factory=dict)

    @property
    def scope(self) -> Scope:
        return Scope(self.caller.tenant, self.owner, self.caller.key_project, tuple(self.spaces))

    @property
    def where(self) -> dict[str, object]:
        return {"owners": self._owners, "project": self.project, "metadata": as_json(self.metadata)}

    @property
    def _owners(self) -> list[str]:
        return [*filter(None, [self.owner]), *self.spaces]

    @cached_property
    def collections(self) -> Collections | None:
        """None if there is nothing to search."""
        with self.services.db.connect(self.scope) as session:
            size = PASSAGES.size(session, *self._owners) if self._owners else None
        return size if size and size.passages else None

    def _condition(self, every: Collections) -> Condition | None:
        """What keeps a search to the wanted documents. None if there are none."""
        if not (self.project or self.metadata or self.caller.key_project):
            return UNFILTERED
        where = self.where | {"few": SearchSettings.of(self.services).ranking.exact_scan_limit}
        [(wanted, few)] = self.services.db.rows(self.scope, SQL["count_wanted"], where)
        if wanted == every.passages and not self.caller.key_project:
            return UNFILTERED
        sql = SQL["is_among_wanted" if few else "is_wanted"]
        is_selective = 2 * wanted < every.passages
        return Condition(sql, where | {"documents": few}, is_selective, wanted) if wanted else None

    def search(
        self,
        query: str,
        limit: int,
        *,
        least: float,
        is_unasked: bool = False,
        earlier: str = "",
        vectors: Vectors | None = None,
    ) -> tuple[list[Passage], list[str]]:
        """Best first, and warnings. None at all, unless some passage is `least` close.

        Where nobody asked for a search, shared words alone are not enough. Nor is a loose match
        to what is no question, unless the `earlier` turn was about the documents too.
        """
        if self.collections is None or (condition := self._condition(self.collections)) is None:
            return [], []
        corpus = Corpus(
            self.scope,
            self.collections,
            condition=condition,
            standalone=True,
            floor=_FLOOR,
            vectors={} if vectors is None else vectors,
        )
        ranking = rank(self.services, corpus, query, limit + DEPTH)
        closest, asked = _closest(ranking.hits, is_unasked), least
        before = rank(self.services, corpus, earlier, DEPTH).hits if closest >= least else []
        if (
            is_unasked
            and _closest(before, True) < least
            and not any(m in query for m in QUESTION_MARKS)
        ):
            least = max(least, PLAINLY_RELATED)
        if closest < least:
            return [], ranking.warnings
        # A follow-up's passage may be far from its own few words, but not from both turns.
        near = asked * OF_THE_FLOOR if is_unasked else asked
        wanted = {hit.key for hit in (*ranking.hits, *before) if _closest([hit], False) >= near}
        scores = dict.fromkeys(wanted, 0.0)
        for share, hits in ((1, ranking.hits), (EARLIER_SHARE, before)):
            for hit in (each for each in hits if each.key in wanted):
                scores[hit.key] += share * hit.score
        keys = sorted(scores, key=scores.__getitem__, reverse=True)[:limit]
        with self.services.db.connect(self.scope) as session:
            best = {"keys": keys, "scores": [scores[key] for key in keys]}
            return session.records(Passage, SQL["at_keys"], best), ranking.warnings


def _closest(hits: Sequence[Hit], by_meaning: bool) -> float:
    """A passage that has no vector yet has a similarity of 0."""
    kept = [h for h in hits if not by_meaning or (h.signals["similarity"] or 1) >= UNRELATED]
    return max((hit.signals["closeness"] / _WEIGHT for hit in kept), default=-1)
