"""Moving all that is a visitor's to the account that they sign in to, in one commit."""

from collections import Counter
from collections.abc import Collection
from itertools import chain, count
from pathlib import PurePosixPath
from uuid import UUID

from pydantic import Field

from context_broker.conversations.erasure import Erasure, Excerpt
from context_broker.core import limits
from context_broker.core.caller import Access, Caller, Scope, person
from context_broker.core.errors import Forbidden, InvalidInput
from context_broker.core.fields import Input, Name, Output
from context_broker.core.services import Services
from context_broker.core.tool import Need, tool
from context_broker.db.database import Session, as_json, queries
from context_broker.db.ownership import OF_TENANTS
from context_broker.documents import store as documents
from context_broker.documents.records import PASSAGES
from context_broker.documents.records import SQL as DOCUMENTS
from context_broker.erasure import erase, forgetting, replies
from context_broker.erasure.quotes import about
from context_broker.events.outbox import Change, changing
from context_broker.knowledge import erasure as knowledge
from context_broker.knowledge import ledger, portable
from context_broker.knowledge.statements import digest, entity_key, folded
from context_broker.search import index
from context_broker.windows.records import SQL as WINDOWS

SQL = queries(__package__, "merge.sql")

# Rights, and the record of what happened, stay with the id that they were for.
STAYING = ("keys", "broker_audit_log", "events", "graph_changes")
# These were made for a request of the visitor's, with the visitor's rights.
DROPPED = ("window_states", "tool_offers", "tool_links")
# A user has one row for each value of that column. Of two, the account's stays.
ONE_EACH = {"project_claims": "mark", "former_ids": "former_id"}
# A user's facts are one collection in the search index, and so are their documents.
REMADE = ("memories", "facts", "statements", "entities", "libraries", "documents")
MOVED = [
    table
    for table, owned in OF_TENANTS.items()
    if owned.by_user and table not in (*STAYING, *DROPPED, *REMADE)
]


class MergeUser(Input):
    user_id: Name = Field(description="The visitor, who is left with nothing.")
    into: Name = Field(description="The user who gets it all.")


class Merged(Output):
    conversations: int = 0
    memories: int = 0
    entities: int = 0
    relationships: int = 0
    traces: int = 0
    guidance: int = 0
    documents: int = 0
    renamed: dict[UUID, str] = Field(description="By id, those whose name `into` already had.")


@tool(access=Access.WRITE, toolsets=["programs"], needs=[Need.QUEUES], destructive=True)
def user_merge(request: MergeUser, caller: Caller, services: Services) -> Merged:
    """Move one user's memory to another, as when a visitor signs in. It cannot be undone."""
    if caller.user is not None:
        raise Forbidden("user_merge acts on two users, and this request is confined to one.")
    old, new = request.user_id, request.into
    if person("user_id", old) == person("into", new):
        raise InvalidInput("into: it is the same user. Name the one who is to get the memory.")
    # Afterwards, what one had asked to have forgotten would reach the other's words too.
    forgetting.carry_out(services, caller.tenant)
    services.save_records()
    users = {"old": old, "new": new}
    with services.db.transaction(caller.scope, long=True) as tx:
        tx.run(erase.SQL["wait_for_imports"])
        for user in sorted((old, new)):
            replies.wait_for_chats(tx, user)
        held = [Excerpt(id_, [], []) for (id_,) in tx.rows(SQL["lock_conversations"], users)]
        working = Erasure(tx, services, caller.correlation_id, [], held)
        erase.fence_workers(working, services.catalog.after_messages)
        tx.run(SQL["note_quotes"], users | {"about": about(old)})
        with changing(tx, services, caller.correlation_id) as change:
            renamed = _rename(tx, "conversations", users) | _rename(tx, "documents", users)
            moved = Counter(documents=_move_documents(change, old, new))
            moved.update(_move_facts(change, old, new))
            tx.run(WINDOWS["count_deletions"], {"more": 1})
            tx.run(SQL["drop_quotes_of_spaces"], users)
            for table in DROPPED:
                tx.run(SQL["drop"].format(table=table), users)
            tx.run(SQL["note_former"], users)
            for table, column in ONE_EACH.items():
                tx.run(SQL["drop_twins"].format(table=table, column=column), users)
            moved.update({table: tx.run(SQL["move"].format(table=table), users) for table in MOVED})
            change.announce("user.merged", new)
    # For a row that was saved before the merge could be seen.
    services.db.run(caller.scope, SQL["move"].format(table="model_usage"), users)
    return Merged(**moved, renamed=renamed)


def _rename(tx: Session, table: str, users: dict[str, str]) -> dict[UUID, str]:
    rows = tx.rows(SQL["names"].format(table=table), users)
    taken, theirs = {name for _, name, _ in rows}, {name for _, name, is_old in rows if not is_old}
    renamed = {}
    for id_, name, is_old in rows:
        if is_old and name in theirs:
            renamed[id_] = _free(name, taken)
            taken.add(renamed[id_])
            tx.run(SQL["rename"].format(table=table), {"id": id_, "name": renamed[id_]})
    return renamed


def _free(name: str, taken: Collection[str]) -> str:
    """`notes.md` becomes `notes (2).md`."""
    suffix = PurePosixPath(name).suffix[:16]
    stem = name.removesuffix(suffix)[: limits.NAME_CHARS - len(suffix) - 16]
    return next(each for n in count(2) if (each := f"{stem} ({n}){suffix}") not in taken)


def _move_documents(change: Change, old: str, new: str) -> int:
    own = change.tx.within(Scope(change.tx.tenant, old))
    PASSAGES.hold(change.tx, old)
    found = own.records(dict, DOCUMENTS["exported"], {"id": UUID(int=0)})
    documents.drop_library(change.tx, old)
    for each in found:
        documents.restore(change, each, new)
    return len(found)


def _move_facts(change: Change, old: str, new: str) -> dict[str, int]:
    """The statements move, and the facts are worked out again from both users', under their ids."""
    tx, keys = change.tx, (entity_key(old), entity_key(new))
    users = {"old": old, "new": new, "old_key": keys[0], "new_key": keys[1]}
    tx.run(knowledge.SQL["stop_embedding"], {"user": old})
    facts = tx.records(dict, SQL["take_facts"], users)
    tx.run(SQL["join_entities"], users)
    entities = tx.run(SQL["move_entities"], users)
    if said := tx.rows(SQL["statements"], users):
        ledger.open_memories(change, [new])
    values = [digest(folded(user).removeprefix("the ")) for user in (old, new)]
    rows = []
    for id_, project, relation, about_, value, *ends in said:
        # A triple names its user by their id, and so do its digests, which a retraction shares.
        if about_ == digest(project, keys[0], relation):
            about_ = digest(project, keys[1], relation)
        value = values[1] if relation and value == values[0] else value
        ends = [new if name and entity_key(name) == keys[0] else name for name in ends]
        rows.append([id_, about_, value, *ends])
    slots = tx.rows(SQL["move_statements"], users | {"rows": as_json(rows)})
    ledger.reconcile(change, slots)
    tx.run(portable.SQL["date_facts"], {"facts": as_json(facts)})
    gone = tx.rows(knowledge.SQL["drop_memory"], {"user": old})
    index.drop_collections(tx, [*chain(*gone)])
    kept = {id_ for *_, id_ in change.events}
    for fact in (each for each in facts if each["id"] not in kept):
        change.announce("memory.deleted", new, fact["id"])
    return {"memories": len(facts), "entities": entities}
