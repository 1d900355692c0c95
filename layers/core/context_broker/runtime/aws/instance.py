"""What one Lambda instance builds once, and keeps while it is warm."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import cached_property
from typing import TYPE_CHECKING, Any, cast

from psycopg.conninfo import make_conninfo

from context_broker.access.audit import AuditTrail
from context_broker.access.calls import call_tool
from context_broker.backends.aws import aurora, stores
from context_broker.backends.aws.dynamodb import Activity, DynamoLocks
from context_broker.backends.aws.eventbridge import EventBridgeBus
from context_broker.backends.aws.sqs import SqsQueue
from context_broker.backends.servers.client import McpServers
from context_broker.core.caller import DEPLOYMENT, Caller
from context_broker.core.live_settings import LiveSettings
from context_broker.core.services import Services
from context_broker.core.tool import Need
from context_broker.db.database import Database
from context_broker.db.meter import Meter
from context_broker.db.schema import require_compatible
from context_broker.models.registry import Models
from context_broker.runtime.aws import telemetry
from context_broker.runtime.aws.environment import Wiring
from context_broker.runtime.catalog import CATALOG
from context_broker.runtime.settings import Settings, load
from context_broker.usage.ledger import Ledger

if TYPE_CHECKING:
    from context_broker.knowledge.graph.port import GraphCopy

# An instance serves one request at a time. The stack's bounds on concurrency count on this.
POOL = {"pool_min_size": 0, "pool_max_size": 2}


def database_url(wiring: Wiring) -> Callable[[], str]:
    """Made afresh for each new connection, since a password changes and a token expires."""
    host, port = wiring.database_host, wiring.database_port
    place = {"host": host, "port": port, "dbname": wiring.database_name}
    tls = {"sslmode": wiring.database_tls, "sslrootcert": wiring.database_roots}
    if wiring.database_secret:
        login = aurora.by_password(wiring.database_secret)
    else:
        login = aurora.by_token(wiring.database_user or "", host, port)
    return lambda: make_conninfo("", **place, **tls, **login())


def _neptune(endpoint: str) -> "GraphCopy":
    from context_broker.backends.aws.neptune import NeptuneGraph

    return NeptuneGraph(endpoint)


class Instance:
    """Nothing is fetched until it is needed, and a fetch that fails is tried again next time."""

    def __init__(self, wiring: Wiring) -> None:
        self.wiring = wiring
        self.catalog = CATALOG
        if wiring.tool:  # Imported while the function starts, and not in its first call.
            CATALOG.tool(wiring.tool)
        self.activity = Activity(wiring.activity_table) if wiring.activity_table else None
        self._meter = Meter(telemetry.count)

    @cached_property
    def services(self) -> Services:
        wiring = self.wiring
        parameter = stores.SettingsParameter(wiring.settings_parameter)
        settings = LiveSettings(parameter.read, load, parameter.rewrite, parameter.earlier())
        keys = stores.ProviderKeys(wiring.provider_secret) if wiring.provider_secret else None
        secrets = keys or (lambda name: None)
        return Services(
            self.catalog,
            settings,
            Database(
                database_url(wiring),
                cast(Settings, settings.current()).database.model_copy(update=POOL),
                wiring.database_wake_seconds,
            ),
            Models(settings, secrets),
            SqsQueue(self.catalog, wiring.queues),
            DynamoLocks(wiring.lock_table or ""),
            self._meter,
            AuditTrail(),
            Ledger(),
            event_bus=EventBridgeBus(wiring.event_bus) if wiring.event_bus else None,
            graph=_neptune(wiring.graph_endpoint) if wiring.graph_endpoint else None,
            servers=McpServers(settings, secrets, on_lambda=True),
        )

    @cached_property
    def checked_services(self) -> Services:
        """For whatever touches records: refuses a database that this code is too old for."""
        with self.services.db.connect(DEPLOYMENT) as session:
            require_compatible(session)
        return self.services

    def note_work(self) -> None:
        """For whatever may request jobs: where Aurora pauses, the sweep looks only when told."""
        if self.activity:
            self.activity.note_work()

    def run_tool(self, name: str, arguments: Any, caller: Caller) -> bytes:
        if Need.QUEUES in self.catalog.tool(name).needs:
            self.note_work()
        return call_tool(self.checked_services, name, arguments, caller)

    @contextmanager
    def working(self, name: str, correlation_id: str) -> Iterator[None]:
        """An instance may be frozen for good once it returns, so its counts are saved first."""
        with telemetry.observed(name, correlation_id):
            try:
                yield
            finally:
                if "services" in vars(self):
                    self.services.save_records(last=True)
