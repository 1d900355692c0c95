"""The layer of brokered tools for this turn, which leaves as an OpenAI `tools` array."""

import hashlib
import re
from functools import cached_property

from context_broker.access.calls import may_call
from context_broker.gateway import catalogue
from context_broker.gateway.calls import broker_call
from context_broker.gateway.catalogue import View
from context_broker.gateway.matcher import Match, match
from context_broker.gateway.settings import GatewaySettings
from context_broker.search.terms import names_a_topic
from context_broker.windows.draft import Draft, Item, Layer, ToolItem, ToolLayer
from context_broker.windows.layers.builder import LayerBuilder

MOST_TOOLS = 10
# OpenAI's limits on a function.
NAME_CHARS, DESCRIPTION_CHARS = 64, 1_024
_ILLEGAL = re.compile(r"[^A-Za-z0-9_-]")
_JOINT = "__"
_DIGEST_CHARS = 10
# Few schemas are denser than this.
CHARS_A_TOKEN = 2


class ToolsLayer(LayerBuilder):
    heading = ""

    @cached_property
    def _view(self) -> View:
        """Empty where no tool could be run: a chat's client cannot reach them."""
        services, caller = self.source.services, self.source.caller
        if self.source.live or not may_call(caller, broker_call, GatewaySettings.of(services)):
            return View()
        return catalogue.view(services, caller)

    def is_offered(self) -> bool:
        return bool(self._view.entries or self._view.filling)

    def most_tokens(self) -> float:
        return sum(entry.size for entry in self._view.entries) / CHARS_A_TOKEN

    def layer(self, history: Draft) -> Layer:
        return ToolLayer(self.name, self.heading, self.items(history), takes_leftovers=False)

    def items(self, history: Draft) -> list[Item]:
        source = self.source
        intent = source.topic if names_a_topic(source.topic) else ""
        found, warnings = match(
            source.services, source.tenant, self._view, intent, MOST_TOOLS, source.query_vectors
        )
        source.warnings += self._view.warnings + warnings
        return list(map(_item, found))


def function_name(server: str, tool: str) -> str:
    """The same from turn to turn. One that is altered, or could be read two ways, gets a digest."""
    plain = f"{server}{_JOINT}{tool}"
    legal = _ILLEGAL.sub("_", plain)
    if legal == plain and len(plain) <= NAME_CHARS and plain.index(_JOINT) == len(server):
        return plain
    digest = hashlib.sha256(f"{server}/{tool}".encode()).hexdigest()[:_DIGEST_CHARS]
    return f"{legal[: NAME_CHARS - _DIGEST_CHARS - 1]}_{digest}"


def _item(found: Match) -> ToolItem:
    server, definition, score = found
    name = function_name(server, definition["name"])
    schema = {key: value for key, value in definition["inputSchema"].items() if key != "$schema"}
    function = {
        "name": name,
        "description": definition["description"][:DESCRIPTION_CHARS],
        "parameters": {"type": "object", "properties": {}} | schema,
    }
    return ToolItem(
        name,
        ids=[f"{server}/{definition['name']}"],
        details={"score": score},
        schema={"type": "function", "function": function},
        server=server,
        tool=definition["name"],
    )
