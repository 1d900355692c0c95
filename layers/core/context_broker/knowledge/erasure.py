"""Erasing the facts and entities that came from some messages, or that belong to a user."""

from collections import Counter

from context_broker.conversations.erasure import Erasure
from context_broker.conversations.owners import anonymous_user
from context_broker.db.database import Parameters, queries
from context_broker.events.outbox import Change, changing
from context_broker.knowledge import ledger
from context_broker.search import index

SQL = queries(__package__, "erasure.sql")


def erase(erasure: Erasure) -> Counter[str]:
    if erasure.cause == "moved":
        return Counter()
    tx = erasure.tx
    whole = {"conversations": list(erasure.conversations), "messages": None}
    partly = {
        "conversations": [each.conversation_id for each in erasure.excerpts],
        "messages": [id_ for each in erasure.excerpts for id_ in each.message_ids],
    }
    with changing(tx, erasure.services, erasure.correlation_id) as change:
        if erasure.cause == "forgotten":
            _unquote(change, partly)
            return Counter()
        counts = _of_user(change, erasure.user) if erasure.user else Counter()
        for event, what in (("conversation.deleted", whole), ("messages.deleted", partly)):
            sourced = [id_ for (id_,) in tx.rows(SQL["sourced_from"], what)]
            counts["memories"] += ledger.withdraw(change, sourced)
            if erasure.cause == "erased":
                for conversation_id, owner in tx.rows(SQL["owners"], what):
                    change.announce(event, owner, conversation_id)
        anonymous = {"users": list(map(anonymous_user, erasure.conversations))}
        for (user,) in tx.rows(SQL["with_memories"], anonymous):
            counts.update(_of_user(change, user))
    return counts


def _unquote(change: Change, where: Parameters) -> None:
    """A fact from a forgotten sentence no longer shows it. One that only quoted it goes."""
    ledger.withdraw(change, [id_ for (id_,) in change.tx.rows(SQL["only_quoted"], where)])
    quoting = change.tx.rows(SQL["unquote"], where)
    change.retracted.extend(fact for fact, *_ in quoting)
    ledger.reconcile(change, [ledger.Slot(*slot) for _, *slot in quoting])


def _of_user(change: Change, user: str) -> Counter[str]:
    tx, where = change.tx, {"user": user}
    tx.run(SQL["stop_embedding"], where)
    gone = {
        table: tx.run(SQL["of_user"].format(table=table), where)
        for table in ("statements", "facts", "relationships", "entities")
    }
    collections = [collection for (collection,) in tx.rows(SQL["drop_memory"], where)]
    index.drop_collections(tx, collections)
    change.announce("user.erased", user)
    return Counter(memories=gone["facts"], entities=gone["entities"])
