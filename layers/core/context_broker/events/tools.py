"""Events about changes to memory: the tool that pages them, and the job that publishes them."""

from collections.abc import Mapping, Sequence
from datetime import datetime
from typing import Any, Protocol
from uuid import UUID

from pydantic import Field

from context_broker.access.settings import oversees
from context_broker.core.caller import SPACE, Access, Caller
from context_broker.core.fields import Input, Limit, Output
from context_broker.core.services import Services
from context_broker.core.tool import Need, tool
from context_broker.db.database import queries
from context_broker.jobs.kinds import Job, JobKind

SQL = queries(__package__)

PUBLISHED_AT_ONCE = 100


class EventBus(Protocol):
    def publish(self, events: Sequence[Mapping[str, Any]]) -> None:
        """Deliver every event, each of which has a `type`, or raise Unavailable."""


class Event(Output):
    cursor: int
    type: str = Field(description="Such as memory.added, memory.updated or user.erased.")
    user_id: str | None
    record_id: UUID | None
    created_at: datetime


class ListEvents(Input):
    cursor: int = Field(0, ge=0, lt=2**63, description="The last `next_cursor`. 0 is the start.")
    limit: Limit = 100


class Events(Output):
    events: list[Event]
    next_cursor: int
    has_more: bool


@tool(access=Access.READ, toolsets=["knowledge"])
def events_list(request: ListEvents, caller: Caller, services: Services) -> Events:
    """List changes to facts and the graph, and erasures, in order. Events hold ids, never text."""
    page = {"after": request.cursor, "limit": request.limit + 1}
    with services.db.connect(caller.scope) as session:
        found = session.records(Event, SQL["events_after"], page)
    events = found[: request.limit]
    next_cursor = events[-1].cursor if events else request.cursor
    if not oversees(services, caller):
        events = [each for each in events if not (each.user_id or "").startswith(SPACE)]
    return Events(events=events, next_cursor=next_cursor, has_more=len(found) > request.limit)


def publish(job: Job, services: Services) -> bool:
    """At least once, so a subscriber may see a cursor twice."""
    where = {"limit": PUBLISHED_AT_ONCE}
    with job.connect() as session:
        [(after,)] = session.rows(SQL["published"], where)
        events = session.records(Event, SQL["events_after"], where | {"after": after})
    if not events or services.event_bus is None:
        return False
    services.event_bus.publish(
        [event.model_dump(mode="json") | {"tenant": job.tenant} for event in events]
    )
    with job.commit() as tx:
        tx.run(SQL["mark_published"], {"after": after, "cursor": events[-1].cursor})
    return len(events) == PUBLISHED_AT_ONCE


PUBLISHING = JobKind("events", queue="upkeep", handle=publish, needs=frozenset({Need.EVENTS}))
