"""`context_broker.open`: a client of a data directory's broker, which starts when it is needed."""

from contextlib import AsyncExitStack, ExitStack
from os import PathLike, environ
from pathlib import Path
from typing import Any, TypeVar

import anyio.to_thread
import httpx2

from context_broker.cli import presence
from context_broker.cli.hooks.connection import without_a_key
from context_broker.cli.on_demand import OnDemand
from context_broker.cli.remote import data_directory
from context_broker.core.errors import BrokerError
from context_broker_client import AsyncClient, Client, Unavailable

Either = TypeVar("Either", Client, AsyncClient)


class open:  # noqa: N801
    """`with` gives a `Client`, and `async with` an `AsyncClient`. `options` are theirs.

    The broker stops `linger` seconds after the last program that uses it has left.
    """

    def __init__(
        self,
        data_dir: str | PathLike[str] | None = None,
        *,
        config: str | PathLike[str] | None = None,
        linger: float = 5,
        **options: Any,
    ) -> None:
        directory = data_directory(Path(data_dir) if data_dir else None)
        settings = Path(config).expanduser().resolve() if config else None
        # In an app's environment, DATABASE_URL is the app's own database.
        environment = {name: value for name, value in environ.items() if name != "DATABASE_URL"}
        self._broker, self._options = OnDemand(directory, settings, linger, environment), options
        self._stack, self._async_stack = ExitStack(), AsyncExitStack()

    def __enter__(self) -> Client:
        client = self._stack.enter_context(self._attend(Client))
        client.http.event_hooks["request"].append(self._address)
        return client

    def __exit__(self, *failure: object) -> None:
        self._stack.close()

    async def __aenter__(self) -> AsyncClient:
        client = await anyio.to_thread.run_sync(self._attend, AsyncClient)
        client.http.event_hooks["request"].append(
            lambda request: anyio.to_thread.run_sync(self._address, request)
        )
        return await self._async_stack.enter_async_context(client)

    async def __aexit__(self, *failure: object) -> None:
        with self._stack:
            await self._async_stack.aclose()

    def _attend(self, kind: type[Either]) -> Either:
        with ExitStack() as stack:
            try:
                stack.enter_context(presence.attending(self._broker.data_dir))
            except OSError as error:
                raise Unavailable(
                    f"Cannot use {self._broker.data_dir}: {error.strerror}."
                ) from None
            stack.callback(self._broker.recover)
            client = kind(self._url(), **self._options)
            self._stack.push(stack.pop_all())
        return client

    def _address(self, request: httpx2.Request) -> None:
        """Looked up for each request, so a broker that was killed is started again."""
        url, headers = without_a_key(self._url(), str(self._broker.data_dir))
        request.url = httpx2.URL(url).copy_with(raw_path=request.url.raw_path)
        request.headers.update(headers | {"Host": request.url.netloc.decode()})

    def _url(self) -> str:
        try:
            return self._broker.url()
        except BrokerError as error:
            raise Unavailable(error.message) from None
