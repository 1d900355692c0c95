"""Erasing a whole tenant. What remembers that is kept by the tenant `default`."""

from pydantic import Field

from context_broker.access import keys
from context_broker.conversations import tombstones
from context_broker.core.caller import DEFAULT_TENANT, DEPLOYMENT, EVERY, Access, Caller, Scope
from context_broker.core.errors import DatabaseFault, Forbidden, InvalidInput, NotFound
from context_broker.core.fields import Input, Name, Output
from context_broker.core.services import Services
from context_broker.core.tool import Need, tool
from context_broker.db.database import Session, queries
from context_broker.db.ownership import OF_TENANTS
from context_broker.jobs.kinds import Job, JobKind
from context_broker.jobs.outbox import JobRequest

SQL = queries(__package__, "tenants.sql")
# One statement, so that the keys between the tables hold in whatever order they are listed.
_DELETE = SQL["delete_all"].format(
    deletions=", ".join(SQL["delete_in"].format(table=table) for table in OF_TENANTS),
    deleted=" UNION ALL ".join(f"SELECT FROM in_{table}" for table in OF_TENANTS),
)
_KEEPER = Scope(DEFAULT_TENANT, EVERY)
# A request that was under way may hold its locks in another order, and win a deadlock.
TRIES = 3


class EraseTenant(Input):
    tenant: Name
    confirm: Name | None = Field(None, description="The tenant's name again.")


class ErasedTenant(Output):
    conversations: int
    messages: int
    memories: int
    documents: int
    keys: int


@tool(access=Access.ADMIN, toolsets=["admin"], needs=[Need.QUEUES], destructive=True)
def tenant_erase(request: EraseTenant, caller: Caller, services: Services) -> ErasedTenant:
    """For the operator: erase a tenant, with all its records and keys. It cannot be undone."""
    if caller.oversight != DEPLOYMENT:
        raise Forbidden("tenant_erase affects every user, and this request is confined to one.")
    if (tenant := request.tenant) == DEFAULT_TENANT:
        raise InvalidInput("tenant: 'default' also holds the broker's own records. Use user_erase.")
    with services.db.connect(scope := Scope(tenant, EVERY)) as session:
        if not (held := session.record(ErasedTenant, SQL["held"], {})):
            raise NotFound(f"tenant: '{tenant}' was not found. key_list shows each key's tenant.")
    if request.confirm != tenant:
        counts = ", ".join(f"{name} {count:,}" for name, count in held)
        raise InvalidInput(f"confirm: give the tenant's name again. It would lose: {counts}.")
    # These commit first, so that no new request comes in, and no worker can commit.
    keys.forget(services.db, [id_ for (id_,) in services.db.rows(scope, SQL["revoke_keys"])])
    services.db.run(scope, SQL["drop_jobs"])
    services.save_records()
    for tries_left in reversed(range(TRIES)):
        try:
            with services.db.transaction(DEPLOYMENT, long=True) as tx:
                erase(tx, tenant)
                if services.graph:
                    JobRequest(services, [CLEARING], DEFAULT_TENANT, tenant).add(tx)
            break
        except DatabaseFault:
            if not tries_left:
                raise
    return held


def erase(tx: Session, tenant: str) -> None:
    """In a transaction of the deployment's."""
    own = tx.within(Scope(tenant, EVERY))
    own.run(SQL["lock_conversations"])
    own.run(SQL["lock_tenant"])
    marks = [tombstones.OF_KEYS] if own.rows(SQL["any_key"]) else []
    # Again, for what a writer committed while this waited for it.
    while own.rows(_DELETE, {"only_if_gone": False}):
        pass
    tombstones.lay(tx.within(_KEEPER), [tombstones.of_tenant(tenant), *marks])


def sweep(services: Services) -> None:
    """Work that was under way can leave no record, but leaves counters and other bookkeeping."""
    for (tenant,) in services.db.rows(DEPLOYMENT, SQL["only_counted"]):
        with services.db.transaction(DEPLOYMENT, long=True) as tx:
            if tombstones.find(tx.within(_KEEPER), [tombstones.of_tenant(tenant)]):
                tx.within(Scope(tenant, EVERY)).rows(_DELETE, {"only_if_gone": True})


def _clear_graph(job: Job, services: Services) -> bool:
    """If the name is in use again, the new tenant's copy begins by clearing the old one."""
    if services.graph is None:
        return False
    with services.graph.turn(job.subject) as writer:
        is_back = services.db.rows(Scope(job.subject, EVERY), SQL["exists"])
        return not is_back and writer.clear_some()


CLEARING = JobKind("graph_erasure", "upkeep", _clear_graph, needs=frozenset({Need.GRAPH}))
