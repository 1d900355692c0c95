"""Erasing facts: with the messages that they came from, with their user, or by themselves."""

from collections import Counter
from collections.abc import Collection, Sequence
from uuid import UUID

from context_broker.conversations import forgetting
from context_broker.conversations.erasure import Erasure
from context_broker.conversations.forgetting import Forgetting
from context_broker.conversations.owners import anonymous_user
from context_broker.db.database import Parameters, queries
from context_broker.events.outbox import Change, changing
from context_broker.knowledge import ledger
from context_broker.knowledge.records import FACTS
from context_broker.search import index
from context_broker.search.terms import terms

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
        for user in FACTS.sizes(tx, list(map(anonymous_user, erasure.conversations))):
            counts.update(_of_user(change, user))
    return counts


def _unquote(change: Change, where: Parameters) -> None:
    """A fact from a forgotten sentence no longer shows it. One that only quoted it goes."""
    rows = change.tx.rows(SQL["unquote"], where)
    ledger.withdraw(change, [id_ for id_, only_quoted, *_ in rows if only_quoted])
    change.retracted.extend(fact for _, _, fact, *_ in rows)
    ledger.reconcile(change, [slot for _, _, _, *slot in rows])


def _of_user(change: Change, user: str) -> Counter[str]:
    tx, where = change.tx, {"user": user}
    tx.run(SQL["stop_embedding"], where)
    gone = {
        table: tx.run(SQL["of_user"].format(table=table), where)
        for table in ("statements", "facts", "relationships", "entities")
    }
    index.drop_collections(tx, [id_ for (id_,) in tx.rows(SQL["drop_memory"], where)])
    change.announce("user.erased", user)
    return Counter(memories=gone["facts"], entities=gone["entities"])


def forget_with_sources(
    change: Change, fact_ids: Collection[UUID], more: Sequence[Forgetting] = ()
) -> None:
    """Erase facts, and have the sentences forgotten that they came from, and any `more`."""
    where = {"facts": list(fact_ids)}
    wanted = [
        Forgetting(id_, "message", *said)
        for id_, *said in change.tx.rows(ledger.SQL["sources"], where)
        if Forgetting(id_, "message") not in more
    ]
    # Answers may have repeated it, and one that was added by hand names no sentence.
    for message, user, content in change.tx.rows(ledger.SQL["claims"], where):
        named = set(terms(f"user {user}"))
        claim = " ".join(word for word in content.split() if not named.intersection(terms(word)))
        wanted.append(Forgetting(message, "claim", None, claim))
    forgetting.request(change.tx, change.services, [*more, *wanted])
    ledger.forget(change, fact_ids)
