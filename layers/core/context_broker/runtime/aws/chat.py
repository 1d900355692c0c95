"""The chat function: the chat protocols' routes as an ASGI app, streamed or buffered."""

from collections.abc import Callable
from contextlib import ExitStack, suppress
from dataclasses import dataclass, field
from functools import cached_property, partial
from typing import Any
from uuid import uuid4

import orjson
from fastapi import FastAPI
from mangum import Mangum
from starlette.datastructures import Headers, MutableHeaders
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from context_broker.api.chat import ChatRoutes
from context_broker.api.chat_replies import ERROR_EVENTS
from context_broker.api.gate import Gate
from context_broker.api.replies import error_reply, new_app, usable_correlation_id
from context_broker.backends.aws import stores
from context_broker.chat import outage
from context_broker.core.caller import Caller
from context_broker.core.errors import as_broker_error
from context_broker.monitoring.providers import sharing_problems
from context_broker.runtime.aws import buffered, telemetry
from context_broker.runtime.aws.instance import Instance


class Chat:
    """An instance has one request at a time, so what blocks the event loop here delays no other."""

    def __init__(self, instance: Instance) -> None:
        self._instance = instance
        self._operator_key = stores.secret(instance.wiring.operator_secret or "")
        # What is left to do at the end of the request in hand.
        self._afterwards = ExitStack()

    @cached_property
    def _mangum(self) -> Mangum:
        return Mangum(self, lifespan="off")

    def handle(self, event: dict[str, Any], context: Any) -> dict[str, Any]:
        """Without response streaming, a stream's events are returned together at its end."""
        correlation_id = buffered.settle_correlation_id(event, context.aws_request_id)
        return buffered.respond(partial(self._mangum, event, context), correlation_id)

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        correlation_id = _settle_correlation_id(MutableHeaders(scope=scope))
        reply = _Reply(send)
        with self._instance.working("chat", correlation_id), self._afterwards:
            try:
                app: ASGIApp = self._app
            except Exception as error:
                app = refusal = error_reply(as_broker_error(error, correlation_id))
                refusal.headers["X-Correlation-Id"] = correlation_id
            await app(scope, receive, reply.send)
            telemetry.count_chat_request(reply.failure)
        await reply.end()

    @cached_property
    def _app(self) -> FastAPI:
        services = self._instance.services
        preparing = _PreparingGate(services, self._operator_key, then=self._prepare)
        routes = ChatRoutes(services, preparing, Gate(services, self._operator_key)).routes()
        return new_app(routes=routes)

    def _prepare(self) -> None:
        instance = self._instance
        with outage.tolerated(instance.services):
            self._afterwards.enter_context(sharing_problems(instance.checked_services))
        instance.note_work()
        # A long reply is stored after the sweep has stopped watching for the first note.
        self._afterwards.callback(instance.note_work)


@dataclass(frozen=True)
class _PreparingGate(Gate):
    """Prepares only for a caller with a key, so that a stranger cannot keep the sweep awake."""

    then: Callable[[], None] = field(kw_only=True)

    def admit(self, headers: Headers, **how: Any) -> Caller:
        caller = super().admit(headers, **how)
        self.then()
        return caller


class _Reply:
    """Passes a response on but for its end, upon which Lambda may freeze the instance for good."""

    def __init__(self, send: Send) -> None:
        self._send = send
        self._last: Message | None = None
        self.failure: str | None = None

    async def send(self, message: Message) -> None:
        if message["type"] == "http.response.start":
            if message["status"] >= 500:
                self.failure = f"status {message['status']}"
        elif not message.get("more_body"):
            self._last = message
            return
        elif message["body"].startswith(ERROR_EVENTS):
            self.failure = "the stream broke"
        await self._send(message)

    async def end(self) -> None:
        if self._last:
            await self._send(self._last)


def _settle_correlation_id(headers: MutableHeaders) -> str:
    """The client's own, or else the gateway's request id, which the Web Adapter passes on."""
    chosen = usable_correlation_id(headers.get("x-correlation-id", ""))
    with suppress(LookupError, TypeError, ValueError):
        chosen = chosen or usable_correlation_id(
            orjson.loads(headers["x-amzn-request-context"])["requestId"]
        )
    headers["x-correlation-id"] = chosen = chosen or uuid4().hex
    return chosen
