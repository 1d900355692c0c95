"""What the settings, or a published table, say of a model: its size, and its price."""

import re
from collections.abc import Mapping
from fnmatch import fnmatchcase
from functools import lru_cache
from typing import TYPE_CHECKING, TypeVar

if TYPE_CHECKING:
    from genai_prices.types import ModelInfo

# Only their makers run these, so behind any gateway they have their published size. An open model
# has whatever size its server was started with.
_CLOSED = re.compile(r"gpt-(?!oss)|o\d|claude-|gemini-|grok-|text-embedding-(3|ada)")
Setting = TypeVar("Setting")


def for_model(settings: Mapping[str, Setting], model: str) -> Setting | None:
    """The model's own name wins, and then the longest pattern that matches."""
    patterns = [pattern for pattern in settings if fnmatchcase(model, pattern)]
    return settings.get(model) or settings.get(max(patterns, key=len, default=model))


def published_size(url: str, model: str) -> int | None:
    return next(filter(None, (entry.context_window for entry in published(url, model))), None)


@lru_cache(maxsize=256)
def published(url: str, model: str) -> "list[ModelInfo]":
    """From the table that `genai-prices` ships. It is slow to load, and fetches nothing."""
    name = model.rpartition("/")[2].lower()
    # The table knows only hosted providers, so a plain http address need not load it.
    places: list[tuple[str, str | None]] = [(model, url)] if url.startswith("https:") else []
    places += [(name, None)] if _CLOSED.match(name) else []
    if not places:
        return []
    from genai_prices.data_snapshot import get_snapshot

    table, entries = get_snapshot(), []
    for wanted, address in places:
        # The table's own look-ups would keep every name that a client ever sent.
        for host in table.providers:
            if address:
                is_host = bool(re.match(host.api_pattern, address))
            else:
                is_host = bool(host.model_match and host.model_match.is_match(wanted))
            found = is_host and host.find_model(wanted.lower(), all_providers=table.providers)
            if found:
                entries.append(found)
    return entries
