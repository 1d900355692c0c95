"""The pool: it lends only connections that work, and waits for a database that is waking."""

import selectors
import time
from collections.abc import Callable
from contextlib import suppress
from typing import Annotated, Self, TypeVar

import orjson
import psycopg
from psycopg.abc import PQGen
from psycopg.conninfo import conninfo_to_dict, make_conninfo
from psycopg.rows import TupleRow
from psycopg.types.json import set_json_loads
from psycopg_pool import ConnectionPool, PoolTimeout
from pydantic import Field, model_validator

from context_broker.core.fields import Input
from context_broker.core.settings import Seconds
from context_broker.db import namespace

# Left to itself, TCP waits many minutes for a server that has vanished, as in a failover. These
# notice within a request's time, and do not limit a statement whose server is alive.
_NETWORK = {
    "connect_timeout": 10,
    "tcp_user_timeout": 10_000,
    "keepalives_idle": 5,
    "keepalives_interval": 2,
    "keepalives_count": 3,
}
# A frozen function or a sleeping laptop sends no keepalives, and its connections can be dropped
# with no sign on the socket. So one that has been idle this long is pinged before it is lent.
IDLE_SECONDS = 10.0
PING_SECONDS = 1.0
# While a database wakes, the pool is asked this often, which restarts it if it has given up.
RETRY_SECONDS = 1.0

Result = TypeVar("Result")


class DatabaseSettings(Input):
    pool_min_size: Annotated[int, Field(ge=0, le=1_000)] = 2
    pool_max_size: Annotated[int, Field(ge=1, le=1_000)] = 10
    pool_timeout_seconds: Seconds = 5

    @model_validator(mode="after")
    def _ordered(self) -> Self:
        if self.pool_min_size > self.pool_max_size:
            raise ValueError("pool_min_size is above pool_max_size; lower it")
        return self


class Connection(psycopg.Connection[TupleRow]):
    # By the wall clock, since a monotonic one may stand still during a freeze.
    idle_since = 0.0
    # How long its borrower waits for one answer. A server that is frozen gives no other sign.
    patience: float | None = None

    def retire(self) -> None:
        """Have the pool replace it when it comes back."""
        self._expire_at = 0

    def wait(
        self, gen: PQGen[Result], interval: float = 0.1, timeout: float | None = None
    ) -> Result:
        try:
            return super().wait(gen, interval, timeout or self.patience)
        except psycopg.OperationalError:
            if self.pgconn.transaction_status == psycopg.pq.TransactionStatus.ACTIVE:
                self.pgconn.finish()
            raise


class _LatestFirst(ConnectionPool[Connection]):
    """Lends the connection that came back last, whose server process is still in the CPU's cache.

    psycopg-pool has no setting for it. It takes from the left, and puts back on the right.
    """

    def _get_ready_connection(self, timeout: float | None) -> Connection | None:
        self._pool.rotate()
        return super()._get_ready_connection(timeout)


def with_network_limits(url: str) -> str:
    """A connection string with our defaults for whatever it does not set itself."""
    given = conninfo_to_dict(url)
    return make_conninfo(url, **{name: n for name, n in _NETWORK.items() if name not in given})


class Pool:
    """`wake_seconds` is how long to wait for a connection where the database may have paused."""

    def __init__(
        self, url: str | Callable[[], str], settings: DatabaseSettings, wake_seconds: float
    ) -> None:
        self._wake_seconds = wake_seconds
        self._pool = _LatestFirst(
            lambda: with_network_limits(url() if callable(url) else url),
            connection_class=Connection,
            kwargs={"autocommit": True, "prepare_threshold": 1},
            min_size=settings.pool_min_size,
            max_size=settings.pool_max_size,
            timeout=settings.pool_timeout_seconds,
            # Retries back off without bound, so a long outage would be noticed late. Giving up
            # early lets the next request start afresh.
            reconnect_timeout=settings.pool_timeout_seconds,
            configure=_configure,
            open=True,
        )

    def borrow(self, timeout: float | None, *, is_suspect: bool = False) -> Connection:
        """With `is_suspect`, the server has lately failed, and so must answer a ping first."""
        patience = max(self._pool.timeout, self._wake_seconds) if timeout is None else timeout
        deadline = time.monotonic() + patience
        while (left := deadline - time.monotonic()) > 0:
            with suppress(PoolTimeout):
                connection = self._pool.getconn(
                    min(left, RETRY_SECONDS) if self._wake_seconds else left
                )
                if self._works(connection, min(left, PING_SECONDS), is_suspect):
                    return connection
                connection.close()
                self._pool.putconn(connection)
        raise PoolTimeout

    def give_back(self, connection: Connection) -> None:
        connection.idle_since = time.time()
        self._pool.putconn(connection)

    def renew(self) -> None:
        """Replace every connection: the idle ones now, and the others as they come back."""
        self._pool.drain()

    def close(self) -> None:
        self._pool.close()

    def _works(self, connection: Connection, seconds: float, is_suspect: bool) -> bool:
        if _is_readable(connection, 0):  # An idle one is sent nothing but news of its end.
            return False
        is_fresh = time.time() - connection.idle_since < IDLE_SECONDS and not is_suspect
        if is_fresh or _answers(connection, seconds):
            return True
        # The others have rested as long, and each would take as long to find out.
        self.renew()
        return False


def _configure(connection: Connection) -> None:
    set_json_loads(orjson.loads, connection)
    connection.patience = _NETWORK["connect_timeout"]
    namespace.enter(connection)
    connection.idle_since = time.time()


def _answers(connection: Connection, seconds: float) -> bool:
    """Beneath psycopg, which has no timeout for a statement whose server is silent."""
    wire = connection.pgconn
    with suppress(psycopg.OperationalError):
        wire.send_query(b"")
        if _is_readable(connection, seconds) and (result := wire.get_result()):
            return result.status == psycopg.pq.ExecStatus.EMPTY_QUERY and not wire.get_result()
    return False


def _is_readable(connection: Connection, seconds: float) -> bool:
    with getattr(selectors, "PollSelector", selectors.SelectSelector)() as selector:
        selector.register(connection.fileno(), selectors.EVENT_READ)
        return bool(selector.select(seconds))
