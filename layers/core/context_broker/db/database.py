"""Sessions on PostgreSQL, named SQL, and the translation of driver errors."""

import logging
import re
import time
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import contextmanager, suppress
from copy import copy
from dataclasses import dataclass, field
from functools import cached_property
from importlib.resources import files
from typing import Any, TypeVar

import orjson
import psycopg
from psycopg.adapt import Dumper
from psycopg.rows import TupleRow, class_row
from psycopg_pool import PoolTimeout

from context_broker.core.caller import DEPLOYMENT, EVERY, Scope
from context_broker.core.errors import DatabaseFault, TooLarge
from context_broker.db.confinement import Unconfined, confined
from context_broker.db.pool import Connection, DatabaseSettings, Pool
from context_broker.db.shares import Shares

log = logging.getLogger(__name__)

Record = TypeVar("Record")
Parameters = Mapping[str, Any]


# The SQLSTATEs of a connection that failed, and of a server that is stopping or starting.
_DISCONNECTED = ("08", "57P")
# A hasty caller waits this long for a statement. Once the database is known to be down, it looks
# again only this often, and for this long.
HASTY_SECONDS, RECHECK_SECONDS, CHECK_SECONDS = 8, 0.5, 0.3
# A write that failed shows in /health for this long.
WRITE_FAULT_SECONDS = 60
_FULL = "The database's disk is full. Free space, then try again."
_READ_ONLY = "The database takes no writes just now. Try again shortly."


class DatabaseDown(DatabaseFault):
    """The database is unavailable. Try again shortly."""


def queries(package: str | None, file: str = "queries.sql") -> dict[str, str]:
    """The statements of a package's SQL file, each under its `-- name:` line."""
    assert package
    _, *parts = re.split(r"^-- name: (\w+)\n", (files(package) / file).read_text(), flags=re.M)
    # Indentation goes with the comments: psycopg parses a statement of over 4 KB at every call.
    bodies = (re.sub(r"^\s*--.*\n|^ +", "", body, flags=re.M) for body in parts[1::2])
    return {name: body.strip().rstrip(";") for name, body in zip(parts[::2], bodies, strict=True)}


def as_json(value: Any) -> str:
    """Many rows as one parameter, which is several times faster than arrays."""
    return orjson.dumps(value).decode()


class Binary(bytes):
    """A value in its type's binary form, for the SQL to cast. It spares a look-up of the type."""


class _BinaryDumper(Dumper):
    format = psycopg.pq.Format.BINARY

    def dump(self, obj: Binary) -> bytes:
        return obj


psycopg.adapters.register_dumper(Binary, _BinaryDumper)


@dataclass(frozen=True, slots=True)
class Session:
    """A connection, for the length of a `with` block, that reaches only its scope's rows.

    A statement may use `%(tenant)s`, which is always the scope's own.
    """

    connection: Connection
    scope: Scope
    after_commit: list[Callable[[], None]] = field(default_factory=list)

    @property
    def tenant(self) -> str:
        assert isinstance(self.scope.tenant, str)
        return self.scope.tenant

    def within(self, scope: Scope) -> "Session":
        """The same transaction for other users. Only the deployment's may change its tenant."""
        if self.scope.tenant not in (EVERY, scope.tenant):
            raise Unconfined("A tenant's session cannot become another's.")
        return Session(self.connection, scope, self.after_commit)

    def of_every_user(self) -> "Session":
        return self.within(Scope(self.tenant, EVERY))

    def run(self, sql: str, parameters: Parameters | None = None) -> int:
        """Execute a statement, and say how many rows it touched."""
        return self.connection.execute(*self.bound(sql, parameters)).rowcount

    def run_many(self, sql: str, rows: Iterable[Parameters]) -> None:
        values = (self.bound(sql, row)[1] or {} for row in rows)
        self.connection.cursor().executemany(confined(sql, self.scope), values)

    def rows(self, sql: str, parameters: Parameters | None = None) -> list[TupleRow]:
        return self.connection.execute(*self.bound(sql, parameters), binary=True).fetchall()

    def records(
        self, kind: type[Record], sql: str, parameters: Parameters | None = None
    ) -> list[Record]:
        cursor = self.connection.cursor(row_factory=class_row(kind), binary=True)
        return cursor.execute(*self.bound(sql, parameters)).fetchall()

    def record(self, kind: type[Record], sql: str, parameters: Parameters) -> Record | None:
        return next(iter(self.records(kind, sql, parameters)), None)

    def bound(self, sql: str, parameters: Parameters | None) -> tuple[str, Parameters | None]:
        scope = self.scope
        if scope.tenant is not EVERY:
            parameters = {
                **(parameters or {}),
                "tenant": scope.tenant,
                "scope_user": scope.user,
                "scope_project": scope.project,
                "scope_spaces": list(scope.spaces),
            }
        return confined(sql, scope), parameters


