"""Having the sentences forgotten that some facts came from."""

from collections.abc import Collection, Sequence
from uuid import UUID

from context_broker.conversations import forgetting
from context_broker.conversations.erasure import Erasure
from context_broker.conversations.forgetting import Forgetting
from context_broker.events.outbox import Change, changing
from context_broker.knowledge import ledger
from context_broker.knowledge.records import SQL
from context_broker.search.terms import terms


def forget_sources(
    change: Change, fact_ids: Collection[UUID], more: Sequence[Forgetting] = ()
) -> None:
    """Call it while the facts are still there."""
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


def unquote(erasure: Erasure) -> None:
    """A fact from a forgotten sentence no longer shows it. One that only quoted it goes."""
    where = {"messages": [id_ for each in erasure.excerpts for id_ in each.message_ids]}
    where["conversations"] = [each.conversation_id for each in erasure.excerpts]
    with changing(erasure.tx, erasure.services, erasure.correlation_id) as change:
        ledger.withdraw(change, [id_ for (id_,) in change.tx.rows(SQL["only_quoted"], where)])
        quoting = change.tx.rows(ledger.SQL["unquote"], where)
        change.retracted.extend(fact for fact, *_ in quoting)
        ledger.reconcile(change, [ledger.Slot(*slot) for _, *slot in quoting])
