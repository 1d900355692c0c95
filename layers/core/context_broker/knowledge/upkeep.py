"""Scheduled care of a tenant's facts: duplicates, unused entities and old events."""

from context_broker.core.services import Services
from context_broker.db.database import queries
from context_broker.events.outbox import changing
from context_broker.jobs.kinds import Job
from context_broker.jobs.settings import JobSettings
from context_broker.knowledge import ledger

SQL = queries(__package__, "upkeep.sql")

# The tenant's other changes wait while a slice commits.
SLICE = 200


def tend(job: Job, services: Services) -> bool:
    where = vars(JobSettings.of(services).upkeep) | {"limit": SLICE}
    with job.commit() as tx, changing(tx, services) as change:
        merged = tx.rows(SQL["merge_duplicates"], where)
        slots = [ledger.Slot(*slot) for _, *slot in merged]
        ledger.reconcile(change, slots, [duplicate for duplicate, *_ in merged])
        for user, entity in tx.rows(SQL["drop_unused_entities"], where):
            change.announce("entity.deleted", user, entity)
        tx.run(SQL["drop_old_events"], where | {"publishes": services.event_bus is not None})
    return bool(merged)
