"""What one call to any model used, read from any provider's form of it."""

from collections.abc import Callable, Iterable
from typing import Any, NamedTuple

from context_broker.core import limits, tokens
from context_broker.core.text import Json


class Usage(NamedTuple):
    # All that the model read, the cache's reads and writes included.
    input_tokens: int = 0
    output_tokens: int = 0
    cached_input_tokens: int = 0
    cache_write_tokens: int = 0
    # Of those writes, the ones that are kept for an hour, which cost more.
    hour_write_tokens: int = 0
    # Whether any count is by our own tokenizer.
    estimated: bool = False
    # Of a call in which the provider ran the model more than once. Each has its own price tier.
    steps: tuple["Usage", ...] = ()

    @classmethod
    def read(cls, told: Any) -> "Usage":
        """From a reply's `usage`. What is missing, or is no count, is 0."""
        if isinstance(told, dict) and isinstance(runs := told.get("iterations"), list) and runs:
            steps = tuple(map(cls.read, runs))
            totals = map(sum, zip(*(step[:5] for step in steps), strict=True))
            return cls._make([*(min(n, limits.INTEGER) for n in totals), False, steps])
        prompt, total = _count(told, "prompt_tokens"), _count(told, "total_tokens")
        details = "prompt_tokens_details" if prompt else "input_tokens_details"
        reads = _count(told, "cache_read_input_tokens")
        writes = _count(told, "cache_creation_input_tokens")
        written = _count(told, "completion_tokens") or _count(told, "output_tokens")
        # Only Messages counts its cache apart from its input. Some embedders give only a total.
        read = prompt or _count(told, "input_tokens") + reads + writes or max(total - written, 0)
        return cls(
            min(read, limits.INTEGER),
            # Gemini and xAI count reasoning only in the total.
            max(written, total - read),
            _count(told, details, "cached_tokens") or reads,
            _count(told, details, "cache_write_tokens") or writes,
            _count(told, "cache_creation", "ephemeral_1h_input_tokens"),
        )

    @classmethod
    def of_texts(cls, told: Any, texts: Iterable[str]) -> "Usage":
        """For a model that only reads, and whose provider may report nothing."""
        if (usage := cls.read(told)).input_tokens:
            return usage
        return cls(sum(map(tokens.count, texts)), estimated=True)

    def as_chat_completions(self) -> Json:
        read, written = self.input_tokens, self.output_tokens
        told: Json = {"prompt_tokens": read, "completion_tokens": written}
        if self.cached_input_tokens or self.cache_write_tokens:
            told["prompt_tokens_details"] = {
                "cached_tokens": self.cached_input_tokens,
                "cache_write_tokens": self.cache_write_tokens,
            }
        return told | {"total_tokens": read + written}


# Told of each call to a model, once.
Count = Callable[[Usage], None]


def uncounted(usage: Usage) -> None:
    """For a call that is on nobody's bill."""


def _count(told: Any, *path: str) -> int:
    for name in path:
        told = told.get(name) if isinstance(told, dict) else None
    return int(told) if type(told) in (int, float) and 0 < told <= limits.INTEGER else 0
