"""Answering API Gateway's event with one whole response, from an ASGI app under Mangum."""

from collections.abc import Callable
from typing import Any

import orjson

from context_broker.api.replies import error_reply, usable_correlation_id
from context_broker.backends.aws.tool_functions import PAYLOAD_BYTES, reply_too_large
from context_broker.core.errors import as_broker_error


def respond(run: Callable[[], dict[str, Any]], correlation_id: str) -> dict[str, Any]:
    """A failure is a response too. Raised, the gateway would put its own 503 in its place."""
    try:
        response = run()
        if len(orjson.dumps(response)) > PAYLOAD_BYTES:
            raise reply_too_large()
        return response
    except Exception as error:
        reply = error_reply(as_broker_error(error, correlation_id))
        return {
            "statusCode": reply.status_code,
            "headers": dict(reply.headers) | {"x-correlation-id": correlation_id},
            "body": bytes(reply.body).decode(),
        }


def settle_correlation_id(event: dict[str, Any], fallback: str) -> str:
    """The client's own, or else the gateway's request id, which its access log also has."""
    name = "x-correlation-id"
    sent = next((v for k, v in (event.get("headers") or {}).items() if k.lower() == name), "")
    chosen = usable_correlation_id(sent) or event["requestContext"].get("requestId", fallback)
    for field, value in (("headers", chosen), ("multiValueHeaders", [chosen])):
        if given := event.get(field):
            event[field] = {k: v for k, v in given.items() if k.lower() != name} | {name: value}
    return str(chosen)
