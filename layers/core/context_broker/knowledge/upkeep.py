"""Scheduled care of a tenant's facts: old formats, duplicates, unused entities and old events."""

from context_broker.core.services import Services
from context_broker.db.database import queries
from context_broker.events.outbox import changing
from context_broker.jobs.kinds import Job
from context_broker.jobs.settings import JobSettings
from context_broker.knowledge import ledger
from context_broker.knowledge.upgrade import upgrade

SQL = queries(__package__, "upkeep.sql")

# The tenant's other changes wait while a slice commits.
SLICE = 200


def tend(job: Job, services: Services) -> bool:
    where = vars(JobSettings.of(services).upkeep) | {"limit": SLICE}
    with job.commit() as tx, changing(tx, services) as change:
        more = upgrade(change)
        merged = tx.rows(SQL["merge_duplicates"], where)
        ledger.reconcile(change, [slot for _, *slot in merged], [id_ for id_, *_ in merged])
        for user, entity in tx.rows(ledger.SQL["drop_unused"].format(which="key IS NOT NULL")):
            change.announce("entity.deleted", user, entity)
        tx.run(SQL["drop_old_events"], where | {"publishes": services.event_bus is not None})
    return more or bool(merged)
