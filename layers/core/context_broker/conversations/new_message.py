"""A message as a caller sends it, checked and brought to one form."""

import json
from collections.abc import Collection, Mapping, Sequence
from difflib import get_close_matches
from typing import Annotated, Any, Self

import orjson
from pydantic import BeforeValidator, Field, ValidationError, WithJsonSchema, model_validator

from context_broker.core import limits
from context_broker.core.errors import InvalidInput, TooLarge, describe
from context_broker.core.fields import Input, Metadata, Moment, Name, Role
from context_broker.core.text import Json, clean_json
from context_broker.protocols import PROTOCOLS, wire
from context_broker.protocols.base import cost_of
from context_broker.protocols.chat import plain_call
from context_broker.protocols.native import is_native
from context_broker.protocols.turn import Original

_CALL_SHAPE = '{"id": ..., "function": {"name": ..., "arguments": ...}}'
# Some providers carry a signature in a call's id.
CALL_ID_CHARS = 8_192
_BLOCKS = ("thinking", "redacted_thinking", "tool_use", "tool_result")


def _content(content: Any) -> Any:
    if not isinstance(content, str | list):
        raise ValueError("send a string or a list of parts; write other JSON as a string")
    for place, part in enumerate(content if isinstance(content, list) else ()):
        match part:
            case {"type": "text", "text": str()} | {
                "type": "image_url",
                "image_url": {"url": str()},
            }:
                pass
            case {"type": str(kind)} if kind not in ("text", "image_url"):
                pass
            case _:
                raise ValueError(
                    f'write part {place} as {{"type": "text", "text": ...}} or '
                    '{"type": "image_url", "image_url": {"url": ...}}'
                )
    return content


def _tool_calls(given: Any) -> wire.Parts | None:
    calls = [given] if isinstance(given, dict) and given else given or []
    if not isinstance(calls, list) or len(calls) > limits.TOOL_CALLS:
        raise ValueError(f"send one call, or a list of at most {limits.TOOL_CALLS}: {_CALL_SHAPE}")
    return [_tool_call(call, place) for place, call in enumerate(calls)] or None


def _tool_call(call: Any, place: int) -> dict[str, Any]:
    match call:
        case {"function": {"name": str(name)} as function}:
            extras = {key: value for key, value in call.items() if key != "index"}
        case {"name": str(name)} as function:
            extras = {}
        case {"custom": {"name": str(name)} as function}:
            extras = {}
        case _:
            raise ValueError(f"write call {place} as {_CALL_SHAPE}")
    call_id = call.get("id") or f"call_{place}"
    if not isinstance(call_id, str) or len(call_id) > CALL_ID_CHARS:
        raise ValueError(f"give call {place} a string id of at most {CALL_ID_CHARS} characters")
    if not 0 < len(name) <= limits.NAME_CHARS:
        raise ValueError(f"give call {place} a name of 1 to {limits.NAME_CHARS} characters")
    arguments: Any = next(
        (function[key] for key in ("arguments", "args", "input") if key in function), {}
    )
    if not isinstance(arguments, str):
        arguments = json.dumps({} if arguments is None else arguments, ensure_ascii=False)
    function = {"name": name, "arguments": arguments}
    return extras | {"id": call_id, "type": "function", "function": function}


def _original(given: Any) -> Any:
    match given:
        case {"native": native} if not is_native(native):
            raise ValueError("its `native` must have a `framework`, a `value` and `tokens`")
        case {"protocol": str(name), "items": [_, *_] as items} if name in PROTOCOLS:
            try:
                PROTOCOLS[given["protocol"]].turns(items)
            except (InvalidInput, TypeError):
                raise ValueError(f"its items are not in the protocol `{name}`") from None
            return given
    raise ValueError("send it as conv_get_history gave it, or leave it out")


def _is_providers(name: str, role: Any, ours: Collection[str]) -> bool:
    """Providers add fields to replies. One that looks like a slip for one of ours is not theirs."""
    is_open = role == "assistant" and not name.endswith("_id")
    return name == "cache_control" or (is_open and not get_close_matches(name, ours, 1, 0.8))


def _is_plain(given: Json, ours: Mapping[str, Any]) -> bool:
    is_ours = given.keys() <= ours.keys()
    return is_ours and not given.get("tool_calls") and given.get("role") != "developer"


_SAID = ("role", "content", "tool_calls", "tool_call_id")
_OBJECTS = {"type": "array", "items": {"type": "object"}}


