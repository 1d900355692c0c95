"""What a sentence does: tell of its speaker's home, ask for something lasting, hand a text over.

Two models are fitted to the examples in speech.txt, and their scores are averaged. One reads a
sentence's words and grammar, and needs nothing. The other reads its vector, and so knows that
lupus is an illness though no example names it.
"""

import re
from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence
from contextlib import suppress
from dataclasses import asdict, dataclass, field
from functools import cache
from hashlib import sha256
from io import BytesIO
from itertools import chain, pairwise

import numpy as np

from context_broker.core.caller import DEPLOYMENT
from context_broker.core.errors import ProviderFailed
from context_broker.core.services import Services
from context_broker.db.database import Binary
from context_broker.models.port import Provider
from context_broker.search import examples
from context_broker.search.calibration import unit
from context_broker.search.examples import Numbers
from context_broker.search.index import SQL
from context_broker.search.meaning import shape
from context_broker.search.refusals import embedded
from context_broker.search.settings import SearchSettings
from context_broker.search.terms import is_english

# From about 0 to 1, for each heading of speech.txt.
Scores = dict[str, float]

# How far each fit is smoothed.
WORDS_RIDGE, VECTOR_RIDGE = 0.3, 0.2
# A word's start stands for all its forms. A pair, or an outline, counts for less than a word.
STEM_CHARS, PAIR_WEIGHT = 5, 0.6
# Below this by its words, no vector would lift a sentence to any threshold, so none is paid for.
WORTH_EMBEDDING = 0.12
# One model alone is wrong more often than two, and so is believed less.
ALONE = 0.85
_SHORT_FORMS = {"’": "'", "n't": " not", "i'm": "i am", "i've": "i have"}


@dataclass(slots=True)
class Judge:
    """With no `services`, or no embedder, it goes by words alone."""

    services: Services | None = None
    # Whether to raise when the embedder fails, and not to go by words.
    is_patient: bool = False
    _known: dict[str, Scores] = field(default_factory=dict)

    def __getitem__(self, text: str) -> Scores:
        self.read([text])
        return self._known[text]

    def read(self, texts: Iterable[str]) -> None:
        """Many at once, which takes fewer calls to the embedder."""
        if not (new := [text for text in dict.fromkeys(texts) if text not in self._known]):
            return
        by_words = np.array(list(map(_by_words, new)))
        scores = ALONE * by_words
        is_read = np.array([_may_be_english(text) for text in new])
        [wanted] = np.nonzero((by_words.max(axis=1) >= WORTH_EMBEDDING) | ~is_read)
        embedder = self.services and self.services.models.embedder()
        if len(wanted) and self.services and embedder and not embedder.lacks_key:
            with suppress(*() if self.is_patient else (ProviderFailed,)):
                by_vector = _by_vector(self.services, embedder, [new[n] for n in wanted])
                both = (by_words[wanted] + by_vector) / 2
                foreign = np.maximum(both, ALONE**2 * by_vector)
                judged = np.where(is_read[wanted, None], both, foreign)
                scores[wanted] = np.where(np.isnan(judged), scores[wanted], judged)
        for text, row in zip(new, scores.tolist(), strict=True):
            self._known[text] = dict(zip(_examples()[0], row, strict=True))


def _may_be_english(text: str) -> bool:
    return is_english(text, least=0.1) or (text.isascii() and len(text.split()) < 4)


@cache
def _examples() -> tuple[list[str], list[str], Numbers]:
    """The kinds, every example, and the scores that each should get. `nothing` has none."""
    said = examples.sections("speech")
    wanted = np.eye(len(said)).repeat([len(lines) for lines in said.values()], axis=0)
    return [*said][:-1], [*chain(*said.values())], wanted[:, :-1]


def _shares(likeness: Numbers, ridge: float) -> Numbers:
    """Kernel ridge regression: what being like each example adds to each score."""
    return np.linalg.solve(likeness + ridge * np.eye(len(likeness)), _examples()[2])


