"""Reading a request's body, and turning a result or a failure into a response."""

import re
from typing import Any
from uuid import uuid4

import orjson
from fastapi import FastAPI, Request, Response
from starlette.requests import ClientDisconnect

from context_broker.core import limits
from context_broker.core.errors import BrokerError, InvalidInput, TooLarge, Unavailable

RETRY_AFTER_SECONDS = 5
_CORRELATION_ID = re.compile(r"[\w.:-]{1,128}", re.ASCII)


def json_reply(body: bytes | Any, status: int = 200) -> Response:
    content = body if isinstance(body, bytes) else orjson.dumps(body)
    return Response(content, status, media_type="application/json")


def retry_after(error: BrokerError) -> int | None:
    """The seconds to wait, if the failure is worth retrying."""
    return (error.retry_after or RETRY_AFTER_SECONDS) if isinstance(error, Unavailable) else None


def wording(error: BrokerError) -> str:
    """A model reads only this, over any transport, so it has what Retry-After would say."""
    if (seconds := retry_after(error)) is None:
        return error.message
    return f"{error.message.removesuffix(' Try again shortly.')} Retry in {seconds} s."


def error_reply(error: BrokerError) -> Response:
    reply = json_reply({"error": {"type": error.type, "message": wording(error)}}, error.status)
    if seconds := retry_after(error):
        reply.headers["Retry-After"] = str(seconds)
    if error.challenge:
        reply.headers["WWW-Authenticate"] = error.challenge
    return reply


def usable_correlation_id(given: str) -> str | None:
    return given if _CORRELATION_ID.fullmatch(given) else None


def correlation_id_of(request: Request) -> str:
    given = (request.headers.get(name, "") for name in ("x-correlation-id", "mcp-session-id"))
    return next(filter(usable_correlation_id, given), None) or uuid4().hex


async def read_body(request: Request, limit: int = limits.BODY_BYTES) -> bytes:
    too_large = TooLarge(f"The body is over {limit:,} bytes. Send smaller batches.")
    declared = request.headers.get("content-length", "")
    if declared.isdecimal() and int(declared) > limit:
        raise too_large
    body = bytearray()
    try:
        async for chunk in request.stream():
            body += chunk
            if len(body) > limit:
                raise too_large
    except ClientDisconnect:
        raise InvalidInput("The connection closed before the whole body arrived.") from None
    return bytes(body)


def new_app(**options: Any) -> FastAPI:
    """/openapi.json comes from the tools' definitions, and not from FastAPI."""
    telemetry: Any = {"tracing": False, "metrics": False, "logs": False, "auto_configure": False}
    return FastAPI(openapi_url=None, redirect_slashes=False, telemetry=telemetry, **options)
