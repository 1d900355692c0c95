"""Having the sentences forgotten that some facts came from."""

from collections.abc import Collection
from uuid import UUID

from context_broker.conversations import forgetting
from context_broker.conversations.forgetting import Forgetting
from context_broker.events.outbox import Change
from context_broker.knowledge import ledger
from context_broker.search.terms import terms


def forget_sources(change: Change, fact_ids: Collection[UUID]) -> None:
    """Call it while the facts are still there."""
    where = {"facts": list(fact_ids)}
    wanted = [
        Forgetting(id_, "message", *said)
        for id_, *said in change.tx.rows(ledger.SQL["sources"], where)
    ]
    # One that was added by hand names no sentence, so those that say the same are taken for it.
    for newest, user, content in change.tx.rows(ledger.SQL["unsourced"], where):
        named = set(terms(f"user {user}"))
        claim = " ".join(word for word in content.split() if not named.intersection(terms(word)))
        wanted.append(Forgetting(newest, "mentions", None, claim))
    forgetting.request(change.tx, change.services, wanted)
    # Another fact from one of those sentences stays, and no longer shows it.
    sharing = change.tx.rows(ledger.SQL["unquote"], where)
    change.retracted.extend(fact for fact, *_ in sharing)
    ledger.reconcile(change, [ledger.Slot(*slot) for _, *slot in sharing])
