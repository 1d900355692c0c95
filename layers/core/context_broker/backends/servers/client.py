"""The ToolServers port: synchronous calls, carried to the event loop that the SDK needs."""

import asyncio
import concurrent.futures
import logging
import threading
from collections.abc import Awaitable, Callable
from contextlib import suppress
from functools import partial
from typing import TYPE_CHECKING, Any, TypeVar, cast

from context_broker.backends.servers.target import Target, resolve
from context_broker.core.live_settings import LiveSettings
from context_broker.core.secrets import Secrets
from context_broker.core.threads import outside_the_pool
from context_broker.gateway.port import CORRELATION_META, ServerFailed
from context_broker.gateway.settings import NO_STDIO_ON_AWS, GatewaySettings, Server

if TYPE_CHECKING:
    from mcp import ClientSession

    from context_broker.backends.servers.supervisor import Supervisor

Answer = TypeVar("Answer")

THREAD = "tool-servers"
# A tool's function has 25 s, in which it must also start, say goodbye and save its audit record.
LAMBDA_SECONDS = 20
# A call that is slower than this stops counting against the HTTP server's threads.
PROMPT_SECONDS = 0.05
_LIBRARY_LOGS = ("mcp", "client", "httpx2", "httpcore2")


class McpServers:
    """Loads and starts nothing until the first call.

    A Lambda function is frozen between calls, so there each has a connection of its own.
    """

    def __init__(
        self, settings: LiveSettings, secrets: Secrets, *, on_lambda: bool = False
    ) -> None:
        self._settings, self._secrets, self._on_lambda = settings, secrets, on_lambda
        self._lock = threading.Lock()
        self._running: tuple[asyncio.AbstractEventLoop, Supervisor] | None = None
        self._closed = False
        self.changed: set[str] = set()

    def list_tools(self, server: Server) -> list[dict[str, Any]]:
        from context_broker.backends.servers.connection import list_tools

        return self._ask(server, list_tools, None)

    def call(
        self,
        server: Server,
        tool: str,
        arguments: dict[str, Any],
        correlation_id: str,
        meta: dict[str, Any] | None = None,
    ) -> dict[str, Any]:
        from context_broker.backends.servers.connection import call_tool

        meta = {CORRELATION_META: correlation_id} | (meta or {})
        return self._ask(server, partial(call_tool, tool, arguments, meta), correlation_id)

    def read(
        self, server: Server, uri: str, correlation_id: str, meta: dict[str, Any] | None = None
    ) -> list[dict[str, Any]]:
        from context_broker.backends.servers.connection import read_resource

        meta = {CORRELATION_META: correlation_id} | (meta or {})
        return self._ask(server, partial(read_resource, uri, meta), correlation_id)

    @property
    def _current(self) -> GatewaySettings:
        return cast(GatewaySettings, self._settings.current())

    def follow_settings(self, *, forgive: bool = False) -> None:
        """Takes no lock and does not wait, so a signal handler may call it."""
        if running := self._running:
            with suppress(RuntimeError):  # The loop has just been closed.
                running[0].call_soon_threadsafe(self._follow, running[1], forgive)

    def close(self) -> None:
        """Returns once every child has gone."""
        with self._lock:
            running, self._running, self._closed = self._running, None, True
        if running:
            loop, supervisor = running
            asyncio.run_coroutine_threadsafe(supervisor.close(), loop).result()
            loop.call_soon_threadsafe(loop.stop)

    def _follow(self, supervisor: "Supervisor", forgive: bool) -> None:
        wanted = {}
        for server in self._current.servers:
            with suppress(ServerFailed):
                wanted[server.name] = self._target(server)
        supervisor.keep_only(wanted, forgive=forgive)

    def _target(self, server: Server) -> Target:
        if self._on_lambda and server.transport == "stdio":
            raise ServerFailed(NO_STDIO_ON_AWS.format(name=server.name))
        place = "the provider secret" if self._on_lambda else "the broker's environment"
        return resolve(server, self._current.gateway.egress_proxy, self._secrets, place)

    def _ask(
        self,
        server: Server,
        request: Callable[["ClientSession"], Awaitable[Answer]],
        correlation_id: str | None,
    ) -> Answer:
        from context_broker.backends.servers.remote import Exchange

        target = self._target(server)
        seconds = min(server.timeout, LAMBDA_SECONDS) if self._on_lambda else server.timeout
        with self._lock:
            if self._closed:
                raise ServerFailed("The broker is stopping. Nothing was run.")
            loop, supervisor = self._running = self._running or self._start()
            asking = supervisor.ask(target, server, request, Exchange(seconds, correlation_id))
            answer = asyncio.run_coroutine_threadsafe(asking, loop)
        with suppress(TimeoutError):
            return answer.result(PROMPT_SECONDS)
        with outside_the_pool():
            concurrent.futures.wait([answer])
        return answer.result()

    def _start(self) -> tuple[asyncio.AbstractEventLoop, "Supervisor"]:
        from context_broker.backends.servers.supervisor import Supervisor

        def run() -> None:
            loop.run_forever()
            loop.close()

        _silence_libraries()
        loop = asyncio.new_event_loop()
        threading.Thread(target=run, name=THREAD, daemon=True).start()
        return loop, Supervisor(loop, self.changed.add, lasting=not self._on_lambda)


def _is_from_elsewhere(record: logging.LogRecord) -> bool:
    return record.threadName != THREAD


def _silence_libraries() -> None:
    """They log URLs, headers and whole messages, any of which may hold a secret."""
    import httpcore2  # noqa: F401 - makes its loggers

    for name in list(logging.root.manager.loggerDict):
        if name.partition(".")[0] in _LIBRARY_LOGS:
            logging.getLogger(name).addFilter(_is_from_elsewhere)
