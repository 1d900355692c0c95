"""Events about changes to memory, and the tool that pages them."""

from datetime import datetime
from uuid import UUID

from pydantic import Field

from context_broker.access.settings import oversees
from context_broker.core.caller import SPACE, Access, Caller
from context_broker.core.fields import Input, Limit, Output
from context_broker.core.services import Services
from context_broker.core.tool import tool
from context_broker.db.database import queries

SQL = queries(__package__)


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
