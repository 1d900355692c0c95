"""MCP's revisions, and what each asks of a request's envelope and headers."""

import base64
from collections.abc import Mapping
from contextlib import suppress
from typing import Any

from context_broker.core.text import Json

# These open with `initialize`. Oldest first.
HANDSHAKE = ("2024-11-05", "2025-03-26", "2025-06-18", "2025-11-25")
# These carry their version in every request.
STATELESS = ("2026-07-28",)
SUPPORTED = (*STATELESS, *reversed(HANDSHAKE))
# In these an id is never null, so an error that answers no known request has none.
_ID_IS_OPTIONAL = ("2025-11-25", *STATELESS)

PARSE_ERROR = -32700
INVALID_REQUEST = -32600
METHOD_NOT_FOUND = -32601
INVALID_PARAMS = -32602
INTERNAL_ERROR = -32603
# Stateless revisions use INVALID_PARAMS in its place.
RESOURCE_NOT_FOUND = -32002
HEADER_MISMATCH = -32020
UNSUPPORTED_VERSION = -32022

_VERSION = "io.modelcontextprotocol/protocolVersion"
_CAPABILITIES = "io.modelcontextprotocol/clientCapabilities"
# The parameter that the Mcp-Name header repeats.
_NAMED_BY = {"tools/call": "name", "resources/read": "uri"}


class RpcError(Exception):
    def __init__(self, code: int, message: str, *, status: int = 400, data: object = None) -> None:
        super().__init__(message)
        self.status = status
        self.body = {"code": code, "message": message} | ({"data": data} if data else {})


def is_stateless(method: str, params: Mapping[str, Any], headers: Mapping[str, str]) -> bool:
    """Whether the request is of a stateless revision. Raises if it breaks its revision's rules."""
    header = headers.get("mcp-protocol-version")
    meta = params.get("_meta")
    meta = meta if isinstance(meta, dict) else {}
    if _VERSION not in meta and header not in STATELESS and method != "server/discover":
        if header is not None and header not in HANDSHAKE and method != "initialize":
            raise _unsupported(header)
        return False

    if missing := [key for key in (_VERSION, _CAPABILITIES) if key not in meta]:
        raise RpcError(INVALID_PARAMS, f"params._meta needs {' and '.join(missing)}.")
    for name, expected in _mirrored(method, params).items():
        if (given := headers.get(name.lower())) is None or _decoded(given.strip()) != expected:
            raise RpcError(HEADER_MISMATCH, f"The {name} header must match the body.")
    if meta[_VERSION] not in STATELESS:
        raise _unsupported(meta[_VERSION])
    return True


def error_reply(id_: str | int | None, error: RpcError, headers: Mapping[str, str]) -> Json:
    if id_ is None and headers.get("mcp-protocol-version") in _ID_IS_OPTIONAL:
        return {"jsonrpc": "2.0", "error": error.body}
    return {"jsonrpc": "2.0", "id": id_, "error": error.body}


def headers_for(message: object) -> dict[str, str]:
    """What a client sends beside this message over HTTP."""
    match message:
        case {"method": method, "params": {"_meta": dict(meta)} as params} if _VERSION in meta:
            parts = _mirrored(method, params)
            return {name: _encoded(part) for name, part in parts.items() if isinstance(part, str)}
    return {}


def _mirrored(method: object, params: Mapping[str, Any]) -> dict[str, object]:
    """The parts of the body that a stateless revision repeats in headers."""
    parts = {"MCP-Protocol-Version": params["_meta"][_VERSION], "Mcp-Method": method}
    if (field := _NAMED_BY.get(str(method))) and field in params:
        parts["Mcp-Name"] = params[field]
    return parts


def _unsupported(version: str) -> RpcError:
    data = {"supported": [*SUPPORTED], "requested": version}
    return RpcError(UNSUPPORTED_VERSION, "Unsupported protocol version.", data=data)


def _encoded(value: str) -> str:
    if value.isascii() and value.isprintable() and value == value.strip():
        return value
    return f"=?base64?{base64.b64encode(value.encode(errors='replace')).decode()}?="


def _decoded(value: str) -> str:
    if value.startswith("=?base64?") and value.endswith("?="):
        with suppress(ValueError):
            return base64.b64decode(value[len("=?base64?") : -2], validate=True).decode()
    return value
