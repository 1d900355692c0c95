"""Finding text by keyword and by meaning, for any kind of record."""

from __future__ import annotations

from typing import TYPE_CHECKING

from context_broker.core.services import Services

if TYPE_CHECKING:  # Every function imports this package, for its settings.
    from collections.abc import Sequence

    from context_broker.search.corpus import Corpus, Ranking, Vectors
    from context_broker.search.need import Need


def rank(
    services: Services, corpus: Corpus, query: str, limit: int, *, per_collection: bool = False
) -> Ranking:
    """The best documents in a corpus, or with `per_collection` the best of each collection."""
    from context_broker.search.corpus import Ranking

    if not corpus.collections.passages or not query.strip():
        return Ranking()
    from context_broker.search.pipeline import search  # Brings numpy in.

    return search(services, corpus, query, limit, per_collection)


def need_of(services: Services, query: str, speakers: Sequence[str], vectors: Vectors) -> Need:
    """What a request wants of memory. One that names a speaker asks about their past."""
    from context_broker.search.pipeline import need

    return need(services, query, speakers, vectors)
