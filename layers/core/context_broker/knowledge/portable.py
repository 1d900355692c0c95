"""Facts and the graph in a bundle."""

from collections.abc import Sequence
from typing import Annotated, Any
from uuid import UUID

from pydantic import Field

from context_broker.core import limits
from context_broker.core.fields import Name
from context_broker.db.database import as_json, queries
from context_broker.db.portable import Minutes, Owned, Portable, Record, Target, Text, Time
from context_broker.events.outbox import changing
from context_broker.knowledge import ledger
from context_broker.knowledge.matters import Section
from context_broker.knowledge.statements import Category, Stance, entity_key
from context_broker.knowledge.upgrade import upgrade
from context_broker.search.dates import Precision
from context_broker.spaces import membership

SQL = queries(__package__, "portable.sql")


class EntityRecord(Owned):
    label: Name
    # A folded name, which may be empty.
    key: Annotated[str, Field(max_length=limits.NAME_CHARS)] | None = None
    properties: dict[str, Any]


class RelationshipRecord(Owned):
    source_id: UUID
    target_id: UUID
    relationship_type: Name = Field(serialization_alias="type")
    properties: dict[str, Any]


class FactRecord(Record):
    """Its validity is in the bundle for a reader, and is worked out again on import."""

    created_at: Time


class StatementRecord(Record):
    user_id: Name
    project: Name | None = None
    topic: Name | None = None
    content: Text
    category: Category
    subject: Text | None = None
    predicate: Text | None = None
    object: Text | None = None
    relation: Text
    denies: bool
    about: Name
    value: Name
    said_at: Time
    valid_from: Time
    invalid_at: Time | None = None
    method: Text
    conversation_id: UUID | None = None
    message_ids: list[UUID]
    replaced_by: UUID | None = None
    replaces: list[UUID]
    fact: FactRecord
    metadata: dict[str, Any] = Field(default_factory=dict)
    pinned: bool = False
    utc_offset: Minutes = 0
    valid_from_precision: Precision | None = None
    invalid_at_precision: Precision | None = None
    quote: Text | None = None
    section: Section | None = None
    matters: list[Name] | None = None
    stance: Stance = "states"


def _statements(target: Target, given: Sequence[StatementRecord]) -> None:
    tx, services, caller, _ = target
    own = {"id", "replaced_by", "replaces", "fact"}
    rows = [
        each.model_dump(exclude=own) | {"key": each.id, "fact_id": each.fact.id} for each in given
    ]
    pairs = [(old, each.id) for each in given for old in each.replaces]
    pairs += [(each.id, each.replaced_by) for each in given if each.replaced_by]
    with changing(tx, services, caller.correlation_id) as change:
        for owner in (owners := {each.user_id for each in given}):
            membership.hold(tx, owner)
        ledger.open_memories(change, owners)
        target.insert("statements", rows)
        slots = [(each.user_id, each.relation, each.about, each.value) for each in given]
        slots += tx.rows(SQL["link_successors"], {"pairs": as_json(pairs)})
        upgrade(change)
        ledger.reconcile(change, slots)
        tx.run(SQL["date_facts"], {"facts": as_json([vars(each.fact) for each in given])})


def _drop_their_entities(target: Target, erased: Sequence[StatementRecord]) -> None:
    for each in erased:
        keys = [entity_key(name) for name in (each.subject, each.object) if name]
        target.tx.run(ledger.DROP_UNUSED, {"user": each.user_id, "keys": keys})


ENTITIES = Portable("entities", "entities", EntityRecord, SQL["entity"])
STATEMENTS = Portable(
    "statements",
    "statements",
    StatementRecord,
    SQL["statement"].format(wording=ledger.WORDING),
    _statements,
    key="key",
    is_derived=True,
    without=_drop_their_entities,
)
RELATIONSHIPS = Portable(
    "relationships",
    "relationships",
    RelationshipRecord,
    SQL["relationship"],
    refers={"source_id": "entity", "target_id": "entity"},
)
