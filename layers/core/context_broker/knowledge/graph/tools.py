"""The tools with which agents build and read the graph."""

import re
from dataclasses import replace
from datetime import datetime
from difflib import get_close_matches
from typing import Annotated, Any, Literal
from uuid import UUID

import orjson
from pydantic import AfterValidator, Field, computed_field

from context_broker.core import limits
from context_broker.core.caller import Access, Caller, narrow
from context_broker.core.errors import InvalidInput, NotFound
from context_broker.core.fields import Input, Limit, Name, Offset, Output, Page, Query
from context_broker.core.services import Services
from context_broker.core.text import without_accents
from context_broker.core.tool import Need, tool
from context_broker.db.database import Session, as_json, queries
from context_broker.events.outbox import change_by
from context_broker.knowledge.graph import sandbox
from context_broker.knowledge.graph.cypher_guard import reading_only
from context_broker.knowledge.graph.view import KNOWLEDGE, Schema, VisibleGraph, scope_of

SQL = {
    name: statement.format(visible=KNOWLEDGE.nodes)
    for name, statement in queries(__package__, "entities.sql").items()
}

# Catches a slip or a plural (Persn, Companies), and leaves WORKS_ON apart from WORKS_AT.
LIKENESS = 0.8
# Room for a long document, while a page of entities stays a modest read.
PROPERTIES_BYTES = 100_000


def _hint(graph: VisibleGraph, kind: Literal["label", "type"], name: str) -> str | None:
    """Of several spellings that are in use, the commonest is the one offered."""
    spellings = {_folded(other): other for other in reversed(graph.others(kind, name))}
    if close := get_close_matches(_folded(name), spellings, n=1, cutoff=LIKENESS):
        return (
            f"The {kind} '{name}' is close to '{spellings[close[0]]}', which is already in use. "
            "If they mean the same, keep to that one."
        )
    return None


def _folded(name: str) -> str:
    bare = re.sub(r"[\W_]+", "", without_accents(name).casefold())
    return re.sub(r"ies$", "y", bare) or name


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


class Element(Output):
    id: UUID
    properties: dict[str, Any]
    user_id: str | None
    project: str | None
    agent: str | None
    created_at: datetime


class Entity(Element):
    label: str
    from_facts: bool = Field(description="Whether a fact brought it in, and not create_entity.")

    @computed_field
    def entity_id(self) -> UUID:
        return self.id


class Relationship(Element):
    source_id: UUID
    target_id: UUID
    relationship_type: str


def _entity(session: Session, caller: Caller, id_: UUID, field: str) -> Entity:
    if (entity := session.record(Entity, SQL["get"], scope_of(caller) | {"id": id_})) is None:
        raise NotFound(f"{field}: the entity {id_} was not found. Look for it with find_entities.")
    return entity


@tool(access=Access.READ, toolsets=["graph"])
def inspect_schema(request: Scoped, caller: Caller, services: Services) -> Schema:
    """List the graph's labels and relationship types, with counts and property names. Look here
    before you create an entity or write a query, and reuse the names that exist."""
    return VisibleGraph(request.confine(caller), services).schema()


class CreateEntity(Scoped):
    label: GraphName = Field(description="What kind of thing it is, such as Service or Invoice.")
    properties: Properties = Field(default_factory=dict, description="Any JSON object.")


class CreatedEntity(Entity):
    hint: Hint


@tool(access=Access.WRITE, toolsets=["graph"], needs=[Need.QUEUES])
def create_entity(request: CreateEntity, caller: Caller, services: Services) -> CreatedEntity:
    """Add a node with any label and properties. Each call adds one, so try find_entities first."""
    caller = request.confine(caller)
    hint = _hint(VisibleGraph(caller, services), "label", request.label)
    fields = scope_of(caller) | {"label": request.label, "properties": as_json(request.properties)}
    with change_by(caller, services) as change:
        [entity] = change.tx.records(Entity, SQL["add_entity"], fields)
        change.announce("entity.added", entity.user_id, entity.id)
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
    caller = request.confine(caller)
    hint = _hint(VisibleGraph(caller, services), "type", request.relationship_type)
    fields = vars(request) | scope_of(caller) | {"properties": as_json(request.properties)}
    with change_by(caller, services) as change:
        source = _entity(change.tx, caller, request.source_id, "source_id")
        target = _entity(change.tx, caller, request.target_id, "target_id")
        # One that joins two users belongs to neither. It goes when either of its ends does.
        owners = {source.user_id, target.user_id} - {None}
        fields["user"] = owners.pop() if len(owners) == 1 else None
        [relationship] = change.tx.records(Relationship, SQL["add_relationship"], fields)
        change.announce("relationship.added", relationship.user_id, relationship.id)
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
        found = session.records(Entity, SQL["find"], where)
    hint = _hint(VisibleGraph(caller, services), "label", label) if label and not found else None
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
        entity = _entity(change.tx, caller, request.entity_id, "entity_id")
        # An edge to another user's entity belongs to neither of them.
        tx, where = change.tx.of_every_user(), {"id": entity.id}
        if entity.from_facts and tx.run(SQL["mentioned"], where):
            raise InvalidInput(
                "entity_id: facts mention this entity, and it lasts as long as they do. Delete "
                "them with knowledge_delete: the id of a fact's edge in query_graph is its "
                "memory_id."
            )
        detached = tx.rows(SQL["delete"], where)
        for relationship, user in detached:
            change.announce("relationship.deleted", user, relationship)
        change.announce("entity.deleted", entity.user_id, entity.id)
    return DeletedEntity(entity_id=entity.id, relationships_deleted=len(detached))


class QueryGraph(Scoped):
    query: Query = Field(description="Such as MATCH (a {name: $name})-[r]->(b) RETURN r, b.name")
    parameters: dict[str, Any] = Field(default_factory=dict, description="A value for each $name.")


@tool(access=Access.READ, toolsets=["graph"])
def query_graph(request: QueryGraph, caller: Caller, services: Services) -> sandbox.Rows:
    """Run read-only Cypher. Facts are edges between Entity nodes, with content, valid_from,
    invalid_at and current. While has_more is true, page on with ORDER BY and SKIP."""
    graph = VisibleGraph(request.confine(caller), services)
    return sandbox.run(reading_only(request.query), request.parameters, graph.copy)
