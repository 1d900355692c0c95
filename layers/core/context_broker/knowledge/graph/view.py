"""The graph that a caller sees: its definition, its schema, and a copy of it."""

from dataclasses import dataclass
from typing import Literal, Self

from pydantic import Field

from context_broker.core import tokens
from context_broker.core.caller import Caller, Scope
from context_broker.core.errors import TooLarge
from context_broker.core.fields import Output
from context_broker.core.services import Services
from context_broker.db.database import Parameters, Record, queries
from context_broker.knowledge.graph.port import GraphView

SQL = queries(__package__, "view.sql")
_LABELS = SQL["labels"].format(names=SQL["property_names"].format(kind="label", elements="nodes"))
_TYPES = SQL["types"].format(names=SQL["property_names"].format(kind="type", elements="edges"))

KNOWLEDGE = GraphView(nodes=SQL["entities"], edges=SQL["edges"])

# A copy of this size loads within the time and memory that a query has.
COPY_ELEMENTS = 100_000
COPY_BYTES = 32_000_000
# The commonest labels and types that a schema lists, and properties and label pairs for each.
SCHEMA_NAMES = 200
SCHEMA_DETAILS = 30
# The commonest names that a new one is compared with.
COMPARED_NAMES = 1_000
OVERVIEW_SAMPLE = 2_000


class Label(Output):
    label: str
    count: int
    properties: list[str] = Field(description="Property names, commonest first.")


class LabelPair(Output):
    source: str
    target: str


class RelationshipType(Output):
    type: str
    count: int
    properties: list[str]
    connects: list[LabelPair]


class Schema(Output):
    labels: list[Label]
    relationship_types: list[RelationshipType]
    has_more: bool = Field(description="Whether rarer labels or types were left out.")

    def keeping(self, names: int) -> Self:
        return type(self)(
            labels=self.labels[:names],
            relationship_types=self.relationship_types[:names],
            has_more=self.has_more or max(len(self.labels), len(self.relationship_types)) > names,
        )

    def fitted(self, caller: Caller) -> Self:
        schema, names = self, SCHEMA_NAMES
        while names > 1 and not _fits(schema.model_dump_json(), caller):
            schema = self.keeping(names := names // 2)
        return schema


def _fits(text: str, caller: Caller) -> bool:
    return len(text.encode()) <= caller.reply_bytes and (
        caller.reply_tokens is None or tokens.count(text) <= caller.reply_tokens
    )


def scope_of(caller: Caller) -> dict[str, object]:
    return {"user": caller.user, "project": caller.project, "agent": caller.agent}


@dataclass(frozen=True, slots=True)
class VisibleGraph:
    """Every capability's nodes and edges, as one caller sees them."""

    caller: Caller
    services: Services
    # In place of the caller's.
    scope: Scope | None = None

    def schema(self) -> Schema:
        asked = {"limit": SCHEMA_NAMES + 1, "details": SCHEMA_DETAILS}
        labels = self._records(Label, _LABELS, asked)
        types = self._records(RelationshipType, _TYPES, asked)
        return Schema(labels=labels, relationship_types=types, has_more=False).keeping(SCHEMA_NAMES)

    def overview(self) -> str:
        """The commonest labels and types in a sample. With no user, it shows no user's."""
        asked = {"sample": OVERVIEW_SAMPLE, "limit": SCHEMA_DETAILS}
        rows = self._records(dict, SQL["overview"].format(edges=KNOWLEDGE.edges), asked)
        return ", ".join(row["name"] for row in rows)

    def others(self, kind: Literal["label", "type"], name: str) -> list[str]:
        """The names in use, the commonest first, unless this is one of them."""
        rows = self._records(dict, SQL[f"other_{kind}s"], {"name": name, "limit": COMPARED_NAMES})
        return [row[kind] for row in rows]

    def copy(self) -> bytes:
        """JSON Lines. A partial copy would give wrong answers, so too large a graph is refused."""
        rows = self._records(dict, SQL["copy"], {"elements": COPY_ELEMENTS, "bytes": COPY_BYTES})
        lines = "".join(f"{row['line']}\n" for row in rows).encode()
        if len(rows) > COPY_ELEMENTS or len(lines) > COPY_BYTES:
            raise TooLarge(
                f"query_graph reads a graph of up to {COPY_ELEMENTS:,} nodes and edges and "
                f"{COPY_BYTES:,} bytes, and this one is larger. Narrow it with user_id or "
                "project, or use find_entities."
            )
        return lines

    def _records(self, kind: type[Record], body: str, asked: Parameters) -> list[Record]:
        views, parameters = self.services.catalog.graph_views, {**asked}
        nodes = _union("id, label, properties, user_id", [view.nodes for view in views])
        edges = _union("id, type, properties, source_id, target_id", [view.edges for view in views])
        for view in views:
            if view.parameters:
                parameters |= view.parameters(self.caller, self.services)
        sql = SQL["whole"].format(nodes=nodes, edges=edges) + "\n" + body
        with self.services.db.transaction(self.scope or self.caller.scope) as tx:
            tx.run(SQL["plan_for_whole"])
            return tx.records(kind, sql, parameters | scope_of(self.caller))


def _union(columns: str, selects: list[str | None]) -> str:
    return " UNION ALL ".join(f"SELECT {columns} FROM ({sql}\n) AS part" for sql in selects if sql)
