"""Finding where a query's terms occur, and scoring each place by BM25."""

from collections.abc import Collection, Iterable
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from context_broker.db.database import Session
from context_broker.search.corpus import Corpus
from context_broker.search.index import postings_of
from context_broker.search.query import ParsedQuery

K1 = 0.9
B = 0.6

_ENTRY = np.dtype([("shift", ">u2"), ("part", ">u2"), ("frequency", "u1"), ("length", "u1")])

Keys = NDArray[np.int64]
Scores = NDArray[np.float64]


class Occurrences(NamedTuple):
    """An entry for each term in each passage. A document's key is `collection << 32 | position`."""

    terms: list[str]
    # How many of the entries are each term's.
    counts: Keys
    entries: NDArray[np.void]
    documents: Keys


def occurrences(
    session: Session, collections: Iterable[int], terms: Collection[str]
) -> Occurrences:
    rows = sorted(postings_of(session, collections, terms))
    bases = np.frombuffer(b"".join(row[1] for row in rows), ">i8")
    sizes = np.frombuffer(b"".join(row[2] for row in rows), ">i4")
    entries = np.frombuffer(b"".join(row[3] for row in rows), _ENTRY)
    return Occurrences(
        terms=[row[0] for row in rows],
        counts=np.array([len(row[3]) // _ENTRY.itemsize for row in rows], np.int64),
        entries=entries,
        documents=bases.repeat(sizes // _ENTRY.itemsize) + entries["shift"],
    )


@dataclass(frozen=True, slots=True)
class Matches:
    """The occurrences of a query's terms, with their scores."""

    parsed: ParsedQuery
    documents: Keys
    parts: Keys
    scores: Scores
    # Each entry's term, numbered from the one that weighs most.
    terms: Keys

    def by_passage(self) -> tuple[Keys, Scores]:
        """The document and the total of each passage that matched."""
        if not len(self.documents):
            return self.documents, self.scores
        order = np.lexsort((self.parts, self.documents))
        documents = self.documents[order]
        starts = np.flatnonzero(np.r_[1, np.diff(documents) | np.diff(self.parts[order])])
        return documents[starts], np.add.reduceat(self.scores[order], starts)


def match(session: Session, corpus: Corpus, parsed: ParsedQuery) -> Matches:
    size = corpus.collections
    terms, holders, entries, documents = occurrences(session, size.ids, parsed.term_weights)
    rarity = np.log1p((np.maximum(size.passages - holders, 0) + 0.5) / (holders + 0.5))
    weights = rarity * [parsed.term_weights[term] for term in terms]
    frequency = entries["frequency"].astype(np.float64)
    length = entries["length"] * (size.passages / max(size.terms, 1))
    return Matches(
        parsed,
        documents=documents,
        parts=entries["part"].astype(np.int64),
        scores=weights.repeat(holders) * frequency / (frequency + K1 * (1 - B + B * length)),
        terms=np.argsort(np.argsort(-weights, kind="stable")).repeat(holders),
    )
