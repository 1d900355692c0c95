"""Models behind Anthropic's Messages API."""

import json
from collections.abc import Iterator, Mapping
from contextlib import closing, suppress
from itertools import groupby
from urllib.parse import urlsplit

from context_broker.core.text import Json
from context_broker.models.port import Hangup, Parts, Tally
from context_broker.models.remote import RemoteProvider, context_size
from context_broker.models.settings import Endpoint
from context_broker.models.shapes import FINISH_REASONS, function_call, source_of
from context_broker.models.usage import Usage

ADDRESS = "https://api.anthropic.com"
VERSION = "2023-06-01"
# A request must have a limit, and every current model allows this one.
REPLY_TOKENS = 8_192
# A reply that has calls keeps its own blocks under this name, since they must go back unchanged.
BLOCKS = "anthropic_blocks"
_OPENAIS_ALONE = (
    *("stream_options", "user", "store", "seed", "frequency_penalty", "presence_penalty"),
    "parallel_tool_calls",
)


class Anthropic(RemoteProvider):
    format = "Anthropic's"

    def __init__(self, section: str, settings: Endpoint, key: str | None) -> None:
        super().__init__(section, settings, key)
        self.url = self.public_url = f"{(settings.base_url or ADDRESS).removesuffix('/v1')}/v1"
        self.lacks_key = urlsplit(self.url).hostname == urlsplit(ADDRESS).hostname and not key

    def headers(self) -> Mapping[str, str]:
        return {"x-api-key": self.key or "none", "anthropic-version": VERSION}

    def list_models(self) -> Mapping[str, int | None]:
        listing = self.fetch(f"{self.url}/models?limit=1000")["data"]
        return {str(model["id"]): context_size(model) for model in listing}

    def chat(self, body: Json, hangup: Hangup) -> Parts:
        """For the broker's own requests. A client's are never translated."""
        blocks: dict[int, Json] = {}
        usage: Json = {}
        seconds = self.settings.timeout_seconds
        with closing(self.post("messages", _request(body), hangup, seconds)) as parts:
            try:
                for part in parts:
                    yield from _chunks(part, blocks, usage)
            except (LookupError, TypeError, ValueError, AttributeError) as error:
                raise self.translated(error) from None


def _request(body: Json) -> Json:
    request = {name: value for name, value in body.items() if name not in _OPENAIS_ALONE}
    limit = request.pop("max_completion_tokens", None) or body.get("max_tokens") or REPLY_TOKENS
    if stop := request.pop("stop", None):
        request["stop_sequences"] = [stop] if isinstance(stop, str) else stop
    if isinstance(body.get("tool_choice"), str):
        request["tool_choice"] = {"type": body["tool_choice"]}
    if tools := [tool["function"] for tool in body.get("tools") or ()]:
        request["tools"] = [
            {"name": f["name"], "description": f["description"], "input_schema": f["parameters"]}
            for f in tools
        ]
    if prompts := [each["content"] for each in body["messages"] if each["role"] == "system"]:
        request["system"] = "\n\n".join(prompts)
    turns = (each for each in body["messages"] if each["role"] != "system")
    messages = [
        {"role": "assistant" if is_own else "user", "content": [b for m in run for b in _blocks(m)]}
        for is_own, run in groupby(turns, lambda each: each["role"] == "assistant")
    ]
    return request | {"max_tokens": limit, "messages": messages}


def _blocks(message: Json) -> list[Json]:
    content = message["content"]
    if message["role"] == "tool":
        return [{"type": "tool_result", "tool_use_id": message["tool_call_id"], "content": content}]
    if blocks := message.get(BLOCKS):
        answered = {call["id"] for call in message["tool_calls"]}
        return [each for each in blocks if each["type"] != "tool_use" or each["id"] in answered]
    parts = content if isinstance(content, list) else [{"type": "text", "text": content}]
    return list(map(_block, parts))


def _block(part: Json) -> Json:
    match part:
        case {"image_url": {"url": str(url)}}:
            return {"type": "image", "source": source_of(url)}
        case {"file": {"file_data": str(url)}}:
            return {"type": "document", "source": source_of(url)}
    return part


def _chunks(part: Json, blocks: dict[int, Json], usage: Json) -> Iterator[Json]:
    """Text is passed on as it comes, and all else with the end. The rest of the reply so far is
    kept in `blocks` and `usage`.
    """
    match part:
        case {"type": "message_start"}:
            usage |= part["message"].get("usage") or {}
            yield Tally(usage)
        case {"type": "content_block_start", "index": index}:
            blocks[index] = dict(part["content_block"])
        case {"type": "content_block_delta", "index": index, "delta": delta}:
            for name in delta.keys() & {"text", "thinking", "signature", "partial_json"}:
                blocks[index][name] = (blocks[index].get(name) or "") + delta[name]
            if "text" in delta:
                yield {"choices": [{"delta": {"content": delta["text"]}}]}
        case {"type": "message_delta", "delta": {"stop_reason": str(reason)}}:
            usage |= {name: n for name, n in (part.get("usage") or {}).items() if n is not None}
            yield _ending(list(blocks.values()), reason, usage, "")
        case {"content": list(content)}:
            text = "".join(block["text"] for block in content if block["type"] == "text")
            yield _ending(content, part["stop_reason"], part.get("usage") or {}, text)


def _ending(blocks: list[Json], reason: str, usage: Json, text: str) -> Json:
    calls = []
    for block in blocks:
        if block["type"] == "tool_use":
            arguments = block.pop("partial_json", "") or json.dumps(block["input"])
            with suppress(ValueError):  # It was cut off, which the call's result will say.
                block["input"] = json.loads(arguments)
            calls.append(function_call(block["id"], block["name"], arguments))
    said = {
        "content": text,
        "reasoning": "".join(block.get("thinking", "") for block in blocks),
        "tool_calls": calls,
        BLOCKS: [block for block in blocks if calls and block.get("text") != ""],
    }
    choice = {"delta": said, "finish_reason": FINISH_REASONS.get(reason, "stop")}
    return {"choices": [choice], "usage": Usage.read(usage).as_chat_completions()}
