"""The routes of the chat protocols."""

import time
from collections.abc import Awaitable, Callable
from dataclasses import replace
from functools import cached_property, partial

import anyio
from fastapi import APIRouter, Request, Response
from starlette.routing import BaseRoute

from context_broker.access import rates
from context_broker.api import conversations_api as stored
from context_broker.api import passed_on
from context_broker.api.chat_replies import EventStream, failure, watching
from context_broker.api.chat_requests import Call
from context_broker.api.gate import Gate
from context_broker.api.replies import correlation_id_of, read_body
from context_broker.chat import completions, outage
from context_broker.chat.request import CHAT
from context_broker.chat.stored import continues_own
from context_broker.core import limits
from context_broker.core.caller import OPERATOR, Caller, narrow, person
from context_broker.core.errors import InvalidInput, NotFound, as_broker_error
from context_broker.core.services import Services
from context_broker.core.text import Json, dump_json
from context_broker.imperator import completions as imperator
from context_broker.models.port import Hangup
from context_broker.protocols import PROTOCOLS
from context_broker.protocols.base import Protocol

MEMORY = "/memory/v1"
# Each waits for a provider in a thread. They have their own, so that tools never queue behind them.
CHATS_AT_ONCE = 256
_METHODS = {"GET": ["GET", "HEAD"], "*": ["GET", "HEAD", "POST", "PUT", "PATCH", "DELETE"]}


class ChatRoutes:
    """`listing_gate` admits the requests that store nothing."""

    def __init__(self, services: Services, gate: Gate, listing_gate: Gate | None = None) -> None:
        self._services = services
        self._gate, self._listing_gate = gate, listing_gate or gate

    @cached_property
    def _threads(self) -> anyio.CapacityLimiter:
        return anyio.CapacityLimiter(CHATS_AT_ONCE)

    def routes(self) -> list[BaseRoute]:
        router, services = APIRouter(), self._services

        def chat(path: str, protocol: Protocol) -> None:
            begin = partial(self._chat, is_transparent=path.startswith(MEMORY))
            router.post(path)(self._endpoint(self._gate, begin, protocol))

        def plain(
            route: str, work: Callable[[Call], Json], protocol: Protocol | None = CHAT
        ) -> None:
            method, path = route.split()
            gate = self._listing_gate if method == "GET" else self._gate
            endpoint = self._endpoint(gate, partial(_plain, work), protocol)
            router.add_api_route(path, endpoint, methods=_METHODS.get(method, [method]))

        def of(call: Call) -> stored.Conversations:
            return stored.Conversations(services, call.caller)

        chat("/v1/chat/completions", CHAT)
        for protocol in PROTOCOLS.values():
            chat(f"{MEMORY}/{protocol.path}", protocol)
        for name in ("", "/{name:path}"):
            plain(f"GET /v1/models{name}", passed_on.own_models)
            plain(f"GET {MEMORY}/models{name}", passed_on.models, None)
        for path, protocol in (
            ("embeddings", CHAT),
            ("messages/count_tokens", PROTOCOLS["messages"]),
        ):
            plain(f"POST {MEMORY}/{path}", partial(passed_on.passed_through, path), protocol)
        one, response = f"{MEMORY}/conversations/{{id}}", f"{MEMORY}/responses/{{id}}"
        plain(f"GET {response}", lambda c: stored.get_response(services, c.caller, *c.path))
        plain(f"DELETE {response}", lambda c: stored.delete_response(services, c.caller, *c.path))
        plain(f"POST {MEMORY}/conversations", lambda c: of(c).create(c.json()))
        plain(f"GET {one}", lambda c: of(c).get(*c.path))
        plain(f"POST {one}", lambda c: of(c).update(c.path[0], c.json()))
        plain(f"DELETE {one}", lambda c: of(c).delete(*c.path))
        plain(f"POST {one}/items", lambda c: of(c).add_items(c.path[0], c.json()))
        plain(f"GET {one}/items", lambda c: of(c).list_items(c.path[0], c.request.query_params))
        plain(f"GET {one}/items/{{item}}", lambda c: of(c).get_item(*c.path))
        plain(f"DELETE {one}/items/{{item}}", lambda c: of(c).delete_item(*c.path))
        plain("* /memory/{rest:path}", _no_such_route, None)
        return router.routes

    def _endpoint(
        self, gate: Gate, work: Callable[[Call], Response], fixed: Protocol | None
    ) -> Callable[[Request], Awaitable[Response]]:
        """A route that both makers' clients use has no `fixed` protocol."""

        async def endpoint(request: Request) -> Response:
            hangup, received = Hangup(), time.monotonic()
            correlation_id = correlation_id_of(request)
            is_anthropics = "anthropic-version" in request.headers
            protocol = fixed or (PROTOCOLS["messages"] if is_anthropics else CHAT)

            def failed(error: Exception) -> Response:
                return failure(as_broker_error(error, correlation_id), protocol)

            def begin(body: bytearray) -> Response:
                try:
                    caller = gate.admit(
                        request.headers,
                        keyless_role=OPERATOR,
                        correlation_id=correlation_id,
                        path=request.scope["path"],
                        placeholder_keys=True,
                        counted=False,
                    )
                    services = outage.impatient(self._services)
                    return work(Call(services, request, body, caller, protocol, hangup, received))
                except Exception as error:
                    return failed(error)

            try:
                body = bytearray(await read_body(request, limits.CHAT_BODY_BYTES))
                async with watching(request.scope, request.receive, hangup):
                    reply = await anyio.to_thread.run_sync(begin, body, limiter=self._threads)
            except Exception as error:
                reply = failed(error)
            reply.headers["X-Correlation-Id"] = correlation_id
            return reply

        return endpoint

    def _chat(self, call: Call, *, is_transparent: bool) -> Response:
        caller = call.caller
        try:
            request = replace(call.chat_request(), is_transparent=is_transparent)
            named = replace(caller, user=narrow("user", caller.user, person("user", request.user)))
            caller = replace(caller, user=named.user or request.end_user)
        finally:
            _count(call.services, caller)
        if not (is_transparent or request.turns):
            raise InvalidInput("messages: send at least one message besides the system prompt.")
        if is_transparent or request.model.startswith(completions.PROXY_PREFIX):
            # OpenAI's clients cannot name a user when they make a conversation, so it has none.
            if named.user != caller.user and continues_own(call.services, named, request):
                caller = named
            answer = completions.answer(call.services, caller, request, call.hangup)
        else:
            answer = imperator.answer(self._services, caller, request, call.hangup)
        if request.streams:
            return EventStream(answer, call, self._threads)
        [whole] = answer.parts
        return Response(dump_json(whole), 200, answer.headers(), "application/json")


def _count(services: Services, caller: Caller) -> None:
    with outage.tolerated(services):
        rates.count(services, caller)


def _plain(work: Callable[[Call], Json], call: Call) -> Response:
    _count(call.services, call.caller)
    return Response(dump_json(work(call)), 200, call.reply_headers, "application/json")


def _no_such_route(call: Call) -> Json:
    raise NotFound(
        "The proxy has no such route. OpenAI's clients take /memory/v1 as their base URL, and "
        "Anthropic's take /memory. /openapi.json lists the routes."
    )
