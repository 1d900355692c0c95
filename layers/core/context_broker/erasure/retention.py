"""Erasing the messages and facts that are older, or more, than the operator keeps."""

from datetime import UTC, datetime, timedelta
from itertools import groupby
from typing import Any
from uuid import UUID

from context_broker.conversations.erasure import Erasure, Excerpt
from context_broker.core.services import Services
from context_broker.db.database import Session, queries
from context_broker.erasure.erase import carry_out
from context_broker.events.outbox import changing
from context_broker.jobs.kinds import Job
from context_broker.jobs.settings import JobSettings
from context_broker.knowledge import ledger, profile
from context_broker.knowledge.records import selected
from context_broker.knowledge.settings import KnowledgeSettings

SQL = queries(__package__, "retention.sql")
# The tenant's other changes wait while a slice commits.
CONVERSATIONS_A_SLICE, FACTS_A_SLICE = 20, 200


def expire_messages(job: Job, services: Services) -> bool:
    """A system prompt stays for as long as its conversation has any other message."""
    if (days := JobSettings.of(services).upkeep.message_retention_days) is None:
        return False
    where = {"cutoff": datetime.now(UTC) - timedelta(days)}
    with job.commit() as tx:
        locked = tx.rows(SQL["lock_expired"], where | {"limit": CONVERSATIONS_A_SLICE})
        if not (ids := [id_ for (id_,) in locked]):
            return False
        excerpts = list(map(Excerpt._make, tx.rows(SQL["expired_messages"], where | {"ids": ids})))
        whole = [id_ for id_ in ids if id_ not in {each.conversation_id for each in excerpts}]
        kept = {
            "ids": ids,
            "whole": whole,
            "messages": [id_ for each in excerpts for id_ in each.message_ids],
            "all": KnowledgeSettings.of(services).knowledge.outlives_messages,
            "lasting": _lasting(tx, where | {"ids": ids}),
        }
        tx.run(SQL["detach"], kept)
        carry_out(Erasure(tx, services, "", whole, excerpts))
    return len(ids) == CONVERSATIONS_A_SLICE


def expire_facts(job: Job, services: Services) -> bool:
    upkeep, surplus = JobSettings.of(services).upkeep, []
    where: dict[str, Any] = {"most": upkeep.max_facts_per_user, "limit": FACTS_A_SLICE, "ids": []}
    with job.commit() as tx, changing(tx, services) as change:
        if upkeep.fact_retention_days is not None:
            where["cutoff"] = datetime.now(UTC) - timedelta(upkeep.fact_retention_days)
            surplus += tx.rows(SQL["too_old"], where | {"lasting": _lasting(tx, where)})
        if upkeep.max_facts_per_user is not None:
            surplus += tx.rows(SQL["over_cap"], where)
        ledger.forget(change, [id_ for (id_,) in surplus])
    return bool(surplus)


def _lasting(tx: Session, where: dict[str, Any]) -> list[UUID]:
    """Pinned facts, and the later ones on their matters, without which they are never shown."""
    found = selected(tx, SQL["from_pins_on"], where)
    return [
        each.id
        for facts in ([*own] for _, own in groupby(found, lambda fact: fact.user_id))
        for pin in facts
        if pin.pinned
        for each in (pin, *profile.since(pin, facts))
    ]
