"""OpenAI's Responses. All the items of one reply are one turn, so reasoning keeps its calls."""

from collections.abc import Iterable, Sequence
from itertools import chain
from typing import Any

from context_broker.core.errors import InvalidInput
from context_broker.core.text import Json
from context_broker.protocols import wire
from context_broker.protocols.base import Piece, Protocol, require_object
from context_broker.protocols.reader import ReplyReader
from context_broker.protocols.response_items import (
    APPROVALS,
    COMPACTION,
    FREE_FORM,
    TOOLS,
    TRIGGER,
    answered_by,
    as_function,
    called_by,
    is_message,
    plain_call,
    result_text,
    role_of,
)
from context_broker.protocols.turn import Shown, Turn
from context_broker.protocols.wire import plain_text

# A request that is too long fails just after these, and can be tried again while they are held.
_OPENINGS = ("response.created", "response.queued", "response.in_progress")
_ENDINGS = ("response.completed", "response.incomplete", "response.failed")
# With these the provider signs in to a client's MCP server.
_CREDENTIALS = ("authorization", "headers")


class Responses(Protocol):
    name, path, field = "responses", "responses", "input"
    prompt_field, has_passing_prompt = "instructions", True
    reply_limits = ("max_output_tokens",)
    counted = ("tools", "text")

    def history_in(self, body: Json) -> Any:
        given = body.get(self.field)
        if isinstance(given, str):
            return [{"role": "user", "content": given}]
        return [] if given is None else given

    def turns(self, items: Sequence[Json]) -> list[Turn]:
        runs: list[tuple[str, list[Json]]] = []
        for place, item in enumerate(items):
            role = role_of(require_object(item, self.field, place))
            if is_message(item) and role not in ("system", "user", "assistant"):
                raise InvalidInput(
                    f"input[{place}].role: use user, assistant, system or developer."
                )
            if runs and role == runs[-1][0] == "assistant":
                runs[-1][1].append(item)
            else:
                runs.append((role, [item]))
        return [self._turn(role, run) for role, run in runs]

    def _turn(self, role: str, items: list[Json]) -> Turn:
        if role == "tool":
            [item] = items
            return self.turn(items, role, result_text(item), None, answered_by(item))
        texts = [plain_text(item.get("content")) for item in items if is_message(item)]
        calls = [plain_call(item) for item in items if called_by(item)]
        return self.turn(items, role, "\n".join(texts) or None, calls)

    def written(self, message: wire.ChatMessage) -> list[Json]:
        content, calls = message["content"], message.get("tool_calls", ())
        if message["role"] == "tool":
            output = {"call_id": message["tool_call_id"], "output": wire.text_of(content)}
            return [{"type": "function_call_output", **output}]
        if isinstance(content, list):
            content = [written for part in content for written in self._parts_for(part)]
        said = [{"role": message["role"], "content": content or ""}] if content or not calls else []
        return said + [
            {"type": "function_call", "call_id": c["id"], **c["function"]} for c in calls
        ]

    def _parts_for(self, part: Json) -> list[Json]:
        match part:
            case {"type": "image_url", "image_url": {"url": url, **rest}}:
                return [
                    {"type": "input_image", "image_url": url, "detail": rest.get("detail", "auto")}
                ]
            case {"type": "file", "file": dict(file)}:
                return [{"type": "input_file", **file}]
        return self.parts(wire.text_of([part]))

    def parts(self, content: Any) -> list[Json]:
        if isinstance(content, str):
            return [{"type": "input_text", "text": content}] if content else []
        return content if isinstance(content, list) else []

    def patched(self, items: Sequence[Json], shown: Shown) -> list[Json]:
        """An item with an id must follow its reasoning, so without that it goes with no id."""
        message, keeps = shown.message, shown.keeps_extras
        extras = _extras(items) if message["role"] == "assistant" else []
        lost = dict.fromkeys(i["type"] for i in extras if not keeps and i["type"] != "reasoning")
        notes = (f"[{kind} left out]" for kind in lost)
        texts = ["\n".join(filter(None, [wire.text_of(message["content"]), *notes]))]
        calls = {call["id"]: call["function"] for call in message.get("tool_calls", ())}
        patched = []
        for item in items:
            role, kept = role_of(item), {k: v for k, v in item.items() if keeps or k != "id"}
            if item in extras:
                patched += [item] if keeps else []
            elif (call_id := called_by(item)) and call_id not in calls:
                continue
            elif item.get("type") in APPROVALS or role == "system" != message["role"]:
                patched.append(item)
            elif role == "tool":
                patched.append(
                    item | {"output": self.with_text(item.get("output"), texts[0], keeps)}
                )
            elif call_id:
                field = "input" if "input" in item else "arguments"
                patched.append(kept | {field: calls[call_id]["arguments"]})
            elif texts and "id" in kept and role == "assistant":
                said = {"type": "output_text", "text": texts.pop(), "annotations": []}
                patched.append(item | {"content": [said]})
            elif texts:
                content = self.with_text(item.get("content"), texts.pop(), keeps)
                patched.append({"role": item["role"], "content": content})
        if message["role"] == "assistant" and any(texts):  # A mark, in a reply that had no words.
            patched.insert(0, {"role": "assistant", "content": texts[0]})
        return patched

    def pieces(self, messages: Sequence[Shown]) -> list[Piece]:
        """A result that the broker wrote takes the type that its call expects."""
        pieces = super().pieces([shown for step in _steps(messages) for shown in _clippable(step)])
        everything = [item for piece in pieces for item in piece.items]
        custom = {item["call_id"] for item in everything if item.get("type") == "custom_tool_call"}

        def typed(item: Json) -> Json:
            is_custom = item.get("type") == "function_call_output" and item["call_id"] in custom
            return item | {"type": "custom_tool_call_output"} if is_custom else item

        return [piece._replace(items=list(map(typed, piece.items))) for piece in pieces]

    def items_of(self, pieces: Iterable[tuple[Sequence[Json], bool]]) -> list[Json]:
        """A trigger asks for one compaction, and is refused anywhere but at the end."""
        items = super().items_of(pieces)
        return [item for item in items[:-1] if item.get("type") != TRIGGER] + items[-1:]

    def is_prompt(self, item: Json) -> bool:
        return role_of(item) == "system"

    def lasting(self, items: Sequence[Json]) -> list[Json]:
        """The provider's own last compaction too, since only the provider can read it."""
        prompts = [item for item in super().lasting(items) if item.get("type") != TRIGGER]
        return [item for item in items if item.get("type") == COMPACTION][-1:] + prompts

    def tools_in(self, options: Json, prompts: Sequence[Json]) -> list[Json]:
        lists = (item.get("tools") for item in prompts if item.get("type") == TOOLS)
        in_items = [tool for tools in lists if isinstance(tools, list) for tool in tools]
        return [*super().tools_in(options, prompts), *(t for t in in_items if isinstance(t, dict))]

    def with_tool(self, options: Json, prompts: list[Json], tool: Json) -> tuple[Json, list[Json]]:
        """In the way that the client gives its own. Codex sends no `tools` to a current model."""
        if options.get("tools") or not self.tools_in(options, prompts):
            return super().with_tool(options, prompts, tool)
        return options, [*prompts, {"type": TOOLS, "role": "developer", "tools": [tool]}]

    def shown_tools(self, tools: Sequence[Json]) -> list[Json]:
        return [{k: v for k, v in tool.items() if k not in _CREDENTIALS} for tool in tools]

    def wants_one_value(self, options: Json) -> bool:
        match options:
            case {"text": {"format": {"type": "json_schema" | "json_object"}}}:
                return True
        return False

    def as_asked(self, part: Json, asked: Json, own_tool: str | None) -> Json:
        if isinstance(part.get("response"), dict):
            return part | {"response": self.as_asked(part["response"], asked, own_tool)}
        if "output" not in part or "type" in part:
            return part
        if own_tool and isinstance(part.get("tools"), list):
            part = part | {"tools": [t for t in part["tools"] if t.get("name") != own_tool]}
        return part | asked

    def tool(self, name: str, description: str, parameters: Json) -> Json:
        described = {"name": name, "description": description, "parameters": parameters}
        return {"type": "function", **described, "strict": False}

    def reply(self, own_tool: str | None) -> ReplyReader:
        return _Reader(own_tool)


