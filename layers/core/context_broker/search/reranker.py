"""Letting a reranker, if there is one, choose the first results."""

from collections import Counter
from collections.abc import Sequence

from context_broker.core.errors import ProviderFailed
from context_broker.core.services import Services
from context_broker.search.corpus import Hit
from context_broker.search.query import prepared
from context_broker.search.settings import SearchSettings


def depth_for(services: Services, limit: int) -> int:
    """How many results to rank, so that the reranker has some to choose from."""
    if services.models.reranker() is None:
        return limit
    return max(limit, SearchSettings.of(services).reranker.candidates)


def rerank(
    services: Services, query: str, found: Sequence[tuple[Hit, str]]
) -> tuple[list[tuple[int, Hit]], list[str]]:
    """Each result's old place with its hit, in the new order, and any warning.

    Its `top_n` choices come first, and the rest keep their order. Scores stay on the scale of the
    fused score and in falling order; the reranker's own is among the signals.
    """
    hits = [hit for hit, _ in found]
    if (reranker := services.models.reranker()) is None or len(found) < 2:
        return list(enumerate(hits)), []
    settings = SearchSettings.of(services)
    texts = [text for _, text in found[: settings.reranker.candidates]]
    try:
        count = services.counter("reranking", reranker)
        scores = reranker.rerank(prepared(query, settings), texts, count)
    except ProviderFailed as error:
        return list(enumerate(hits)), [f"The results are not reranked. {error}"]
    chosen = dict(Counter(scores).most_common(settings.reranker.top_n))
    order = [*chosen, *(place for place in range(len(hits)) if place not in chosen)]
    reranked = []
    for place, ranked in zip(order, hits, strict=True):
        signals = {
            **hits[place].signals,
            **({"reranker": chosen[place]} if place in chosen else {}),
        }
        reranked.append((place, hits[place]._replace(score=ranked.score, signals=signals)))
    return reranked, []
