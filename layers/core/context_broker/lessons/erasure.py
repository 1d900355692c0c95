"""Erasing the traces and the guidance that came from a user or a conversation, or are old."""

from context_broker.conversations.erasure import Erasure
from context_broker.core.services import Services
from context_broker.events.outbox import changing
from context_broker.jobs.kinds import Job
from context_broker.jobs.settings import JobSettings
from context_broker.lessons import guidance, lifecycle, traces


def erase(erasure: Erasure) -> dict[str, int]:
    tx = erasure.tx
    where = {
        "user": erasure.user,
        "conversations": list(erasure.conversations),
        "partly": [each.conversation_id for each in erasure.excerpts],
        "messages": [id_ for each in erasure.excerpts for id_ in each.message_ids],
    }
    with changing(tx, erasure.services, erasure.correlation_id) as change:
        if erasure.user:
            guidance.delete(change, [id_ for (id_,) in tx.rows(guidance.SQL["of_user"], where)])
        ids = [id_ for (id_,) in tx.rows(traces.SQL["to_erase"], where)]
        return {"traces": lifecycle.erase_traces(change, ids)}


def expire(job: Job, services: Services) -> bool:
    """Erase a slice of the traces that have outlived their retention."""
    if (days := JobSettings.of(services).upkeep.trace_retention_days) is None:
        return False
    where = {"days": days, "limit": lifecycle.SLICE}
    with job.commit() as tx, changing(tx, services) as change:
        ids = [id_ for (id_,) in tx.rows(traces.SQL["expired"], where)]
        return lifecycle.erase_traces(change, ids) == lifecycle.SLICE
