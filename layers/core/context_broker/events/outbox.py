"""The one way to change a tenant's facts, graph or lessons, so that every change is announced."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from uuid import UUID

from context_broker.core.caller import Caller
from context_broker.core.services import Services
from context_broker.db.database import Session, as_json
from context_broker.events.publishing import PUBLISHING
from context_broker.events.tools import SQL
from context_broker.jobs.outbox import JobRequest


@dataclass(frozen=True, slots=True)
class Change:
    tx: Session
    services: Services
    correlation_id: str
    events: list[tuple[str, str | None, UUID | None]] = field(default_factory=list)
    # The records that were taken back, though they are kept. Nothing may go on quoting them.
    retracted: list[UUID] = field(default_factory=list)

    def announce(self, type_: str, user: str | None, record_id: UUID | None = None) -> None:
        self.events.append((type_, user, record_id))


@contextmanager
def changing(tx: Session, services: Services, correlation_id: str = "") -> Iterator[Change]:
    """Within a transaction. A tenant's changes take turns, which keeps their events in order."""
    tx.run(SQL["lock"])
    yield (change := Change(tx, services, correlation_id))
    if events := list(dict.fromkeys(change.events)):
        tx.run(SQL["add_events"], {"count": len(events), "events": as_json(events)})
        for hook in services.catalog.after_change:
            hook(change)
        if services.event_bus:
            JobRequest(services, [PUBLISHING], tx.tenant, "events", correlation_id).add(tx)


@contextmanager
def change_by(caller: Caller, services: Services) -> Iterator[Change]:
    """A change in a transaction of its own."""
    with (
        services.db.transaction(caller.scope) as tx,
        changing(tx, services, caller.correlation_id) as change,
    ):
        yield change
