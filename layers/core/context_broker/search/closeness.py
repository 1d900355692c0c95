"""How close each passage is to a query by itself, whatever else there is. Nothing here does I/O.

A ranking always has a best result. Closeness says whether that result is about the query at all.
It is on the scale of the default embedder's cosine.
"""

import numpy as np
from numpy.typing import NDArray

from context_broker.search.candidates import Passages, remoteness
from context_broker.search.corpus import Floor
from context_broker.search.keywords import LOW_HALF, Keys, Scores
from context_broker.search.query import ParsedQuery

# What holding all of the query's words is worth where there is no similarity.
WORDS_ALONE = 0.8
# A sentence has a trait in part from the first of these scores on, and wholly at the second.
LASTING, IDLE = (0.4, 0.7), (0.35, 0.7)
# With no vectors, a passage with a question in it is taken to be this idle.
ASKING_SHARE = 0.75
PLAIN_ANSWER, BELOW_BEST = 0.65, 0.42
NO_FLOOR = Floor(0, 0, 0)


def _penalties(passages: Passages, floor: Floor) -> Scores:
    """What was asked earlier in the same conversation is a part of its story."""
    return np.asarray(floor.idle_penalty * (passages.documents >> 32 != floor.own_collection))


def of_sentences(passages: Passages, floor: Floor) -> Scores:
    sentences = passages.sentences
    gain = floor.lasting_bonus * np.interp(sentences.lasting, LASTING, (0, 1))
    loss = _penalties(passages, floor)[sentences.rows] * np.interp(sentences.idle, IDLE, (0, 1))
    return np.asarray(sentences.similarity + gain - loss)


def of_passages(passages: Passages, floor: Floor = NO_FLOOR, *, is_read: bool) -> Scores:
    by_words, penalties = WORDS_ALONE * np.sqrt(passages.wording), _penalties(passages, floor)
    if not is_read:
        return np.asarray(by_words - penalties * passages.asks * ASKING_SHARE)
    similarity, rows = passages.similarity.copy(), passages.sentences.rows
    similarity[rows] -= penalties[rows]
    np.fmax.at(similarity, rows, of_sentences(passages, floor))
    by_both = similarity + floor.words * passages.wording
    return np.where(np.isnan(similarity), by_words, by_both)


def by_document(passages: Passages, keys: Keys, floor: Floor) -> list[dict[int, tuple[int, float]]]:
    """In the form of `Hit.sentences`, for each of the keys."""
    owners = passages.documents[passages.sentences.rows]
    wanted = np.isin(owners, keys)
    columns = owners, passages.sentences.spans, of_sentences(passages, floor)
    found: dict[int, dict[int, tuple[int, float]]] = {key: {} for key in keys.tolist()}
    for key, span, near in zip(*(each[wanted].tolist() for each in columns), strict=True):
        found[key][span >> 32] = span & LOW_HALF, near
    return list(found.values())


def reach(
    near: Scores, passages: Passages, floor: Floor, parsed: ParsedQuery, *, is_read: bool
) -> NDArray[np.bool_]:
    """Whether each passage is close enough."""
    least = np.where(passages.by_tool, floor.tool, floor.assistant)
    least[passages.by_user | passages.by_named] = floor.user
    is_own = passages.documents >> 32 == floor.own_collection
    least[is_own] = np.minimum(least[is_own], floor.own)
    if is_read and (near >= least).any():
        least -= floor.give
    if is_read:
        # Beside a plain answer, what is barely related adds nothing.
        best = min(near[near >= least].max(initial=0), PLAIN_ANSWER)
        least[~is_own & (least > 0)] = np.maximum(least, best - BELOW_BEST)[~is_own & (least > 0)]
    if floor.takes_named_days:
        # "What did I do yesterday?" may share no word with its answer.
        least[(remoteness(passages.said_at, parsed.periods) == 0) & (least < 1)] = -1
    return np.asarray(near >= least)
