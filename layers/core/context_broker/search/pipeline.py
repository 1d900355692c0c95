"""One search, from its query to its ranking."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from context_broker.core.services import Services
from context_broker.search import closeness, scores
from context_broker.search.candidates import Passages, Reader
from context_broker.search.corpus import Corpus, Hit, Ranking, Vectors
from context_broker.search.keywords import match
from context_broker.search.meaning import Meaning
from context_broker.search.need import Need
from context_broker.search.query import ParsedQuery, prepared
from context_broker.search.settings import SearchSettings

# Above this share of passages without a vector, the caller is told.
AWAITING_SHARE = 0.1
# In another language, less of a query's wording than this is only its function words.
LEAST_WORDING = 0.1


def search(
    services: Services, corpus: Corpus, query: str, limit: int, per_collection: bool
) -> Ranking:
    settings = SearchSettings.of(services)
    parsed = ParsedQuery.of(prepared(query, settings), corpus.collections.speakers, corpus.now)
    meaning = _meaning(services, parsed.text, corpus.vectors)
    warnings, is_read = [meaning.warning] if meaning.warning else [], meaning.is_read
    with services.db.connect(corpus.scope) as session:
        matches = match(session, corpus, parsed, meaning)
        passages = Reader(session, settings, corpus, matches, meaning).read(limit)
    if passages is None:
        return Ranking([], warnings)
    share = passages.awaiting_vectors / len(passages.parts)
    if meaning.vector is not None and share > AWAITING_SHARE:
        warnings.append(
            f"About {share:.0%} of the text has no vector of this model and size yet, and was "
            "searched by keyword only. jobs_status shows the progress."
        )
    hits = scores.best(passages, parsed, settings, limit, per_collection, corpus, is_read=is_read)
    return Ranking(
        _with_raw_scores(hits, passages, meaning) if corpus.standalone else hits, warnings
    )


def need(services: Services, query: str, speakers: Sequence[str], vectors: Vectors) -> Need:
    query = prepared(query, SearchSettings.of(services))
    if speakers and ParsedQuery.of(query, speakers).speakers:
        return Need(past=1)
    return _meaning(services, query, vectors).need()


def _meaning(services: Services, text: str, known: Vectors) -> Meaning:
    if text not in known:
        # An embedder that has just failed is not waited for again.
        failed = next((each for each in known.values() if each.warning), None)
        known[text] = replace(failed, text=text) if failed else Meaning.of(services, text)
    return known[text]


def _with_raw_scores(hits: Sequence[Hit], passages: Passages, meaning: Meaning) -> list[Hit]:
    """A fused score says only how a document compares with the rest, which may all be unrelated."""
    starts = np.flatnonzero(passages.parts == 0)
    keys = [hit.key for hit in hits]
    places = np.searchsorted(passages.documents[starts], keys)
    similarity, keyword = np.nan_to_num(passages.similarity), passages.keyword
    if meaning.is_foreign:
        keyword = keyword * (passages.wording >= LEAST_WORDING)
        if meaning.vector is not None:
            similarity = closeness.of_passages(passages, is_read=False) * (keyword > 0)
    columns = (np.maximum.reduceat(each, starts)[places].tolist() for each in (similarity, keyword))
    return [
        hit._replace(signals={**hit.signals, "similarity": near, "bm25": matched})
        for hit, near, matched in zip(hits, *columns, strict=True)
    ]
