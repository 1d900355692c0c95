"""The scheduled job in which every capability tends one tenant's records."""

from context_broker.core.caller import DEPLOYMENT, Access, Caller
from context_broker.core.fields import Input, Output
from context_broker.core.services import Services
from context_broker.core.tool import Need, tool
from context_broker.jobs.kinds import SQL, Job, JobKind
from context_broker.jobs.outbox import JobRequest
from context_broker.jobs.settings import JobSettings

PASSED_OVER_DAYS = 30
_TAKE_DUE = """
    UPDATE tenants SET tended_at = now()
    WHERE tenant IN (
        SELECT tenant FROM tenants WHERE tended_at < now() - make_interval(secs => %(seconds)s)
        FOR NO KEY UPDATE SKIP LOCKED
    )
    RETURNING tenant
"""


def tend(job: Job, services: Services) -> bool:
    job.db.run(job.scope, SQL["trim_passed_over"], {"days": PASSED_OVER_DAYS})
    more = [task(job, services) for task in services.catalog.tending]
    return any(more)


UPKEEP = JobKind("upkeep", queue="upkeep", handle=tend)


def request_if_due(services: Services) -> None:
    with services.db.connect(DEPLOYMENT) as session:
        due = session.rows(
            _TAKE_DUE, {"seconds": float(JobSettings.of(services).upkeep.interval_seconds)}
        )
        for (tenant,) in due:
            JobRequest(services, [UPKEEP], tenant, "tenant").add(session)


class Queued(Output):
    queued: bool = True


@tool(access=Access.ADMIN, toolsets=["admin"], needs=[Need.QUEUES], destructive=True)
def upkeep_run(request: Input, caller: Caller, services: Services) -> Queued:
    """Queue this tenant's upkeep now: merge duplicates, apply retention, and tidy the graph."""
    with services.db.connect(DEPLOYMENT) as session:
        JobRequest(services, [UPKEEP], caller.tenant, "tenant", caller.correlation_id).add(session)
    return Queued()
