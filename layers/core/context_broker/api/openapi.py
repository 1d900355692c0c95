"""The OpenAPI document, from the tool definitions."""

import re

from context_broker import __version__
from context_broker.api.chat import MEMORY
from context_broker.core import limits
from context_broker.core.capability import Catalog
from context_broker.core.tool import Tool
from context_broker.core.tool_schemas import Schema, input_schema, output_schema
from context_broker.monitoring.whoami import Identity

_FAILURE = {"$ref": "#/components/responses/Error"}
_CHAT_HEADERS = {
    "X-Conversation-Id": "The conversation, created if it is new.",
    "X-Context-Window-Id": "A window, which gives the conversation, build type and budget.",
    "X-No-Store": "With `true`, memory is read and nothing is stored.",
}
_REPLY_HEADERS = {
    "X-Conversation-Id": "Absent if not stored.",
    "X-Memory-Tokens": "What memory added to this turn.",
    "X-Context-Tokens": "What the provider was sent, by the broker's count.",
    "X-Context-Warning": "The current turn was cut, or the budget was a guess.",
}
_PROXY_ROUTES = {
    "get models": "The provider's models. With `anthropic-version`, those of Anthropic's upstream.",
    "post embeddings": "Passed on to the provider.",
    "post messages/count_tokens": "Passed on to the provider.",
    "get responses/{id}": "A stored response.",
    "delete responses/{id}": "Erase a stored response.",
    "post conversations": "Start a conversation for Responses.",
    "get conversations/{id}": "A conversation's metadata.",
    "post conversations/{id}": "Replace a conversation's metadata.",
    "delete conversations/{id}": "Erase a conversation.",
    "get conversations/{id}/items": "A page of items, by `after`, `limit` and `order`.",
    "post conversations/{id}/items": "Add items.",
    "get conversations/{id}/items/{item}": "One item.",
    "delete conversations/{id}/items/{item}": "Erase an item, with the others of its turn.",
}


def _json(schema: Schema) -> Schema:
    return {"content": {"application/json": {"schema": schema}}}


def _operation(tool: Tool) -> Schema:
    return {
        "operationId": tool.name,
        "description": tool.description,
        "tags": sorted(tool.toolsets),
        "requestBody": {"required": True, **_json(input_schema(tool))},
        "responses": {
            "200": {"description": "The result.", **_json(output_schema(tool))},
            "4XX": _FAILURE,
            "5XX": _FAILURE,
        },
    }


def _object(required: Schema, **optional: Schema) -> Schema:
    return {"type": "object", "required": list(required), "properties": required | optional}


def _chat_paths() -> Schema:
    text, objects = {"type": "string"}, {"type": "array", "items": {"type": "object"}}
    name = text | {"minLength": 1, "maxLength": limits.NAME_CHARS}
    roles = ["user", "assistant", "tool", "system", "developer"]
    message = _object(
        {"role": text | {"enum": roles}}, content={"anyOf": [text, objects, {"type": "null"}]}
    )
    shared: Schema = {
        "stream": {"type": "boolean"},
        "user": name | {"description": "Whose memory is used. The request is confined to it."},
        "conversation_id": name,
        "context_window_id": name,
    }
    messages = {"messages": {"type": "array", "items": message, "minItems": 1}}
    ours = name | {"description": "`memory/NAME`, or `context-broker` for the Imperator."}
    completion = _object({"model": text, "choices": objects}, usage={"type": "object"})
    listing = _object({"object": text, "data": {"type": "array", "items": _object({"id": text})}})
    listed = {"description": "The Imperator, and the proxy's models.", **_json(listing)}
    models = {
        "operationId": "models",
        "tags": ["chat"],
        "responses": {"200": listed, "default": _FAILURE},
    }
    ids = {"previous_response_id": name, "conversation": name}
    chats = {
        "/v1/chat/completions": _chat(
            "chat_completions",
            "OpenAI's Chat Completions",
            _object({"model": ours} | messages, **shared),
            completion,
        ),
        f"{MEMORY}/chat/completions": _chat(
            "memory_chat_completions",
            "OpenAI's Chat Completions",
            _object({"model": name} | messages, **shared),
            completion,
        ),
        f"{MEMORY}/responses": _chat(
            "memory_responses",
            "OpenAI's Responses",
            _object({"model": name}, input={"anyOf": [text, objects]}, **ids, **shared),
            _object({"id": text, "output": objects}),
        ),
        f"{MEMORY}/messages": _chat(
            "memory_messages",
            "Anthropic's Messages",
            _object({"model": name, "messages": objects}, **shared),
            _object({"id": text, "content": objects}),
        ),
    }
    paths = {path: {"post": chat} for path, chat in chats.items()} | {"/v1/models": {"get": models}}
    for route, meaning in _PROXY_ROUTES.items():
        method, path = route.split()
        paths.setdefault(f"{MEMORY}/{path}", {})[method] = _of_the_proxy(method, path, meaning)
    return paths


