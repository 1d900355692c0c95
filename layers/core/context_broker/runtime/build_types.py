"""The shipped build types, and the short `*_pct` form of a build type."""

from typing import Any, Self

from context_broker.core.settings import Share
from context_broker.windows.settings import HISTORY_LAYERS, RECENT, BuildType, require_fit

_TIERS = {
    "tier1_pct": "archival_summary",
    "tier2_pct": "chunk_summaries",
    "tier3_pct": "recent_messages",
}
_ADAPTIVE = {
    "persistent_pct": "persistent",
    "summarized_pct": "summarized",
    "immediate_pct": "immediate",
}
_RECALL = {
    "lessons_pct": "lessons",
    "knowledge_graph_pct": "knowledge_graph",
    "semantic_retrieval_pct": "semantic_messages",
    "tools_pct": "tools",
}
_LAYER_OF = _TIERS | _ADAPTIVE | _RECALL
# The history that each `builder` stands for, and the layers that it has beside that.
_BUILDERS = {"enriched": ("tiered", _RECALL), "adaptive": ("adaptive", _ADAPTIVE)}
RECALL = "semantic_messages"
_GIVE_WAY = ("profile", "documents")
# The short forms count the history's proportions as shares too, which leaves this for recall.
SHORT_FORM_RECALL = 0.15


def _tiers(archive: float, chunks: float, recent: float) -> dict[str, float]:
    return dict(zip(_TIERS.values(), (archive, chunks, recent), strict=True))


SHIPPED: dict[str, dict[str, Any]] = {
    "passthrough": {"history": "passthrough"},
    "standard-tiered": {"layers": _tiers(0.08, 0.20, 0.72)},
    "knowledge-enriched": {
        "layers": _tiers(0.05, 0.15, 0.50)
        | {"profile": 0.10, "knowledge_graph": 0.15, "semantic_messages": 0.35, "documents": 0.20},
        "fallback_tokens": 16_000,
    },
    "agent": {
        "history": "run",
        "layers": _tiers(0.05, 0.15, 0.35)
        | {"profile": 0.10, "documents": 0.10}
        | {"lessons": 0.08, "knowledge_graph": 0.05, "semantic_messages": 0.07, "tools": 0.10},
        "fallback_tokens": 16_000,
    },
    "adaptive": {
        "history": "adaptive",
        "layers": {"profile": 0.10, "persistent": 0.25, "summarized": 0.35, "immediate": 0.40},
    },
}


class Entry(BuildType):
    """A build type as the settings write it. Each `*_pct` field is the share of one layer."""

    builder: str | None = None
    tier1_pct: Share = 0
    tier2_pct: Share = 0
    tier3_pct: Share = 0
    semantic_retrieval_pct: Share = 0
    knowledge_graph_pct: Share = 0
    lessons_pct: Share = 0
    tools_pct: Share = 0
    immediate_pct: Share = 0
    summarized_pct: Share = 0
    persistent_pct: Share = 0

    def over(self, shipped: "Entry") -> Self:
        """With the shipped entry's value for each field and layer that it does not give."""
        given = {name: getattr(self, name) for name in self.model_fields_set}
        short = {layer: given[field] for field, layer in _LAYER_OF.items() if field in given}
        named = {layer: shipped.layers.get(layer, 0) for layer in _LAYER_OF.values()}
        layers = shipped.layers | short | self.layers
        history = given.get("history", shipped.history)
        if short:
            layers = named | layers
            if RECALL not in short | self.layers:
                layers[RECALL] = min(layers[RECALL], SHORT_FORM_RECALL)
            require_fit(layers[layer] for layer in named)
        if self.builder:
            history, beside = _BUILDERS.get(self.builder, (self.builder, {}))
            unused = named.keys() - {*HISTORY_LAYERS, *beside.values(), *self.layers}
            layers = {layer: share for layer, share in layers.items() if layer not in unused}
        elif not (self.layers or "history" in given or history == "run"):
            history = _implied(layers)
        # A shipped share must not make an entry that never named it invalid.
        unnamed = [name for name in _GIVE_WAY if name in layers and name not in self.layers]
        left = 1 - sum(n for name, n in layers.items() if name not in (*HISTORY_LAYERS, *unnamed))
        is_bare = self.builder and self.builder not in _BUILDERS
        for name in unnamed:
            layers[name] = 0 if is_bare else max(min(layers[name], left), 0)
            left -= layers[name]
        merged = self.model_copy(
            update=vars(shipped) | given | {"history": history, "layers": layers}
        )
        require_fit(share for name, share in self.layers.items() if name != "profile")
        require_fit(merged.beside_history.values())
        return merged


def _implied(layers: dict[str, float]) -> str:
    """For the short form, which names no history."""
    used = {layer for layer, share in layers.items() if share} - {RECENT, *_GIVE_WAY}
    return "adaptive" if used & {*_ADAPTIVE.values()} else "tiered" if used else "passthrough"


def with_shipped(entries: dict[str, Entry]) -> dict[str, Entry]:
    merged = {}
    for name in SHIPPED | entries:
        try:
            merged[name] = entries.get(name, Entry()).over(Entry(**SHIPPED.get(name, {})))
        except ValueError as error:
            raise ValueError(f"{name}: {error}") from None
    return merged
