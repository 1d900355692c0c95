"""One MCP session with one server, from its start until its last call has ended."""

import asyncio
import time
from collections.abc import Awaitable, Callable
from contextlib import AbstractAsyncContextManager, suppress
from typing import Any, TypeVar

import anyio
import httpx2
import mcp_types as types
import orjson
from mcp import ClientSession
from mcp.shared.exceptions import ConnectionClosedError, MCPError, SessionNotFoundError
from pydantic import RootModel, ValidationError

from context_broker import __version__
from context_broker.access.audit import OWN_SERVER
from context_broker.backends.servers import remote
from context_broker.backends.servers.inbox import MESSAGE_BYTES, Inbox
from context_broker.backends.servers.remote import EXCHANGE, Exchange
from context_broker.backends.servers.target import Target
from context_broker.core.text import Json
from context_broker.gateway.port import ServerFailed, ServerTimedOut
from context_broker.gateway.settings import Server

Answer = TypeVar("Answer")

# A first start may download the server, so it goes on after the call that asked has given up.
START_SECONDS = 120
GOODBYE_SECONDS = 1.0
LISTEN_SECONDS = 86_400
MOST_PAGES = 1_000
MESSAGE_CHARS = 1_000
NOT_MCP = "sent a reply that is not valid MCP"
# The SDK's own model of a result would drop the fields that it does not know.
_AS_SENT = RootModel[Json]


class Unusable(Exception):
    """An answer that came, and cannot be passed on. The text follows the server's name."""


class SessionLost(ServerFailed):
    """The server turned the request away unread, as it does after a restart."""


class Connection:
    def __init__(self, target: Target, server: Server, inbox: Inbox, *, lasting: bool) -> None:
        self.target, self.inbox, self._lasting = target, inbox, lasting
        # The newest entry. Its timeouts may change under a running connection.
        self.server = server
        self.has_answered = self.is_unhealthy = False
        self._session: ClientSession | None = None
        self._settled, self._idle, self._doubted = (asyncio.Event() for _ in range(3))
        self._idle.set()
        self._calls = 0
        self._starting = anyio.move_on_after(max(START_SECONDS, server.timeout))
        self.task = asyncio.create_task(self._live())

    @property
    def is_usable(self) -> bool:
        return not self.inbox.ending.is_set()

    @property
    def is_busy(self) -> bool:
        return self._calls > 0

    def retire(self) -> None:
        """Take no new call, and close once those in flight have ended."""
        self.inbox.ending.set()
        if not self.is_busy:
            self._abandon_start()

    def abort(self, fault: str) -> None:
        self.inbox.end(fault)
        self._abandon_start()

    def _abandon_start(self) -> None:
        if not self._session:
            self._starting.cancel()

    async def ask(
        self,
        request: Callable[[ClientSession], Awaitable[Answer]],
        exchange: Exchange,
        deadline: float,
    ) -> Answer:
        EXCHANGE.set(exchange)
        began, sent = time.monotonic(), False
        self._calls += 1
        self._idle.clear()
        try:
            with anyio.move_on_at(deadline):
                if not self._session:
                    await self._settled.wait()
                if not self._session:
                    raise Unusable(self.inbox.fault)
                sent = True
                answer = await request(self._session)
                self.has_answered = True
                return answer
        except SessionNotFoundError:
            self.retire()
            raise SessionLost(self._told("keeps losing its session", sent=False)) from None
        except Exception as error:
            unreached = isinstance(error.__cause__, httpx2.ConnectError | httpx2.ConnectTimeout)
            raise ServerFailed(
                self._told(self._fault(error, exchange), sent=sent and not unreached)
            ) from None
        finally:
            self._calls -= 1
            if not self._calls:
                self._idle.set()
                if not self.is_usable:
                    self._abandon_start()
        if sent:
            self._doubted.set()
        fault = f"did not {'answer' if sent else 'start'} within {exchange.seconds:g} s (`timeout`)"
        if self.inbox.junk_at >= began:
            fault += ", and sent text that is not MCP"
        raise ServerTimedOut(self._told(fault, sent=sent))

    def _told(self, fault: str, *, sent: bool) -> str:
        outcome = "The call may have run, and was not repeated" if sent else "Nothing was run"
        return f"The server '{self.target.name}' {fault.rstrip('.')}. {outcome}."

    def _fault(self, error: BaseException, exchange: Exchange) -> str:
        """A library's own text may quote a URL or a header, so only a server's is passed on."""
        while isinstance(error, BaseExceptionGroup):
            error = error.exceptions[0]
        cause = error.__cause__ if isinstance(error, ConnectionClosedError) else error
        match error:
            case Unusable():
                return str(error)
            case ValidationError() | MCPError(code=types.PARSE_ERROR):
                return NOT_MCP
            case ConnectionClosedError() | httpx2.HTTPError() if exchange.fault:
                return exchange.fault
            case _ if isinstance(cause, httpx2.SSEError):
                return "sent what is not an event stream; check its `url` and `transport`"
            case httpx2.HTTPStatusError():
                return remote.status_fault(error.response.status_code)
            case _ if isinstance(cause, httpx2.ConnectError | httpx2.ConnectTimeout):
                via = " and `gateway.egress_proxy`" if self.target.proxy else ""
                return f"could not be reached; check that it is up, and its `url`{via}"
            case ConnectionClosedError():
                return self.inbox.fault or "closed the connection"
            case MCPError():
                said = self.target.without_secrets(error.message)[:MESSAGE_CHARS]
                return f"{exchange.fault or 'gave an error'} ({error.code}: {said})"
        return self.inbox.fault or f"could not be used ({type(error).__name__}); check its entry"

    def _transport(self) -> AbstractAsyncContextManager[Any]:
        if self.target.transport != "stdio":
            return remote.opened(self.target, self.inbox)
        from context_broker.backends.servers import child  # Lambda has no psutil.

        return child.started(self.target, self.inbox)

    async def _live(self) -> None:
        """The SDK's contexts must be left by the task that entered them, so one task holds them."""
        EXCHANGE.set(exchange := Exchange(self.server.timeout))
        us = types.Implementation(name=OWN_SERVER, version=__version__)
        try:
            with self._starting:
                async with (
                    self._transport() as write,
                    ClientSession(self.inbox.stream, write, client_info=us) as session,
                ):
                    try:
                        await self._greet(session)
                    except Exception as error:
                        self.inbox.end(self._fault(error, exchange))
                        self._settled.set()
                    else:
                        await self._serve(session)
                    if self.target.transport != "stdio":
                        self._starting.deadline = anyio.current_time() + GOODBYE_SECONDS
        except Exception as error:
            self.inbox.end(self._fault(error, exchange))
        finally:
            self.inbox.end("was stopped" if self._session else "never finished starting")
            self.inbox.stream.close()
            self._settled.set()

    async def _greet(self, session: ClientSession) -> None:
        """Some older servers crash on a method that they do not know, or never answer it.

        Over HTTP they just refuse it, and there the newer revision saves keeping a session.
        """
        greetings = [session.initialize, session.discover]
        first, second = reversed(greetings) if self.target.transport == "http" else greetings
        try:
            await first()
        except (MCPError, RuntimeError, ValidationError) as error:
            if self.inbox.fault or isinstance(error.__cause__, httpx2.RequestError):
                raise
            await second()

    async def _serve(self, session: ClientSession) -> None:
        self._starting.deadline = float("inf")
        self._session = session
        self._settled.set()
        checking = asyncio.create_task(self._check_health(session))
        listening = asyncio.create_task(self._listen(session))
        try:
            await self.inbox.ending.wait()
        finally:
            checking.cancel()
            listening.cancel()
        await self._idle.wait()

    async def _listen(self, session: ClientSession) -> None:
        """In a stateless revision a server announces changes only while a request for them is open.

        The inbox sees them go by.
        """
        tools = session.discover_result and session.discover_result.capabilities.tools
        if not (self._lasting and tools and tools.list_changed):
            return
        EXCHANGE.set(Exchange(LISTEN_SECONDS))
        wanted = types.SubscriptionFilter(tools_list_changed=True)
        params = types.SubscriptionsListenRequestParams(notifications=wanted)
        while True:
            with suppress(MCPError, ValidationError):
                await session.send_request(
                    types.SubscriptionsListenRequest(params=params), _AS_SENT
                )
            await asyncio.sleep(self.server.health_check.interval)

    async def _check_health(self, session: ClientSession) -> None:
        """A server at work may be too busy for a ping, so it gets one only after a timeout."""
        while True:
            with anyio.move_on_after(self.server.health_check.interval):
                await self._doubted.wait()
            if self.is_busy and not self._doubted.is_set():
                continue
            self._doubted.clear()
            try:
                with anyio.fail_after(self.server.health_check.timeout):
                    await session.send_ping()
            except (TimeoutError, ConnectionClosedError, SessionNotFoundError):
                self.inbox.ending.set()
                self.is_unhealthy = True
                return
            except (MCPError, ValidationError):
                continue  # A refusal is a sign of life too: the newest revision has no ping.


