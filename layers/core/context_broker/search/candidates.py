"""Reading the passages worth scoring: all of a small corpus, or the likely ones of a large one."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import chain, pairwise
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from context_broker.db.database import Session
from context_broker.search.corpus import Corpus, int_array
from context_broker.search.dates import DAYS_AFTER, DAYS_BEFORE, Period
from context_broker.search.index import EMBEDDED_PARTS, SQL
from context_broker.search.keywords import LOW_HALF, Keys, Matches, Scores, among, occurrences
from context_broker.search.meaning import Meaning
from context_broker.search.settings import SearchSettings

# Turns on either side of a candidate, which lend it score or borrow from it.
REACH = 2
# Of a longer query, only this many terms count toward how much of it a turn covers.
SEPARATE_TERMS = 24
# The documents that estimate how similar an unrelated passage is.
SAMPLE = 200
GOLDEN_RATIO = (1 + 5**0.5) / 2
# Filters are applied after keyword candidates are chosen, so a selective corpus takes more.
FILTERED_OVERSAMPLING = 10
# Of the passages in a query's dates, so many are ranked by keyword, which reads only their keys.
MOST_DATED = 20_000
# The first of those are scored whatever their words: this many for each other kind's candidate.
DATED_OVERSAMPLING = 10
# HNSW walks every tenant's vectors. For a corpus with less of them than this, a scan is faster.
LEAST_SHARE_FOR_HNSW = 0.01
NO_KEYS = np.empty(0, np.int64)
DAY = 86_400
# PostgreSQL counts microseconds from the year 2000.
EPOCH_SECONDS = 946_684_800
_SENTENCE = np.dtype(
    [
        ("document", ">i8"),
        ("part", ">i4"),
        ("span", ">i8"),
        ("similarity", ">f4"),
        ("lasting", ">f4"),
        ("idle", ">f4"),
    ]
)


def remoteness(said_at: Scores, periods: Sequence[Period]) -> Scores:
    """From the nearest period: 0 inside it, and 1 at the edge of the days that speak of it."""
    least = np.full(len(said_at), np.inf)
    for start, end in periods:
        early = np.maximum(start.timestamp() - said_at, 0) / (DAYS_BEFORE * DAY)
        late = np.maximum(said_at - end.timestamp(), 0) / (DAYS_AFTER * DAY)
        least = np.minimum(least, early + late)
    return least


def _stretches(periods: Sequence[Period]) -> list[Period]:
    """The periods and then the days around them, latest first, cut so that none overlap."""
    widened = [period.widened() for period in periods]
    edges = sorted({*chain(*periods, *widened)})
    pieces = [Period(*pair) for pair in pairwise(edges)][::-1]

    def inside(wholes: Sequence[Period]) -> list[Period]:
        return [each for each in pieces if any(start <= each.start < end for start, end in wholes)]

    return list(dict.fromkeys([*inside(periods), *inside(widened)]))


def _best(documents: Keys, scores: Scores, count: int) -> Keys:
    least = np.partition(scores, -count)[-count] if len(scores) > count else 0
    ahead = np.flatnonzero(scores >= least)
    return documents[ahead[np.argsort(-scores[ahead], kind="stable")[:count]]]


class Spread(NamedTuple):
    mean: float
    deviation: float

    @classmethod
    def of(cls, values: Scores, zeros: int = 0) -> "Spread":
        """Of the values that are not NaN, and of `zeros` more that are 0."""
        known = values[~np.isnan(values)]
        size = max(len(known) + zeros, 1)
        mean = float(known.sum()) / size
        return cls(mean, max(float(known @ known) / size - mean**2, 0) ** 0.5)


class Sentences(NamedTuple):
    """Columns, for the sentences that have vectors of their own."""

    # Each one's passage, and its span.
    rows: Keys
    spans: Keys
    similarity: Scores
    lasting: Scores
    idle: Scores


@dataclass(frozen=True, slots=True)
class Passages:
    """Columns, sorted by document and part. Every part of each document is there."""

    documents: Keys
    parts: Keys
    spans: Keys
    said_at: Scores
    asks: NDArray[np.bool_]
    by_user: NDArray[np.bool_]
    by_named: NDArray[np.bool_]
    by_tool: NDArray[np.bool_]
    # Halfway from its own to its nearest sentence's. NaN with no vector of the current model.
    similarity: Scores
    sentences: Sentences
    keyword: Scores
    # The share of the query's wording that it holds.
    wording: Scores
    # A row for each of the weightiest terms, with its part of `keyword`.
    by_term: Scores
    says_when: NDArray[np.bool_]
    # Over the whole corpus, even when only some of it is here.
    similarity_spread: Spread
    keyword_spread: Spread

    @property
    def awaiting_vectors(self) -> int:
        return int((np.isnan(self.similarity) & (self.parts < EMBEDDED_PARTS)).sum())


@dataclass(frozen=True)
class Reader:
    session: Session
    settings: SearchSettings
    corpus: Corpus
    matches: Matches
    meaning: Meaning

    def read(self, wanted: int) -> Passages | None:
        if not self._is_small():
            return self._likely(wanted)
        found = self._read(self._in_corpus, {})
        return found and self._with_times(found, found.documents)

    def _with_times(self, found: Passages, likely: Keys) -> Passages:
        """Words of time are everywhere, so they are looked up only near the likely documents."""
        if self.corpus.standalone or not (time_terms := self.matches.parsed.time_terms):
            return found
        timed = occurrences(self.session, np.unique(likely >> 32).tolist(), time_terms).documents
        return replace(found, says_when=np.isin(found.documents, timed))

    def _likely(self, wanted: int) -> Passages | None:
        limit = max(self.settings.tuning.search_candidate_limit, wanted)
        documents, scores = self.matches.by_passage()
        most = limit * (FILTERED_OVERSAMPLING if self.corpus.is_selective else 1)
        sample = self._sample()
        dated = self._dated()
        in_dates = among(documents, dated) if len(dated) else NO_KEYS
        likely = np.concatenate(
            [
                _best(documents, scores, most),
                _best(documents[in_dates], scores[in_dates], limit),
                dated[: DATED_OVERSAMPLING * limit],
                self._nearest(limit),
                self._named(limit),
            ]
        )
        reach = 0 if self.corpus.standalone else REACH
        around = likely[:, None] + np.arange(-reach, reach + 1)
        around = around[(around >> 32) == (likely[:, None] >> 32)]
        if (found := self._read_documents(np.union1d(around, sample))) is None:
            return None
        return replace(
            self._with_times(found, likely),
            similarity_spread=Spread.of(found.similarity[np.isin(found.documents, sample)]),
            keyword_spread=Spread.of(
                scores, max(self.corpus.collections.passages - len(scores), 0)
            ),
        )

    @cached_property
    def query(self) -> dict[str, Any]:
        named = {"named": self.matches.parsed.speakers}
        return self.corpus.parameters() | self.meaning.parameters() | named

    @property
    def _in_corpus(self) -> str:
        return SQL["in_corpus"].format(filters=self.corpus.filters())

    def _rows(self, sql: str, parameters: dict[str, Any]) -> list[tuple[Any, ...]]:
        return self.session.rows(sql, self.query | parameters)

    def _is_small(self) -> bool:
        limit = self.settings.ranking.exact_scan_limit
        if self.corpus.collections.passages <= limit:
            return True
        if self.corpus.condition.passages is not None:
            return self.corpus.condition.passages <= limit
        if not self.corpus.is_selective:
            return False
        [(size,)] = self._rows(
            SQL["count_up_to"].format(rows=self._in_corpus), {"limit": limit + 1}
        )
        return bool(size <= limit)

    def _sample(self) -> Keys:
        """Spaced by the golden ratio, since an even step can meet the same turn of every chat."""
        floor = self.corpus.floor
        if self.meaning.vector is None and not (floor and min(floor.user, floor.assistant) <= 0):
            return NO_KEYS  # It has no similarities to give, and nothing that could be a hit.
        ids = np.array(self.corpus.collections.ids, np.int64)
        sizes = np.array(self.corpus.collections.last_positions, np.int64) + 1
        ends = sizes.cumsum()
        places = (np.arange(SAMPLE) * GOLDEN_RATIO % 1 * ends[-1]).astype(np.int64)
        owners = np.searchsorted(ends, places, side="right")
        return np.asarray(ids[owners] << 32 | (places - (ends - sizes)[owners]))

    def _nearest(self, limit: int) -> Keys:
        """By HNSW if it can be, and by a scan if that finds too few."""
        found: list[tuple[Any, ...]] = []
        states = self._rows(SQL["model_state"], {}) if self.query["vector"] else []
        for model, is_indexed, all_passages in states:
            if (
                is_indexed
                and self.corpus.collections.passages > LEAST_SHARE_FOR_HNSW * all_passages
            ):
                size = f"({self.query['dimensions']})"
                rows = SQL["in_corpus_by_hnsw"].format(filters=self.corpus.filters())
                sql = SQL["nearest"].format(
                    rows=rows, model=model, cast=f"::halfvec{size}", size=size
                )
                with self.session.connection.transaction():
                    self._rows(SQL["prefer_hnsw"], {"ef_search": self.settings.hnsw.ef_search})
                    found = self._rows(sql, {"limit": limit})
            if len(found) < limit:
                sql = SQL["nearest"].format(rows=self._in_corpus, model=model, cast="", size="")
                found = self._rows(sql, {"limit": limit})
        return np.array([key for (key,) in found], np.int64)

    def _dated(self) -> Keys:
        """What was said in the query's dates, and then near them. Its boost can lift it far."""
        if not (periods := self.matches.parsed.periods):
            return NO_KEYS
        starts, ends = map(list, zip(*_stretches(periods), strict=True))
        dates = {"starts": starts, "ends": ends, "earliest": min(starts), "latest": max(ends)}
        sql = SQL["in_periods"].format(filters=self.corpus.filters())
        [(keys,)] = self._rows(sql, dates | {"limit": MOST_DATED})
        return np.frombuffer(keys or b"", ">i8").astype(np.int64)

    def _named(self, limit: int) -> Keys:
        """The best of the named speakers, who have a boost too."""
        parsed = self.matches.parsed
        rows = SQL["by_named"].format(filters=self.corpus.filters())
        most = {"limit": max(self.settings.ranking.exact_scan_limit, limit)}
        if not parsed.speakers or (pool := self._read(rows, most)) is None:
            return NO_KEYS
        # Inside the dates comes first, then near them, then the rest.
        steps = np.ceil(np.minimum(remoteness(pool.said_at, parsed.periods), 2))
        by_keyword = np.lexsort((-pool.said_at, -pool.keyword))[:limit]
        by_meaning = np.lexsort((-pool.said_at, -pool.similarity, steps))[:limit]
        return pool.documents[np.r_[by_keyword[pool.keyword[by_keyword] > 0], by_meaning]]

    def _read_documents(self, keys: Keys) -> Passages | None:
        if not len(keys):
            return None
        breaks = np.flatnonzero(np.diff(keys) != 1) + 1
        first, last = keys[np.r_[0, breaks]], keys[np.r_[breaks - 1, -1]]
        ranges = {"in": first >> 32, "from": first & LOW_HALF, "to": last & LOW_HALF}
        rows = SQL["in_ranges"].format(filters=self.corpus.filters())
        return self._read(rows, {name: int_array(each.tolist()) for name, each in ranges.items()})

    def _read(self, rows: str, parameters: dict[str, Any]) -> Passages | None:
        [(*packed, said)] = self._rows(SQL["packed"].format(rows=rows), parameters)
        if packed[0] is None:
            return None
        kinds = (">i8", ">i4", ">i8", ">i8", ">i4", ">f4")
        columns: list[Any] = [np.frombuffer(*pair) for pair in zip(packed, kinds, strict=True)]
        order = np.lexsort((columns[1], columns[0]))
        documents, parts, spans, times, flags = (c[order].astype(np.int64) for c in columns[:5])
        similarity = self.meaning.rescaled(columns[5][order].astype(np.float64))
        found = np.frombuffer(said or b"", _SENTENCE)
        sentences = Sentences(
            rows=np.searchsorted(documents, found["document"]) + found["part"],
            spans=found["span"].astype(np.int64),
            similarity=self.meaning.rescaled(found["similarity"].astype(np.float64)),
            lasting=found["lasting"].astype(np.float64),
            idle=found["idle"].astype(np.float64),
        )
        # A read that was cut at a limit may lack a document's first parts.
        is_placed = documents[np.minimum(sentences.rows, len(order) - 1)] == found["document"]
        sentences = Sentences(*(c[is_placed & (sentences.rows < len(order))] for c in sentences))
        nearest = similarity.copy()
        np.maximum.at(nearest, sentences.rows, sentences.similarity)
        similarity = (similarity + nearest) / 2

        matches, entries = self.matches, among(self.matches.documents, documents)
        places = np.searchsorted(documents, matches.documents[entries]) + matches.parts[entries]
        places = np.minimum(places, len(order) - 1)
        here = documents[places] == matches.documents[entries]
        places, scores = places[here], matches.scores[entries[here]]
        which = np.searchsorted(matches.ends, entries[here], side="right")
        terms = matches.terms[which]
        keyword = np.bincount(places, scores, len(order)).astype(np.float64)
        kept = terms < SEPARATE_TERMS
        by_term = np.zeros((terms[kept].max(initial=0) + 1, len(order)))
        by_term[terms[kept], places[kept]] = scores[kept]
        return Passages(
            documents=documents,
            parts=parts,
            spans=spans,
            said_at=times / 1e6 + EPOCH_SECONDS,
            asks=flags & 1 > 0,
            by_user=flags & 2 > 0,
            by_named=flags & 4 > 0,
            by_tool=flags & 8 > 0,
            similarity=similarity,
            sentences=sentences,
            keyword=keyword,
            wording=np.minimum(np.bincount(places, matches.shares[which], len(order)), 1.0),
            by_term=by_term,
            says_when=np.zeros(len(order), bool),
            similarity_spread=Spread.of(similarity),
            keyword_spread=Spread.of(keyword),
        )
