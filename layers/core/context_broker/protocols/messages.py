"""Anthropic's Messages. One user message may hold several results, and each is a turn."""

from collections import defaultdict
from collections.abc import Sequence
from itertools import chain
from typing import Any

from context_broker.core.errors import InvalidInput
from context_broker.core.text import Json
from context_broker.models.shapes import as_object, function_call, source_of
from context_broker.protocols import cache_marks, thinking, wire
from context_broker.protocols.base import Protocol, arguments_of, require_object
from context_broker.protocols.media import medium
from context_broker.protocols.plan import Plan
from context_broker.protocols.reader import ReplyReader
from context_broker.protocols.turn import Shown, Turn
from context_broker.protocols.wire import plain_text

_ERRORS = {404: "not_found_error", 413: "request_too_large", 529: "overloaded_error"}
# For each kind of delta, the field that it has and that it adds to.
_DELTAS = {"text_delta": "text", "thinking_delta": "thinking", "signature_delta": "signature"}
# Claude Code's first system block differs in each request. Anthropic keeps it from the model.
_ATTRIBUTION = "x-anthropic-billing-header"


class Messages(Protocol):
    name, path, field = "messages", "messages", "messages"
    upstream, prompt_field = "anthropic", "system"
    reply_limits = ("max_tokens",)
    counted = ("tools", "output_config")
    no_calls: Any = {"type": "none"}  # noqa: RUF012

    def history_in(self, body: Json) -> Any:
        match body:
            case {"thread": {"type": "continue"}}:
                raise InvalidInput(
                    "thread: the proxy does not continue a thread that the provider holds. Leave "
                    "`thread` out, and send the whole history in `messages`."
                )
        return body.get(self.field)

    def turns(self, items: Sequence[Json]) -> list[Turn]:
        turns = []
        for place, item in enumerate(items):
            message = require_object(item, self.field, place)
            role, blocks = message.get("role"), self.parts(message.get("content"))
            if role not in ("user", "assistant", "system"):
                raise InvalidInput(f"messages[{place}].role: use user or assistant.")
            rest, said, calls, joins = [], [], [], False
            for block in blocks:
                if (kind := block.get("type")) == "tool_result":
                    own = [message | {"content": [block]}]
                    text, answers = plain_text(block.get("content")), block.get("tool_use_id")
                    turns.append(self.turn(own, "tool", text, None, answers, joins=joins))
                    joins = True
                    continue
                rest.append(block)
                if kind == "tool_use":
                    named = block.get("id"), block.get("name")
                    calls.append(function_call(*named, block.get("input")))
                elif kind == "text" or (kind not in wire.UNSAID and medium(block)):
                    said.append(block)
            if rest or not blocks:
                whole = message | {"content": rest} if joins else message
                turns.append(self.turn([whole], role, plain_text(said) or None, calls, joins=joins))
        return turns

    def written(self, message: wire.ChatMessage) -> list[Json]:
        content = message["content"]
        if message["role"] == "tool":
            result = {"type": "tool_result", "tool_use_id": message["tool_call_id"]}
            return [{"role": "user", "content": [result | {"content": wire.text_of(content)}]}]
        role = "assistant" if message["role"] == "assistant" else "user"
        blocks = [block for part in self.parts(content) for block in self._blocks(part)]
        blocks += [
            {
                "type": "tool_use",
                "id": call["id"],
                "name": call["function"]["name"],
                "input": arguments_of(call),
            }
            for call in message.get("tool_calls", ())
        ]
        return [{"role": role, "content": blocks or self.parts(thinking.NO_TEXT)}]

    def _blocks(self, part: Json) -> list[Json]:
        match part:
            case {"type": "image_url", "image_url": {"url": str(url)}}:
                return [{"type": "image", "source": source_of(url)}]
        return self.parts(text) if (text := wire.text_of([part])).strip() else []

    def items_for(self, shown: Shown) -> list[Json]:
        """Anthropic may answer with no content, and refuses to be sent that back."""
        return [
            item | {"content": self.parts(thinking.NO_TEXT)}
            if item["role"] == "assistant" and not item.get("content")
            else item
            for item in super().items_for(shown)
        ]

    def patched(self, items: Sequence[Json], shown: Shown) -> list[Json]:
        return [i if self.is_prompt(i) else self._patched(i, shown) for i in items]

    def _patched(self, item: Json, shown: Shown) -> Json:
        blocks, text = self.parts(item["content"]), wire.text_of(shown.message["content"])
        if shown.message["role"] == "tool":
            content = self.with_text(blocks[0].get("content"), text, shown.keeps_extras)
            return item | {"content": [blocks[0] | {"content": content}]}
        others = [b for b in blocks if b.get("type", "text") not in ("text", "tool_use")]
        extras = others if shown.keeps_extras else []
        return item | {"content": [*extras, *self.written(shown.message)[0]["content"]]}

    def joins(self, first: Json, second: Json, is_added: bool) -> bool:
        """The results of one turn's calls must share one message."""
        return bool(first["role"] == second["role"] == "user")

    def joined(self, first: Json, second: Json) -> Json:
        return second | {"content": [*self.parts(first["content"]), *self.parts(second["content"])]}

    def tool(self, name: str, description: str, parameters: Json) -> Json:
        return {"name": name, "description": description, "input_schema": parameters}

    def with_opening(self, options: Json, items: list[Json]) -> tuple[Json, list[Json]]:
        said = [item["content"] for item in items]
        blocks = [block for each in said for block in self.parts(each)]
        return options | {"system": said[0] if len(said) == 1 else blocks}, []

    def bound_fields(self, options: Json) -> tuple[bytes, bytes]:
        """A deferred tool is no part of the prefix. It enters the history when it is found."""
        blocks = self.parts(options.get("system"))
        read = [each for each in blocks if not plain_text([each]).startswith(_ATTRIBUTION)]
        tools = [each for each in options.get("tools") or () if not each.get("defer_loading")]
        return super().bound_fields({"system": read, "tools": tools})

    def with_cache_marks(self, body: Json, stable: int, plan: Plan) -> Json:
        return cache_marks.moved(body, stable, cache_marks.last_in(plan) or cache_marks.USUAL)

    def wants_one_value(self, options: Json) -> bool:
        match options:
            case {"output_config": {"format": dict()}} | {"output_format": dict()}:
                return True
        return False

    def error(self, status: int, fields: Json) -> Json:
        kind = _ERRORS.get(status, "api_error" if status >= 500 else fields["type"])
        return {"type": "error", "error": {"type": kind, "message": fields["message"]}}

    def reply(self, own_tool: str | None) -> ReplyReader:
        return _Reader(own_tool)


