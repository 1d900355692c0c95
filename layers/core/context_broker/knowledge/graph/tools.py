"""The tools with which agents build and read the graph."""

import re
from collections.abc import Sequence
from dataclasses import replace
from difflib import get_close_matches
from typing import Annotated, Any, Literal
from uuid import UUID

import orjson
from pydantic import AfterValidator, Field

from context_broker.core import limits
from context_broker.core.caller import Access, Caller, narrow
from context_broker.core.fields import Input, Limit, Name, Offset, Output, Page, Query
from context_broker.core.services import Services
from context_broker.core.text import without_accents
from context_broker.core.tool import Need, tool
from context_broker.db.database import as_json
from context_broker.events.outbox import change_by
from context_broker.knowledge.graph import entities, sandbox
from context_broker.knowledge.graph.cypher_guard import reading_only
from context_broker.knowledge.graph.entities import Entity, Relationship
from context_broker.knowledge.graph.view import Schema, scope_of, visible_graph

# Catches a slip or a plural (Persn, Companies), and leaves WORKS_ON apart from WORKS_AT.
LIKENESS = 0.8


def near_match_hint(kind: str, name: str, in_use: Sequence[str]) -> str | None:
    """`in_use` is commonest first, and of several spellings the commonest is the one offered."""
    spellings = {_folded(other): other for other in reversed(in_use)}
    if close := get_close_matches(_folded(name), spellings, n=1, cutoff=LIKENESS):
        return (
            f"The {kind} '{name}' is close to '{spellings[close[0]]}', which is already in use. "
            "If they mean the same, keep to that one."
        )
    return None


def _folded(name: str) -> str:
    bare = re.sub(r"[\W_]+", "", without_accents(name).casefold())
    return re.sub(r"ies$", "y", bare) or name


# Room for a long document, while a page of entities stays a modest read.
PROPERTIES_BYTES = 100_000


def _not_blank(name: str) -> str:
    if not name.strip():
        raise ValueError("it is blank; give a name")
    return name.strip()


def _bounded(properties: dict[str, Any]) -> dict[str, Any]:
    if not all(0 < len(name) <= limits.NAME_CHARS for name in properties):
        raise ValueError(f"give each property a name of 1 to {limits.NAME_CHARS} characters")
    if (size := len(orjson.dumps(properties))) > PROPERTIES_BYTES:
        raise ValueError(f"they take {size:,} bytes as JSON, and the limit is {PROPERTIES_BYTES:,}")
    return properties


GraphName = Annotated[Name, AfterValidator(_not_blank)]
Properties = Annotated[dict[str, Any], AfterValidator(_bounded)]
Hint = Annotated[
    str | None, Field(description="Set if the name is unused but close to one in use.")
]


class Scoped(Input):
    user_id: Name | None = Field(None, description="Act within this end user's graph.")
    project: Name | None = Field(None, description="Act within this project.")

    def confine(self, caller: Caller) -> Caller:
        project = narrow("project", caller.project, self.project)
        return replace(caller, user=caller.user_for(self.user_id), project=project)


def _hint(
    kind: Literal["labels", "types"], name: str, caller: Caller, services: Services
) -> str | None:
    with visible_graph(caller, services) as graph:
        in_use = graph.others(kind, name)
    return near_match_hint(kind.removesuffix("s"), name, in_use)


@tool(access=Access.READ, toolsets=["graph"])
def inspect_schema(request: Scoped, caller: Caller, services: Services) -> Schema:
    """List the graph's labels and relationship types, with counts and property names. Look here
    before you create an entity or write a query, and reuse the names that exist."""
    with visible_graph(request.confine(caller), services) as graph:
        return graph.schema()


class CreateEntity(Scoped):
    label: GraphName = Field(description="What kind of thing it is, such as Service or Invoice.")
    properties: Properties = Field(default_factory=dict, description="Any JSON object.")


class CreatedEntity(Entity):
    hint: Hint


