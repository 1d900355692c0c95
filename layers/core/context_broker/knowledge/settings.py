"""The settings of extraction, and of how facts end and fade."""

from typing import Annotated, Literal

from pydantic import Field

from context_broker.core.fields import Input
from context_broker.core.settings import Days, Seconds
from context_broker.search.settings import SearchSettings, SearchTuning


class Knowledge(Input):
    extraction: Literal["auto", "rules", "none"] = "auto"
    # Added to the model's own: what to remember, and what to leave out.
    instructions: Annotated[str, Field(max_length=10_000)] = ""
    # Whether facts stay when `upkeep.message_retention_days` erases their messages.
    outlives_messages: bool = False
    single_valued: list[str] = Field(
        default_factory=lambda: [
            *("name", "lives_in", "works_at", "works_as", "studies_at", "born_in", "birthday"),
            *("age", "married_to", "based_in", "email", "phone", "timezone", "favorite_*"),
        ]
    )


class HalfLives(Input):
    ephemeral: Days = 3
    contextual: Days = 14
    factual: Days = 60
    historical: Days = 365


class KnowledgeTuning(SearchTuning):
    extraction_batch_messages: Annotated[int, Field(ge=1, le=500)] = 30
    extraction_batch_seconds: Annotated[float, Field(ge=0, le=900)] = 3
    extraction_max_chars: Annotated[int, Field(ge=100, le=10_000_000)] = 90_000
    extraction_lock_ttl_seconds: Seconds = 180
    memory_half_lives: HalfLives = Field(default_factory=HalfLives)


class KnowledgeSettings(SearchSettings):
    knowledge: Knowledge = Field(default_factory=Knowledge)
    tuning: KnowledgeTuning
