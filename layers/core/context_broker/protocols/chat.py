"""OpenAI's Chat Completions. Its messages are the plain view, but for what providers add."""

from collections.abc import Sequence
from itertools import chain
from typing import Any

from context_broker.core.errors import InvalidInput
from context_broker.core.text import Json
from context_broker.models.reply import Reply
from context_broker.models.shapes import function_call
from context_broker.protocols import cache_marks, wire
from context_broker.protocols.base import Protocol, require_object
from context_broker.protocols.plan import Plan
from context_broker.protocols.reader import ReplyReader
from context_broker.protocols.turn import Shown, Turn
from context_broker.protocols.wire import plain_text

_ROLES = {
    **{role: role for role in ("system", "user", "assistant", "tool")},
    "developer": "system",
    "function": "tool",
}
_PLAIN = ("role", "content", "name", "tool_calls", "tool_call_id")


class ChatCompletions(Protocol):
    name, path, field = "chat", "chat/completions", "messages"
    reply_limits = ("max_completion_tokens", "max_tokens")
    counted = ("tools", "functions", "response_format")
    framing = 0

    def turns(self, items: Sequence[Json]) -> list[Turn]:
        turns = []
        for place, item in enumerate(items):
            message = require_object(item, self.field, place)
            if (role := _ROLES.get(str(message.get("role")))) is None:
                raise InvalidInput(f"messages[{place}].role: use one of {', '.join(_ROLES)}.")
            content = message.get("content") or message.get("refusal") or message.get("content")
            if isinstance(calls := message.get("tool_calls"), list):
                calls = list(map(plain_call, calls))
            answers = message.get("tool_call_id") or None
            turns.append(self.turn([item], role, content, calls, answers, name=item.get("name")))
        return turns

    def written(self, message: wire.ChatMessage) -> list[Json]:
        return [message]

    def patched(self, items: Sequence[Json], shown: Shown) -> list[Json]:
        return [i if self.is_prompt(i) else self._patched(i, shown) for i in items]

    def _patched(self, item: Json, shown: Shown) -> Json:
        message = shown.message
        text = wire.text_of(message["content"])
        content = (
            self.with_text(item.get("content"), text, shown.keeps_extras) or message["content"]
        )
        extras = {name: value for name, value in item.items() if name not in _PLAIN}
        patched = (extras if shown.keeps_extras else {}) | message | {"content": content}
        if "tool_calls" in message:
            custom = {call.get("id"): call for call in item["tool_calls"] if "custom" in call}
            patched["tool_calls"] = [
                old | {"custom": old["custom"] | {"input": call["function"]["arguments"]}}
                if (old := custom.get(call["id"]))
                else call
                for call in message["tool_calls"]
            ]
        return patched

    def tool(self, name: str, description: str, parameters: Json) -> Json:
        function = {"name": name, "description": description, "parameters": parameters}
        return {"type": "function", "function": function}

    def with_cache_marks(self, body: Json, stable: int, plan: Plan) -> Json:
        """Only for a client that uses them, since most providers know nothing of them."""
        wanted = cache_marks.last_in(plan)
        return cache_marks.moved(body, stable, wanted) if wanted else body

    def wants_one_value(self, options: Json) -> bool:
        match options:
            case {"response_format": {"type": "json_schema" | "json_object"}}:
                return True
        return False

    def reply(self, own_tool: str | None) -> ReplyReader:
        return _Reader(own_tool)


def plain_call(call: Any) -> Any:
    match call:
        case {"custom": {"name": name, **custom}}:
            return function_call(call.get("id"), name, custom.get("input") or "")
    return call


class _Reader(ReplyReader):
    _hides = False

    def start_round(self) -> None:
        super().start_round()
        self._reply = Reply()

    def feed(self, part: Json) -> list[Json]:
        calls = self._reply.add(part)
        self.id = self.id or part.get("id")
        self.is_finished, self.usage = self._reply.is_finished, self._reply.usage
        self._hides |= any(map(self._is_own, calls))
        parts = [part]
        if self._hides and part.get("choices") and "delta" in (choice := part["choices"][0]):
            parts = self._without_own_calls(part | {"id": self.id}, choice, calls)
        if not self.is_finished:
            return parts
        self.held += parts[-1:]
        return parts[:-1]

    def end(self) -> list[Json]:
        self.is_finished = True
        return self._reply.end()

    def _without_own_calls(self, part: Json, choice: Json, calls: list[Json]) -> list[Json]:
        """A chunk that also ends its round becomes two, since that may not be the reply's end."""
        delta = dict(choice["delta"] or {})
        if self.rounds:
            delta.pop("role", None)  # A client's SDK would join the two.
        theirs = [id(call) for call in self._reply.calls if not self._is_own(call)]
        pieces = zip(delta.pop("tool_calls", None) or (), calls, strict=True)
        if kept := [p | {"index": theirs.index(id(c))} for p, c in pieces if id(c) in theirs]:
            delta["tool_calls"] = kept
        said = part | {"choices": [choice | {"delta": delta, "finish_reason": None}]}
        end: Json = part | {"choices": [choice | {"delta": {}}]}
        parts = [said] if delta else []
        return [*parts, end] if self.is_finished else parts

    def _is_own(self, call: Json) -> bool:
        return bool(self.own_tool) and call.get("function", {}).get("name") == self.own_tool

    def items(self) -> list[Json]:
        return [self._reply.message] if self._reply.has_begun else []

    def visible(self) -> list[Json]:
        if not (self._hides and (messages := [*chain(*self.rounds), *self.items()])):
            return self.items()
        last = dict(messages[-1])
        calls = [call for call in last.pop("tool_calls", ()) if not self._is_own(call)]
        text = "".join(plain_text(message.get("content")) for message in messages)
        return [last | {"content": text or None} | ({"tool_calls": calls} if calls else {})]

    def ending(self) -> list[Json]:
        hides = self._hides or self.earlier_usage
        return list(map(self._ended, self.held)) if hides else self.held

    def _ended(self, part: Json) -> Json:
        [message] = self.visible()
        part = part | {"id": self.id} | ({"usage": self.total_usage()} if part.get("usage") else {})
        for choice in part.get("choices") or ():
            if choice.get("finish_reason") == "tool_calls" and "tool_calls" not in message:
                choice = choice | {"finish_reason": "stop"}
            return part | {
                "choices": [choice | ({} if "delta" in choice else {"message": message})]
            }
        return part
