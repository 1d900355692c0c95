"""The two clients. Each tool is a method of theirs, from `generated`."""

import copy
import ssl
import time
from collections.abc import AsyncIterator, Awaitable, Callable, Iterator
from typing import Any, Generic, ParamSpec, Self, TypeVar
from uuid import UUID

import anyio
import httpx2

from context_broker_client import calls
from context_broker_client.conversation import AsyncConversation, Conversation
from context_broker_client.definitions import Page
from context_broker_client.errors import InvalidInput, Unavailable
from context_broker_client.generated.async_tools import AsyncTools
from context_broker_client.generated.tools import Tools

Arguments = ParamSpec("Arguments")
Item = TypeVar("Item")
Http = TypeVar("Http", httpx2.Client, httpx2.AsyncClient)


class _Connection(Generic[Http]):
    _http_type: type[Http]

    def __init__(
        self,
        url: str,
        key: str | None = None,
        user: str | None = None,
        *,
        project: str | None = None,
        agent: str | None = None,
        timeout: float = 120,
        retries: int = 2,
    ) -> None:
        """With `user`, every call is confined to that user's records."""
        self.user, self.retries = user, retries
        self._headers = {b"Content-Type": b"application/json"}
        self._add_header("Authorization", "key", f"Bearer {key.strip()}" if key else None)
        self._add_header("X-User-Id", "user", user)
        self._add_header("X-Project", "project", project)
        self._add_header("X-Agent", "agent", agent)
        try:
            address = httpx2.URL(url.strip() if "://" in url else f"http://{url.strip()}")
        except (httpx2.InvalidURL, UnicodeError):
            raise InvalidInput("url: it has a character that it cannot have.") from None
        # A proxy that the environment names could not reach this machine's loopback.
        is_local = address.host in ("127.0.0.1", "localhost", "::1")
        # Loading the authorities takes longer than a call does, and plain HTTP needs none.
        needs_roots = address.scheme == "https" or not is_local
        roots = (
            httpx2.create_ssl_context() if needs_roots else ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
        )
        self.http: Http = self._http_type(
            base_url=address, timeout=timeout, verify=roots, trust_env=not is_local
        )

    @property
    def url(self) -> str:
        return str(self.http.base_url.copy_with(userinfo=b"")).rstrip("/")

    def for_user(self, user: str) -> Self:
        """A client that is confined to one user, and shares this one's connections."""
        confined = copy.copy(self)
        confined.user, confined._headers = user, dict(self._headers)
        confined._add_header("X-User-Id", "user", str(user) if user else "")
        return confined

    def _add_header(self, header: str, argument: str, value: str | None) -> None:
        if value is None:
            return
        # An empty user must not fall back to seeing every user.
        if not value.strip() or min(value) < " ":
            raise InvalidInput(f"{argument}: give some text on one line, or leave it out.")
        self._headers[header.encode()] = value.strip().encode(errors="replace")


class Client(_Connection[httpx2.Client], Tools):
    """It may be shared between threads."""

    _http_type = httpx2.Client

    def conversation(
        self, name: str | UUID | None = None, *, user: str | None = None, **fields: Any
    ) -> Conversation:
        """The user's conversation of that name or id, or a new one. It is made on first use."""
        return Conversation(self if user is None else self.for_user(user), name, fields)

    def call(self, tool: str, /, **arguments: Any) -> dict[str, Any]:
        """Call any tool by its name, and get its result as plain JSON."""
        call = calls.Call(tool, arguments, self.retries)
        while True:
            try:
                return calls.result_of(self._post(call))
            except Unavailable as error:
                time.sleep(call.wait_after(error))

    def paginate(
        self,
        tool: Callable[Arguments, Page[Item]],
        /,
        *_: Arguments.args,
        **arguments: Arguments.kwargs,
    ) -> Iterator[Item]:
        """Every item of a list, fetched as it is needed. `limit` is the size of a page."""
        fetch: Callable[..., Page[Item]] = tool
        following: dict[str, Any] | None = calls.first_page(tool.__name__, arguments)
        while following is not None:
            page = fetch(**following)
            yield from page.listed()
            following = calls.next_page(tool.__name__, following, page)

    def close(self) -> None:
        self.http.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *failure: object) -> None:
        self.close()

    def _post(self, call: calls.Call) -> httpx2.Response:
        try:
            return self.http.post(call.path, content=call.body, headers=self._headers)
        except httpx2.RequestError as error:
            raise calls.unreachable(self.url, error) from error

    def _run(self, model: type[calls.R], tool: str, given: dict[str, Any]) -> calls.R:
        return calls.parsed(model, self.call(tool, **_arguments(given)))


class AsyncClient(_Connection[httpx2.AsyncClient], AsyncTools):
    """As `Client`, for one event loop."""

    _http_type = httpx2.AsyncClient

    def conversation(
        self, name: str | UUID | None = None, *, user: str | None = None, **fields: Any
    ) -> AsyncConversation:
        return AsyncConversation(self if user is None else self.for_user(user), name, fields)

    async def call(self, tool: str, /, **arguments: Any) -> dict[str, Any]:
        call = calls.Call(tool, arguments, self.retries)
        while True:
            try:
                return calls.result_of(await self._post(call))
            except Unavailable as error:
                await anyio.sleep(call.wait_after(error))

    async def paginate(
        self,
        tool: Callable[Arguments, Awaitable[Page[Item]]],
        /,
        *_: Arguments.args,
        **arguments: Arguments.kwargs,
    ) -> AsyncIterator[Item]:
        fetch: Callable[..., Awaitable[Page[Item]]] = tool
        following: dict[str, Any] | None = calls.first_page(tool.__name__, arguments)
        while following is not None:
            page = await fetch(**following)
            for item in page.listed():
                yield item
            following = calls.next_page(tool.__name__, following, page)

    async def close(self) -> None:
        await self.http.aclose()

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *failure: object) -> None:
        await self.close()

    async def _post(self, call: calls.Call) -> httpx2.Response:
        try:
            return await self.http.post(call.path, content=call.body, headers=self._headers)
        except httpx2.RequestError as error:
            raise calls.unreachable(self.url, error) from error

    async def _run(self, model: type[calls.R], tool: str, given: dict[str, Any]) -> calls.R:
        return calls.parsed(model, await self.call(tool, **_arguments(given)))


def _arguments(given: dict[str, Any]) -> dict[str, Any]:
    """From a generated method's locals."""
    named = {name: value for name, value in given.items() if name not in ("self", "more")}
    return named | dict(given.get("more", {}))
