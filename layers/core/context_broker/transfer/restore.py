"""Putting a bundle's records back, but for those that are there, or were erased."""

from collections.abc import Iterable, Sequence
from contextlib import nullcontext
from datetime import datetime
from functools import partial
from itertools import chain
from typing import Any
from uuid import UUID

from context_broker.conversations import tombstones
from context_broker.core.caller import Caller
from context_broker.core.services import Services
from context_broker.db.database import Session
from context_broker.db.portable import Portable, Target
from context_broker.events.outbox import changing
from context_broker.transfer.fence import Fence, hold_off_user_erasure, with_lost_sources

# A record is dated by the first of these that it has.
_DATES = ("said_at", "created_at", "updated_at")


def restore_new(
    tx: Session,
    services: Services,
    caller: Caller,
    kind: Portable,
    given: Sequence[Any],
    fence: Fence,
) -> tuple[list[Any], list[Any]]:
    """Gives the records that were added, and those that an erasure keeps out."""
    target = Target(tx, services, caller, partial(_erased_users, tx, fence))
    hold_off_user_erasure(tx)
    with changing(tx, services, caller.correlation_id) if kind.is_derived else nullcontext():
        known = _known(tx, kind, [each.id for each in given])
        absent = [each for each in given if each.id not in known]
        has_erasures = tombstones.any_after(tx, -1)
        gone = _erased(target, kind, absent, fence) if has_erasures else set()
        erased = [each for each in absent if each.id in gone]
        if new := [each for each in absent if each.id not in gone]:
            if kind.restore:
                kind.restore(target, new)
            else:
                target.insert(kind.table, [each.model_dump(by_alias=True) for each in new])
            if fence.restores and kind.table == "conversations":
                tombstones.lift(tx, chain.from_iterable(each.tombstones() for each in new))
        if has_erasures and kind.without:
            kind.without(target, erased)
    return new, erased


def _known(tx: Session, kind: Portable, ids: list[UUID]) -> set[UUID]:
    sql = f"SELECT {kind.key} FROM {kind.table} WHERE {kind.key} = ANY(%(ids)s::uuid[])"
    return {id_ for (id_,) in tx.rows(sql, {"ids": ids})}


def _erased_users(tx: Session, fence: Fence, users: Iterable[str], dated: datetime) -> set[str]:
    names = {tombstones.of_user(user): user for user in users}
    return {names[n] for n, stone in fence.erased(tx, names).items() if fence.covers(stone, dated)}


def _erased(target: Target, kind: Portable, absent: Sequence[Any], fence: Fence) -> set[UUID]:
    tx = target.tx
    gone = with_lost_sources(tx, absent) if "message_ids" in kind.model.model_fields else set()
    for name, referred in kind.refers.items():
        named = {each.id: id_ for each in absent if (id_ := getattr(each, name))}
        there = _known(tx, target.services.catalog.exports[referred], [*named.values()])
        gone.update(own for own, id_ in named.items() if id_ not in there)
    users = {
        each.id: [tombstones.of_user(user), tombstones.of_former(user)]
        for each in absent
        if (user := getattr(each, "user_id", None))
    }
    found = fence.erased(tx, chain(*users.values(), *(each.tombstones() for each in absent)))
    for each in absent:
        dated = next(filter(None, (getattr(each, name, None) for name in _DATES)), None)
        is_covered = any(fence.covers(found.get(name), dated) for name in users.get(each.id, ()))
        if is_covered or found.keys() & each.tombstones():
            gone.add(each.id)
    return gone
