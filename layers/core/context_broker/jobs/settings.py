"""The settings of retries and leases, and of scheduled upkeep."""

from typing import Annotated

from pydantic import Field

from context_broker.core.fields import Input
from context_broker.core.settings import BaseSettings, BaseTuning, Count, Days, Seconds


class Upkeep(Input):
    interval_seconds: Annotated[float, Field(gt=0, le=31_536_000)] = 3_600
    message_retention_days: Days | None = None
    fact_retention_days: Days | None = None
    max_facts_per_user: Count | None = None
    trace_retention_days: Days | None = None
    event_retention_days: Days = 30


class JobTuning(BaseTuning):
    worker_poll_interval_seconds: Seconds = 2
    max_retries: Annotated[int, Field(ge=0, le=20)] = 3
    retry_backoff_seconds: Seconds = 2
    dead_letter_sweep_interval_seconds: Seconds = 60
    job_lock_ttl_seconds: Seconds = 300


class JobSettings(BaseSettings):
    upkeep: Upkeep = Field(default_factory=Upkeep)
    tuning: JobTuning
