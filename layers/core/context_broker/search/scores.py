"""From passages' keyword and vector scores to an order of documents. Nothing here does I/O."""

import numpy as np
from numpy.typing import NDArray

from context_broker.search import closeness
from context_broker.search.candidates import DAY, Passages, Spread, remoteness
from context_broker.search.corpus import Corpus, Hit
from context_broker.search.keywords import LOW_HALF, Keys, Scores
from context_broker.search.query import ParsedQuery
from context_broker.search.settings import SearchSettings, Weights

# Among turns, a passage's own match counts for this much beside the other signals.
OWN_SHARES = {"keyword": 0.5, "vector": 0.7}
# What a turn takes of the match of each of the two turns on either side.
NEIGHBOUR_SHARE = 0.04
# And more again of a question just before it, which it probably answers.
ANSWER_SHARE = 0.28
# What a user's turn takes of a long reply to it, which says at length what it was about.
REPLY_SHARE = 0.27
# The turns whose words count toward a turn's coverage of the query; -1 is the one before it.
COVERING = (-2, -1, 1)
# People open with their news, a question states little, and "when" is answered with a time.
OPENING, ASKING, SAYING_WHEN = 1.1, -0.25, 1.5
# A broad question wants a little of many sessions, and not all that is around its best match.
BROAD_LENDING, BROAD_SPREAD = 0.3, 2
# Turns further apart in time than this are not about each other.
NEIGHBOUR_SECONDS = DAY / 4
# The best of many passages is high by chance: by this many deviations for each e-fold of them.
CHANCE_GAIN = 0.4
# A long turn is also less often the one that is wanted. This is taken off for both.
LENGTH_PENALTY = 0.55
# In a window, a passage that takes the room of three must be likelier than each of them. Its date
# and speaker take about this many characters more.
COST_PENALTY, FRAME_CHARS = 0.55, 50
# A passage that awaits its vector is taken to be as close in meaning as in words, up to this.
ASSUMED_SIMILARITY = 4
# Near-identical vectors must not have their noise stretched into a signal.
LEAST_SIMILARITY_DEVIATION = 0.02

Signals = dict[str, Scores]
Flags = NDArray[np.bool_]


def best(
    passages: Passages,
    parsed: ParsedQuery,
    settings: SearchSettings,
    limit: int,
    per_collection: bool,
    corpus: Corpus,
    *,
    is_read: bool,
) -> list[Hit]:
    ranking, are_turns = settings.ranking, not corpus.standalone
    by_rank = ranking.fusion == "rrf"
    parts = _reciprocal_ranks(passages, settings) if by_rank else _z_scores(passages, ranking)
    fused = parts["keyword"] + parts["vector"]
    starts = np.flatnonzero(passages.parts == 0)
    rows = np.lexsort((-fused, passages.documents))[starts]  # Each document's best passage.
    signals = {name: values[rows] for name, values in parts.items()}
    if not by_rank:
        turns = _Turns(passages, starts)
        if are_turns:
            signals = {name: OWN_SHARES[name] * values for name, values in signals.items()}
            signals |= _context(turns, fused[rows], parsed, ranking)
        else:
            signals["length"] = -CHANCE_GAIN * np.log(turns.sizes)
        signals |= _named(passages, starts, parsed, ranking)
        if are_turns:
            places = turns.places_in_session(np.sum(list(signals.values()), axis=0))
            weight = ranking.spread_weight * (BROAD_SPREAD if parsed.is_broad else 1)
            signals["spread"] = -weight * np.log1p(places)
        if corpus.fills_a_budget:
            chars = ((passages.spans & LOW_HALF) - (passages.spans >> 32))[rows]
            signals["cost"] = -COST_PENALTY * np.log1p(chars / FRAME_CHARS)
    if floor := corpus.floor:
        near = closeness.of_passages(passages, floor, is_read=is_read)
        if floor.weight and (per_collection or not (by_rank and are_turns)):
            signals["closeness"] = floor.weight * np.maximum.reduceat(near, starts)
    total = np.sum(list(signals.values()), axis=0)
    said_at = passages.said_at[starts]
    # Made positive, so that age can take a fraction off, and never hides the only match.
    relevance = total if by_rank else np.logaddexp(0, total)
    signals["recency"] = -relevance * are_turns * _age_penalty(said_at, parsed, settings)
    scores = relevance + signals["recency"]

    evidence = (passages.keyword > 0) | ~np.isnan(passages.similarity)
    # "What did Ana say yesterday?" may share no word with its answer.
    evidence |= passages.by_named | (remoteness(passages.said_at, parsed.periods) <= 1)
    if floor:
        evidence = closeness.reach(near, passages, floor, parsed, is_read=is_read)
    order = np.lexsort((-said_at, -scores))
    order = order[np.logical_or.reduceat(evidence, starts)[order]]
    documents = passages.documents[starts]
    if per_collection:
        order = order[np.sort(np.unique(documents[order] >> 32, return_index=True)[1])]
    order = order[:limit]
    reasons = np.round([values[order] for values in signals.values()], 4).T.tolist()
    sentences: list[dict[int, tuple[int, float]]] = [{}] * len(order)
    if floor and is_read:
        sentences = closeness.by_document(passages, documents[order], floor)
    columns = (
        documents[order].tolist(),
        passages.spans[rows[order]].tolist(),
        scores[order].tolist(),
        sentences,
    )
    return [
        Hit(
            key >> 32,
            key & LOW_HALF,
            slice(span >> 32, span & LOW_HALF),
            score,
            dict(zip(signals, why, strict=True)),
            said,
        )
        for key, span, score, said, why in zip(*columns, reasons, strict=True)
    ]


