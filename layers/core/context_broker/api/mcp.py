"""A stateless MCP dispatcher: one body in, one reply out, nothing remembered."""

import json
from collections.abc import Callable, Mapping
from contextlib import suppress
from dataclasses import dataclass, replace
from typing import Any

import orjson

from context_broker import __version__
from context_broker.access.calls import ToolRunner, may_call, require_tool
from context_broker.api import mcp_revisions as revisions
from context_broker.api.mcp_instructions import instructions
from context_broker.api.mcp_revisions import RpcError
from context_broker.api.replies import retry_after, wording
from context_broker.api.settings import ApiSettings
from context_broker.core import limits
from context_broker.core.caller import Caller
from context_broker.core.capability import Catalog
from context_broker.core.errors import BrokerError, InvalidInput, RateLimited
from context_broker.core.model_arguments import as_meant
from context_broker.core.services import Services
from context_broker.core.text import Json, clean, parse_json, suggest
from context_broker.core.tool import Tool
from context_broker.core.tool_schemas import model_schema
from context_broker.db.database import DatabaseDown
from context_broker.gateway.settings import GatewaySettings

SERVER = {"name": "context-broker", "version": __version__}
_CACHEABLE = {"ttlMs": 60_000, "cacheScope": "private"}
_FRESH = _CACHEABLE | {"ttlMs": 0}
BATCH_REQUESTS = 50
BROKERING = "broker_call"
# Its list is in every prompt of a desktop client, so alone it is given briefly.
BRIEF_TOOLSET = "memory"
# Where in a failed result's `_meta` a program finds the error's type, and when to retry.
ERROR_META = "context-broker/error"
# Whose memory it is when nothing else says. Unlike X-User-Id, it confines nothing.
DEFAULT_USER_HEADER = "x-default-user-id"


def tools_in(catalog: Catalog, toolsets: str | None) -> Callable[[], list[Tool]]:
    """The tools of some comma-separated toolsets, or all that a model has a use for.

    An unknown toolset is refused at once. With none named, no tool is loaded until they are listed.
    """
    tools = catalog.tools.values()
    if not (wanted := {name.strip() for name in (toolsets or "").split(",")} - {""}):
        return lambda: [tool for tool in tools if tool.toolsets != {"programs"}]
    known = {name for tool in tools for name in tool.toolsets}
    for name in wanted - known:
        raise InvalidInput(f"toolsets: '{name[:64]}' is not a toolset. {suggest(name, known)}")
    return lambda: [tool for tool in tools if tool.toolsets & wanted]


def requests_in(body: bytes) -> int:
    """For rate limits, which a batch must not get around. Only a batch is parsed for this."""
    with suppress(InvalidInput):
        if b"[" in body.partition(b"{")[0] and isinstance(batch := parse_json(body), list):
            return min(len(batch), BATCH_REQUESTS) or 1
    return 1


