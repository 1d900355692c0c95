"""Embedding many texts, of which the embedder may refuse some."""

from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from context_broker.models.port import Provider, ProviderError, TextKind
from context_broker.models.usage import Count
from context_broker.search.examples import Numbers

# An embedder that refuses this too is at fault itself.
HARMLESS = "Good morning."

Vectors = dict[str, NDArray[np.float32]]


def embed_into(
    embedder: Provider,
    count: Count,
    texts: Sequence[str],
    vectors: Vectors,
    refusals: dict[str, str],
    kind: TextKind = "document",
) -> None:
    """Add each text to `vectors`, or to `refusals`. A refused batch is halved to find the cause."""
    try:
        vectors.update(zip(texts, embedder.embed(texts, kind, count), strict=True))
    except ProviderError as error:
        if not error.may_blame_text:
            raise
        if not vectors:
            [vectors[HARMLESS]] = embedder.embed([HARMLESS], kind, count)
        embedder.last_problem = None
        if len(texts) == 1:
            refusals[texts[0]] = error.message
            return
        for half in (texts[: len(texts) // 2], texts[len(texts) // 2 :]):
            embed_into(embedder, count, half, vectors, refusals, kind)


def embedded(
    embedder: Provider, count: Count, texts: Sequence[str], kind: TextKind, batch: int
) -> tuple[Numbers, NDArray[np.bool_]]:
    """A row for each text, and which are its own. A refused text gets the mean of the others."""
    vectors: Vectors = {}
    for start in range(0, len(texts), batch):
        embed_into(embedder, count, texts[start : start + batch], vectors, {}, kind)
    mean = np.mean([*vectors.values()], axis=0)
    rows = np.array([vectors.get(text, mean) for text in texts])
    return rows, np.array([text in vectors for text in texts])
