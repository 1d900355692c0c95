"""Recording and withdrawing statements, and keeping the facts in step with them."""

from collections import defaultdict
from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import asdict, dataclass, fields, replace
from datetime import datetime
from fnmatch import fnmatchcase
from functools import reduce
from itertools import chain
from typing import Any, NamedTuple
from uuid import UUID

from context_broker.db.database import Session, as_json, queries
from context_broker.events.outbox import Change
from context_broker.knowledge.matters import Section
from context_broker.knowledge.records import FACTS, Memory, selected
from context_broker.knowledge.settings import KnowledgeSettings
from context_broker.knowledge.statements import (
    Statement,
    StoredWording,
    as_predicate,
    as_said,
    digest,
    entity_key,
    folded,
    indexed_text,
    predicates_of,
    relation_of,
)
from context_broker.knowledge.timeline import Said, Stretch, stretches
from context_broker.search import index
from context_broker.search.terms import terms

SQL = queries(__package__, "ledger.sql")

_FILLER = frozenset({"a", "an", "the", "really", "very", "currently", "also"})


class Slot(NamedTuple):
    """The statements that can repeat or end one another."""

    user: str
    relation: str
    about: str
    value: str | None


@dataclass(frozen=True, kw_only=True)
class _Fact(StoredWording):
    id: UUID
    user_id: str
    superseded_by: UUID | None
    confirmed_at: datetime
    position: int = 0

    @property
    def text(self) -> str:
        return indexed_text(self.content, self.predicate, self.object)


WORDING, _SAID, _FACT = (
    ", ".join(each.name for each in fields(kind)) for kind in (StoredWording, Said, _Fact)
)
_ADD = SQL["add"].format(columns=SQL["stated"].format(wording=WORDING))
DROP_UNUSED = SQL["drop_unused"].format(which="user_id = %(user)s AND key = ANY(%(keys)s::text[])")
_FACTS, _PUT = (SQL[name].format(columns=_FACT) for name in ("facts", "put_facts"))


def record(change: Change, statements: Sequence[Statement]) -> None:
    if not statements:
        return
    open_memories(change, {statement.user for statement in statements})
    rows = [statement.columns() for statement in statements]
    added = change.tx.rows(_ADD, {"rows": as_json(rows)})
    reconcile(change, [slot for _, *slot in added], added=[id_ for id_, *_ in added])
    for statement, (id_, *_) in zip(statements, added, strict=True):
        if statement.replaces:
            successor = {"facts": list(statement.replaces), "successor": id_}
            reconcile(change, change.tx.rows(SQL["replace"], successor))


def made_by(change: Change, statement: Statement) -> list[Memory]:
    """Its fact, if a statement with its key is already recorded."""
    return selected(change.tx, SQL["fact_by_key"], {"user": statement.user, "key": statement.key})


def retract(change: Change, retraction: Statement) -> None:
    """End the facts that it `replaces`, and state nothing. Erasing its source undoes that."""
    if retraction.replaces:
        where = retraction.columns() | {"facts": list(retraction.replaces)}
        reconcile(change, change.tx.rows(SQL["retract"], where))
        change.retracted.extend(retraction.replaces)


def label(
    change: Change, fact_id: UUID, *, pinned: bool | None, metadata: dict[str, Any] | None
) -> None:
    """Set whichever is given, on all that the fact is made from."""
    labels = {"pinned": pinned, "metadata": None if metadata is None else as_json(metadata)}
    reconcile(change, change.tx.rows(SQL["label"], labels | {"fact": fact_id}))


def open_memories(change: Change, users: Iterable[str]) -> None:
    for user in users:
        FACTS.open(change.tx.of_every_user(), user)


def withdraw(change: Change, statement_ids: Collection[int]) -> int:
    """Delete statements, and count the facts that went with them. What they ended holds again."""
    rows = change.tx.rows(SQL["withdraw"], {"ids": list(statement_ids)})
    change.retracted.extend(fact for fact, *_ in rows)  # One that stays may have had their words.
    return reconcile(change, [slot for _, *slot in rows], [fact for fact, *_ in rows])


def forget(change: Change, fact_ids: Collection[UUID]) -> None:
    rows = change.tx.rows(SQL["to_forget"], {"facts": list(fact_ids)})
    withdraw(change, [id_ for (id_,) in rows])