@dataclass(eq=False)
class Faults:
    """What this process has lately met, by the monotonic clock."""

    # When it last found the database unreachable, if it has not reached it since.
    down_at: float | None = None
    # Why a write last failed, and when.
    unwritable: tuple[str, float] = "", 0

    @property
    def write_problem(self) -> str | None:
        problem, when = self.unwritable
        return problem if problem and time.monotonic() - when < WRITE_FAULT_SECONDS else None


class Database:
    def __init__(
        self, url: str | Callable[[], str], settings: DatabaseSettings, wake_seconds: float = 0
    ) -> None:
        self._pool = Pool(url, settings, wake_seconds)
        self._shares = Shares(settings.pool_max_size, settings.pool_timeout_seconds)
        self.faults = Faults()
        self._is_hasty = False

    @cached_property
    def hasty(self) -> "Database":
        """The same database, for a caller that would rather do without it than wait."""
        view = copy(self)
        view._is_hasty = True
        return view

    @contextmanager
    def connect(self, scope: Scope, timeout: float | None = None) -> Iterator[Session]:
        """A session in which each statement commits by itself."""
        down_at = self.faults.down_at if self._is_hasty else None
        if down_at is not None:
            if time.monotonic() - down_at < RECHECK_SECONDS:
                raise DatabaseDown
            timeout = CHECK_SECONDS
        if tenant := None if scope.tenant is EVERY else scope.tenant:
            self._shares.take(tenant, timeout)
        try:
            connection = self._pool.borrow(timeout, is_suspect=self.faults.down_at is not None)
            connection.patience = HASTY_SECONDS if self._is_hasty else None
            self.faults.down_at = None
            try:
                yield (session := Session(connection, scope))
            finally:
                self._pool.give_back(connection)
        except (psycopg.errors.DiskFull, psycopg.errors.ReadOnlySqlTransaction) as error:
            problem = _FULL if isinstance(error, psycopg.errors.DiskFull) else _READ_ONLY
            self.faults.unwritable = problem, time.monotonic()
            raise DatabaseFault(problem) from None
        except psycopg.errors.ProgramLimitExceeded:
            raise TooLarge("A value is too long for the database to index. Shorten it.") from None
        except psycopg.errors.ForeignKeyViolation as error:
            if not (error.diag.constraint_name or "").endswith("_tenant_fkey"):
                raise
            raise DatabaseFault("The tenant has just been erased.") from None
        except psycopg.errors.QueryCanceled:
            log.warning("The database stopped a statement that took too long.")
            raise DatabaseFault("The database took too long. Ask for less, or try again.") from None
        except psycopg.OperationalError as error:
            log.warning("The database is unavailable: %s", type(error).__name__)
            is_down = error.sqlstate is None or error.sqlstate.startswith(_DISCONNECTED)
            # A short wait that ran out may mean only that the pool is busy.
            if is_down and (down_at or not (timeout and isinstance(error, PoolTimeout))):
                self.faults.down_at = time.monotonic()
            raise (DatabaseDown if is_down else DatabaseFault) from None
        finally:
            if tenant:
                self._shares.give_back(tenant)
        for action in session.after_commit:
            action()

    def run(self, scope: Scope, sql: str, parameters: Parameters | None = None) -> int:
        with self.connect(scope) as session:
            return session.run(sql, parameters)

    def rows(self, scope: Scope, sql: str, parameters: Parameters | None = None) -> list[TupleRow]:
        with self.connect(scope) as session:
            return session.rows(sql, parameters)

    @contextmanager
    def transaction(self, scope: Scope, *, long: bool = False) -> Iterator[Session]:
        """All or nothing. A `long` one is free of the role's statement timeout.

        Raising `psycopg.Rollback` undoes it with no error.
        """
        with self.connect(scope) as session:
            session.connection.execute("BEGIN", prepare=False)
            try:
                if long:
                    session.run("SELECT lift_statement_timeout()")
                yield session
            except BaseException as error:
                session.after_commit.clear()
                _roll_back(session.connection)
                if not isinstance(error, psycopg.Rollback):
                    raise
            else:
                session.connection.commit()

    @contextmanager
    def maintenance(self) -> Iterator[Session]:
        """Like `connect`, with no statement timeout: for what cannot run in a transaction.

        Connections are renewed afterwards, which ends the setting and any proxy's pin with it.
        """
        with self.connect(DEPLOYMENT) as session:
            try:
                session.run("SET statement_timeout = 0")
                yield session
            finally:
                self._pool.renew()

    def close(self) -> None:
        self._pool.close()


def _roll_back(connection: psycopg.Connection[TupleRow]) -> None:
    """Beneath psycopg, which would add a DEALLOCATE ALL, on which RDS Proxy pins the connection.

    That guards against plans for tables whose creation was undone, and only migrations make tables.
    """
    with suppress(psycopg.OperationalError):  # The pool replaces a broken connection.
        connection.pgconn.exec_(b"ROLLBACK")
