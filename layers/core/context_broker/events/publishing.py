"""The job that publishes events on a bus."""

from collections.abc import Mapping, Sequence
from typing import Any, Protocol

from context_broker.core.services import Services
from context_broker.core.tool import Need
from context_broker.events.tools import SQL, Event
from context_broker.jobs.kinds import Job, JobKind

PUBLISHED_AT_ONCE = 100


class EventBus(Protocol):
    def publish(self, events: Sequence[Mapping[str, Any]]) -> None:
        """Deliver every event, each of which has a `type`, or raise Unavailable."""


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