def _features(text: str) -> set[str]:
    plain = text.lower()
    for short, full in _SHORT_FORMS.items():
        plain = plain.replace(short, full)
    stems = [word[:STEM_CHARS] for word in re.findall(r"[^\W_]+", plain)]
    outlines = (f"~ {each}" for each in shape(text) if "*" in each)
    return {*stems, *map(" ".join, pairwise(["^", *stems])), *outlines}


@cache
def _seen() -> Counter[str]:
    return Counter(chain(*map(_features, _examples()[1])))


def _weighed(text: str) -> dict[str, float]:
    """A rare feature counts for more. Together they have a length of 1."""
    features, seen = list(_features(text)), _seen()
    rarity = np.sqrt(np.log(len(_examples()[1]) / np.array([seen[each] + 1 for each in features])))
    weights = unit(rarity * [PAIR_WEIGHT if " " in each else 1 for each in features])
    return dict(zip(features, weights.tolist(), strict=True))


@cache
def _word_weights() -> dict[str, Numbers]:
    texts = _examples()[1]
    having: defaultdict[str, dict[int, float]] = defaultdict(dict)
    for place, text in enumerate(texts):
        for feature, weight in _weighed(text).items():
            having[feature][place] = weight
    columns = {name: ([*each], np.array([*each.values()])) for name, each in having.items()}
    likeness = np.zeros((len(texts), len(texts)))
    for rows, weights in columns.values():
        likeness[np.ix_(rows, rows)] += np.outer(weights, weights)
    shares = _shares(likeness, WORDS_RIDGE)
    return {name: weights @ shares[rows] for name, (rows, weights) in columns.items()}


def _by_words(text: str) -> Numbers:
    known = _word_weights()
    parts = [weight * known[name] for name, weight in _weighed(text).items() if name in known]
    return np.sum(parts, axis=0) if parts else np.zeros(len(_examples()[0]))


@dataclass(frozen=True, slots=True)
class _Fit:
    centre: Numbers
    examples: Numbers
    shares: Numbers


def _likeness(vectors: Numbers, others: Numbers) -> Numbers:
    """Squared, so that near examples count for much more than far ones."""
    return np.asarray((vectors @ others.T + 0.3) ** 2 / 1.7)


_fits: dict[str, _Fit] = {}


def _by_vector(services: Services, embedder: Provider, texts: Sequence[str]) -> Numbers:
    """A text that the embedder refuses has no numbers."""
    batch, said = SearchSettings.of(services).embeddings.batch_size, _examples()[1]

    count = services.counter("embeddings", embedder)
    vectors, is_embedded = embedded(embedder, count, texts, "document", batch)
    name = f"{embedder.name} {vectors.shape[1]} {_digest()}"
    if name not in _fits:
        for (packed,) in services.db.rows(DEPLOYMENT, SQL["speech_fit"], {"name": name}):
            _fits[name] = _Fit(**np.load(BytesIO(packed)))
    if name not in _fits:
        count = services.overhead().counter("embeddings", embedder)
        rows, _ = embedded(embedder, count, said, "document", batch)
        rows = unit(rows - (centre := rows.mean(axis=0)))
        _fits[name] = _Fit(centre, rows, _shares(_likeness(rows, rows), VECTOR_RIDGE))
        np.savez(buffer := BytesIO(), **asdict(_fits[name]))
        row = {"name": name, "fit": Binary(buffer.getvalue())}
        services.db.run(DEPLOYMENT, SQL["add_speech_fit"], row)
    fit = _fits[name]
    scores = _likeness(unit(vectors - fit.centre), fit.examples) @ fit.shares
    return np.where(is_embedded[:, None], scores, np.nan)


@cache
def _digest() -> str:
    return sha256(repr(examples.sections("speech")).encode()).hexdigest()[:16]
