"""Putting a bundle's records back, under their own ids. What is derived is made again."""

from collections.abc import Callable, Sequence
from contextlib import nullcontext
from itertools import chain, groupby
from typing import Any, NamedTuple
from uuid import UUID

from pydantic import BaseModel

from context_broker.conversations import store, titles
from context_broker.conversations.creation import add_conversation
from context_broker.conversations.erasure import Excerpt
from context_broker.conversations.records import hold_conversation
from context_broker.core.caller import Caller
from context_broker.core.errors import InvalidInput
from context_broker.core.services import Services
from context_broker.db.database import Session, as_json, queries
from context_broker.erasure import tombstones
from context_broker.events.outbox import changing
from context_broker.knowledge import ledger
from context_broker.knowledge.statements import entity_key
from context_broker.knowledge.upgrade import upgrade
from context_broker.lessons import guidance, lifecycle, observer, traces
from context_broker.search import index
from context_broker.transfer import records
from context_broker.transfer.fence import Fence, hold_off_user_erasure, with_lost_sources

SQL = queries(__package__, "restore.sql")

# A record is dated by the first of these that it has.
_DATES = ("said_at", "created_at", "updated_at")


class Target(NamedTuple):
    tx: Session
    services: Services
    caller: Caller

    def insert(self, table: str, rows: Sequence[dict[str, Any]]) -> None:
        """The table and the columns are ours, never the bundle's."""
        sql = SQL["insert"].format(table=table, columns=", ".join(rows[0]))
        self.tx.run(sql, {"rows": as_json(rows)})


def _conversations(target: Target, given: Sequence[records.ConversationRecord]) -> None:
    tx, services, _ = target
    for each in given:
        if not add_conversation(tx, services, vars(each)):
            raise InvalidInput("it is in the bundle twice")
        tx.run(SQL["settle_conversation"], vars(each))


def _messages(target: Target, given: Sequence[records.MessageRecord]) -> None:
    tx, services, caller = target
    for conversation_id, its_own in groupby(given, lambda each: each.conversation_id):
        hold_conversation(tx, conversation_id)
        where = {"id": conversation_id}
        [(updated_at, collection, forgotten)] = tx.rows(SQL["updated_at"], where)
        # Erasure leaves gaps in the numbers, and a run stops at each.
        for _, numbered in groupby(enumerate(its_own), lambda at: at[1].sequence_number - at[0]):
            run = [message for _, message in numbered]
            if not tx.run(SQL["skip_to"], where | {"sequence": run[0].sequence_number}):
                raise InvalidInput(
                    "its conversation here has gone past its place. To get it back, delete that "
                    "conversation and import again"
                )
            store.restore(tx, services, caller, conversation_id, [m.placed() for m in run])
            for m in (each for each in run if each.as_said):
                tx.run(SQL["as_said"], {"id": m.id, "as_said": as_json(m.as_said)})
            if run[0].sequence_number <= forgotten:
                index.remove(tx, collection, range(min(forgotten, run[-1].sequence_number) + 1))
            if replaced := [m for m in run if m.discarded and not m.aside]:
                ids, numbers = [m.id for m in replaced], [m.sequence_number for m in replaced]
                titles.withdraw(tx, services, Excerpt(conversation_id, ids, numbers))
        tx.run(SQL["keep_updated_at"], where | {"updated_at": updated_at})


def _rows_of(table: str) -> Callable[[Target, Sequence[BaseModel]], None]:
    return lambda target, given: target.insert(
        table, [each.model_dump(by_alias=True) for each in given]
    )


def _statements(target: Target, given: Sequence[records.StatementRecord]) -> None:
    tx, services, caller = target
    own = {"id", "replaced_by", "replaces", "fact"}
    rows = [
        each.model_dump(exclude=own) | {"key": each.id, "fact_id": each.fact.id} for each in given
    ]
    pairs = [(old, each.id) for each in given for old in each.replaces]
    pairs += [(each.id, each.replaced_by) for each in given if each.replaced_by]
    with changing(tx, services, caller.correlation_id) as change:
        ledger.open_memories(change, {each.user_id for each in given})
        target.insert("statements", rows)
        slots = [(each.user_id, each.relation, each.about, each.value) for each in given]
        slots += tx.rows(SQL["link_successors"], {"pairs": as_json(pairs)})
        upgrade(change)
        ledger.reconcile(change, map(ledger.Slot._make, slots))
        tx.run(SQL["date_facts"], {"facts": as_json([vars(each.fact) for each in given])})