async def list_tools(session: ClientSession) -> list[Json]:
    tools: dict[str, Json] = {}
    params, size = None, 0
    for _ in range(MOST_PAGES):
        page = await session.list_tools(params=params)
        for tool in page.tools:
            tools[tool.name] = tool.model_dump(mode="json", by_alias=True, exclude_none=True)
            size += len(tool.model_dump_json())
        if not page.next_cursor:
            return list(tools.values())
        if size > MESSAGE_BYTES:
            break
        params = types.PaginatedRequestParams(cursor=page.next_cursor)
    raise Unusable("has a list of tools that does not end")


async def call_tool(tool: str, arguments: Json, meta: Json, session: ClientSession) -> Json:
    params = {"name": tool, "arguments": arguments, "_meta": meta}
    request = types.CallToolRequest(params=types.CallToolRequestParams.model_validate(params))
    try:
        result = (await session.send_request(request, _AS_SENT)).root
    except MCPError as error:
        # Refused unread, for want of headers that the SDK sends once it has seen the schema.
        if error.code != types.HEADER_MISMATCH or not any(
            each["name"] == tool and b'"x-mcp-header"' in orjson.dumps(each)
            for each in await list_tools(session)
        ):
            raise
        result = (await session.send_request(request, _AS_SENT)).root
    if result.get("resultType", "complete") != "complete":
        raise Unusable("asked for more input, which a brokered call cannot give")
    if result.get("_meta", {}) is None:
        del result["_meta"]
    return result


async def read_resource(uri: str, meta: Json, session: ClientSession) -> list[Json]:
    params = {"uri": uri, "_meta": meta}
    request = types.ReadResourceRequest.model_validate({"params": params})
    match (await session.send_request(request, _AS_SENT)).root:
        case {"contents": list(contents)}:
            return contents
    raise Unusable("asked for more input, which a brokered read cannot give")
