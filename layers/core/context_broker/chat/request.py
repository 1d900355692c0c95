"""A request in any protocol, taken apart into what the broker uses and what it passes on."""

import hashlib
import re
import time
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from itertools import takewhile
from typing import Any, Literal, Self
from uuid import UUID

from pydantic import BaseModel, Field, ValidationError

from context_broker.chat.client_headers import ClientHeaders
from context_broker.chat.housekeeping import is_housekeeping
from context_broker.core import limits
from context_broker.core.caller import RESERVED
from context_broker.core.errors import InvalidInput, describe
from context_broker.core.fields import Name
from context_broker.core.text import Json, clean, clean_json
from context_broker.protocols import PROTOCOLS
from context_broker.protocols.base import Protocol
from context_broker.protocols.turn import Turn
from context_broker.protocols.wire import plain_text
from context_broker.windows.exchanges import MEMORY

CHAT = PROTOCOLS["chat"]
_OURS = {
    "conversation_id": ("conversation_id", "X-Conversation-Id", "x-conversation-id"),
    "context_window_id": ("context_window_id", "X-Context-Window-Id", "x-context-window-id"),
}
# Claude Code puts its session's id into the user's, in one of two ways.
_SESSION = re.compile(r'_session_[0-9a-f-]{36}$|, ?"\w*session_id": ?"[^"]*"')


class _Known(BaseModel):
    """The fields that the broker reads. The provider judges all others."""

    model: Name
    stream: bool | None = Field(None, strict=True)
    stream_options: dict[str, Any] | None = None
    user: Name | None = None
    max_tokens: int | None = Field(None, ge=-1, strict=True)
    max_completion_tokens: int | None = Field(None, ge=1, strict=True)
    max_output_tokens: int | None = Field(None, ge=0, strict=True)
    tools: list[dict[str, Any]] | None = None
    conversation_id: Name | None = None
    context_window_id: Name | None = None


@dataclass(frozen=True)
class ChatRequest:
    protocol: Protocol
    model: str
    # The system messages that the history opens with, as they were sent.
    prompts: list[Json] = field(default_factory=list)
    # The rest as plain messages. A system message in it is in the original of the turn beside it.
    turns: list[Turn] = field(default_factory=list)
    # The rest of the body, for the provider.
    options: Json = field(default_factory=dict)
    user: str | None = None
    conversation: str | None = None
    window: str | None = None
    # What named the conversation by a header of its own. Either sends its whole history each time.
    client: Literal["ui", "agent"] | None = None
    # Whether that client says which requests are a sub-agent's, and whether this one is.
    names_sub_agents: bool = False
    is_sub_agent: bool = False
    # Whether it leaves its history to us, as Responses allows, and after which reply.
    continues: bool = False
    after: str | None = None
    # That reply's conversation and message.
    follows: tuple[UUID, UUID] | None = None
    stores: bool = True
    # Whether its answer may quote whatever the caller can search, as the Imperator's may.
    searches: bool = False
    # Whether it came under /memory, where the client is to notice nothing.
    is_transparent: bool = False
    client_headers: ClientHeaders = field(default_factory=ClientHeaders)
    # Responses takes one user message as a bare string.
    is_bare: bool = False
    received: float = field(default_factory=time.monotonic)

    @classmethod
    def of(cls, body: Json, protocol: Protocol) -> Self:
        options = {name: value for name, value in body.items() if name != protocol.field}
        ids = {
            field_: next(filter(None, [options.pop(name, None) for name in names]), None)
            for field_, names in _OURS.items()
        }
        try:
            fields = options | ids | {"user": options.get("user") or None}
            known = _Known.model_validate(clean_json(fields))
        except ValidationError as error:
            raise InvalidInput(describe(error)) from None
        del options["model"]
        if not isinstance(items := protocol.history_in(body), list):
            raise InvalidInput(
                f"{protocol.field}: send a list of messages, each with a role and content."
            )
        return cls(
            protocol,
            known.model,
            options=options,
            user=known.user,
            conversation=known.conversation_id,
            window=known.context_window_id,
            is_bare=isinstance(body.get(protocol.field), str),
        ).with_history(items)

    def with_history(self, items: Sequence[Json]) -> Self:
        turns = self.protocol.turns(items)
        opening = sum(1 for _ in takewhile(lambda turn: turn.role == "system", turns))
        if self.continues:  # A stored conversation has its opening already.
            if turns and opening == len(turns):
                # They need a turn to keep their place in, and one that is not the user's request.
                turns = [*turns, self.protocol.turn([], "user", "", name=MEMORY)]
            opening = 0
        rest = self.protocol.carrying_prompts(turns[opening:])
        return replace(self, prompts=[*items[:opening]], turns=rest)

    @property
    def end_user(self) -> str | None:
        """Whom the providers' newer fields name. The text is theirs to judge, and may be long."""
        match self.options:
            case {"safety_identifier": str(name)} if name.strip():
                pass
            case {"metadata": {"user_id": str(name)}} if name.strip():
                name = _SESSION.sub("", name)
            case _:
                return None
        name = clean(name.strip())
        is_usable = len(name) <= limits.NAME_CHARS and not name.startswith(RESERVED)
        return name if is_usable else hashlib.sha256(name.encode()).hexdigest()

    @cached_property
    def opening(self) -> list[Json]:
        return self.protocol.opening(self.options, self.prompts)

    @property
    def current(self) -> list[Turn]:
        """The turns since the last answer."""
        return [*takewhile(lambda turn: turn.role != "assistant", reversed(self.turns))][::-1]

    @property
    def in_hand(self) -> list[Turn]:
        """Those turns, after the user's request if they are only the results of calls."""
        current = self.current
        if any(turn.role == "user" for turn in current):
            return current
        return [*[turn for turn in self.turns if turn.role == "user"][-1:], *current]

    @property
    def streams(self) -> bool:
        return bool(self.options.get("stream"))

    @cached_property
    def is_an_agents(self) -> bool:
        has_tools = self.protocol.tools_in(self.options, self.prompts)
        return bool(has_tools) or any(turn.tool_calls for turn in self.turns)

    @cached_property
    def is_housekeeping(self) -> bool:
        """A request with no turn, such as one for a provider's stored prompt, is one too."""
        if not self.turns:
            return not self.continues
        in_field = self.options.get(self.protocol.prompt_field or "")
        parts = filter(None, [in_field, *(each.get("content") for each in self.prompts)])
        return is_housekeeping("\n\n".join(map(plain_text, parts)), self.turns)


def items_of(turns: Sequence[Turn]) -> list[Json]:
    return [item for turn in turns for item in turn.items]