def reconcile(
    change: Change, slots: Iterable[Any], shrunk: Collection[UUID] = (), added: Sequence[int] = ()
) -> int:
    """Work the slots' facts out afresh, and count those deleted. A slot may come as a plain row.

    `shrunk` are facts that have lost statements to a deletion or to another slot. `added` are
    new statements, if those are all that has changed.
    """
    # A slot is one project's, but the entities and the index are shared by all of a user's.
    change = replace(change, tx=change.tx.of_every_user())
    single_valued = KnowledgeSettings.of(change.services).knowledge.single_valued
    patterns = [relation_of(as_predicate(predicate))[0] for predicate in single_valued]
    wanted: defaultdict[str, list[_Fact]] = defaultdict(list)
    homes: dict[int, UUID] = {}
    touched = {*shrunk}
    for slot in dict.fromkeys(_widened(Slot(*slot), patterns) for slot in slots):
        statements = (added and _continued(change.tx, slot, added)) or _read(change.tx, slot)
        touched |= {said.fact_id for said in statements if said.fact_id}
        found = stretches(statements, single_valued=slot.value is None)
        fact_of = {said.id: each.fact_id for each in found for said in each.statements}
        for stretch in found:
            wanted[slot.user].append(fact := _fact_of(slot.user, stretch, fact_of))
            own = (*stretch.statements, *stretch.retractions)
            homes |= {said.id: fact.id for said in own if said.fact_id != fact.id}
        # A retraction's digests came from the fact that it ended, and so go with that.
        used = {said.id for stretch in found for said in stretch.retractions}
        if unused := [said.id for said in statements if said.only_ends and said.id not in used]:
            change.tx.run(SQL["withdraw"], {"ids": unused})
    if homes:
        change.tx.run(SQL["rehome"], {"homes": as_json(list(homes.items()))})
    stored: defaultdict[str, dict[UUID, _Fact]] = defaultdict(dict)
    for fact in change.tx.records(_Fact, _FACTS, {"ids": list(touched)}):
        stored[fact.user_id][fact.id] = fact
    resourced = {*shrunk, *homes.values()}
    return sum(
        _write(change, user, wanted[user], stored[user], resourced) for user in {*wanted, *stored}
    )


def _read(tx: Session, slot: Slot, which: str = "statements", **more: object) -> list[Said]:
    value = "true" if slot.value is None else "value = %(value)s"
    sql = SQL["slot"].format(columns=_SAID, statements=SQL[which].format(value=value))
    return tx.records(Said, sql, slot._asdict() | more)


def _continued(tx: Session, slot: Slot, added: Sequence[int]) -> list[Said] | None:
    """The new statements, after one that stands for the fact that holds.

    That is enough when they plainly come after all the rest, as most do. Otherwise they may
    change the past, and this gives None.
    """
    found = _read(tx, slot, "added_and_latest", added=list(added))
    new = [said for said in found if said.id in added]
    if len(new) == len(found):
        return new
    [last] = [said for said in found if said.id not in added]
    is_plain = all(s.stance == "states" and not s.end and s.denies == last.denies for s in found)
    is_plain &= all(said.category != "historical" for said in found)
    if not (is_plain and last.fact_id) or not all(_follows(said, last, new) for said in new):
        return None
    [fact] = tx.records(_Fact, _FACTS, {"ids": [last.fact_id]})
    if fact.invalid_at or fact.confirmed_at > last.held_at:
        return None
    if slot.value is None:
        others = {"fact": fact.id, "predicates": predicates_of(slot.relation), "at": last.held_at}
        if last.denies or tx.rows(SQL["others_holding"], others):
            return None
    return [replace(last, said_at=fact.confirmed_at, **fact.fields_of(StoredWording)), *new]


def _follows(said: Said, last: Said, new: Sequence[Said]) -> bool:
    only_repeats = said.valid_from == last.valid_from and all(s.value == last.value for s in new)
    return said.valid_from > last.held_at or (only_repeats and said.held_at >= last.held_at)


def _widened(slot: Slot, single_valued: Sequence[str]) -> Slot:
    is_single = slot.relation and any(fnmatchcase(slot.relation, p) for p in single_valued)
    return slot._replace(value=None) if is_single else slot


def _fuller(kept: Said, repeat: Said) -> Said:
    """A detail that was added by hand outlives a repeat that says less."""
    if kept.method != "direct":
        return repeat
    ours, theirs = (set(terms(each.content)) - {"user"} for each in (kept, repeat))
    says_less = theirs < ours if repeat.method == "direct" else len(theirs) < len(ours)
    return kept if says_less else repeat


