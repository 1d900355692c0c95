"""Finding where a query's terms occur, and scoring each place by BM25."""

from collections.abc import Collection, Iterable
from dataclasses import dataclass
from functools import reduce
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from context_broker.db.database import Session
from context_broker.search.corpus import Corpus
from context_broker.search.index import postings_of
from context_broker.search.meaning import Meaning
from context_broker.search.query import ParsedQuery
from context_broker.search.word_forms import other_forms

K1 = 0.9
B = 0.6
# With no vector to go by, so many of a long query's rarest count as all of its wording.
ENOUGH_TERMS = 4
LOW_HALF = 2**32 - 1
# A prime, far above the number of documents that one search scores.
SLOTS = 131_071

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


def among(keys: Keys, wanted: Keys) -> Keys:
    """The places of the keys that are wanted. A hash rules out nearly all the others."""
    is_taken = np.zeros(SLOTS, bool)
    is_taken[wanted % SLOTS] = True
    likely = np.flatnonzero(is_taken[keys % SLOTS])
    return likely[np.isin(keys[likely], wanted)]


def holding_all(session: Session, collections: Iterable[int], terms: Collection[str]) -> list[int]:
    """The keys of the documents that have every one of the terms."""
    found = occurrences(session, collections, terms)
    each = np.split(found.documents, found.counts.cumsum()[:-1])
    return list(reduce(np.intersect1d, each).tolist()) if len(found.terms) == len(terms) else []


@dataclass(frozen=True, slots=True)
class Matches:
    """The occurrences of a query's terms, with their scores."""

    parsed: ParsedQuery
    documents: Keys
    parts: NDArray[np.uint16]
    scores: Scores
    # For each term: where its entries end, its number from the one that weighs most, and the share
    # of the query's wording that it is.
    ends: Keys
    terms: Keys
    shares: Scores

    def by_passage(self) -> tuple[Keys, Scores]:
        """The document and the total of each passage that matched.

        Laying the collections end to end gives each first part a number, and so spares a sort.
        """
        if not len(self.documents):
            return self.documents, self.scores
        owners, numbers = self.documents >> 32, self.documents & LOW_HALF
        runs = np.flatnonzero(np.r_[True, owners[1:] != owners[:-1]])
        ids, which = np.unique(owners[runs], return_inverse=True)
        sizes = np.zeros(len(ids), np.int64)
        np.maximum.at(sizes, which, np.maximum.reduceat(numbers, runs) + 1)
        numbers += (sizes.cumsum() - sizes)[which].repeat(np.diff(runs, append=len(owners)))
        later = np.flatnonzero(self.parts)
        _, ranks = np.unique(numbers[later] << 16 | self.parts[later], return_inverse=True)
        numbers[later] = sizes.sum() + ranks
        totals = np.bincount(numbers, self.scores).astype(np.float64, copy=False)
        documents = np.empty(len(totals), np.int64)
        documents[numbers] = self.documents
        matched = np.flatnonzero(totals > 0)
        return documents[matched], totals[matched]


def match(session: Session, corpus: Corpus, parsed: ParsedQuery, meaning: Meaning) -> Matches:
    size, asked = corpus.collections, parsed.term_weights
    # Each term that is looked up, and the query's own term that it is a form of.
    own = {form: term for term in asked for form in other_forms(term)} | {t: t for t in asked}
    terms, holders, entries, documents = occurrences(session, size.ids, own)
    rarity = _rarity(size.passages, holders)
    weights = rarity * [asked[own[term]] for term in terms]
    frequency = entries["frequency"].astype(np.float64)
    length = entries["length"] * (size.passages / max(size.terms, 1))

    held = dict.fromkeys(asked, 0)
    for term, count in zip(terms, holders.tolist(), strict=True):
        held[own[term]] += count
    # A word that is nowhere counts as the rarest that could be found.
    rarities = _rarity(size.passages, np.maximum(np.array([*held.values()]), 1))
    telling = parsed.telling(
        is_foreign=meaning.is_foreign and bool(corpus.floor or corpus.standalone)
    )
    worth = {term: rare * telling[term] for term, rare in zip(held, rarities.tolist(), strict=True)}
    is_capped = not (meaning.is_read or meaning.is_foreign)
    whole = sum(sorted(worth.values(), reverse=True)[: ENOUGH_TERMS if is_capped else None])
    shares = np.array([worth[own[term]] for term in terms]) / (whole or 1)
    return Matches(
        parsed,
        documents=documents,
        parts=entries["part"].astype(np.uint16),
        scores=weights.repeat(holders) * frequency / (frequency + K1 * (1 - B + B * length)),
        ends=holders.cumsum(),
        terms=np.argsort(np.argsort(-weights, kind="stable")),
        shares=shares,
    )


def _rarity(passages: int, holders: Keys) -> Scores:
    return np.log1p((np.maximum(passages - holders, 0) + 0.5) / (holders + 0.5))