def _traces(target: Target, given: Sequence[records.TraceRecord]) -> None:
    tx, services, caller = target
    with changing(tx, services, caller.correlation_id) as change:
        places = [traces.indexed(change, each) for each in given]
        target.insert(
            "traces", [e.model_dump() | place for e, place in zip(given, places, strict=True)]
        )
        observer.separate_anonymous(tx)
        for each in given:
            change.announce("trace.added", each.user_id, each.id)


def _guidance(target: Target, given: Sequence[records.GuidanceRecord]) -> None:
    tx, services, caller = target
    with changing(tx, services, caller.correlation_id) as change:
        for each in given:
            guidance.put(change, each)
        observer.separate_anonymous(tx)


class Kind(NamedTuple):
    plural: str
    # The table, and its column that holds a record's id.
    table: str
    key: str
    model: type[BaseModel]
    restore: Callable[[Target, Sequence[Any]], None]


# In the order of a bundle: each may refer only to those before it.
KINDS = {
    "conversation": Kind(
        "conversations", "conversations", "id", records.ConversationRecord, _conversations
    ),
    "message": Kind("messages", "messages", "id", records.MessageRecord, _messages),
    "window": Kind(
        "windows", "context_windows", "id", records.WindowRecord, _rows_of("context_windows")
    ),
    "entity": Kind("entities", "entities", "id", records.EntityRecord, _rows_of("entities")),
    "statement": Kind("statements", "statements", "key", records.StatementRecord, _statements),
    "relationship": Kind(
        "relationships",
        "relationships",
        "id",
        records.RelationshipRecord,
        _rows_of("relationships"),
    ),
    "trace": Kind("traces", "traces", "id", records.TraceRecord, _traces),
    "guidance": Kind("guidance", "guidance", "id", records.GuidanceRecord, _guidance),
}


def restore_new(
    target: Target, kind: Kind, given: Sequence[Any], fence: Fence
) -> tuple[list[Any], list[Any]]:
    """Gives the records that were added, and those that an erasure keeps out."""
    tx, services, caller = target
    hold_off_user_erasure(tx)
    # An erasure takes this lock to remove what it finds of these kinds, and holds it until its end.
    is_derived = kind.table in ("statements", "traces", "guidance")
    with changing(tx, services, caller.correlation_id) if is_derived else nullcontext() as change:
        known = _known(tx, kind, [each.id for each in given])
        absent = [each for each in given if each.id not in known]
        has_erasures = tombstones.any_after(tx, -1)
        gone = _erased(tx, kind, absent, fence) if has_erasures else set()
        erased = [each for each in absent if each.id in gone]
        if new := [each for each in absent if each.id not in gone]:
            kind.restore(target, new)
            if fence.restores and kind.table == "conversations":
                tombstones.lift(tx, [tombstones.of_conversation(each.id) for each in new])
        # The entities that those facts named came earlier, and a skill is made from its rules.
        for each in erased if kind.table == "statements" else ():
            keys = [entity_key(name) for name in (each.subject, each.object) if name]
            tx.run(ledger.SQL["drop_unused"], {"user": each.user_id, "keys": keys})
        if change and kind.table == "guidance" and has_erasures:
            lifecycle.bundle(change)
    return new, erased


def _known(tx: Session, kind: Kind, ids: list[UUID]) -> set[UUID]:
    sql = SQL["known"].format(table=kind.table, key=kind.key)
    return {id_ for (id_,) in tx.rows(sql, {"ids": ids})}


def _erased(tx: Session, kind: Kind, absent: Sequence[Any], fence: Fence) -> set[UUID]:
    gone = with_lost_sources(tx, absent) if kind.table in ("statements", "traces") else set()
    own = {each.id: _names(kind, each) for each in absent}
    users = {e.id: tombstones.of_user(e.user_id) for e in absent if getattr(e, "user_id", None)}
    found = fence.erased(tx, chain(users.values(), *own.values()))
    for each in absent:
        dated = next(filter(None, (getattr(each, name, None) for name in _DATES)), None)
        if (
            found.keys() & own[each.id]
            or fence.covers(found.get(users.get(each.id, "")), dated)
            or (getattr(each, "trace_id", None) and not _known(tx, KINDS["trace"], [each.trace_id]))
        ):
            gone.add(each.id)
        elif kind.table == "relationships":
            ends = {each.source_id, each.target_id}
            gone.update([each.id] if ends - _known(tx, KINDS["entity"], [*ends]) else [])
    return gone


def _names(kind: Kind, record: Any) -> list[str]:
    """The tombstones that keep it out, whatever its date."""
    if kind.table == "conversations":
        return [tombstones.of_conversation(record.id)]
    if kind.table not in ("messages", "context_windows"):
        return []
    return [tombstones.of_conversation(record.conversation_id), tombstones.of_message(record.id)]
