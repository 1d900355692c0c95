"""What one call cost, at the operator's own price or else at the published one."""

from collections.abc import Mapping
from contextlib import suppress
from datetime import datetime

from context_broker.models.sizes import for_model, published
from context_broker.models.usage import Usage
from context_broker.usage.settings import Price


def cost_of(
    usage: Usage, url: str, model: str, at: datetime, own: Mapping[str, Price]
) -> float | None:
    """In dollars, or None if no price is known."""
    if price := for_model(own, model):
        reads, writes = usage.cached_input_tokens, usage.cache_write_tokens
        amounts = (
            (max(usage.input_tokens - reads - writes, 0), price.input),
            (reads, price.cache_read),
            (writes, price.cache_write),
            (usage.output_tokens, price.output),
        )
        return sum(n * (price.input if rate is None else rate) for n, rate in amounts) / 1e6
    for entry in published(url, model):
        from genai_prices import Usage as Units

        steps = (
            Units(
                input_tokens=step.input_tokens,
                output_tokens=step.output_tokens,
                cache_read_tokens=step.cached_input_tokens,
                cache_write_tokens=step.cache_write_tokens,
                cache_write_1h_tokens=step.hour_write_tokens,
            )
            for step in usage.steps or [usage]
        )
        with suppress(ValueError):  # The provider's counts contradict each other.
            return float(sum(entry.get_prices(at).calc_price(s)["total_price"] for s in steps))
    return None
