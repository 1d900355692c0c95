"""Chat Completions' requests as Converse's, and Converse's replies as Chat Completions'."""

import base64
import hashlib
import json
import re
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass, field
from itertools import takewhile
from typing import Any

from context_broker.core.text import Json
from context_broker.models.shapes import FINISH_REASONS, as_object, function_call
from context_broker.models.usage import Usage

NAME_CHARS = 64
_CALL_ID = re.compile(rf"[a-zA-Z0-9_-]{{1,{NAME_CHARS}}}")
_DATA_URL = re.compile(r"data:(?:image/(png|jpeg|gif|webp)|application/pdf);base64,(.+)", re.S)
_INSTRUCTS = ("system", "developer")
_OPENING = {"role": "user", "content": [{"text": "(The conversation so far follows.)"}]}
# Nova refuses any other keyword at the top of a tool's schema.
_SCHEMA_KEYWORDS = ("type", "properties", "required", "$defs")
# What `llm.extra_body` may hold besides a model's own fields.
_CONVERSE_FIELDS = (
    *("additionalModelRequestFields", "guardrailConfig", "outputConfig", "performanceConfig"),
    *("requestMetadata", "serviceTier"),
)
_TRANSLATED = ("max_tokens", "max_completion_tokens", "temperature", "top_p", "stop")
# A client's options that would change the reply's meaning if they were left out.
_UNSUPPORTED = {"n": 1, "logprobs": False, "functions": [], "response_format": {"type": "text"}}


def unsupported_option(body: Json) -> str | None:
    given = (name for name, plain in _UNSUPPORTED.items() if body.get(name) not in (None, plain))
    return next(given, None)


def request(body: Json, extra: Json) -> Json:
    """Options that Converse has no place for are left out, unless they are in `extra`."""
    prompts = list(takewhile(lambda each: each["role"] in _INSTRUCTS, body["messages"]))
    tools = _tool_config(body)
    turns = _Turns(has_tools=bool(tools))
    for message in body["messages"][len(prompts) :]:
        turns.add(message)
    opens_on_user = turns.messages and turns.messages[0]["role"] == "user"
    extra = {name: value for name, value in extra.items() if value is not None}
    own = {k: v for k, v in extra.items() if k not in (*_CONVERSE_FIELDS, *_TRANSLATED)}
    fields = {
        "modelId": body["model"],
        "system": [block for each in prompts for block in _blocks(each.get("content"))],
        "messages": turns.messages if opens_on_user else [_OPENING, *turns.messages],
        "inferenceConfig": _inference_config(body),
        "toolConfig": tools,
        **{name: extra[name] for name in _CONVERSE_FIELDS if name in extra},
        "additionalModelRequestFields": extra.get("additionalModelRequestFields", {}) | own,
    }
    return {name: value for name, value in fields.items() if value}


def _inference_config(body: Json) -> Json:
    temperature, stop = body.get("temperature"), body.get("stop")
    config = {
        "maxTokens": body.get("max_completion_tokens") or body.get("max_tokens"),
        "temperature": min(temperature, 1) if isinstance(temperature, int | float) else temperature,
        "topP": body.get("top_p"),
        "stopSequences": [stop] if isinstance(stop, str) else stop,
    }
    return {name: value for name, value in config.items() if value is not None}


def _tool_config(body: Json) -> Json | None:
    """Converse cannot offer tools and forbid their use, so then none is offered."""
    if not body.get("tools") or body.get("tool_choice") == "none":
        return None
    specs = []
    for tool in (each["function"] for each in body["tools"]):
        given = {"type": "object", **(tool.get("parameters") or {})}
        schema = {k: v for k, v in given.items() if k in _SCHEMA_KEYWORDS}
        described = {"description": tool["description"]} if tool.get("description") else {}
        specs.append({"name": tool["name"], "inputSchema": {"json": schema}} | described)
    config: Json = {"tools": [{"toolSpec": spec} for spec in specs]}
    match body.get("tool_choice"):
        case "required":
            config["toolChoice"] = {"any": {}}
        case {"function": {"name": name}}:
            config["toolChoice"] = {"tool": {"name": name}}
    return config


@dataclass(slots=True)
class _Turns:
    """Roles alternate, results lead their message, and with no tools a call is only text."""

    has_tools: bool
    messages: list[Json] = field(default_factory=list)
    # The id that Converse knows each unanswered call by, and every id so far.
    _open: dict[str, str] = field(default_factory=dict)
    _taken: set[str] = field(default_factory=set)

    def add(self, message: Json) -> None:
        role = "assistant" if message["role"] == "assistant" else "user"
        blocks = _blocks(message.get("content"), shows_media=message["role"] == "user")
        if role == "assistant":
            calls = [self._call(call) for call in message.get("tool_calls") or ()]
            reasoning = _signed_reasoning(message) if calls and self.has_tools else []
            blocks = [*reasoning, *blocks, *calls]
        elif message["role"] == "tool":
            blocks = self._result(str(message.get("tool_call_id")), blocks or [{"text": "(empty)"}])
        if not blocks:
            return
        if not self.messages or self.messages[-1]["role"] != role:
            self.messages.append({"role": role, "content": []})
        self.messages[-1]["content"] += blocks
        self.messages[-1]["content"].sort(key=lambda block: "toolResult" not in block)

    def _call(self, call: Json) -> Json:
        called = call.get("function") or call["custom"]
        given = called.get("arguments") or called.get("input") or "{}"
        if not self.has_tools:
            return {"text": f"(I called {called['name']} with {given})"}
        id = str(call.get("id"))
        while id in self._taken or not _CALL_ID.fullmatch(id):
            id = hashlib.sha256(ascii(id).encode()).hexdigest()[:32]
        self._taken.add(id)
        self._open[str(call.get("id"))] = id
        name = re.sub(r"[^a-zA-Z0-9_-]", "_", called["name"])[:NAME_CHARS] or "tool"
        return {"toolUse": {"toolUseId": id, "name": name, "input": as_object(given)}}

    def _result(self, call_id: str, blocks: list[Json]) -> list[Json]:
        if id := self._open.pop(call_id, None):
            return [{"toolResult": {"toolUseId": id, "content": blocks}}]
        return [{"text": "A tool gave this result:"}, *blocks]


