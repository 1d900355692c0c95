"""The routes of the chat protocols: headers, errors in each one's shape, and server-sent events."""

import time
from collections.abc import Callable, Generator
from contextlib import closing
from dataclasses import dataclass, replace
from functools import cached_property, partial
from typing import Any

import anyio
import orjson
from starlette.datastructures import Headers
from starlette.requests import Request
from starlette.responses import Response
from starlette.routing import Route
from starlette.types import Receive, Scope, Send

from context_broker.access import rates
from context_broker.api import conversations_api as stored
from context_broker.api import passed_on
from context_broker.api.gate import Gate
from context_broker.api.replies import correlation_id_of, error_reply, read_body
from context_broker.api.settings import ApiSettings
from context_broker.chat import completions
from context_broker.chat.housekeeping import asks_for_summary
from context_broker.chat.request import CHAT, ChatRequest
from context_broker.core import limits
from context_broker.core.caller import OPERATOR, Caller, narrow
from context_broker.core.errors import BrokerError, InvalidInput, NotFound, as_broker_error
from context_broker.core.services import Services
from context_broker.core.text import Json, clean, dump_json, parse_json
from context_broker.imperator import completions as imperator
from context_broker.models.port import Hangup, Relayed
from context_broker.protocols import PROTOCOLS
from context_broker.protocols.base import Protocol

MEMORY = "/memory/v1"
# Each waits for a provider in a thread. They have their own, so that tools never queue behind them.
CHATS_AT_ONCE = 256
# How the last event of a stream that broke begins, in any protocol.
ERROR_EVENTS = (b'data: {"error":', b"event: error\n")
_TYPES = {401: "authentication_error", 403: "permission_error", 429: "rate_limit_error"}
_FOR_THE_PROVIDER = ("anthropic-", "openai-beta", "x-openai-", "x-codex-")
_EVERY_METHOD = ["GET", "POST", "PUT", "PATCH", "DELETE"]

Events = Generator[bytes, None, None]
Outcome = tuple[Response, Events | None]


@dataclass(frozen=True, slots=True)
class _Call:
    request: Request
    body: bytes
    # Not yet counted, since a chat's body may name its user.
    caller: Caller
    protocol: Protocol
    hangup: Hangup
    received: float

    @property
    def json(self) -> Json:
        if not isinstance(body := parse_json(self.body or b"{}"), dict):
            raise InvalidInput("The body must be a JSON object.")
        return body

    @property
    def path(self) -> list[str]:
        return [clean(value) for value in self.request.path_params.values()]

    @property
    def for_the_provider(self) -> dict[str, str]:
        headers = self.request.headers
        names = (name for name in headers if name.startswith(_FOR_THE_PROVIDER))
        return {name: ",".join(headers.getlist(name)) for name in names}