def _fact_of(user: str, stretch: Stretch, fact_of: Mapping[Any, UUID]) -> _Fact:
    """It has the newest wording, and the newest triple and topic that were given."""
    newest_first = stretch.statements[::-1]
    newest = reduce(_fuller, stretch.statements)
    edge = next((said for said in newest_first if said.predicate), newest)
    replaced_by = (
        fact_of.get(s.replaced_by, s.successor_id)
        for s in newest_first
        if stretch.end and s.replaced_by
    )
    first = min(newest_first, key=lambda said: said.valid_from)
    ending = (said.invalid_at_precision for said in newest_first if said.invalid_at == stretch.end)
    successors = stretch.ended_by.statements if stretch.ended_by else []
    starts = (said.valid_from_precision for said in successors if said.valid_from == stretch.end)
    fact = _Fact(
        id=stretch.fact_id,
        user_id=user,
        project=newest.project,
        topic=next((said.topic for said in newest_first if said.topic), None),
        content=newest.content,
        category=newest.category,
        subject=edge.subject,
        predicate=edge.predicate,
        object=edge.object,
        valid_from=stretch.start,
        invalid_at=stretch.end,
        superseded_by=stretch.ended_by.fact_id if stretch.ended_by else next(replaced_by, None),
        confirmed_at=max(said.said_at for said in newest_first),
        method=newest.method,
        metadata={k: v for said in stretch.statements for k, v in said.metadata.items()},
        pinned=any(said.pinned for said in newest_first),
        utc_offset=first.utc_offset,
        valid_from_precision=first.valid_from_precision,
        invalid_at_precision=next(chain(starts, ending), None),
        quote=newest.quote,
        section=_section(newest_first),
        matters=next((said.matters for said in newest_first if said.matters), None),
    )
    if not stretch.is_contested:
        return fact
    content = as_said("The user", fact.quote) if fact.quote else fact.content
    return replace(fact, content=content, subject=None, predicate=None, object=None, section=None)


def _section(newest_first: Sequence[Said]) -> Section | None:
    """Only wording that a user said may be shown as a request."""
    newest = newest_first[0]
    section = next((s.section for s in newest_first if s.section not in (None, "none")), None)
    is_own = newest.section == "request" and newest.quote
    return "preference" if section == "request" and not is_own else section


def _write(
    change: Change,
    user: str,
    wanted: Sequence[_Fact],
    stored: dict[UUID, _Fact],
    resourced: Collection[UUID],
) -> int:
    tx, where = change.tx, {"user": user}
    collection, first_new = FACTS.open(tx, user)
    rows: list[_Fact] = []
    documents: list[index.Document] = []
    for fact in wanted:
        old = stored.get(fact.id)
        if old is None or old.text != fact.text:
            rows.append(replace(fact, position=first_new + len(documents)))
            documents.append(index.Document(fact.text, fact.valid_from))
        elif (fact := replace(fact, position=old.position)) != old or fact.id in resourced:
            rows.append(fact)
    gone = stored.keys() - {fact.id for fact in wanted}
    moved = {fact.id for fact in rows if fact.position >= first_new} & stored.keys()
    FACTS.remove(tx, [(collection, stored[id_].position) for id_ in gone | moved])
    FACTS.append(tx, change.services, user, documents)
    if rows:
        columns = as_json([_columns(fact) for fact in rows])
        tx.run(SQL["add_entities"], where | {"rows": columns})
        tx.run(_PUT, where | {"rows": columns, "collection": collection})
    if gone:
        tx.run(SQL["delete_facts"], where | {"ids": list(gone)})
    if unnamed := _entity_keys(stored.values()) - _entity_keys(wanted):
        tx.run(DROP_UNUSED, where | {"keys": list(unnamed)})
    for fact in rows:
        change.announce("memory.updated" if fact.id in stored else "memory.added", user, fact.id)
    for id_ in gone:
        change.announce("memory.deleted", user, id_)
    return len(gone)


def _entity_keys(facts: Iterable[_Fact]) -> set[str]:
    return {entity_key(name) for fact in facts for name in (fact.subject, fact.object) if name}


def _columns(fact: _Fact) -> dict[str, object]:
    words = (word.strip(",;:\"'") for word in folded(fact.content).split())
    return asdict(fact) | {
        "subject_key": fact.subject and entity_key(fact.subject),
        "object_key": fact.object and entity_key(fact.object),
        "gist": digest(fact.project, fact.topic, *(word for word in words if word not in _FILLER)),
    }
