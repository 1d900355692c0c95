"""An embedder's own scale, and what its vectors tell of a sentence.

One embedder rates unrelated texts 0.1 alike and another 0.8, and each finds all text alike that is
in a language which it cannot read. So each is measured once on the same example sentences.
"""

from collections.abc import Sequence
from dataclasses import asdict, dataclass
from io import BytesIO
from weakref import WeakKeyDictionary

import numpy as np
from numpy.typing import NDArray

from context_broker.core.caller import DEPLOYMENT, Scope
from context_broker.db.database import Binary, Database, Faults
from context_broker.models.port import Provider, TextKind
from context_broker.models.usage import Count
from context_broker.search import examples, refusals
from context_broker.search.examples import Numbers
from context_broker.search.index import SQL
from context_broker.search.need import KINDS

# Every similarity in the settings is on the default embedder's scale. There, two examples are on
# average this alike, and an example and its nearest one this.
UNRELATED, NEAREST = 0.08, 0.47
# On that scale, a language is read if a translation is this much nearer than other sentences are.
TRANSLATED = 0.4
# Text that leans this far toward an unread language's examples is taken to be of their kind.
FOREIGN = 0.33
# Queries are sent with a short time limit.
EMBEDDED_AT_ONCE = 16
SAMPLED = 300
# A preference or a need; any other news; and a request or a courtesy, which tells nothing.
STATEMENTS = ("lasting", "passing", "idle")


@dataclass(frozen=True, slots=True)
class Calibration:
    # This embedder's own figures for UNRELATED and NEAREST.
    scale: Numbers
    centre: Numbers
    # From the centre to each language's examples, and zeros for a language that it reads.
    unread: Numbers
    # Weights for the kinds of request, and for those of statement.
    requests: Numbers
    statements: Numbers

    def rescaled(self, similarity: NDArray[np.float64]) -> NDArray[np.float64]:
        unrelated, nearest = map(float, self.scale)
        gain = (NEAREST - UNRELATED) / max(nearest - unrelated, 0.01)
        return UNRELATED + gain * (similarity - unrelated)

    def reads(self, vector: Numbers) -> bool:
        return bool((self.unread @ unit(vector - self.centre)).max() < FOREIGN)

    def traits(self, vector: Numbers) -> dict[str, float]:
        """From about 0 to 1: how much a sentence reads like each kind of statement."""
        return dict(zip(STATEMENTS, examples.scored(vector, self.statements).tolist(), strict=True))


_known: WeakKeyDictionary[Faults, dict[str, Calibration]] = WeakKeyDictionary()


def stored(db: Database, space: str) -> Calibration | None:
    """None until the embedding job has made it."""
    known = _known.setdefault(db.faults, {})
    if space not in known:
        for packed, digest in db.rows(DEPLOYMENT, SQL["calibration"], {"name": space}):
            found = Calibration(**np.load(BytesIO(packed)))
            if digest != examples.digest():
                return found  # Another release made it, and it serves until it is made again.
            known[space] = found
    return known.get(space)


def made(db: Database, embedder: Provider, count: Count, space: str, batch: int) -> Calibration:
    """The stored one, which is measured first if it is missing or old."""
    if stored(db, space) and space in _known[db.faults]:
        return _known[db.faults][space]
    calibration = _measured(embedder, count, min(batch, EMBEDDED_AT_ONCE))
    np.savez(packed := BytesIO(), **asdict(calibration))
    row = {"name": space, "digest": examples.digest()}
    db.run(DEPLOYMENT, SQL["calibrate"], row | {"calibration": Binary(packed.getvalue())})
    return calibration


def unread_share(db: Database, scope: Scope, space: str) -> float:
    """Of the newest sentences that people have said."""
    rows = db.rows(scope, SQL["newest_sentences"], {"name": space, "limit": SAMPLED})
    if not (rows and (calibration := stored(db, space))):
        return 0
    return sum(not calibration.reads(np.array(vector)) for (vector,) in rows) / len(rows)


def _measured(embedder: Provider, count: Count, batch: int) -> Calibration:
    def embedded(texts: Sequence[str], kind: TextKind) -> Numbers:
        return refusals.embedded(embedder, count, texts, kind, batch)[0]

    said, translations = examples.sections("examples"), examples.sections("translations")
    requests = [embedded(said[kind], "query") for kind in KINDS]
    statements = [embedded(said[kind], "document") for kind in STATEMENTS]
    flat = embedded([line for lines in translations.values() for line in lines], "query")
    languages = flat.reshape(len(translations), -1, flat.shape[1])

    everything = np.concatenate([*requests, *statements])
    pairs = everything @ everything.T
    np.fill_diagonal(pairs, np.nan)
    unrelated, nearest = np.nanmean(pairs), np.nanmax(pairs, axis=1).mean()
    centre = everything.mean(axis=0)

    with_english = languages @ languages[0].T
    same = np.eye(languages.shape[1], dtype=bool)
    lead = with_english[:, same].mean(axis=1) - with_english[:, ~same].mean(axis=1)
    is_unread = lead * (NEAREST - UNRELATED) < TRANSLATED * (nearest - unrelated)
    is_unread[0] = False
    return Calibration(
        scale=np.array([unrelated, nearest]),
        centre=centre,
        unread=unit(languages.mean(axis=1) - centre) * is_unread[:, None],
        requests=examples.fitted(requests),
        statements=examples.fitted(statements),
    )


def unit(vectors: Numbers) -> Numbers:
    return np.asarray(vectors / np.maximum(np.linalg.norm(vectors, axis=-1, keepdims=True), 1e-9))
