"""Having the sentences forgotten that some facts came from."""

from collections.abc import Collection, Sequence
from uuid import UUID

from context_broker.conversations import forgetting
from context_broker.conversations.forgetting import Forgetting
from context_broker.events.outbox import Change
from context_broker.knowledge import ledger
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
