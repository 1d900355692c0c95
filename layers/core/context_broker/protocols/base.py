"""What each protocol does: reading turns, and writing a window or a whole request."""

import hashlib
import re
from abc import ABC, abstractmethod
from collections.abc import Iterable, Iterator, Sequence
from typing import Any, Literal, NamedTuple

from context_broker.core.errors import InvalidInput
from context_broker.core.text import Json
from context_broker.core.tokens import STORED, EncodingName
from context_broker.models.shapes import as_object
from context_broker.protocols import measures, thinking, wire
from context_broker.protocols.media import medium
from context_broker.protocols.plan import Body, Plan
from context_broker.protocols.reader import ReplyReader
from context_broker.protocols.turn import UNDATED, Original, ProtocolName, Shown, Turn

PROMPT_ROLES = ("system", "developer")
# The tightest of the providers' rules for a call's id.
_CALL_ID = re.compile(r"[A-Za-z0-9_-]{1,40}")


class Piece(NamedTuple):
    """The items for one message."""

    items: Sequence[Json]
    # Whether the first is one message with the item before it.
    joins: bool = False


class Protocol(ABC):
    name: ProtocolName
    # Its route below `/v1`, the body's field for the history, and its key in `chat.upstreams`.
    path: str
    field: str
    upstream: Literal["openai", "anthropic"] = "openai"
    # The fields that limit a reply, and those that are counted beside the history.
    reply_limits: Sequence[str]
    counted: Sequence[str]
    # The field for a system prompt, if it has one.
    prompt_field: str | None = None
    # Whether that field is for one request only, and so is no part of the conversation.
    has_passing_prompt = False
    # Windows are counted as Chat Completions. This share is kept for a heavier framing.
    framing = 0.03
    # The `tool_choice` that allows no call.
    no_calls: Any = "none"

    @abstractmethod
    def turns(self, items: Sequence[Json]) -> list[Turn]:
        """Each with its `original`. Raises InvalidInput."""

    @abstractmethod
    def written(self, message: wire.ChatMessage) -> list[Json]:
        """A plain message, in this protocol."""

    @abstractmethod
    def patched(self, items: Sequence[Json], shown: Shown) -> list[Json]:
        """An original, with the text and the calls of its clipped message."""

    @abstractmethod
    def tool(self, name: str, description: str, parameters: Json) -> Json:
        """An element of `tools`."""

    @abstractmethod
    def reply(self, own_tool: str | None) -> ReplyReader: ...

    @abstractmethod
    def wants_one_value(self, options: Json) -> bool:
        """Whether the request asks for structured output."""

    def history_in(self, body: Json) -> Any:
        """Raises InvalidInput for a request whose history is kept where the broker cannot see."""
        return body.get(self.field)

    def result(self, call: Json, text: str) -> list[Json]:
        return self.written({"role": "tool", "tool_call_id": call["id"], "content": text})

    def turn(
        self,
        items: list[Json],
        role: str,
        content: Any,
        calls: Any = None,
        answers: Any = None,
        *,
        name: Any = None,
        joins: bool = False,
    ) -> Turn:
        original: Original = {"protocol": self.name, "items": items}
        said = role, name or role, content, calls or None, answers
        return Turn("", 0, *said, UNDATED, 0, 0, original, joins)

    def as_one_turn(self, items: list[Json]) -> Turn | None:
        """A reply, which may hold results too, of tools that the provider ran itself."""
        turns = self.turns(items)
        said = [turn for turn in turns if turn.role == "assistant"]
        if not said or len(turns) == 1:
            return next(iter(said), None)
        answered = {turn.tool_call_id for turn in turns}
        calls = [c for turn in said for c in turn.tool_calls or () if c["id"] not in answered]
        text = "\n".join(wire.plain_text(turn.content) for turn in said if turn.content)
        return self.turn(items, "assistant", text or None, calls)

    def carrying_prompts(self, turns: Sequence[Turn]) -> list[Turn]:
        """A system message goes with the turn after it, or else the last, to keep its place."""
        kept: list[Turn] = []
        waiting: list[Json] = []
        for turn in turns:
            if turn.role == "system":
                waiting += turn.items
            else:
                kept.append(turn.with_items(self.name, waiting + turn.items) if waiting else turn)
                waiting = []
        if waiting:
            kept[-1] = kept[-1].with_items(self.name, kept[-1].items + waiting)
        return kept

    def items_for(self, shown: Shown) -> list[Json]:
        if (original := shown.original) is None or original["protocol"] != self.name:
            return self.written(shown.message)
        return original["items"] if shown.is_whole else self.patched(original["items"], shown)

    def window(self, messages: Sequence[Shown]) -> list[Json]:
        return self.items_of(self.pieces(messages))

    def pieces(self, messages: Sequence[Shown]) -> list[Piece]:
        """In a form that strict providers take: nothing that was added doubles a user's turn."""
        pieces, last, was_added = [], None, False
        for shown in self._with_legal_ids(messages):
            if shown.is_added:
                nameless = {key: value for key, value in shown.message.items() if key != "name"}
                shown = shown._replace(message=nameless)
            new = self.items_for(shown)
            is_our_doing = was_added or shown.is_added or shown.follows_gap
            pieces.append(Piece(new, bool(last and new and self.joins(last, new[0], is_our_doing))))
            last, was_added = new[-1] if new else last, shown.is_added
        return pieces

    def items_of(self, pieces: Iterable[tuple[Sequence[Json], bool]]) -> list[Json]:
        items: list[Json] = []
        for new, joins in pieces:
            if joins and items and new and self.joins(items[-1], new[0], True):
                items[-1], new = self.joined(items[-1], new[0]), new[1:]
            items += new
        return items

    def render(self, plan: Plan) -> Body:
        """The same plan always gives the same bytes, and a longer one begins with them."""
        body, prompts = plan.options, [*plan.prompts]
        if plan.tool and plan.offers_tool:
            body, prompts = self.with_tool(body, prompts, self.tool(**plan.tool))
        prefix, tokens = thinking.Prefix(plan.seals), self.fixed_cost(body, ())
        for fingerprint in self.bound_fields(body):
            prefix.add(fingerprint)
        pieces, trusted = self._planned(plan)
        items = [*prompts, *self.items_of(pieces)]
        for place, item in enumerate(items):
            signature = thinking.signature_in(item)
            if signature and not prefix.keeps(signature, is_trusted=id(item) in trusted):
                item = items[place] = thinking.without(item)
            cost, fingerprint = measures.of_item(item)
            prefix.add(fingerprint)
            tokens += cost
        if plan.is_bare and len(items) == 1 and not plan.records:
            body = body | {self.field: items[0]["content"]}
        elif items:
            body = body | {self.field: items}
        if plan.checkpoint:
            body = self.with_cache_marks(body, len(prompts) + plan.checkpoint.stable, plan)
        return Body(body, tokens, prefix)

    def _planned(self, plan: Plan) -> tuple[list[tuple[Sequence[Json], bool]], set[int]]:
        """The history's pieces, and the ids of the unseen items that follow nothing of ours."""
        checkpoint, first = plan.checkpoint, plan.first_whole
        pieces: list[tuple[Sequence[Json], bool]] = [(t.items, t.joins) for t in plan.turns]
        changed = [each.depth - plan.depth for each in plan.insertions]
        unchanged = 0 if checkpoint else min(changed, default=len(pieces))
        unseen = pieces[max(len(pieces) - plan.unseen, 0) : unchanged]
        for place, insertion in zip(changed, plan.insertions, strict=True):
            items, joins = pieces[place]
            if insertion.memory:
                pieces[place] = self.with_memory(items, insertion.memory), joins
            elif insertion.rounds:
                pieces[place] = [*filter(self.is_prompt, items), *insertion.rounds], joins
                # The results of one round's calls, ours and the client's, may share a message.
                for after, _ in pieces[place + 1 : place + 2]:
                    pieces[place + 1] = after, True
        if checkpoint:
            seam = [(items, checkpoint.joins) for items, _ in pieces[first : first + 1]]
            pieces[: first + 1] = [(checkpoint.items, False), *seam]
        return [*pieces, (plan.hidden, False)], {id(item) for items, _ in unseen for item in items}

    def fixed_cost(self, options: Json, prompts: Sequence[Json]) -> int:
        """What a request takes beside its history."""
        return self.prompt_cost(options, prompts) + self.schema_cost(options)

    def prompt_cost(self, options: Json, prompts: Sequence[Json]) -> int:
        in_field = filter(None, [options.get(self.prompt_field or "")])
        return measures.cost_of_items([*prompts, *(_system(each) for each in in_field)])

    def schema_cost(self, options: Json) -> int:
        return measures.of_schemas([*filter(None, map(options.get, self.counted))]).tokens

    def bound_fields(self, options: Json) -> tuple[bytes, bytes]:
        """The fingerprints of the prompt's field and of the tools, which precede the history."""
        prompt = _system(options.get(self.prompt_field or ""))
        tools = self.shown_tools(options.get("tools") or [])
        return measures.of_item(prompt).fingerprint, measures.of_schemas(tools).fingerprint

    def shown_tools(self, tools: Sequence[Json]) -> list[Json]:
        """Without any secret of the client's."""
        return [*tools]

    def preambles(self, options: Json, prompts: Sequence[Json]) -> dict[str, Json]:
        """The parts of a request that come before its history, each by a name for its content."""
        in_field, tools = options.get(self.prompt_field or ""), options.get("tools") or ()
        tools, opening = self.shown_tools(tools), self._without_secrets(prompts)
        parts = [
            (self.prompt_field or "", in_field, self.bound_fields(options)[0]),
            ("tools", tools, measures.of_schemas(tools).fingerprint),
            (self.field, opening, b"".join(measures.of_item(each).fingerprint for each in prompts)),
        ]
        return {f"{name} {key.hex()}": {name: value} for name, value, key in parts if value}

    def opening(self, options: Json, prompts: Sequence[Json]) -> list[Json]:
        """The prompts that belong to the conversation, as items that can be stored."""
        in_field = None if self.has_passing_prompt else options.get(self.prompt_field or "")
        return [*([_system(in_field)] if in_field else []), *self._without_secrets(prompts)]

    def _without_secrets(self, prompts: Sequence[Json]) -> list[Json]:
        return [
            item | {"tools": self.shown_tools(own)} if (own := self.tools_in({}, [item])) else item
            for item in prompts
        ]

    def tool_names(self, options: Json, prompts: Sequence[Json]) -> list[object]:
        named = (tool.get("function") or tool for tool in self.tools_in(options, prompts))
        return [each.get("name") for each in named if isinstance(each, dict)]

    def is_prompt(self, item: Json) -> bool:
        return item.get("role") in PROMPT_ROLES

    def lasting(self, items: Sequence[Json]) -> list[Json]:
        """Those that a compaction must keep: no summary can stand for a tool or an instruction."""
        return [*filter(self.is_prompt, items)]

    def with_opening(self, options: Json, items: list[Json]) -> tuple[Json, list[Json]]:
        return options, items

    def with_tool(self, options: Json, prompts: list[Json], tool: Json) -> tuple[Json, list[Json]]:
        return options | {"tools": [*(options.get("tools") or ()), tool]}, prompts

    def tools_in(self, options: Json, prompts: Sequence[Json]) -> list[Json]:
        return [*(options.get("tools") or ())]

    def as_asked(self, part: Json, asked: Json, own_tool: str | None) -> Json:
        """A part of a reply. One that repeats its request gets the client's fields, `asked`."""
        return part

    def joins(self, first: Json, second: Json, is_added: bool) -> bool:
        return is_added and first.get("role") == second.get("role") == "user"

    def joined(self, first: Json, second: Json) -> Json:
        one, other = first.get("content") or "", second.get("content") or ""
        if isinstance(one, str) and isinstance(other, str):
            return second | {"content": f"{one.rstrip()}\n\n{other}"}
        return second | {"content": [*self.parts(one), *self.parts(other)]}

    def parts(self, content: Any) -> list[Json]:
        if isinstance(content, list):
            return content
        return [{"type": "text", "text": content}] if content else []

    def with_text(self, content: Any, text: str, keeps_extras: bool) -> Any:
        """Content whose words are replaced, and whose attachments stay if they may."""
        media = [part for part in self.parts(content) if keeps_extras and medium(part)]
        return [*media, *self.parts(text)] if media else text

    def with_memory(self, items: Sequence[Json], text: str) -> list[Json]:
        """A user's turn, with memory before their words."""

        def after_memory(content: Any) -> Any:
            if isinstance(content, str):
                return f"{text.rstrip()}\n\n{content}"
            return [*self.parts(text), *self.parts(content)]

        return [
            item if self.is_prompt(item) else item | {"content": after_memory(item.get("content"))}
            for item in items
        ]

    def with_cache_marks(self, body: Json, stable: int, plan: Plan) -> Json:
        """After a compaction, whose first `stable` items are likely to outlast the next one."""
        return body

    def error(self, status: int, fields: Json) -> Json:
        """A failure's body, from OpenAI's `type`, `message`, `param` and `code`."""
        return {"error": fields}

    def _with_legal_ids(self, messages: Sequence[Shown]) -> Iterator[Shown]:
        """A call from another protocol may have an id that is too long, or that is used twice."""
        used: set[str] = set()
        renamed: dict[str, str] = {}
        for shown in messages:
            message = shown.message
            is_own = shown.original is not None and shown.original["protocol"] == self.name
            if calls := message.get("tool_calls"):
                renamed = {}
                for call in calls:
                    id_ = call["id"]
                    while not is_own and (id_ in used or not _CALL_ID.fullmatch(id_)):
                        id_ = renamed[call["id"]] = (
                            f"call_{hashlib.sha256(id_.encode()).hexdigest()[:24]}"
                        )
                    used.add(id_)
                if renamed:
                    calls = [call | {"id": renamed.get(call["id"], call["id"])} for call in calls]
                    shown = shown._replace(message=message | {"tool_calls": calls})
            elif (answered := message.get("tool_call_id")) in renamed:
                shown = Shown(message | {"tool_call_id": renamed[answered]})
            yield shown


def _system(content: Any) -> Json:
    return {"role": "system", "content": content}


def arguments_of(call: Json) -> Json:
    return as_object(call["function"]["arguments"])


def require_object(item: Any, field: str, place: int) -> Json:
    if not isinstance(item, dict):
        raise InvalidInput(f"{field}[{place}]: send an object.")
    content = item.get("content")
    if not isinstance(content, str | list | None) or (
        isinstance(content, list) and not all(isinstance(part, dict) for part in content)
    ):
        raise InvalidInput(f"{field}[{place}].content: send a string, or a list of parts.")
    return item


def cost_of(original: Original | None, encoding: EncodingName = STORED) -> int:
    if original is None:
        return 0
    unseen: int = original.get("native", {}).get("tokens", 0)
    return wire.cost_as_sent(original["items"], encoding) + unseen