def _extras(items: Sequence[Json]) -> list[Json]:
    """Of a reply: its reasoning, and the work of tools that the provider ran itself."""
    awaited = set(map(called_by, items)) - set(map(answered_by, items)) - {None}
    return [item for item in items if not is_message(item) and called_by(item) not in awaited]


def _steps(messages: Sequence[Shown]) -> list[list[Shown]]:
    """Each message, with the results of its calls."""
    steps: list[list[Shown]] = []
    for shown in messages:
        if steps and shown.message["role"] == "tool":
            steps[-1].append(shown)
        else:
            steps.append([shown])
    return steps


def _own_items(shown: Shown) -> list[Json]:
    original = shown.original
    return original["items"] if original and original["protocol"] == Responses.name else []


def _clippable(step: list[Shown]) -> list[Shown]:
    """A built-in tool's items have no room for a mark, so in a changed step they are a function's.

    An approval that was given stays one, or the provider would not act on it.
    """
    if all(shown.is_whole and _own_items(shown) for shown in step):
        return step
    calls, *results = map(_own_items, step)
    built_in = {called_by(item) for item in calls if item.get("type") not in FREE_FORM}
    built_in &= {call["id"] for call in step[0].message.get("tool_calls", ())}
    built_in -= {answered_by(item) for item in chain(*results) if item.get("type") in APPROVALS}
    if not built_in:
        return step

    def changed(shown: Shown) -> Shown:
        items = [
            as_function(item) if (called_by(item) or answered_by(item)) in built_in else item
            for item in _own_items(shown)
        ]
        return (
            shown._replace(original={"protocol": "responses", "items": items}) if items else shown
        )

    opening, *rest = map(changed, step)
    return [opening._replace(is_whole=False, keeps_extras=False), *rest]


