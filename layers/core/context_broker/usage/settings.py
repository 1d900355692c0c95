"""The settings of usage: how long it is kept, and the operator's own prices."""

from typing import Annotated

from pydantic import Field

from context_broker.core.fields import Input
from context_broker.core.settings import BaseSettings

# Dollars for a million tokens.
Rate = Annotated[float, Field(ge=0, le=1_000_000)]


class Price(Input):
    input: Rate
    output: Rate = 0
    # Each is `input` unless it is given.
    cache_read: Rate | None = None
    cache_write: Rate | None = None


class UsageOptions(Input):
    retention_days: Annotated[float, Field(gt=0, le=36_500)] = 400
    # By a pattern of the model's name, in which * matches anything.
    prices: dict[str, Price] = Field(default_factory=dict)


class UsageSettings(BaseSettings):
    usage: UsageOptions = Field(default_factory=UsageOptions)
