"""The supported interface for layers and histories of your own. See docs/guides/build-types.md."""

from context_broker.protocols.turn import Turn
from context_broker.windows.draft import Draft, Item, Layer
from context_broker.windows.exchanges import Exchange
from context_broker.windows.history.builder import Builder
from context_broker.windows.layers.builder import LayerBuilder
from context_broker.windows.source import Source

__all__ = ["Builder", "Draft", "Exchange", "Item", "Layer", "LayerBuilder", "Source", "Turn"]