def _standardised(values: Scores, spread: Spread, least: float) -> Scores:
    return (values - spread.mean) / max(spread.deviation, least)


def _z_scores(passages: Passages, ranking: Weights) -> Signals:
    keyword = _standardised(passages.keyword, passages.keyword_spread, 1e-9)
    vector = _standardised(
        passages.similarity, passages.similarity_spread, LEAST_SIMILARITY_DEVIATION
    )
    vector = np.where(np.isnan(vector), np.minimum(keyword, ASSUMED_SIMILARITY), vector)
    weight = 1 if np.isnan(passages.similarity).all() else ranking.keyword_weight
    return {"keyword": weight * keyword, "vector": (1 - weight) * vector}


def _reciprocal_ranks(passages: Passages, settings: SearchSettings) -> Signals:
    def reciprocal(values: Scores) -> Scores:
        order = np.argsort(-values, kind="stable")[: settings.tuning.search_candidate_limit]
        scores = np.zeros(len(values))
        scores[order] = 1 / (settings.tuning.rrf_constant + np.arange(1, len(order) + 1))
        return np.where(np.isnan(values), 0, scores)

    keyword = np.where(passages.keyword > 0, passages.keyword, np.nan)
    return {"keyword": reciprocal(keyword), "vector": reciprocal(passages.similarity)}


