"""Everything that a tool or a job works with, as one argument."""

from dataclasses import dataclass, replace
from functools import partial
from typing import TYPE_CHECKING, Any

from context_broker.core.caller import Caller, Payer
from context_broker.core.capability import Catalog
from context_broker.core.live_settings import LiveSettings
from context_broker.core.settings import BaseSettings

if TYPE_CHECKING:
    from context_broker.access.audit import AuditTrail
    from context_broker.db.database import Database
    from context_broker.db.meter import Meter
    from context_broker.events.publishing import EventBus
    from context_broker.gateway.port import ToolServers
    from context_broker.jobs.kinds import Job, Locks, Queue
    from context_broker.knowledge.graph.port import GraphCopy
    from context_broker.models.port import Provider
    from context_broker.models.registry import Models
    from context_broker.models.usage import Count
    from context_broker.usage.ledger import Ledger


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
    usage: "Ledger"
    event_bus: "EventBus | None" = None
    graph: "GraphCopy | None" = None
    servers: "ToolServers | None" = None
    # Set for a job's handler, whose calls to a model are charged to it.
    job: "Job | None" = None
    payer: Payer | None = None

    @property
    def settings(self) -> BaseSettings:
        return self.live_settings.current()

    def charging(self, caller: Caller | None = None, **details: Any) -> "Services":
        """These services, with more known of their payer. What is already known stays."""
        if (payer := self.payer or (caller.as_payer() if caller else None)) is None:
            return self
        new = {name: value for name, value in details.items() if getattr(payer, name) is None}
        return replace(self, payer=payer._replace(**new))

    def overhead(self) -> "Services":
        """These services, for work that falls to the payer's tenant and to none of its users."""
        return replace(self, payer=self.payer and Payer(self.payer.tenant, self.payer.since))

    def counter(self, purpose: str, provider: "Provider", model: str | None = None) -> "Count":
        """What to tell of each call to that model, or to the provider's one model."""
        return partial(self.usage.add, self, purpose, provider.public_url, model or provider.model)

    def save_records(self, *, last: bool = False) -> None:
        """Write out usage, counters and the audit trail. `last` if the process may not go on."""
        self.usage.save(self, last=last)
        self.audit.save(self, last=last)
        self.meter.save(self.db)
