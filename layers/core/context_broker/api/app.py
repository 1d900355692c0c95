"""The routes, the same on one machine and on AWS. Each imports what only it needs."""

from collections.abc import Callable, Coroutine
from dataclasses import dataclass
from functools import cache, partial
from typing import Annotated, Any

import orjson
from anyio import CapacityLimiter, to_thread
from fastapi import APIRouter, Depends, FastAPI, Request, Response
from fastapi.routing import APIRoute
from starlette.exceptions import HTTPException
from starlette.types import Receive, Scope, Send

from context_broker.access import rates
from context_broker.access.calls import ToolRunner, require_tool
from context_broker.api import inspector, protected_resource
from context_broker.api.gate import Gate
from context_broker.api.mcp import Dispatcher, requests_in, tools_in, unavailable
from context_broker.api.replies import (
    RETRY_AFTER_SECONDS,
    correlation_id_of,
    error_reply,
    json_reply,
    new_app,
    read_body,
)
from context_broker.api.settings import ApiSettings
from context_broker.core.caller import OPERATOR, Caller
from context_broker.core.errors import Unavailable, as_broker_error
from context_broker.core.services import Services
from context_broker.core.text import parse_json

PROMETHEUS_TEXT = "text/plain; version=0.0.4; charset=utf-8"
# Its own, so that a broker that is only busy is never taken for one that has stopped.
HEALTH_THREADS = 4


class _Route(APIRoute):
    """Gives each reply its correlation id, and any failure the documented form.

    After an exception handler, the server would still log the message, which may be a user's.
    """

    def get_route_handler(self) -> Callable[[Request], Coroutine[Any, Any, Response]]:
        handle = super().get_route_handler()

        async def correlated(request: Request) -> Response:
            request.state.correlation_id = correlation_id = correlation_id_of(request)
            try:
                reply = await handle(request)
            except HTTPException:
                raise
            except Exception as error:
                reply = error_reply(as_broker_error(error, correlation_id))
            reply.headers["X-Correlation-Id"] = correlation_id
            return reply

        return correlated


@dataclass(frozen=True, slots=True)
class _Call:
    body: bytes
    # Left to the route, since as a dependency it would cost a second trip to a thread.
    admit: Callable[..., Caller]


def create_app(services: Services, gate: Gate, run_tool: ToolRunner) -> FastAPI:
    app = new_app(exception_handlers={HTTPException: _no_such_route})
    app.router.route_class = _Route
    get = partial(app.api_route, methods=["GET", "HEAD"])
    health_threads = CapacityLimiter(HEALTH_THREADS)

    async def receive_call(request: Request) -> _Call:
        id_, path = request.state.correlation_id, request.scope["path"]
        admit = partial(gate.admit, request.headers, correlation_id=id_, path=path)
        return _Call(await read_body(request), admit)

    received = Depends(receive_call)

    @app.post("/v1/tools/{name}")
    def call_tool(name: str, call: Annotated[_Call, received]) -> Response:
        caller = call.admit(keyless_role=OPERATOR)
        arguments = parse_json(call.body) if call.body else {}
        require_tool(services, name, arguments, caller)
        return json_reply(run_tool(name, arguments, caller))

    @app.post(protected_resource.OAUTH_MCP_PATH)
    @app.post("/mcp/")
    @app.post("/mcp")
    def mcp(request: Request, call: Annotated[_Call, received]) -> Response:
        try:
            caller = call.admit(keyless_role="agent", counted=False)
            rates.count(services, caller, requests_in(call.body))
        except Unavailable as error:
            return _reply(*unavailable(error, call.body, request.headers))
        listed = tools_in(services.catalog, ",".join(request.query_params.getlist("toolsets")))
        dispatcher = Dispatcher(services, run_tool, caller, listed, request.headers)
        return _reply(*dispatcher.dispatch(call.body))

    @get("/metrics")
    def metrics(call: Annotated[_Call, received]) -> Response:
        result = run_tool("metrics_get", {}, call.admit(keyless_role=OPERATOR))
        return Response(orjson.loads(result)["metrics"], media_type=PROMETHEUS_TEXT)

    @get("/v1/whoami")
    def identify(call: Annotated[_Call, received]) -> Response:
        from context_broker.monitoring import whoami

        identity = whoami.identity_of(services, call.admit(keyless_role=OPERATOR))
        reply = json_reply(identity.model_dump())
        reply.headers["Cache-Control"] = "no-store"
        return reply

    @get("/health")
    async def check_health() -> Response:
        from context_broker.monitoring import health

        report = await to_thread.run_sync(health.check, services, limiter=health_threads)
        return _reply(503 if report.status == "unhealthy" else 200, report.model_dump())

    @get(protected_resource.METADATA_PATH + "/{resource:path}")
    @get(protected_resource.METADATA_PATH)
    def where_to_sign_in() -> Response:
        reply = json_reply(protected_resource.metadata(ApiSettings.of(services).sign_in))
        reply.headers["Access-Control-Allow-Origin"] = "*"
        return reply

    @cache
    def document() -> bytes:
        from context_broker.api import openapi

        return orjson.dumps(openapi.document(services.catalog))

    @get("/openapi.json")
    def describe() -> Response:
        return json_reply(document())

    get("/")(inspector.serve)
    get("/inspector/{name}")(inspector.serve)

    @cache
    def chat_router() -> APIRouter:
        from context_broker.api.chat import ChatRoutes

        return APIRouter(routes=[*ChatRoutes(services, gate).routes()], redirect_slashes=False)

    async def any_other_path(scope: Scope, receive: Receive, send: Send) -> None:
        await chat_router()(scope, receive, send)

    app.router.default = any_other_path
    return app


def _reply(status: int, body: object) -> Response:
    reply = Response(status_code=status) if body is None else json_reply(body, status)
    match body:
        case {"error": {"data": {"retry_after": seconds}}}:
            reply.headers["Retry-After"] = str(seconds)
        case _ if status == 503:
            reply.headers["Retry-After"] = str(RETRY_AFTER_SECONDS)
    return reply


async def _no_such_route(request: Request, error: HTTPException) -> Response:
    allowed = (error.headers or {}).get("Allow")
    body = {
        "type": "method_not_allowed" if allowed else "not_found",
        "message": f"Use {allowed} here." if allowed else "No such route. See /openapi.json.",
    }
    reply = json_reply({"error": body}, error.status_code)
    reply.headers.update(error.headers or {})
    return reply
