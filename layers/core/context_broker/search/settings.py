"""The settings of ranking, and of the vector index."""

from typing import Annotated, Literal, Self

from pydantic import Field, model_validator

from context_broker.core.fields import Input
from context_broker.core.settings import Count, Days, Share, Weight
from context_broker.models.settings import ModelSettings, ModelTuning


class Weights(Input):
    """A turn's own match adds about half a point a standard deviation, and these add to that."""

    fusion: Literal["zscore", "rrf"] = "zscore"
    keyword_weight: Share = 0.3
    neighbour_weight: Weight = 1
    sitting_weight: Weight = 0.35
    speaker_boost: Weight = 2
    first_person_boost: Weight = 0.8
    date_boost: Weight = 3
    coverage_weight: Weight = 1.5
    form_weight: Weight = 0.8
    spread_weight: Weight = 0.2
    exact_scan_limit: Annotated[int, Field(ge=0)] = 5_000
    least_similarity: Share = 0.2


class Hnsw(Input):
    m: Annotated[int, Field(ge=2, le=100)] = 16
    ef_construction: Annotated[int, Field(ge=4, le=1_000)] = 64
    ef_search: Annotated[int, Field(ge=1, le=1_000)] = 200

    @model_validator(mode="after")
    def _builds(self) -> Self:
        if self.ef_construction < 2 * self.m:
            raise ValueError("ef_construction must be at least twice m; raise it")
        return self


class SearchTuning(ModelTuning):
    content_truncation_chars: Count = 500
    query_truncation_chars: Count = 2_000
    search_candidate_limit: Annotated[int, Field(ge=1, le=10_000)] = 100
    rrf_constant: Count = 60
    recency_decay_days: Days = 90
    recency_max_penalty: Annotated[float, Field(ge=0, lt=1)] = 0.2


class SearchSettings(ModelSettings):
    ranking: Weights = Field(default_factory=Weights)
    hnsw: Hnsw = Field(default_factory=Hnsw)
    tuning: SearchTuning