class _Turns:
    """The documents that the passages belong to, in the order in which they were said."""

    def __init__(self, passages: Passages, starts: Keys) -> None:
        self.passages, self.starts = passages, starts
        self.documents, self.said_at = passages.documents[starts], passages.said_at[starts]
        self.sizes = np.diff(np.r_[starts, len(passages.documents)])
        # A session is one day of one conversation.
        days = (self.said_at // DAY).astype(np.int64)
        is_first = np.r_[True, (np.diff(self.documents >> 32) | np.diff(days)) != 0]
        self._firsts, self._sessions = np.flatnonzero(is_first), is_first.cumsum() - 1
        self._others = {distance: self._at(distance) for distance in (-2, -1, 1, 2)}

    def _at(self, distance: int) -> tuple[Keys, Flags, Flags]:
        """Each turn's neighbour, whether it is among these, and whether it is near in time too."""
        wanted = self.documents + distance
        other = np.minimum(np.searchsorted(self.documents, wanted), len(wanted) - 1)
        exists = self.documents[other] == wanted
        is_near = np.abs(self.said_at[other] - self.said_at) < NEIGHBOUR_SECONDS
        return other, exists, exists & is_near

    def most(self, by_passage: Scores | Flags) -> Scores:
        return np.asarray(np.maximum.reduceat(by_passage, self.starts, axis=-1), np.float64)

    def beside(self, values: Scores, distance: int) -> Scores:
        """The value of the turn that many places later, or 0."""
        other, _, is_near = self._others[distance]
        return np.asarray(values[..., other] * is_near)

    def opening(self) -> Flags:
        """The user's first turn, which may follow a prompt or a greeting, or one after a pause."""
        other, exists, is_near = self._others[-1]
        by_user, position = self.passages.by_user[self.starts], self.documents & LOW_HALF
        is_first = by_user & ((position == 1) | ((position == 2) & ~(exists & by_user[other])))
        return np.asarray(is_first | (exists & ~is_near & (position > 1)))

    def best_of_session(self, values: Scores) -> Scores:
        return np.asarray(np.maximum.reduceat(values, self._firsts)[self._sessions])

    def places_in_session(self, values: Scores) -> Scores:
        """0 for the best of each session. Of equals, the later turn is ahead."""
        order = np.lexsort((-self.documents, -values, self._sessions))
        places = np.empty(len(order))
        places[order] = np.arange(len(order)) - self._firsts[self._sessions]
        return places


def _context(turns: _Turns, fused: Scores, parsed: ParsedQuery, ranking: Weights) -> Signals:
    """What a turn gets from its place and form. A long one stands by itself, and shares little."""
    passages, brevity = turns.passages, 1 / turns.sizes
    own = fused - CHANCE_GAIN * np.log(turns.sizes)
    asks, lent = turns.most(passages.asks), own * brevity
    around = NEIGHBOUR_SHARE * sum(turns.beside(lent, distance) for distance in (-2, -1, 1, 2))
    around = brevity * (around + ANSWER_SHARE * turns.beside(lent * asks, -1))
    replied = REPLY_SHARE * turns.most(passages.by_user) * turns.beside(own - lent, 1)

    by_term = turns.most(passages.by_term)
    nearby = [turns.beside(by_term * brevity, distance) for distance in COVERING]
    covered = np.max([by_term, *nearby], axis=0).sum(axis=0)

    says_when = turns.most(passages.says_when) * brevity
    form = OPENING * turns.opening() + ASKING * asks + SAYING_WHEN * says_when
    lending = BROAD_LENDING if parsed.is_broad else 1
    return {
        "length": -LENGTH_PENALTY * (not parsed.wants_summary) * np.log(turns.sizes),
        "neighbours": ranking.neighbour_weight * lending * (around + replied),
        "sitting": ranking.sitting_weight * (not parsed.is_broad) * turns.best_of_session(own),
        "coverage": ranking.coverage_weight * covered / (covered.max() or 1),
        "form": ranking.form_weight * form,
    }


def _named(passages: Passages, starts: Keys, parsed: ParsedQuery, ranking: Weights) -> Signals:
    """Boosts for the speaker and the dates that the query names. "I" names the user."""
    if parsed.speakers:
        speaker = ranking.speaker_boost * passages.by_named[starts]
    else:
        sides = np.where(passages.by_user[starts], 1, -passages.by_user.any().astype(int))
        speaker = ranking.first_person_boost * parsed.first_person * sides
    nearness = np.exp(-remoteness(passages.said_at[starts], parsed.periods))
    return {"speaker": speaker.astype(np.float64), "date": ranking.date_boost * nearness}


def _age_penalty(said_at: Scores, parsed: ParsedQuery, settings: SearchSettings) -> Scores:
    """Nothing until `recency_decay_days`, and all of it at twice that. Naming a date waives it."""
    tuning = settings.tuning
    overdue = (parsed.now.timestamp() - said_at) / (tuning.recency_decay_days * DAY) - 1
    return tuning.recency_max_penalty * (not parsed.periods) * np.clip(overdue, 0, 1)