def _chat(operation: str, protocol: str, request: Schema, whole: Schema) -> Schema:
    text = {"type": "string"}
    event = _object({"data": text | {"description": "An event as JSON, or at the end `[DONE]`."}})
    reply = {
        "description": "The reply, or with `stream` its server-sent events.",
        "headers": {
            header: {"description": meaning, "schema": text}
            for header, meaning in _REPLY_HEADERS.items()
        },
        "content": _json(whole)["content"] | {"text/event-stream": {"schema": event}},
    }
    return {
        "operationId": operation,
        "description": f"{protocol}, with memory. Other fields go to the provider.",
        "tags": ["chat"],
        "parameters": [
            {"name": header, "in": "header", "description": meaning, "schema": text}
            for header, meaning in _CHAT_HEADERS.items()
        ],
        "requestBody": {"required": True, **_json(request)},
        "responses": {"200": reply, "4XX": _FAILURE, "5XX": _FAILURE},
    }


def _of_the_proxy(method: str, path: str, meaning: str) -> Schema:
    """The provider's own reference has its fields."""
    anything = _json({"type": "object"})
    return {
        "operationId": "_".join([method, "memory", *re.findall(r"\w+", path)]),
        "description": meaning,
        "tags": ["chat"],
        "parameters": [
            {"name": name, "in": "path", "required": True, "schema": {"type": "string"}}
            for name in re.findall(r"{(\w+)}", path)
        ],
        **({"requestBody": anything} if method == "post" else {}),
        "responses": {"200": {"description": "The result.", **anything}, "default": _FAILURE},
    }


def document(catalog: Catalog) -> Schema:
    error = _object({"error": _object({"type": {"type": "string"}, "message": {"type": "string"}})})
    health = {
        "operationId": "health",
        "security": [],
        "responses": {
            "200": {"description": "Healthy or degraded.", **_json({"type": "object"})},
            "503": {"description": "The database is away.", **_json({"type": "object"})},
        },
    }
    text = {"description": "Prometheus's text format.", "content": {"text/plain": {}}}
    metrics = {"operationId": "metrics", "responses": {"200": text, "default": _FAILURE}}
    tools = {f"/v1/tools/{name}": {"post": _operation(t)} for name, t in catalog.tools.items()}
    identity = {"description": "The caller.", **_json(Identity.model_json_schema())}
    whoami = {"operationId": "whoami", "responses": {"200": identity, "default": _FAILURE}}
    tools["/v1/whoami"] = {"get": whoami}
    return {
        "openapi": "3.1.0",
        "info": {"title": "Context Broker", "version": __version__},
        # Relative, so that it also holds under an API Gateway stage.
        "servers": [{"url": "."}],
        "security": [{"bearer": []}, {"apiKey": []}, {}],
        "paths": tools | _chat_paths() | {"/health": {"get": health}, "/metrics": {"get": metrics}},
        "components": {
            "responses": {"Error": {"description": "The cause and the remedy.", **_json(error)}},
            "securitySchemes": {
                "bearer": {"type": "http", "scheme": "bearer"},
                "apiKey": {"type": "apiKey", "in": "header", "name": "x-api-key"},
            },
        },
    }
