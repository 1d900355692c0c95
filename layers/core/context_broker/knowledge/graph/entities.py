"""Storing and deleting the entities and relationships that agents make."""

from datetime import datetime
from typing import Any
from uuid import UUID

from pydantic import Field, computed_field

from context_broker.core.caller import Caller
from context_broker.core.errors import InvalidInput, NotFound
from context_broker.core.fields import Output
from context_broker.db.database import Session, as_json, queries
from context_broker.events.outbox import Change
from context_broker.knowledge.graph.view import KNOWLEDGE, scope_of

SQL = {
    name: statement.format(visible=KNOWLEDGE.nodes)
    for name, statement in queries(__package__, "entities.sql").items()
}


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


def get(session: Session, caller: Caller, id_: UUID, field: str) -> Entity:
    if (entity := session.record(Entity, SQL["get"], scope_of(caller) | {"id": id_})) is None:
        raise NotFound(f"{field}: the entity {id_} was not found. Look for it with find_entities.")
    return entity


def add(change: Change, caller: Caller, label: str, properties: dict[str, Any]) -> Entity:
    fields = scope_of(caller) | {"label": label, "properties": as_json(properties)}
    [entity] = change.tx.records(Entity, SQL["add_entity"], fields)
    change.announce("entity.added", entity.user_id, entity.id)
    return entity


def relate(
    change: Change,
    caller: Caller,
    source_id: UUID,
    target_id: UUID,
    type_: str,
    properties: dict[str, Any],
) -> Relationship:
    source = get(change.tx, caller, source_id, "source_id")
    target = get(change.tx, caller, target_id, "target_id")
    # One that joins two users belongs to neither. It goes when either of its ends does.
    owners = {source.user_id, target.user_id} - {None}
    fields = scope_of(caller) | {
        "user": owners.pop() if len(owners) == 1 else None,
        "source": source_id,
        "target": target_id,
        "type": type_,
        "properties": as_json(properties),
    }
    [relationship] = change.tx.records(Relationship, SQL["add_relationship"], fields)
    change.announce("relationship.added", relationship.user_id, relationship.id)
    return relationship


def delete(change: Change, caller: Caller, id_: UUID) -> int:
    """Delete an entity, and say how many relationships went with it."""
    # An edge to another user's entity belongs to neither of them.
    tx, where = change.tx.of_every_user(), {"id": id_}
    entity = get(change.tx, caller, id_, "entity_id")
    if entity.from_facts and tx.run(SQL["mentioned"], where):
        raise InvalidInput(
            "entity_id: facts mention this entity, and it lasts as long as they do. Delete them "
            "with knowledge_delete: the id of a fact's edge in query_graph is its memory_id."
        )
    detached = tx.rows(SQL["detach"], where)
    for relationship, user in detached:
        change.announce("relationship.deleted", user, relationship)
    tx.run(SQL["delete"], where)
    change.announce("entity.deleted", entity.user_id, id_)
    return len(detached)
