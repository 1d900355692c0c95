"""Deleting old usage, and taking what is erased out of the rest."""

from context_broker.conversations.erasure import Erasure
from context_broker.core.services import Services
from context_broker.core.text import Json
from context_broker.erasure.quotes import about
from context_broker.jobs.kinds import Job
from context_broker.usage.ledger import SQL
from context_broker.usage.settings import UsageSettings

EXPIRED_A_SLICE = 10_000


def expire(job: Job, services: Services) -> bool:
    days = float(UsageSettings.of(services).usage.retention_days)
    with job.commit() as tx:
        return tx.run(SQL["expire"], {"days": days, "limit": EXPIRED_A_SLICE}) >= EXPIRED_A_SLICE


def erase(erasure: Erasure) -> dict[str, int]:
    """The tenant's totals stay. A row that is saved later finds the tombstone instead."""
    tx = erasure.tx
    changes: dict[str, Json] = {}
    if erasure.user:
        changes["forget_user"] = {"user": erasure.user, "about": about(erasure.user)}
    if erasure.lasts and erasure.conversations:
        changes["forget_conversations"] = {"ids": list(map(str, erasure.conversations))}

    def once_more() -> None:
        """For a row that was saved before the tombstone could be seen."""
        for name, where in changes.items():
            erasure.services.db.run(tx.scope, SQL[name], where)

    for name, where in changes.items():
        tx.run(SQL[name], where)
    tx.after_commit.append(once_more)
    return {}
