"""Reading the audit trail, trimming it, and taking an erased user out of it."""

from datetime import datetime
from uuid import UUID

from pydantic import Field

from context_broker.access.settings import AccessSettings
from context_broker.conversations.erasure import Erasure
from context_broker.core.caller import Access, Caller
from context_broker.core.fields import Input, Limit, Moment, Name, Output, Page, Until
from context_broker.core.services import Services
from context_broker.core.tool import tool
from context_broker.db.database import queries
from context_broker.jobs.kinds import Job

SQL = queries(__package__, "audit.sql")

TRIMMED_A_SLICE = 10_000
_BOUNDS = {
    "date_from": "ts >=",
    "date_to": "ts <=",
    "before_id": "id <",
    "denied": "(error IN ('forbidden', 'key_revoked', 'key_expired') IS TRUE) =",
}


class SearchAudit(Input):
    server: Name | None = Field(None, description="The broker's own tools are context-broker's.")
    tool: Name | None = None
    agent_role: Name | None = None
    agent: Name | None = None
    user_id: Name | None = None
    key_id: UUID | None = None
    success: bool | None = None
    error: Name | None = Field(None, description="Such as forbidden.")
    denied: bool | None = Field(None, description="For its role, or a key that has ended.")
    correlation_id: Name | None = None
    date_from: Moment | None = None
    date_to: Until | None = None
    before_id: int | None = Field(None, ge=0, lt=2**63, description="The last id of a page.")
    limit: Limit = 50


class Record(Output):
    id: int
    ts: datetime
    tenant: str
    agent_role: str
    agent: str | None
    user_id: str | None
    server: str
    tool: str
    args_hash: str | None
    success: bool
    result_size: int | None
    duration_ms: int
    error: str | None
    correlation_id: str
    key_id: UUID | None
    key_name: str | None
    key_prefix: str | None


class Records(Page):
    listing = "records"
    records: list[Record]
    warnings: list[str]


@tool(access=Access.ADMIN, toolsets=["admin"], read_only=True)
def audit_search(request: SearchAudit, caller: Caller, services: Services) -> Records:
    """List tool calls, the newest first. A tenant sees its own, and the operator every tenant's."""
    settings = AccessSettings.of(services).audit
    services.audit.save(services)
    given = vars(request) | {"user_id": caller.user_for(request.user_id)}
    used = [name for name, value in given.items() if value is not None and name != "limit"]
    filters = " AND ".join(f"{_BOUNDS.get(name, f'{name} =')} %({name})s" for name in used)
    with services.db.connect(caller.oversight) as session:
        sql = SQL["search"].format(filters=filters or "true")
        found = session.records(Record, sql, given | {"limit": request.limit + 1})
    is_off = "database" not in settings.sinks
    warnings = ["New calls are not recorded here. Add `database` to audit.sinks."] if is_off else []
    has_more = len(found) > request.limit
    return Records(records=found[: request.limit], has_more=has_more, warnings=warnings)


def trim(job: Job, services: Services) -> bool:
    days = AccessSettings.of(services).audit.retention_days
    with job.commit() as tx:
        where = {"days": float(days), "limit": TRIMMED_A_SLICE}
        return tx.run(SQL["trim"], where) == TRIMMED_A_SLICE


def erase(erasure: Erasure) -> dict[str, int]:
    """The calls stay on record, but no longer say whose they were."""
    if erasure.user:
        erasure.services.audit.forget(erasure.tx.tenant, erasure.user)
        erasure.tx.run(SQL["forget_user"], {"user": erasure.user})
        erasure.tx.run(SQL["forget_old_hashes"])
    return {}
