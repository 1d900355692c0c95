"""What a query means: its vector, and the kind of request that it is."""

import re
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cache
from itertools import pairwise
from typing import Any

import numpy as np
from numpy.typing import NDArray

from context_broker.core.errors import ProviderFailed
from context_broker.core.services import Services
from context_broker.search import calibration, examples
from context_broker.search.calibration import Calibration
from context_broker.search.examples import Numbers
from context_broker.search.need import KINDS, Need
from context_broker.search.passages import QUESTION_MARKS
from context_broker.search.settings import SearchSettings
from context_broker.search.terms import STOP_WORDS, is_english
from context_broker.search.vectors import packed

# How sharply a lead in score becomes a lead in chance.
SHARPNESS = 9
# For a question that neither the embedder nor its grammar says anything of.
UNKNOWN = Need(past=0.1, advice=0.3, general=0.6)
_WORD_OR_STOP = re.compile(r"[^\W_]+|[.?!:\n]+")


@dataclass(frozen=True, slots=True)
class Meaning:
    text: str
    vector: Numbers | None = None
    space: str | None = None
    calibration: Calibration | None = None
    warning: str | None = None

    @classmethod
    def of(cls, services: Services, text: str) -> "Meaning":
        if (embedder := services.models.embedder()) is None:
            return cls(text)
        try:
            [vector] = embedder.embed([text], "query", services.counter("embeddings", embedder))
        except ProviderFailed as error:
            return cls(text, warning=f"Searched by keyword only. {error}")
        space = SearchSettings.of(services).embeddings.space(embedder.name)
        known = calibration.stored(services.db, space)
        fits = known is not None and len(known.centre) == len(vector)
        return cls(text, vector, space, known if fits else None)

    @property
    def is_read(self) -> bool:
        """Whether its similarities say what is related. If not, only its words can."""
        if self.vector is None:
            return False
        return not self.calibration or is_english(self.text) or self.calibration.reads(self.vector)

    @property
    def is_foreign(self) -> bool:
        """Whether it is unread, and in a language whose stop words are not known."""
        may_be = self.vector is not None or not self.text.isascii()
        return may_be and not (self.is_read or is_english(self.text))

    def parameters(self) -> dict[str, Any]:
        if self.vector is None:
            return {"vector": None, "space": None, "dimensions": None}
        return {"vector": packed(self.vector), "space": self.space, "dimensions": len(self.vector)}

    def rescaled(self, similarity: NDArray[np.float64]) -> NDArray[np.float64]:
        return self.calibration.rescaled(similarity) if self.calibration else similarity

    def need(self) -> Need:
        """By its vector and by its grammar, which err in different ways."""
        opinions = []
        is_read = self.is_read
        if is_read and self.calibration and self.vector is not None:
            opinions.append(examples.scored(self.vector, self.calibration.requests))
        if is_english(self.text, least=0.2):
            columns, weights = _grammar()
            opinions.append(examples.scored(_rows([self.text], columns)[0], weights))
        if not opinions:
            return UNKNOWN if self.text.rstrip().endswith(QUESTION_MARKS) else Need(general=1)
        odds = np.exp(SHARPNESS * np.mean(opinions, axis=0))
        return Need(*(odds / odds.sum()).tolist())


def shape(text: str) -> set[str]:
    """Its function words, alone and in pairs, with a star for any word that has a subject."""
    words = map(_outline, _WORD_OR_STOP.findall(text.lower()))
    pairs = list(pairwise([".", *words]))
    return {*(word for _, word in pairs), *map(" ".join, pairs)}


def _outline(word: str) -> str:
    if word in STOP_WORDS:
        return word
    return "." if not word.isalnum() else "*ed" if word.endswith("ed") else "*"


def _rows(texts: Sequence[str], columns: dict[str, int]) -> Numbers:
    rows = np.zeros((len(texts), len(columns)))
    for row, own in zip(rows, map(shape, texts), strict=True):
        row[[columns[each] for each in own if each in columns]] = max(len(own), 1) ** -0.5
    return rows


@cache
def _grammar() -> tuple[dict[str, int], Numbers]:
    said = examples.sections("examples")
    seen = Counter(each for kind in KINDS for text in said[kind] for each in shape(text))
    columns = {each: n for n, each in enumerate(sorted(e for e in seen if seen[e] > 1))}
    return columns, examples.fitted([_rows(said[kind], columns) for kind in KINDS])
