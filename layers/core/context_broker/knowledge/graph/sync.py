"""Keeping a graph database's copy of the graph up to date."""

from pydantic import Field

from context_broker.core.caller import DEPLOYMENT, Access, Caller, Scope
from context_broker.core.errors import Forbidden
from context_broker.core.fields import Input, Output
from context_broker.core.services import Services
from context_broker.core.tool import Need, tool
from context_broker.db.database import queries
from context_broker.events.outbox import Change
from context_broker.jobs.kinds import Job, JobKind
from context_broker.jobs.outbox import JobRequest
from context_broker.knowledge.graph.port import Edge, EdgeTimes, GraphWriter

SQL = queries(__package__, "sync.sql")
_UNATTENDED = SQL["unattended"].format(lagging=SQL["lagging"])

# Each is one transaction in the graph database, and a larger one holds its locks for longer.
EDGES_AT_ONCE = 200
# The next round of upkeep starts the rest.
TENANTS_AT_ONCE = 100
# A copy that has not caught up in this long shows in /health.
LATE_SECONDS = 300


def request_sync(change: Change) -> None:
    """Triggers have noted what changed."""
    tx, services = change.tx, change.services
    if services.graph and tx.of_every_user().rows(SQL["lagging"], {"graph": services.graph.name}):
        JobRequest(services, [SYNC], tx.tenant, "graph", change.correlation_id).add(tx)


def sync(job: Job, services: Services) -> bool:
    """Everything is read after the turn is taken, so no stalled worker can undo a deletion.

    That fence is in the graph database, where the writes go, so this needs no `job.commit`.
    """
    if services.graph is None:
        return False
    where = {"graph": services.graph.name}
    with services.graph.turn(job.tenant) as writer:
        with job.connect() as session:
            if not (copy := session.rows(SQL["copy"], where)):
                session.run(SQL["begin"], where)
        if clearing := not copy or copy[0][0]:
            if writer.clear_some():
                return True
        else:
            ids = _copy_changes(job, writer)
    with job.connect() as session:
        if clearing:
            session.run(SQL["queue_every_fact"], where)
            return True
        session.run(SQL["copied"], where | {"ids": ids})
        return bool(session.rows(SQL["lagging"], where))


def _copy_changes(job: Job, writer: GraphWriter) -> list[int]:
    rows = job.db.rows(job.scope, SQL["changes"], {"limit": EDGES_AT_ONCE})
    edges = {Edge(*row[1:5]): EdgeTimes(*row[5:]) if row[5] else None for row in rows}
    writer.put({edge: times for edge, times in edges.items() if times})
    writer.remove([edge for edge, times in edges.items() if not times])
    return [row[0] for row in rows]


# Not the extraction queue, where it would wait behind calls to a language model.
SYNC = JobKind("graph", queue="upkeep", handle=sync, needs=frozenset({Need.GRAPH}))


def tend(services: Services, scope: Scope = DEPLOYMENT) -> None:
    """Start on copies that are new, behind or unreachable. With no graph, stop noting changes."""
    with services.db.connect(scope) as session:
        if services.graph is None:
            session.run(SQL["give_up_copies"])
            return
        where = {"graph": services.graph.name, "kind": SYNC.name}
        for (each,) in session.rows(_UNATTENDED, where | {"limit": TENANTS_AT_ONCE}):
            JobRequest(services, [SYNC], each, "graph").add(session)


def problem(services: Services) -> str | None:
    """For /health. It asks only PostgreSQL, so it needs no way to the graph database."""
    if services.graph is None:
        return None
    where = {"kind": SYNC.name, "seconds": LATE_SECONDS}
    [(failing, late)] = services.db.rows(DEPLOYMENT, SQL["problems"], where)
    if failing:
        return "Neptune is failing, so searches walk PostgreSQL. Changes will be copied later."
    return "Neptune is catching up, so some searches walk PostgreSQL." if late else None


class Rebuilding(Output):
    tenants: int = Field(description="How many tenants are being rebuilt. 0 with no Neptune.")


@tool(access=Access.ADMIN, toolsets=["admin"], needs=[Need.QUEUES])
def graph_rebuild(request: Input, caller: Caller, services: Services) -> Rebuilding:
    """Empty Neptune's copy of the graph and fill it again from PostgreSQL, in the background.

    The operator rebuilds every tenant's copy. Searches keep working meanwhile.
    """
    if caller.user is not None:
        raise Forbidden("graph_rebuild affects every user, and this request is confined to one.")
    if services.graph is None:
        return Rebuilding(tenants=0)
    [(tenants,)] = services.db.rows(caller.oversight, SQL["rebuild"])
    tend(services, caller.oversight)
    return Rebuilding(tenants=tenants)
