"""One search, from its query to its ranking."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from context_broker.core.errors import ProviderFailed
from context_broker.core.services import Services
from context_broker.search import scores
from context_broker.search.candidates import Passages, Reader
from context_broker.search.corpus import Corpus, Hit, Ranking
from context_broker.search.keywords import match
from context_broker.search.query import ParsedQuery, prepared
from context_broker.search.settings import SearchSettings
from context_broker.search.vectors import packed

# Above this share of passages without a vector, the caller is told.
AWAITING_SHARE = 0.1
_NO_VECTOR = {"vector": None, "space": None, "dimensions": None}


def search(
    services: Services, corpus: Corpus, query: str, limit: int, per_collection: bool
) -> Ranking:
    settings = SearchSettings.of(services)
    parsed = ParsedQuery.of(prepared(query, settings), corpus.collections.speakers, corpus.now)
    warnings = []
    try:
        meaning = corpus.vectors.get(parsed.text) or _embedded(services, parsed)
        corpus.vectors[parsed.text] = meaning
    except ProviderFailed as error:
        meaning = _NO_VECTOR
        warnings.append(f"Searched by keyword only. {error}")
    with services.db.connect(corpus.scope) as session:
        matches = match(session, corpus, parsed)
        reader = Reader(session, settings, corpus, matches, meaning | {"named": parsed.speakers})
        passages = reader.read(limit)
    if passages is None:
        return Ranking([], warnings)
    share = passages.awaiting_vectors / len(passages.parts)
    if meaning["vector"] and share > AWAITING_SHARE:
        warnings.append(
            f"About {share:.0%} of the text has no vector of this model and size yet, and was "
            "searched by keyword only. jobs_status shows the progress."
        )
    hits = scores.best(passages, parsed, settings, limit, per_collection, corpus)
    return Ranking(_with_raw_scores(hits, passages) if corpus.standalone else hits, warnings)


def _with_raw_scores(hits: Sequence[Hit], passages: Passages) -> list[Hit]:
    """A fused score says only how a document compares with the rest, which may all be unrelated."""
    starts = np.flatnonzero(passages.parts == 0)
    keys = [hit.collection << 32 | hit.position for hit in hits]
    places = np.searchsorted(passages.documents[starts], keys)
    similarity = np.maximum.reduceat(np.nan_to_num(passages.similarity), starts)[places].tolist()
    bm25 = np.maximum.reduceat(passages.keyword, starts)[places].tolist()
    return [
        hit._replace(signals={**hit.signals, "similarity": near, "bm25": matched})
        for hit, near, matched in zip(hits, similarity, bm25, strict=True)
    ]


def _embedded(services: Services, parsed: ParsedQuery) -> dict[str, Any]:
    if (embedder := services.models.embedder()) is None:
        return _NO_VECTOR
    [vector] = embedder.embed([parsed.text], "query")
    space = SearchSettings.of(services).embeddings.space(embedder.name)
    return {"vector": packed(vector), "space": space, "dimensions": len(vector)}