class ChatRoutes:
    """`listing_gate` admits the requests that store nothing."""

    def __init__(self, services: Services, gate: Gate, listing_gate: Gate | None = None) -> None:
        self._services = services
        self._gate, self._listing_gate = gate, listing_gate or gate

    @cached_property
    def threads(self) -> anyio.CapacityLimiter:
        return anyio.CapacityLimiter(CHATS_AT_ONCE)

    def routes(self) -> list[Route]:
        services, messages = self._services, PROTOCOLS["messages"]

        def chat(path: str, protocol: Protocol) -> Route:
            begin = partial(self._chat, is_transparent=path.startswith(MEMORY))
            return Route(path, _Endpoint(self, self._gate, begin, protocol), methods=["POST"])

        def plain(
            route: str, work: Callable[[_Call], Json], protocol: Protocol | None = CHAT
        ) -> Route:
            method, path = route.split()
            gate = self._listing_gate if method == "GET" else self._gate
            endpoint = _Endpoint(self, gate, partial(self._plain, work), protocol)
            return Route(path, endpoint, methods=_EVERY_METHOD if method == "*" else [method])

        def passing(path: str, protocol: Protocol) -> Route:
            def work(call: _Call) -> Json:
                sent = protocol.upstream, path, call.json, call.for_the_provider
                return passed_on.passed_through(services, call.caller, *sent)

            return plain(f"POST {MEMORY}/{path}", work, protocol)

        def of(call: _Call) -> stored.Conversations:
            return stored.Conversations(services, call.caller)

        one, response = f"{MEMORY}/conversations/{{id}}", f"{MEMORY}/responses/{{id}}"
        return [
            chat("/v1/chat/completions", CHAT),
            plain("GET /v1/models", self._own_models),
            plain("GET /v1/models/{name:path}", self._own_models),
            *(chat(f"{MEMORY}/{each.path}", each) for each in PROTOCOLS.values()),
            plain(f"GET {MEMORY}/models", self._providers_models, None),
            plain(f"GET {MEMORY}/models/{{name:path}}", self._providers_models, None),
            passing("embeddings", CHAT),
            passing("messages/count_tokens", messages),
            plain(f"GET {response}", lambda c: stored.get_response(services, c.caller, *c.path)),
            plain(
                f"DELETE {response}", lambda c: stored.delete_response(services, c.caller, *c.path)
            ),
            plain(f"POST {MEMORY}/conversations", lambda c: of(c).create(c.json)),
            plain(f"GET {one}", lambda c: of(c).get(*c.path)),
            plain(f"POST {one}", lambda c: of(c).update(c.path[0], c.json)),
            plain(f"DELETE {one}", lambda c: of(c).delete(*c.path)),
            plain(f"POST {one}/items", lambda c: of(c).add_items(c.path[0], c.json)),
            plain(
                f"GET {one}/items", lambda c: of(c).list_items(c.path[0], c.request.query_params)
            ),
            plain(f"GET {one}/items/{{item}}", lambda c: of(c).get_item(*c.path)),
            plain(f"DELETE {one}/items/{{item}}", lambda c: of(c).delete_item(*c.path)),
            plain("* /memory/{rest:path}", _no_such_route, None),
        ]

    def _plain(self, work: Callable[[_Call], Json], call: _Call) -> Outcome:
        rates.count(self._services, call.caller)
        return Response(dump_json(work(call)), media_type="application/json"), None

    def _own_models(self, call: _Call) -> Json:
        listing = passed_on.model_list(self._services)
        if not call.path:
            return listing
        for model in listing["data"]:
            if [model["id"]] == call.path:
                return dict(model)
        raise NotFound("model: it was not found. /v1/models lists the models.")

    def _providers_models(self, call: _Call) -> Json:
        asked = next(iter(call.path), None), call.request.query_params, call.for_the_provider
        return passed_on.models(self._services, call.caller, call.protocol.upstream, *asked)

    def _chat(self, call: _Call, *, is_transparent: bool) -> Outcome:
        """Waits for the first part, so that a provider's refusal can still set the status."""
        caller = call.caller
        try:
            request = self._with_headers(ChatRequest.of(parse_json(call.body), call.protocol), call)
            caller = replace(caller, user=narrow("user", caller.user, request.user))
        finally:
            rates.count(self._services, caller)
        request = replace(request, is_transparent=is_transparent, received=call.received)
        if not (is_transparent or request.turns):
            raise InvalidInput("messages: send at least one message besides the system prompt.")
        is_proxied = is_transparent or request.model.startswith(completions.PROXY_PREFIX)
        answerer = completions.answer if is_proxied else imperator.answer
        answer = answerer(self._services, caller, request, call.hangup)
        if not request.streams:
            [whole] = answer.parts
            return Response(dump_json(whole), 200, answer.headers(), "application/json"), None
        events = _events(next(answer.parts), answer, call)
        headers = answer.headers() | {"Cache-Control": "no-cache", "X-Accel-Buffering": "no"}
        return Response(next(events), 200, headers, "text/event-stream"), events

    def _with_headers(self, request: ChatRequest, call: _Call) -> ChatRequest:
        headers = call.request.headers

        def given(name: str) -> str | None:
            if len(value := headers.get(name, "")) > limits.NAME_CHARS:
                raise InvalidInput(f"{name}: send at most {limits.NAME_CHARS} characters.")
            return value or None

        named = given("X-Conversation-Id") or request.conversation
        # Apps share a `prompt_cache_key`, so that is no conversation's id.
        of_a_ui = map(given, ApiSettings.of(self._services).http.conversation_headers)
        chat_id, session = next(filter(None, of_a_ui), None), given("x-claude-code-session-id")
        sub_agent = given("x-claude-code-agent-id")
        thread = (f"{session} {sub_agent}" if session and sub_agent else session) or given(
            "thread-id"
        )
        # Claude Code says which requests are no turn of its user's, such as for a suggestion.
        kind = headers.get("x-claude-code-request-class")
        is_compacting = kind == "compaction" or asks_for_summary(request.turns)
        return replace(
            request,
            conversation=named or chat_id or thread,
            window=given("X-Context-Window-Id") or request.window,
            client=None if named else "ui" if chat_id else "agent" if thread else None,
            names_sub_agents=session is not None,
            is_sub_agent=bool(sub_agent or is_compacting or "x-openai-subagent" in headers),
            stores=kind != "auxiliary"
            and headers.get("X-No-Store", "false").lower() in ("false", "0", "no"),
            headers=call.for_the_provider,
        )