class _Reader(ReplyReader):
    _blocks_sent = 0

    def start_round(self) -> None:
        super().start_round()
        self._blocks: dict[int, Json] = {}
        self._inputs: defaultdict[int, str] = defaultdict(str)
        # For each block that the client gets, its index there.
        self._places: dict[int, int] = {}

    def feed(self, part: Json) -> list[Json]:
        match part.get("type"):
            case "message_start":
                self.id = self.id or part["message"].get("id")
                self.usage = dict(part["message"].get("usage") or {})
                return [] if self.rounds else [part]
            case "content_block_start" | "content_block_delta" | "content_block_stop":
                self._add(part)
                place = self._places.get(part["index"])
                return [] if place is None else [part | {"index": place}]
            case "message_delta" | "message_stop":
                self.usage |= {k: n for k, n in (part.get("usage") or {}).items() if n is not None}
            case _ if "content" in part:
                self._blocks = dict(enumerate(part["content"]))
                self.id, self.usage = self.id or part.get("id"), part.get("usage") or {}
            case _:
                return [part]
        self.is_finished = True
        self.held.append(part)
        return []

    def _add(self, event: Json) -> None:
        index, delta = event["index"], event.get("delta") or {}
        if block := event.get("content_block"):
            self._blocks[index] = dict(block)
            if not self._is_own(block):
                self._places[index], self._blocks_sent = self._blocks_sent, self._blocks_sent + 1
            return
        block = self._blocks[index]
        if name := _DELTAS.get(delta.get("type", "")):
            block[name] = (block.get(name) or "") + delta[name]
        elif delta.get("type") == "compaction_delta":
            block |= {k: v for k, v in delta.items() if k != "type" and v is not None}
        elif "citation" in delta:
            block["citations"] = [*(block.get("citations") or ()), delta["citation"]]
        elif "partial_json" in delta:
            self._inputs[index] += delta["partial_json"]
        elif not delta and self._inputs[index]:
            block["input"] = as_object(self._inputs[index])

    def _is_own(self, block: Json) -> bool:
        return block.get("type") == "tool_use" and block.get("name") == self.own_tool

    def items(self) -> list[Json]:
        """Half of a call, or of a thought that has no signature yet, would be refused."""
        blocks = [b for b in self._blocks.values() if self.is_finished or b.get("text")]
        return [{"role": "assistant", "content": blocks}] if blocks or self.is_finished else []

    def visible(self) -> list[Json]:
        messages = [*chain(*self.rounds), *self.items()]
        blocks = [
            block for each in messages for block in each["content"] if not self._is_own(block)
        ]
        return [{"role": "assistant", "content": blocks}] if messages else []

    def ending(self) -> list[Json]:
        hides = self.rounds or self.earlier_usage or any(map(self._is_own, self._blocks.values()))
        return list(map(self._ended, self.held)) if hides else self.held

    def _ended(self, part: Json) -> Json:
        blocks = self.visible()[0]["content"]
        stop = part.get("delta", part)
        if stop.get("stop_reason") == "tool_use" and all(b["type"] != "tool_use" for b in blocks):
            stop = stop | {"stop_reason": "end_turn"}
        if "delta" in part:
            return part | {"delta": stop, "usage": self.total_usage()}
        whole = {"id": self.id, "content": blocks, "usage": self.total_usage()}
        return stop | whole if "content" in part else part
