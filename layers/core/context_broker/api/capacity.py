"""Bounding the memory that large requests take, by letting only so many bytes in at once."""

from collections.abc import Callable

import anyio
from starlette.datastructures import Headers
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from context_broker.core import limits
from context_broker.core.errors import InvalidInput, Unavailable

# A body up to this size never waits. The server's threads are what bounds those.
SMALL_BYTES = 1_000_000
WAIT_SECONDS = 30
# Of the process's memory. A request takes up to eight times its body.
BODIES_SHARE = 1 / 32


class Busy(Unavailable):
    """The broker is working on too many large requests. Try again shortly."""


class Capacity:
    """A large body waits, unread, until there is room, which it holds until its reply ends."""

    def __init__(self, app: ASGIApp, memory: Callable[[], int]) -> None:
        self._app, self._memory, self._held = app, memory, 0
        self._changed = anyio.Event()
        # Those that wait take turns, so that the largest are not passed over for good.
        self._turn = anyio.Lock()

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        declared = Headers(scope=scope).get("content-length", "")
        size, held, is_read = int(declared) if declared.isdecimal() else 0, 0, False

        async def when_there_is_room() -> Message:
            nonlocal size, held, is_read
            if size > SMALL_BYTES and not (held or is_read):
                held = await self._take(size if declared else limits.BODY_BYTES)
            with anyio.move_on_after(WAIT_SECONDS if held and not is_read else None):
                message = await receive()
                size += 0 if declared else len(message.get("body", b""))
                is_read = not message.get("more_body")
                return message
            raise InvalidInput("The body stopped arriving.")

        try:
            await self._app(scope, when_there_is_room, send)
        finally:
            if held:
                self._held -= held
                self._changed.set()

    async def _take(self, size: int) -> int:
        with anyio.move_on_after(WAIT_SECONDS):
            async with self._turn:
                while self._held and self._held + size > self._memory() * BODIES_SHARE:
                    self._changed = anyio.Event()
                    await self._changed.wait()
                self._held += size
                return size
        raise Busy