@dataclass(frozen=True, slots=True)
class _Endpoint:
    """An ASGI app, since it must watch the connection while it works."""

    routes: ChatRoutes
    gate: Gate
    begin: Callable[[_Call], Outcome]
    # None for a route that both makers' clients use.
    protocol: Protocol | None

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        request, hangup, received = Request(scope, receive), Hangup(), time.monotonic()
        correlation_id, events = correlation_id_of(request), None
        protocol = self.protocol or _of_client(request.headers)

        async def watch() -> None:
            while (await receive())["type"] != "http.disconnect":
                pass
            hangup.set()

        def begin(body: bytes) -> Outcome:
            caller = self.gate.admit(
                request.headers,
                keyless_role=OPERATOR,
                correlation_id=correlation_id,
                placeholder_keys=True,
                counted=False,
            )
            return self.begin(_Call(request, body, caller, protocol, hangup, received))

        async with anyio.create_task_group() as tasks:
            try:
                body = await read_body(request)
                tasks.start_soon(watch)
                reply, events = await self._in_thread(begin, body)
            except Exception as error:
                reply = failure(as_broker_error(error, correlation_id), protocol)
            reply.headers["X-Correlation-Id"] = correlation_id
            await (self._stream(reply, events, send) if events else reply(scope, receive, send))
            tasks.cancel_scope.cancel()

    async def _stream(self, head: Response, events: Events, send: Send) -> None:
        del head.headers["content-length"]
        try:
            await send({"type": "http.response.start", "status": 200, "headers": head.raw_headers})
            event = bytes(head.body)
            while event:
                await send({"type": "http.response.body", "body": event, "more_body": True})
                event = await self._in_thread(next, events, b"")
            await send({"type": "http.response.body", "body": b""})
        finally:
            with anyio.CancelScope(shield=True):
                await self._in_thread(events.close)

    async def _in_thread(self, work: Callable[..., Any], *arguments: Any) -> Any:
        return await anyio.to_thread.run_sync(work, *arguments, limiter=self.routes.threads)


def _of_client(headers: Headers) -> Protocol:
    return PROTOCOLS["messages"] if "anthropic-version" in headers else CHAT


def _no_such_route(call: _Call) -> Json:
    raise NotFound(
        "The proxy has no such route. OpenAI's clients take /memory/v1 as their base URL, and "
        "Anthropic's take /memory. /openapi.json lists the routes."
    )


def _events(first: Json, answer: completions.Answer, call: _Call) -> Events:
    """The reply is stored before its last event, so that a client's next request finds it."""

    def event(part: Json) -> bytes:
        name = "" if call.protocol is CHAT else str(part.get("type") or "")
        label = f"event: {name}\n" if name.isascii() and name.isprintable() and name else ""
        return b"%bdata: %b\n\n" % (label.encode(), dump_json(part))

    with closing(answer.parts):
        try:
            yield event(first)
            yield from map(event, answer.parts)
            last = b"data: [DONE]\n\n" * (call.protocol is CHAT)
        except Exception as error:
            told = _told(as_broker_error(error, call.caller.correlation_id), call.protocol)
            last = event(answer.failure(told))
    yield last


def failure(error: BrokerError, protocol: Protocol) -> Response:
    """With the headers that it has over REST."""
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