class NewMessage(Input):
    role: Role
    sender: Name | None = Field(None, description="Who said it. The default is the role.")
    recipient: Name | None = None
    content: Annotated[
        wire.Content,
        BeforeValidator(_content),
        WithJsonSchema({"anyOf": [{"type": "string"}, _OBJECTS]}),
    ] = Field(None, description="Text, or a list of OpenAI content parts.")
    tool_calls: Annotated[
        wire.Parts | None,
        BeforeValidator(_tool_calls),
        WithJsonSchema({"anyOf": [_OBJECTS, {"type": "object"}]}),
    ] = Field(None, description="An assistant's calls, in OpenAI's format.")
    tool_call_id: Annotated[str, Field(max_length=CALL_ID_CHARS)] | None = Field(
        None, description="The call that a tool message answers."
    )
    name: Name | None = Field(None, description="OpenAI's word for `sender`.")
    model_name: Name | None = None
    priority: int = Field(
        0, ge=-limits.INTEGER, le=limits.INTEGER, description="Higher is worked on sooner."
    )
    created_at: Moment | None = Field(
        None, description="When it was said (ISO 8601), in the speaker's zone. Default: now."
    )
    idempotency_key: Name | None = Field(None, description="Makes a retry store nothing twice.")
    interrupted: bool = Field(False, description="Marks a reply that broke off.")
    pinned: bool = Field(False, description="Keeps it verbatim in every window.")
    metadata: Metadata | None = None
    original: Annotated[Any, BeforeValidator(_original), WithJsonSchema({"type": "object"})] = (
        Field(None, description="As conv_get_history gives it, to copy a message whole.")
    )

    @property
    def rendered(self) -> wire.ChatMessage:
        return wire.render(
            self.role, self.speaker, self.content, self.tool_calls, self.tool_call_id
        )

    @property
    def tokens(self) -> int:
        return max(wire.cost(self.rendered), cost_of(self.original))

    @property
    def speaker(self) -> str:
        return self.sender or self.name or self.role

    @model_validator(mode="before")
    @classmethod
    def _as_a_provider_writes_it(cls, given: Any) -> Any:
        """What the plain view has no place for is kept in the original."""
        if not isinstance(given, dict) or _is_plain(given, cls.__pydantic_fields__):
            return given
        ours, role = cls.__pydantic_fields__.keys(), given.get("role")
        theirs = {name for name in given.keys() - ours if _is_providers(name, role, ours)}
        theirs = theirs if cls.model_config["extra"] == "forbid" else set()
        kept = {name: value for name, value in given.items() if name not in theirs}
        if not kept.get("content") and isinstance(refusal := given.get("refusal"), str):
            kept["content"] = refusal
        kept |= {"role": "system"} if role == "developer" else {}
        extras = {name: given[name] for name in theirs if given[name]}
        calls = given.get("tool_calls")
        is_custom = isinstance(calls, list) and any(plain_call(call) is not call for call in calls)
        if not given.get("original") and (extras or is_custom):
            said = {name: given[name] for name in _SAID if given.get(name) is not None}
            item = {"content": None} | said | extras
            kept["original"] = Original(protocol="chat", items=[item])
        return kept

    @model_validator(mode="after")
    def _fits_its_role(self) -> Self:
        if self.tool_calls and self.role != "assistant":
            raise ValueError("tool_calls: only the role `assistant` makes calls; change the role")
        if self.tool_call_id and self.role != "tool":
            raise ValueError("tool_call_id: only the role `tool` answers a call; change the role")
        return self

    def require_size(self, path: str) -> None:
        size = len(orjson.dumps([self.content, self.tool_calls]))
        size = max(size, len(orjson.dumps(self.original)))
        if size > limits.MESSAGE_BYTES + len('["",null]'):
            raise TooLarge(
                f"{path}content: with its tool calls it is {size:,} bytes of JSON, and the limit "
                f"is {limits.MESSAGE_BYTES:,}. Split it across messages."
            )


def in_turns(message: NewMessage) -> list[NewMessage]:
    """A message with Anthropic's blocks is one turn for each result in it, and one for the rest."""
    if not isinstance(blocks := message.content, list):
        return [message]
    is_anthropic = any(block["type"] in _BLOCKS or "source" in block for block in blocks)
    is_mistral = any(isinstance(block.get("thinking"), list) for block in blocks)
    if message.original or not is_anthropic or message.role not in ("user", "assistant"):
        return [message]
    if is_mistral or message.tool_calls:
        original = Original(protocol="chat", items=[message.rendered | {"content": blocks}])
        return [message.model_copy(update={"original": original})]
    turns = PROTOCOLS["messages"].turns([{"role": message.role, "content": blocks}])
    as_sent = [turn.fields() | {"content": turn.items[0]["content"]} for turn in turns]
    given = {name: getattr(message, name) for name in NewMessage.__pydantic_fields__}
    return checked_turns(as_sent, "content", given)


def checked_turns(turns: Sequence[Json], path: str, shared: Json) -> list[NewMessage]:
    """A protocol's turns, with some fields in common. Each gets an idempotency key of its own."""
    key, checked = shared.get("idempotency_key"), []
    for place, turn in enumerate(turns):
        own = (
            {"idempotency_key": f"{key[: limits.NAME_CHARS - 8]}+{place}"} if key and place else {}
        )
        try:
            checked.append(NewMessage.model_validate(clean_json(shared | turn | own)))
        except ValidationError as error:
            raise InvalidInput(f"{path}: {describe(error)}") from None
        checked[-1].require_size(f"{path}: ")
    return checked
