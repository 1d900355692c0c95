"""The histories and layers that a build type can name: ours, and those from entry points.

Every function checks the settings through this, so it imports none of them until it is asked.
"""

from functools import cache
from importlib.metadata import entry_points
from typing import TYPE_CHECKING, Any

from context_broker.core import late
from context_broker.core.capability import Catalog
from context_broker.core.errors import InvalidSettings
from context_broker.core.text import suggest
from context_broker.windows.settings import HISTORY_LAYERS

if TYPE_CHECKING:
    from context_broker.windows.history.builder import Builder
    from context_broker.windows.layers.builder import LayerBuilder
    from context_broker.windows.source import Source

HISTORIES = {
    "passthrough": "windows.history.builder:Passthrough",
    "tiered": "windows.history.tiered:Tiered",
    "adaptive": "windows.history.tiered:Adaptive",
    "run": "windows.history.run:Run",
}


@cache
def history_named(name: str) -> "Builder":
    from context_broker.windows.history.builder import Builder

    kind = late.load(HISTORIES.get(name) or _installed("builder", name, Builder, tuple(HISTORIES)))
    try:
        builder: Builder = kind()
    except Exception as error:
        raise InvalidSettings(f"the builder '{name}' failed to load: {error!r}") from None
    return builder


def layer_named(catalog: Catalog, name: str) -> type["LayerBuilder"]:
    from context_broker.windows.layers.builder import LayerBuilder

    known = (*catalog.layers, *HISTORY_LAYERS)
    return catalog.layers.get(name) or _installed("layer", name, LayerBuilder, known)


def layers_of(source: "Source") -> list["LayerBuilder"]:
    catalog, shares = source.services.catalog, source.build_type.beside_history
    return [layer_named(catalog, name)(source, name, share) for name, share in shares.items()]


@cache
def _installed(what: str, name: str, base: Any, ours: tuple[str, ...]) -> Any:
    entries = entry_points(group=f"context_broker.{what}s")
    if name not in entries.names:
        hint = suggest(name, [*ours, *entries.names])
        raise InvalidSettings(f"the {what} '{name}' is not installed. {hint}")
    try:
        kind = entries[name].load()
    except Exception as error:
        raise InvalidSettings(f"the {what} '{name}' failed to load: {error!r}") from None
    if isinstance(kind, type) and not issubclass(kind, base):
        parent = f"context_broker.extend.{base.__name__}"
        raise InvalidSettings(f"the {what} '{name}' must subclass {parent}.")
    return kind
