"""Keeping one connection to each server: started on need, restarted, replaced and stopped.

All of it runs on one event loop.
"""

import asyncio
import logging
from collections.abc import Awaitable, Callable, Mapping
from contextvars import Context
from dataclasses import dataclass
from functools import partial

from mcp import ClientSession

from context_broker.backends.servers.connection import Answer, Connection, SessionLost
from context_broker.backends.servers.inbox import Inbox
from context_broker.backends.servers.remote import Exchange
from context_broker.backends.servers.target import Target
from context_broker.gateway.port import ServerFailed
from context_broker.gateway.settings import Server

log = logging.getLogger(__name__)

# The wait before each restart in a row. After the last, a server is started only for a call.
BACKOFF_SECONDS = (0, 0.5, 1, 2, 4, 8, 16, 30)
# A call waits out a backoff up to this long, and fails at once in a longer one.
PATIENCE_SECONDS = 2
# A server that ran this long was not failing to start.
STEADY_SECONDS = 60
# Each holds a thread while it waits.
MOST_CALLS = 64
STOPPING = "was stopped along with the broker"


@dataclass(slots=True)
class Slot:
    """One version of one server's entry."""

    target: Target
    server: Server
    connection: Connection | None = None
    calls: int = 0
    failures: int = 0
    fault: str = ""
    not_before: float = 0.0


class Supervisor:
    def __init__(
        self, loop: asyncio.AbstractEventLoop, on_change: Callable[[str], None], *, lasting: bool
    ) -> None:
        self._loop, self._on_change, self._lasting = loop, on_change, lasting
        self._slots: dict[str, Slot] = {}
        self._open: set[Connection] = set()
        self._watching: set[asyncio.Task[None]] = set()
        self._closed = False

    async def ask(
        self,
        target: Target,
        server: Server,
        request: Callable[[ClientSession], Awaitable[Answer]],
        exchange: Exchange,
    ) -> Answer:
        deadline = self._loop.time() + exchange.seconds
        slot = self._slots.get(server.name)
        if not self._lasting:
            slot = Slot(target, server)
        elif slot is None or slot.target != target:
            self._drop(server.name)
            slot = self._slots[server.name] = Slot(target, server)
        assert slot
        if slot.calls >= MOST_CALLS:
            raise ServerFailed(
                f"The server '{server.name}' has {MOST_CALLS} calls unanswered. Nothing was run; "
                "try again when they have ended."
            )
        slot.server = server
        slot.calls += 1
        try:
            try:
                return await (await self._connected(slot)).ask(request, exchange, deadline)
            except SessionLost:
                return await (await self._connected(slot)).ask(request, exchange, deadline)
        finally:
            slot.calls -= 1
            if not self._is_wanted(slot) and not slot.calls and slot.connection:
                slot.connection.retire()
                if not self._lasting:
                    await asyncio.wait([slot.connection.task])

    def keep_only(self, wanted: Mapping[str, Target], *, forgive: bool) -> None:
        """Retire the servers whose entries have gone or changed. `forgive` ends any backoff."""
        for name, slot in list(self._slots.items()):
            if wanted.get(name) != slot.target:
                self._drop(name)
            elif forgive:
                slot.failures, slot.not_before = 0, 0.0

    async def close(self) -> None:
        self._closed = True
        self._slots.clear()
        for connection in self._open:
            if connection.is_busy:
                connection.abort(STOPPING)
            else:
                connection.retire()
        for task in self._watching:
            task.cancel()
        if others := asyncio.all_tasks() - {asyncio.current_task()}:
            await asyncio.wait(others, timeout=10)

    def _is_wanted(self, slot: Slot) -> bool:
        return self._slots.get(slot.target.name) is slot

    def _drop(self, name: str) -> None:
        if (slot := self._slots.pop(name, None)) and slot.connection:
            slot.connection.retire()

    async def _connected(self, slot: Slot) -> Connection:
        if not (slot.connection and slot.connection.is_usable):
            if (wait := slot.not_before - self._loop.time()) > PATIENCE_SECONDS:
                raise ServerFailed(
                    f"The server '{slot.target.name}' keeps failing: it {slot.fault}. "
                    f"Nothing was run. It can be started again in {wait:.0f} s."
                )
            if wait > 0:
                await asyncio.sleep(wait)
        if self._closed:
            raise ServerFailed(f"The server '{slot.target.name}' {STOPPING}. Nothing was run.")
        return self._started(slot)

    def _started(self, slot: Slot) -> Connection:
        if slot.connection and slot.connection.is_usable:
            slot.connection.server = slot.server
            return slot.connection
        # In a context of its own, so that it keeps nothing of the call that happened to start it.
        inbox = Inbox(partial(self._on_change, slot.target.name))
        connection = slot.connection = Context().run(
            Connection, slot.target, slot.server, inbox, lasting=self._lasting
        )
        self._open.add(connection)
        connection.task.add_done_callback(lambda _: self._open.discard(connection))
        if slot.target.transport == "stdio":
            self._watching.add(task := asyncio.create_task(self._restart(slot, connection)))
            task.add_done_callback(self._watching.discard)
        return connection

    async def _restart(self, slot: Slot, connection: Connection) -> None:
        began = self._loop.time()
        await connection.inbox.ending.wait()
        if not self._is_wanted(slot):
            return
        if connection.has_answered or self._loop.time() - began > STEADY_SECONDS:
            slot.failures = 0
        wait = BACKOFF_SECONDS[min(slot.failures, len(BACKOFF_SECONDS) - 1)]
        slot.failures += 1
        slot.not_before = self._loop.time() + wait
        await asyncio.wait([connection.task])
        slot.fault = (
            "failed a health check" if connection.is_unhealthy else str(connection.inbox.fault)
        )
        log.warning("The server '%s' %s.", slot.target.name, slot.fault)
        await asyncio.sleep(slot.not_before - self._loop.time())
        is_newest = slot.connection is connection and self._is_wanted(slot)
        if is_newest and slot.failures < len(BACKOFF_SECONDS):
            self._started(slot)
