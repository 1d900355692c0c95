"""Everything that a tool or a job works with, as one argument."""

from dataclasses import dataclass
from typing import TYPE_CHECKING

from context_broker.core.capability import Catalog
from context_broker.core.live_settings import LiveSettings
from context_broker.core.settings import BaseSettings

if TYPE_CHECKING:
    from context_broker.access.audit import AuditTrail
    from context_broker.db.database import Database
    from context_broker.db.meter import Meter
    from context_broker.events.tools import EventBus
    from context_broker.gateway.port import ToolServers
    from context_broker.jobs.kinds import Job, Locks, Queue
    from context_broker.knowledge.graph.port import GraphCopy
    from context_broker.models.registry import Models


@dataclass(frozen=True, slots=True)
class Services:
    catalog: Catalog
    live_settings: LiveSettings
    db: "Database"
    models: "Models"
    queue: "Queue"
    locks: "Locks"
    meter: "Meter"
    audit: "AuditTrail"
    event_bus: "EventBus | None" = None
    graph: "GraphCopy | None" = None
    servers: "ToolServers | None" = None
    # Set for a job's handler, whose calls to a model are charged to it.
    job: "Job | None" = None

    @property
    def settings(self) -> BaseSettings:
        return self.live_settings.current()

    def save_records(self, *, last: bool = False) -> None:
        """Write out the counters and the audit trail. `last` if the process may never run again."""
        self.audit.save(self, last=last)
        self.meter.save(self.db)