@dataclass(frozen=True, slots=True)
class Dispatcher:
    services: Services
    run_tool: ToolRunner
    caller: Caller
    listed: Callable[[], list[Tool]]
    headers: Mapping[str, str]

    def dispatch(self, body: bytes) -> tuple[int, Json | list[Json] | None]:
        """The HTTP status, and the reply if one is due."""
        try:
            message = parse_json(body)
        except InvalidInput as error:
            return self._failure(None, RpcError(revisions.PARSE_ERROR, error.message))
        if not isinstance(message, list):
            return self._one(message)
        if not 0 < len(message) <= BATCH_REQUESTS:
            complaint = f"A batch holds 1 to {BATCH_REQUESTS} requests."
            return self._failure(None, RpcError(revisions.INVALID_REQUEST, complaint))
        replies = [reply for _, reply in map(self._one, message) if reply is not None]
        return (200, replies) if replies else (202, None)

    def _one(self, message: object) -> tuple[int, Json | None]:
        match message:
            case {"method": _, "id": bool()}:
                pass  # Python counts true and false as integers. JSON-RPC does not.
            case {"jsonrpc": "2.0", "method": str(method), "id": str() | int() as id_, **rest}:
                id_ = clean(id_) if isinstance(id_, str) else id_
                try:
                    result = self._request(clean(method), rest.get("params") or {})
                except RpcError as error:
                    return self._failure(id_, error)
                return 200, {"jsonrpc": "2.0", "id": id_, "result": result}
            case {"jsonrpc": "2.0", "method": str(), **rest} if "id" not in rest:
                return 202, None
            case {"jsonrpc": "2.0", "result": _} | {"jsonrpc": "2.0", "error": _}:
                return 202, None
        complaint = 'Send {"jsonrpc": "2.0", "id": ..., "method": ..., "params": {...}}.'
        return self._failure(None, RpcError(revisions.INVALID_REQUEST, complaint))

    def _failure(self, id_: str | int | None, error: RpcError) -> tuple[int, Json]:
        return error.status, revisions.error_reply(id_, error, self.headers)

    def _request(self, method: str, params: object) -> Json:
        if not isinstance(params, dict):
            raise RpcError(revisions.INVALID_PARAMS, "params must be an object.")
        stateless = revisions.is_stateless(method, params, self.headers)
        result: Json
        match method, stateless:
            case "initialize", False:
                asked = params.get("protocolVersion")
                version = asked if asked in revisions.HANDSHAKE else revisions.HANDSHAKE[-1]
                result = self._about() | {"protocolVersion": version, "serverInfo": SERVER}
            case "ping", False:
                result = {}
            case "server/discover", True:
                result = self._about() | _CACHEABLE | {"supportedVersions": [*revisions.SUPPORTED]}
            case "tools/list", _:
                result = {"tools": self._listing()} | (_CACHEABLE if stateless else {})
            case "tools/call", _:
                result = self._call(params.get("name"), params.get("arguments"))
            case "resources/list", _ if self._reads_links():
                result = {"resources": []} | (_CACHEABLE if stateless else {})
            case "resources/templates/list", _ if self._reads_links():
                result = {"resourceTemplates": []} | (_CACHEABLE if stateless else {})
            case "resources/read", _ if self._reads_links():
                result = self._read(params.get("uri"), stateless) | (_FRESH if stateless else {})
            case _:
                # An older client would take a 404 to mean that its session has ended.
                status = 404 if stateless else 200
                complaint = f"Method not found: {method[:64]}"
                raise RpcError(revisions.METHOD_NOT_FOUND, complaint, status=status)
        if stateless:
            result["resultType"] = "complete"
            meta: Any = result.get("_meta", {})
            result["_meta"] = meta | {"io.modelcontextprotocol/serverInfo": SERVER}
        return result

    def _offered(self) -> list[Tool]:
        settings = ApiSettings.of(self.services)
        return [tool for tool in self.listed() if may_call(self.caller, tool, settings)]

    @property
    def _knows_user(self) -> bool:
        return bool(self.caller.user or self.headers.get(DEFAULT_USER_HEADER))

    def _about(self) -> Json:
        names = {tool.name for tool in self._offered()}
        advice = instructions(names, knows_user=self._knows_user)
        offers = ["tools", "resources"] if self._reads_links() else ["tools"]
        return {"capabilities": {name: {} for name in offers}, "instructions": advice}

    def _reads_links(self) -> bool:
        """The only resources are those that brokered tools link to."""
        from context_broker.gateway.catalogue import reachable

        settings, tool = GatewaySettings.of(self.services), self.services.catalog.tool(BROKERING)
        return bool(reachable(self.caller, settings)) and may_call(self.caller, tool, settings)

    def _read(self, uri: object, stateless: bool) -> Json:
        """As a call of the tool that gave the link, so that the same grants and audit apply."""
        from context_broker.gateway import links

        if not isinstance(uri, str):
            raise RpcError(revisions.INVALID_PARAMS, "params.uri must be a string.")
        try:
            server, tool = links.origin(self.services, self.caller, uri := clean(uri))
            call = {"server": server, "tool": tool, "link": uri}
            blocks = orjson.loads(self.run_tool(BROKERING, call, self.caller))["content"]
        except (DatabaseDown, RateLimited) as error:
            raise _outage(error) from None
        except BrokerError as error:
            missing = revisions.INVALID_PARAMS if stateless else revisions.RESOURCE_NOT_FOUND
            code = missing if error.status < 500 else revisions.INTERNAL_ERROR
            raise RpcError(code, wording(error), status=200, data=_particulars(error)) from None
        return {"contents": [block["resource"] for block in blocks]}

    def _listing(self) -> list[Json]:
        brief = all(BRIEF_TOOLSET in tool.toolsets for tool in self.listed())
        return [
            {
                "name": tool.name,
                "description": tool.description,
                "inputSchema": model_schema(tool, brief=brief),
                "annotations": {
                    "readOnlyHint": tool.read_only,
                    "destructiveHint": tool.destructive,
                    "openWorldHint": tool.is_brokered,
                },
            }
            for tool in self._offered()
        ]

    def _with_default_user(self, tool: Tool, arguments: object) -> object:
        """Only where `user_id` names an owner. In a search of conversations it is a filter."""
        user = self.headers.get(DEFAULT_USER_HEADER)
        has_owner = tool.name.startswith(("knowledge_", "doc_", "conv_create_conversation"))
        if not (user and has_owner and "user_id" in tool.input.model_fields) or self.caller.user:
            return arguments
        if not isinstance(arguments, dict):
            return arguments
        if arguments.get("user_id") is not None or arguments.get("space") is not None:
            return arguments
        with suppress(UnicodeError):  # Headers arrive decoded as Latin-1.
            user = user.encode("latin-1").decode()
        return arguments | {"user_id": user}

    def _call(self, name: object, arguments: object) -> Json:
        name = clean(name) if isinstance(name, str) else ""
        arguments = {} if arguments is None else arguments
        try:
            require_tool(self.services, name, arguments, self.caller)
        except BrokerError as error:
            raise RpcError(revisions.INVALID_PARAMS, error.message, status=200) from None
        tool = self.services.catalog.tool(name)
        caller = replace(
            self.caller, reply_tokens=limits.MCP_REPLY_TOKENS, wants_text=not tool.is_brokered
        )
        arguments = as_meant(tool, arguments, knows_user=self._knows_user)
        arguments = self._with_default_user(tool, arguments)
        try:
            result = self.run_tool(tool.name, arguments, caller)
        except (DatabaseDown, RateLimited) as error:
            raise _outage(error) from None
        except BrokerError as error:
            return {
                "content": [{"type": "text", "text": wording(error)}],
                "isError": True,
                "_meta": {ERROR_META: _particulars(error)},
            }
        if tool.is_brokered:
            # orjson would round an integer of over 64 bits.
            return dict(json.loads(result, parse_int=orjson.Fragment))
        records, _, text = result.partition(b"\n")
        return {
            "content": [{"type": "text", "text": (text or records).decode()}],
            "structuredContent": orjson.Fragment(records),
            "isError": False,
        }


def unavailable(error: BrokerError, body: bytes, headers: Mapping[str, str]) -> tuple[int, Json]:
    """For an outage met before the request is run. Clients show only a JSON-RPC error's words."""
    id_: str | int | None = None
    with suppress(InvalidInput):
        match parse_json(body):
            case {"id": str(text)}:
                id_ = clean(text)
            case {"id": int(number)} if not isinstance(number, bool):
                id_ = number
    return error.status, revisions.error_reply(id_, _outage(error), headers)


def _outage(error: BrokerError) -> RpcError:
    """An outage or a limit is the server's refusal, and not one tool's failure."""
    data = _particulars(error)
    return RpcError(revisions.INTERNAL_ERROR, wording(error), status=error.status, data=data)


def _particulars(error: BrokerError) -> Json:
    seconds = retry_after(error)
    return {"type": error.type} | ({"retry_after": seconds} if seconds else {})
