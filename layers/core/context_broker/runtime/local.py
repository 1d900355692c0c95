"""The wiring for one machine."""

import os
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import cast

from filelock import FileLock, Timeout

from context_broker.access.audit import AuditTrail
from context_broker.backends.embedded_postgres import EmbeddedPostgres
from context_broker.backends.leases import PostgresLocks
from context_broker.backends.servers.client import McpServers
from context_broker.core import tokens
from context_broker.core.errors import InvalidSettings
from context_broker.core.live_settings import LiveSettings
from context_broker.core.services import Services
from context_broker.db.database import Database
from context_broker.db.meter import Meter
from context_broker.db.schema import migrate
from context_broker.gateway.catalogue import note_changes
from context_broker.knowledge.graph.port import GraphCopy
from context_broker.models.registry import Models
from context_broker.runtime.catalog import CATALOG
from context_broker.runtime.settings import Settings, load
from context_broker.runtime.settings_source import SettingsFile
from context_broker.runtime.workers import Workers
from context_broker.usage.ledger import Ledger


@dataclass(frozen=True, slots=True)
class LocalBroker:
    services: Services
    workers: Workers
    servers: McpServers


@contextmanager
def open_broker(
    data_dir: Path,
    settings_file: Path | None,
    database_url: str | None,
    graph: GraphCopy | None = None,
    *,
    is_idle: bool = False,
) -> Iterator[LocalBroker]:
    """Start everything but the HTTP server, and stop it all on the way out.

    One that `is_idle` runs no jobs, and leaves them for the next.
    """
    source = SettingsFile(settings_file)
    settings = LiveSettings(source, load, source.rewrite)
    models = Models(settings, os.environ.get, has_local=True)
    if not is_idle:
        models.embedder()  # Starts loading it while the database comes up.
    with ExitStack() as stack:
        watch: Callable[[], None] = lambda: None  # noqa: E731
        if not database_url:
            postgres = stack.enter_context(embedded(data_dir))
            database_url, watch = postgres.url, postgres.ensure_running
        migrate(database_url)
        tokens.load()
        db = Database(database_url, cast(Settings, settings.current()).database)
        stack.callback(db.close)
        workers = Workers(CATALOG)
        servers = McpServers(settings, os.environ.get)
        services = Services(
            CATALOG,
            settings,
            db,
            models,
            workers,
            PostgresLocks(db),
            Meter(),
            AuditTrail(data_dir / "audit.jsonl"),
            Ledger(),
            graph=graph,
            servers=servers,
        )
        stack.callback(services.save_records, last=True)
        stack.callback(servers.close)

        def tend() -> None:
            servers.follow_settings()
            watch()
            note_changes(services)

        if not is_idle:
            workers.start(services, tend)
            stack.callback(workers.stop)
        yield LocalBroker(services, workers, servers)


@contextmanager
def embedded(data_dir: Path) -> Iterator[EmbeddedPostgres]:
    with locked(data_dir):
        postgres = EmbeddedPostgres(data_dir / "postgres")
        try:
            yield postgres
        finally:
            postgres.stop()


@contextmanager
def locked(data_dir: Path) -> Iterator[None]:
    try:
        data_dir.mkdir(mode=0o700, parents=True, exist_ok=True)
        held = FileLock(data_dir / "serve.lock").acquire(blocking=False)
    except Timeout:
        raise InvalidSettings(
            f"Another broker is using {data_dir}. Stop it, or choose another --data-dir."
        ) from None
    except OSError as error:
        raise InvalidSettings(f"Cannot use {data_dir} for data: {error.strerror}.") from None
    with held:
        yield
