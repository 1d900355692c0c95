"""The `jobs_*` tools."""

from datetime import datetime

from pydantic import Field

from context_broker.core.caller import DEPLOYMENT, EVERY, Access, Caller, Scope
from context_broker.core.errors import InvalidInput
from context_broker.core.fields import Input, Name, Output
from context_broker.core.services import Services
from context_broker.core.text import suggest
from context_broker.core.tool import Need, tool
from context_broker.jobs.kinds import SQL, JobRef

FAILURES_SHOWN = 20
STUCK_SECONDS = 600


class KindStatus(Output):
    kind: str
    pending: int = 0
    running: int = 0
    retrying: int = 0
    failed: int = 0
    oldest_seconds: float = 0


class Failure(Output):
    tenant: str
    kind: str
    subject: str
    attempts: int
    dead: bool
    error: str
    next_try_at: datetime | None
    correlation_id: str


class PassedOver(Output):
    tenant: str
    kind: str
    subject: str
    item: str
    reason: str
    passed_at: datetime


class JobsStatus(Output):
    pending: int = Field(description="Jobs that are waiting, batching, retrying or running.")
    failed: int = Field(description="Jobs that have used up their retries.")
    kinds: dict[str, KindStatus]
    failures: list[Failure]
    passed_over: list[PassedOver] = Field(description="The latest items done without a model.")


def _visible(name: str, scope: Scope) -> str:
    sees_all = scope.user is EVERY and scope.project is None
    return SQL[name].format(visible="true" if sees_all else SQL["visible"])


def status_of(services: Services, scope: Scope) -> JobsStatus:
    with services.db.connect(scope) as session:
        busy = session.records(KindStatus, _visible("status", scope))
        failures = session.records(Failure, _visible("failures", scope), {"limit": FAILURES_SHOWN})
        passed = session.records(
            PassedOver, _visible("passed_over", scope), {"limit": FAILURES_SHOWN}
        )
    idle = [KindStatus(kind=kind) for kind in services.catalog.jobs]
    return JobsStatus(
        pending=sum(status.pending for status in busy),
        failed=sum(status.failed for status in busy),
        kinds={status.kind: status for status in idle + busy},
        failures=failures,
        passed_over=passed,
    )


def stuck_kinds(services: Services) -> list[str]:
    rows = services.db.rows(DEPLOYMENT, SQL["stuck"], {"seconds": STUCK_SECONDS})
    return [kind for (kind,) in rows if kind in services.catalog.jobs]


@tool(access=Access.READ, toolsets=["admin"], needs=[Need.MODELS])
def jobs_status(request: Input, caller: Caller, services: Services) -> JobsStatus:
    """Show background work. When `pending` and `failed` are 0, everything stored is worked in."""
    # Counted first: a subject that gets its job meanwhile is then seen twice, and never missed.
    with services.db.connect(caller.oversight) as session:
        kinds = services.catalog.jobs.values()
        behind = {kind.name: kind.unrequested(session, services) for kind in kinds}
    status = status_of(services, caller.oversight)
    for name, count in behind.items():
        status.kinds[name].pending += count
        status.pending += count
    return status


class RetryJobs(Input):
    kind: Name | None = Field(None, description="Only jobs of this kind, such as embedding.")


class Retried(Output):
    retried: int


@tool(access=Access.ADMIN, toolsets=["admin"], needs=[Need.QUEUES])
def jobs_retry(request: RetryJobs, caller: Caller, services: Services) -> Retried:
    """Run failed jobs again now, with a fresh set of retries."""
    kinds = services.catalog.jobs
    if request.kind and request.kind not in kinds:
        raise InvalidInput(f"kind: '{request.kind}' is not a job. {suggest(request.kind, kinds)}")
    with services.db.connect(caller.oversight) as session:
        refs = session.records(JobRef, _visible("retry", session.scope), {"kind": request.kind})
    services.queue.announce(refs)
    return Retried(retried=len(refs))