@tool(access=Access.WRITE, toolsets=["graph"], needs=[Need.QUEUES])
def create_entity(request: CreateEntity, caller: Caller, services: Services) -> CreatedEntity:
    """Add a node with any label and properties. Each call adds one, so try find_entities first."""
    caller = request.confine(caller)
    hint = _hint("labels", request.label, caller, services)
    with change_by(caller, services) as change:
        entity = entities.add(change, caller, request.label, request.properties)
    return CreatedEntity(**vars(entity), hint=hint)


class CreateRelationship(Scoped):
    source_id: UUID = Field(description="The entity that it starts from.")
    target_id: UUID = Field(description="The entity that it points to.")
    relationship_type: GraphName = Field(description="Such as DEPENDS_ON.")
    properties: Properties = Field(default_factory=dict, description="Any JSON object.")


class CreatedRelationship(Relationship):
    hint: Hint


@tool(access=Access.WRITE, toolsets=["graph"], needs=[Need.QUEUES])
def create_relationship(
    request: CreateRelationship, caller: Caller, services: Services
) -> CreatedRelationship:
    """Add a directed edge of any type between two entities, including those that facts mention."""
    caller, type_ = request.confine(caller), request.relationship_type
    hint = _hint("types", type_, caller, services)
    with change_by(caller, services) as change:
        relationship = entities.relate(
            change, caller, request.source_id, request.target_id, type_, request.properties
        )
    return CreatedRelationship(**vars(relationship), hint=hint)


class FindEntities(Scoped):
    label: GraphName | None = Field(None, description="Those that facts mention are 'Entity'.")
    properties: Properties = Field(
        default_factory=dict, description="Values that an entity must have, matched exactly."
    )
    limit: Limit = 50
    offset: Offset = 0


class Entities(Page):
    listing = "entities"
    entities: list[Entity]
    hint: Hint


@tool(access=Access.READ, toolsets=["graph"])
def find_entities(request: FindEntities, caller: Caller, services: Services) -> Entities:
    """List entities by label, property values or both, oldest first."""
    caller, label, limit = request.confine(caller), request.label, request.limit
    asked = {"label": label, "properties": as_json(request.properties), "offset": request.offset}
    with services.db.connect(caller.scope) as session:
        where = scope_of(caller) | asked | {"limit": limit + 1}
        found = session.records(Entity, entities.SQL["find"], where)
    hint = _hint("labels", label, caller, services) if label and not found else None
    return Entities(entities=found[:limit], has_more=len(found) > limit, hint=hint)


class DeleteEntity(Input):
    entity_id: UUID


class DeletedEntity(Output):
    entity_id: UUID
    relationships_deleted: int


@tool(access=Access.WRITE, toolsets=["graph"], needs=[Need.QUEUES], destructive=True)
def delete_entity(request: DeleteEntity, caller: Caller, services: Services) -> DeletedEntity:
    """Delete an entity and its relationships. For one that facts mention, use knowledge_delete."""
    with change_by(caller, services) as change:
        detached = entities.delete(change, caller, request.entity_id)
    return DeletedEntity(entity_id=request.entity_id, relationships_deleted=detached)


class QueryGraph(Scoped):
    query: Query = Field(description="Such as MATCH (a {name: $name})-[r]->(b) RETURN r, b.name")
    parameters: dict[str, Any] = Field(default_factory=dict, description="A value for each $name.")


@tool(access=Access.READ, toolsets=["graph"])
def query_graph(request: QueryGraph, caller: Caller, services: Services) -> sandbox.Rows:
    """Run read-only Cypher. Facts are edges between Entity nodes, with content, valid_from,
    invalid_at and current. While has_more is true, page on with ORDER BY and SKIP."""
    confined = request.confine(caller)

    def copy() -> bytes:
        with visible_graph(confined, services) as graph:
            return graph.copy()

    return sandbox.run(reading_only(request.query), request.parameters, copy)
