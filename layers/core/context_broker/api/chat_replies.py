"""A chat route's reply: whole, as server-sent events, or as an error in its protocol's shape."""

import asyncio
from collections.abc import AsyncIterator, Generator
from contextlib import asynccontextmanager, closing

import anyio
import orjson
from fastapi import Response
from starlette.types import Receive, Scope, Send

from context_broker.api.chat_requests import Call
from context_broker.api.replies import error_reply
from context_broker.chat.completions import Answer
from context_broker.chat.request import CHAT
from context_broker.core.errors import BrokerError, TooLarge, Unavailable, as_broker_error
from context_broker.core.text import Json, dump_json, parse_json
from context_broker.models.port import OVERFLOW, Comment, Hangup, Relayed
from context_broker.protocols.base import Protocol

# How the last event of a stream that broke begins, in any protocol.
ERROR_EVENTS = (b'data: {"error":', b"event: error\n", b"event: response.failed\n")
# Clients compact their history when they meet one of these phrases, or the code beside them.
TOO_LONG = "prompt is too long: it exceeds the context window. {} Compact the conversation."
_TYPES = {401: "authentication_error", 403: "permission_error", 429: "rate_limit_error"}


class Stopping(Unavailable):
    """The broker is stopping. Try again shortly."""


@asynccontextmanager
async def watching(scope: Scope, receive: Receive, hangup: Hangup) -> AsyncIterator[None]:
    """Ends the call to the provider if the client leaves, or the server has to stop."""

    async def for_the_client() -> None:
        while (await receive())["type"] != "http.disconnect":
            pass
        hangup.set()

    async def for_the_server(stopping: asyncio.Event) -> None:
        await stopping.wait()
        hangup.set(Stopping())

    async with anyio.create_task_group() as tasks:
        tasks.start_soon(for_the_client)
        if stopping := getattr(scope["app"].state, "stopping", None):
            tasks.start_soon(for_the_server, stopping)
        yield
        tasks.cancel_scope.cancel()


class EventStream(Response):
    """Waits for the first part, so that a provider's refusal can still set the status."""

    media_type = "text/event-stream"

    def __init__(self, answer: Answer, call: Call, threads: anyio.CapacityLimiter) -> None:
        self._events, self._hangup, self._threads = _events(answer, call), call.hangup, threads
        self._first = next(self._events)
        unbuffered = {"cache-control": "no-cache", "x-accel-buffering": "no"}
        super().__init__(headers=answer.headers() | unbuffered)
        del self.headers["content-length"]

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        try:
            async with watching(scope, receive, self._hangup):
                head = {"type": "http.response.start", "status": 200, "headers": self.raw_headers}
                await send(head)
                event = self._first
                while event:
                    await send({"type": "http.response.body", "body": event, "more_body": True})
                    event = await anyio.to_thread.run_sync(self._next, limiter=self._threads)
                await send({"type": "http.response.body", "body": b""})
        finally:
            with anyio.CancelScope(shield=True):
                await anyio.to_thread.run_sync(self._events.close, limiter=self._threads)

    def _next(self) -> bytes:
        return next(self._events, b"")


def _events(answer: Answer, call: Call) -> Generator[bytes, None, None]:
    """The reply is stored before its last event, so that a client's next request finds it."""

    def event(part: Json) -> bytes:
        if isinstance(part, Comment):
            return f":{part['text']}\n\n".encode()
        name = "" if call.protocol is CHAT else str(part.get("type") or "")
        label = f"event: {name}\n" if name.isascii() and name.isprintable() and name else ""
        return b"%bdata: %b\n\n" % (label.encode(), dump_json(part))

    has_begun = False
    with closing(answer.parts):
        try:
            for part in answer.parts:
                has_begun = True
                yield event(part)
            last = b"data: [DONE]\n\n" if call.protocol is CHAT else b""
        except Exception as error:
            as_sent = error.as_sent if isinstance(error, Relayed) else None
            if as_sent and as_sent.status == 200 and as_sent.body.startswith(b"{"):
                last = event(parse_json(as_sent.body))
            elif has_begun:
                told = _told(as_broker_error(error, call.caller.correlation_id), call.protocol)
                last = event(answer.failure(told))
            else:
                raise
    yield last


def failure(error: BrokerError, protocol: Protocol) -> Response:
    """A provider's as it was sent, and ours with the headers that it has over REST."""
    if isinstance(error, Relayed) and (sent := error.as_sent):
        return Response(sent.body, sent.status, sent.headers)
    if isinstance(error, TooLarge):
        cause = error.message.partition(". ")[0].removesuffix(".")
        error = Relayed(TOO_LONG.format(f"{cause}."), 400, code=OVERFLOW)
    headers = {k: v for k, v in error_reply(error).headers.items() if k != "content-length"}
    if isinstance(error, Relayed) and error.wait:
        headers["Retry-After"] = error.wait
    return Response(dump_json(_told(error, protocol)), error.status, headers)


def _told(error: BrokerError, protocol: Protocol) -> Json:
    """With the protocol's own `type`, and ours as the `code`."""
    other = "server_error" if error.status >= 500 else "invalid_request_error"
    fields = orjson.loads(error_reply(error).body)["error"]
    fields |= {"type": _TYPES.get(error.status, other), "param": None, "code": error.type}
    if isinstance(error, Relayed):
        fields |= {"param": error.param, "code": error.code or error.type}
        fields |= {"type": error.kind} if error.kind else {}
    return protocol.error(error.status, fields)
