"""The settings of build types and of summaries."""

from collections.abc import Iterable, Mapping
from typing import Annotated, Any, Literal

from pydantic import BeforeValidator, Field

from context_broker.core.fields import Input
from context_broker.core.settings import Budget, Count, Days, Seconds, Share, Weight
from context_broker.core.tokens import STORED, EncodingName
from context_broker.search.settings import SearchSettings, SearchTuning

Strategy = Annotated[
    Literal["summarize", "keyword_extract", "semantic_cluster", "temporal_compress"],
    BeforeValidator(lambda name: str(name).lower()),
]

# The layers that a history divides its own room into.
ARCHIVE, CHUNKS, RECENT = "archival_summary", "chunk_summaries", "recent_messages"
SUMMARIZED, IMMEDIATE = "summarized", "immediate"
HISTORY_LAYERS = (ARCHIVE, CHUNKS, RECENT, SUMMARIZED, IMMEDIATE)
DAY_SECONDS = 86_400


class PriorityWeights(Input):
    recency: Weight = 0.3
    frequency: Weight = 0.2
    importance: Weight = 0.25
    user_interaction: Weight = 0.15
    sentiment: Weight = 0.1


def require_fit(shares: Iterable[float]) -> None:
    if round(total := sum(shares), 6) > 1:
        raise ValueError(f"the shares add up to {total:g}; lower them to 1 or less")


class BuildType(Input):
    """A named recipe for windows. The history gets what the layers beside it leave."""

    history: str = "tiered"
    # Shares of what the system prompt leaves. Those of the history's own layers are proportions.
    layers: dict[str, Share] = Field(default_factory=dict)
    max_context_tokens: Budget | Literal["auto"] = "auto"
    fallback_tokens: Budget = 8_192
    priority_weights: PriorityWeights = Field(default_factory=PriorityWeights)
    compression_strategy: Strategy = "summarize"
    step_pct: Annotated[float, Field(ge=0, le=0.5)] | None = None
    encoding: EncodingName = STORED
    options: dict[str, Any] = Field(default_factory=dict)

    @property
    def shared(self) -> float:
        """Documents take their room from recall's, so that the history has no less for them."""
        return min(self.layers.get(name, 0) for name in ("documents", "semantic_messages"))

    @property
    def beside_history(self) -> dict[str, float]:
        return {name: n for name, n in self.layers.items() if n and name not in HISTORY_LAYERS}


class WindowTuning(SearchTuning):
    chunk_size: Annotated[int, Field(ge=2, le=500)] = 20
    chunk_summary_tokens: Annotated[int, Field(ge=40, le=4_000)] = 180
    consolidation_threshold: Annotated[int, Field(ge=1, le=50)] = 3
    consolidation_keep_recent: Annotated[int, Field(ge=0, le=50)] = 2
    summarization_max_input_tokens: Annotated[int, Field(ge=500, le=1_000_000)] = 6_000
    trigger_threshold_percent: Annotated[float, Field(ge=0, le=0.5)] = 0.1
    tokens_per_message_estimate: Count = 150
    reply_reserve_tokens: Annotated[int, Field(ge=0)] = 4_096
    idle_window_days: Days = 7
    assembly_lock_ttl_seconds: Seconds = 300


class WindowSettings(SearchSettings):
    build_types: Mapping[str, BuildType]
    tuning: WindowTuning