class _Reader(ReplyReader):
    _items_sent = _events_sent = 0
    _hides = False

    def start_round(self) -> None:
        super().start_round()
        self._opening: list[Json] = []
        self._done: list[Json] = []
        self._text = ""
        # For each item, its index in what the client gets, or None if it does not.
        self._places: dict[int, int | None] = {}

    def feed(self, part: Json) -> list[Json]:
        kind, response = part.get("type"), part.get("response") or part
        if kind is None or "response" in part:
            self.id = self.id or response.get("id")
        if kind in _OPENINGS:
            self._opening += [] if self.rounds else [part]
            return []
        events, self._opening = self._opening, []
        if kind is None or kind in _ENDINGS:
            self._done = self._done or response["output"]
            self._hides |= any(map(self._is_own, self._done))
            self.is_finished = response.get("status") != "failed"
            self.usage = response.get("usage") or {}
            self.held.append(part)
        else:
            events += self._passed(part)
        return list(map(self._numbered, events))

    def opening(self) -> list[Json]:
        return list(map(self._numbered, self._opening))

    def _passed(self, event: Json) -> list[Json]:
        if event["type"] == "response.output_item.done":
            self._done.append(event["item"])
        elif event["type"] == "response.output_text.delta":
            self._text += event["delta"]
        if (index := event.get("output_index")) is None:
            return [] if self._is_own(event.get("item") or {}) else [event]
        if index not in self._places:
            if self._is_own(event.get("item") or {}):
                self._places[index], self._hides = None, True
            else:
                self._places[index], self._items_sent = self._items_sent, self._items_sent + 1
        if (place := self._places[index]) is None:
            return []
        return [event | {"output_index": place} if self._hides else event]

    def _numbered(self, event: Json) -> Json:
        if self._hides and "sequence_number" in event:
            event = event | {"sequence_number": self._events_sent}
        self._events_sent += 1
        return event

    def _is_own(self, item: Json) -> bool:
        return item.get("type") == "function_call" and item.get("name") == self.own_tool

    def items(self) -> list[Json]:
        """Of a reply that broke off, only the text: reasoning alone would be refused."""
        if self.is_finished:
            return self._done
        return [{"role": "assistant", "content": self._text}] if self._text else []

    def visible(self) -> list[Json]:
        return [item for item in chain(*self.rounds, self.items()) if not self._is_own(item)]

    def ending(self) -> list[Json]:
        if not (self._hides or self.earlier_usage):
            return self.held
        whole = {"id": self.id, "output": self.visible(), "usage": self.total_usage() or None}
        return [
            self._numbered(part | {"response": part["response"] | whole})
            if "response" in part
            else part | whole
            for part in self.held
        ]

    def failure(self, body: Json) -> Json:
        """The SDKs raise on `error`, and other clients read the fields beside it."""
        told = {name: body["error"][name] for name in ("code", "message", "param")}
        return {"type": "error", **told, "sequence_number": self._events_sent, **body}