def _blocks(content: Any, *, shows_media: bool = False) -> list[Json]:
    """Converse refuses a blank text."""
    blocks = []
    for part in content if isinstance(content, list) else [{"text": content or ""}]:
        if isinstance(text := part.get("text", part.get("refusal")), str):
            blocks += [{"text": text}] if text.strip() else []
        elif shows_media and (medium := _medium(part)):
            blocks += medium
        else:
            blocks.append({"text": f"({part.get('type')} content that cannot be shown here)"})
    return blocks


def _medium(part: Json) -> list[Json]:
    """Converse fetches no link, and takes a document only with a name and some text."""
    match part:
        case {"image_url": {"url": str(url)}} | {"file": {"file_data": str(url)}}:
            with suppress(ValueError):
                if (inline := _DATA_URL.fullmatch(url)) and (data := base64.b64decode(inline[2])):
                    if inline[1]:
                        return [{"image": {"format": inline[1], "source": {"bytes": data}}}]
                    name = f"document {hashlib.sha256(data).hexdigest()[:8]}"
                    document = {"format": "pdf", "name": name, "source": {"bytes": data}}
                    return [{"text": f"({name})"}, {"document": document}]
    return []


def _signed_reasoning(message: Json) -> list[Json]:
    """A model that thought before a call must be given that thought back with it."""
    blocks: list[Json] = []
    for detail in message.get("reasoning_details") or ():
        match detail:
            case {"format": "bedrock", "data": data}:
                blocks.append({"redactedContent": base64.b64decode(data)})
            case {"format": "bedrock", "signature": signature}:
                text = detail.get("text", "")
                blocks.append({"reasoningText": {"text": text, "signature": signature}})
    return [{"reasoningContent": block} for block in blocks]


def completion(reply: Json) -> Json:
    blocks = reply["output"]["message"]["content"]
    thoughts = [
        _reasoning(place, thought.get("reasoningText") or thought)
        for place, block in enumerate(blocks)
        if (thought := block.get("reasoningContent"))
    ]
    calls = [
        _call(block["toolUse"], json.dumps(block["toolUse"]["input"]))
        for block in blocks
        if "toolUse" in block
    ]
    text = "".join(each.get("text", "") for each in blocks)
    message: Json = {"role": "assistant", "content": text}
    message |= {k: v for k, v in {"reasoning_details": thoughts, "tool_calls": calls}.items() if v}
    choice = {"index": 0, "message": message, "finish_reason": _finish_reason(reply)}
    return {"object": "chat.completion", "choices": [choice], "usage": _usage(reply["usage"])}


def chunks(event: Json, calls: list[int]) -> Iterator[Json]:
    """An event of ConverseStream makes one chunk, or none. `calls` keeps each call's block."""

    def chunk(finish_reason: str | None = None, **delta: Any) -> Json:
        choice = {"index": 0, "delta": delta, "finish_reason": finish_reason}
        return {"object": "chat.completion.chunk", "choices": [choice]}

    [(kind, fields)] = event.items()
    place = fields.get("contentBlockIndex")
    match kind, fields:
        case "messageStart", _:
            yield chunk(role="assistant")
        case _, {"start": {"toolUse": use}}:
            calls.append(place)
            yield chunk(tool_calls=[_call(use, "") | {"index": calls.index(place)}])
        case _, {"delta": {"toolUse": {"input": more}}}:
            yield chunk(tool_calls=[{"index": calls.index(place), "function": {"arguments": more}}])
        case _, {"delta": {"text": text}}:
            yield chunk(content=text)
        case _, {"delta": {"reasoningContent": thought}}:
            yield chunk(reasoning_details=[_reasoning(place, thought)])
        case "messageStop", _:
            yield chunk(_finish_reason(fields))
        case "metadata", {"usage": usage}:
            yield chunk() | {"choices": [], "usage": _usage(usage)}


def _call(use: Json, arguments: str) -> Json:
    return function_call(use["toolUseId"], use["name"], arguments)


def _reasoning(place: int, thought: Json) -> Json:
    labels = {"format": "bedrock", "index": place}
    if hidden := thought.get("redactedContent"):
        return labels | {"type": "reasoning.encrypted", "data": base64.b64encode(hidden).decode()}
    return labels | {"type": "reasoning.text"} | thought


def _finish_reason(ending: Json) -> str:
    if ending["stopReason"].startswith("malformed"):
        raise MalformedOutput
    return FINISH_REASONS.get(ending["stopReason"], "stop")


class MalformedOutput(Exception):
    """Bedrock could not read what the model wrote. Another try usually works."""


def _usage(usage: Json) -> Json:
    """Converse counts cached tokens apart from the rest of the input."""
    reads, writes = usage.get("cacheReadInputTokens", 0), usage.get("cacheWriteInputTokens", 0)
    read = usage["inputTokens"] + reads + writes
    return Usage(read, usage["outputTokens"], reads, writes).as_chat_completions()
