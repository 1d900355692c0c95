"""Applying the numbered migrations, and refusing a database that has outgrown this code."""

from collections.abc import Sequence

import psycopg
from psycopg import errors

from context_broker.core.caller import DEPLOYMENT
from context_broker.core.errors import InvalidSettings, Unavailable
from context_broker.db import namespace
from context_broker.db.database import Session, queries
from context_broker.db.migrations import Migration, shipped
from context_broker.db.ownership import OF_DEPLOYMENT, OF_TENANTS
from context_broker.db.pool import Connection, with_network_limits

SQL = queries(__package__)

# Search needs its iterative index scans, whose absence no migration would notice.
OLDEST_PGVECTOR = [0, 8]
# Text columns that hold nothing of a user's.
_HARMLESS = ["tenant", "role", "kind", "type", "category", "section", "stance", "origin"]
# What a first migration meets where another app has one of our names.
_TAKEN = (errors.DuplicateTable, errors.DuplicateObject, errors.DuplicateFunction)


def migrate(url: str, migrations: Sequence[Migration] = ()) -> None:
    """Bring the database up to date, all or nothing. Processes that race take turns."""
    migrations = migrations or shipped()
    try:
        with Connection.connect(with_network_limits(url), connect_timeout=30) as connection:
            tx = Session(connection, DEPLOYMENT)
            tx.run("SET LOCAL statement_timeout = 0")
            tx.run(SQL["lock_migrations"])
            namespace.enter(connection)
            try:
                with connection.transaction():
                    _apply(tx, migrations)
            except errors.ProgrammingError as error:
                is_taken = isinstance(error, _TAKEN) or namespace.has_migrations(connection)
                if not is_taken or namespace.is_installed(connection):
                    raise
                namespace.move_aside(connection)
                _apply(tx, migrations)
            _keep_text_out_of_statistics(tx)
    except psycopg.OperationalError as error:
        raise Unavailable(f"Cannot reach the database: {error}") from None
    except psycopg.Error as error:
        if error.sqlstate is None:  # The driver's own complaint would quote the password.
            raise InvalidSettings("DATABASE_URL is not a PostgreSQL connection string.") from None
        raise InvalidSettings(
            f"Cannot set the database up: {error.diag.message_primary}. {_remedy(error)}"
        ) from None


def _apply(tx: Session, migrations: Sequence[Migration]) -> None:
    tx.run(SQL["create_migrations"])
    applied = require_compatible(tx, migrations)
    if not applied:
        _require_pgvector(tx)
    for migration in migrations:
        if migration.version > applied:
            tx.run(migration.sql)
            fields = ("version", "name", "oldest_code")
            tx.run(SQL["record_migration"], {f: getattr(migration, f) for f in fields})


def _remedy(error: psycopg.Error) -> str:
    if isinstance(error, _TAKEN):
        return "The broker needs that name. Rename what has it."
    if (error.diag.message_primary or "").startswith("permission denied for database"):
        return (
            "Another app has one of the broker's names, so it needs a schema of its own. "
            f"Run CREATE SCHEMA {namespace.OWN_SCHEMA} AUTHORIZATION, with the broker's role."
        )
    return "It needs a role that may create tables, and pgvector 0.8 or later."


def _keep_text_out_of_statistics(tx: Session) -> None:
    """ANALYZE keeps samples of each column, which no erasure would reach."""
    where = {"tables": [*OF_TENANTS, *OF_DEPLOYMENT], "harmless": _HARMLESS}
    for (statement,) in tx.rows(SQL["sampled_columns"], where):
        tx.run(statement)


def _require_pgvector(session: Session) -> None:
    for (version,) in session.rows(SQL["pgvector_version"]):
        if [int(part) for part in version.split(".")[:2]] < OLDEST_PGVECTOR:
            raise InvalidSettings(
                f"The database has pgvector {version}, and needs 0.8 or later. Upgrade its engine "
                "or its pgvector, then run ALTER EXTENSION vector UPDATE if it is installed."
            )


def require_compatible(session: Session, migrations: Sequence[Migration] = ()) -> int:
    """The database's schema version, if this code may use it."""
    [(version, oldest_code)] = session.rows(SQL["schema_state"])
    known = (migrations or shipped())[-1].version
    if known < oldest_code:
        raise InvalidSettings(
            f"The database needs code that knows schema {oldest_code}, and this code knows "
            f"{known}. Upgrade context-broker."
        )
    return int(version)
