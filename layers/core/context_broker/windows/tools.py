"""The tools that create, find and read context windows."""

import re
from dataclasses import replace
from functools import partial
from typing import Any, Literal
from uuid import UUID

from pydantic import Field, PrivateAttr, SkipValidation

from context_broker.conversations.records import hold_conversation
from context_broker.core import limits, tokens
from context_broker.core.caller import Access, Caller
from context_broker.core.errors import InvalidInput
from context_broker.core.fields import (
    ConversationId,
    Input,
    Limit,
    Name,
    Offset,
    Output,
    Page,
    Query,
)
from context_broker.core.services import Services
from context_broker.core.settings import Budget
from context_broker.core.tool import Need, tool
from context_broker.protocols import PROTOCOLS, wire
from context_broker.protocols.native import with_native
from context_broker.protocols.turn import ProtocolName
from context_broker.windows import seals
from context_broker.windows.account import SYSTEM, Tier
from context_broker.windows.explanation import Explanation
from context_broker.windows.history.tiered import Tiered
from context_broker.windows.packer import Window
from context_broker.windows.records import SQL, ContextWindow
from context_broker.windows.registry import history_named
from context_broker.windows.replay import MOST_STEPS, Replay, replay
from context_broker.windows.retrieval import (
    build_type_named,
    open_window,
    request_assembly,
    retrieve,
)
from context_broker.windows.settings import BuildType, Strategy, WindowSettings
from context_broker.windows.source import Source

# The most of a result's text that tools, an explanation and a replay take.
BESIDE_SHARE = 0.75
_CUT = "… (cut: structuredContent has it all)"
_BREAK = r"[\n\r\v\f\x1c-\x1e\x85\u2028\u2029]"
_LIKE_A_TURN = re.compile(
    rf"(?<={_BREAK})(?=[^\w>\n]{{0,20}}(?i:system|developer|user|assistant|tool|memory)\W{{0,3}}:)"
    rf"|(?:(?<={_BREAK}{_BREAK})|(?<=\n[ \t]\n))(?=[\w-]{{1,64}}: )"
)


class CreateWindow(Input):
    conversation_id: ConversationId
    participant_id: Name = Field(description="Who reads this window, such as an agent's name.")
    build_type: Name = Field(
        "standard-tiered",
        description="Or passthrough, knowledge-enriched, agent, adaptive or your own.",
    )
    max_tokens: Budget | None = Field(None, description="Overrides the build type's budget.")


@tool(access=Access.WRITE, toolsets=["conversations"], needs=[Need.QUEUES, Need.MODELS])
def conv_create_context_window(
    request: CreateWindow, caller: Caller, services: Services
) -> ContextWindow:
    """Make a participant's view of a conversation. The same inputs give the same window."""
    build_type = build_type_named(WindowSettings.of(services), request.build_type)
    budget = request.max_tokens or _default_budget(services, build_type)
    fields = {"requested": request.max_tokens or 0, "budget": budget}
    fields["fallback"] = build_type.fallback_tokens
    sql = SQL["create_window"].format(columns=SQL["window_columns"])
    with services.db.transaction(caller.scope) as tx:
        hold_conversation(tx, request.conversation_id)
        [window] = tx.records(ContextWindow, sql, vars(request) | fields)
        request_assembly(services, caller, request.conversation_id).add(tx)
    return window


def _default_budget(services: Services, build_type: BuildType) -> int | None:
    if build_type.max_context_tokens != "auto":
        return build_type.max_context_tokens
    if (model := services.models.language_model()) is None:
        return build_type.fallback_tokens
    if (context := model.context_length()) is None:
        return None
    reply = min(WindowSettings.of(services).tuning.reply_reserve_tokens, context // 4)
    return min(max(context - reply, limits.MIN_BUDGET), limits.MAX_BUDGET)


class SearchWindows(Input):
    context_window_id: UUID | None = None
    conversation_id: ConversationId | None = None
    participant_id: Name | None = None
    build_type: Name | None = None
    limit: Limit = 10
    offset: Offset = 0


class ContextWindows(Page):
    listing = "context_windows"
    context_windows: list[ContextWindow]


_FILTERS = {
    "context_window_id": "w.id",
    "conversation_id": "w.conversation_id",
    "participant_id": "w.participant_id",
    "build_type": "w.build_type",
}


@tool(access=Access.READ, toolsets=["conversations"])
def conv_search_context_windows(
    request: SearchWindows, caller: Caller, services: Services
) -> ContextWindows:
    """List context windows, newest first."""
    used = [f"{column} = %({name})s" for name, column in _FILTERS.items() if getattr(request, name)]
    sql = SQL["list_windows"].format(
        columns=SQL["window_columns"], filters=" AND ".join(used) or "true"
    )
    parameters = vars(request) | {"limit": request.limit + 1}
    with services.db.connect(caller.scope) as session:
        found = session.records(ContextWindow, sql, parameters)
    return ContextWindows(
        context_windows=found[: request.limit], has_more=len(found) > request.limit
    )


class RetrieveContext(Input):
    context_window_id: UUID
    query: Query | None = Field(None, description="What to recall for. Default: the newest turns.")
    explain: bool = Field(False, description="Also say what entered, what was left out, and why.")
    peek: bool = Field(False, description="Only look: keep nothing for the next read.")
    replay_steps: int | None = Field(
        None,
        ge=1,
        le=MOST_STEPS,
        description="Also give its size and cost at this many last steps.",
    )
    format: Literal["messages", "text"] = "messages"
    protocol: ProtocolName | None = Field(
        None,
        description="Give the messages as any provider of this protocol takes them. "
        "Without it they are an OpenAI list, with each layer apart.",
    )
    native: Name | None = Field(
        None, description="For adapters: plain messages, each with this framework's own form."
    )


class Route(Output):
    server: str
    tool: str


class Context(Output):
    context_messages: list[Any] = Field(
        json_schema_extra={"items": {"type": "object"}},
        description="A message list in the protocol asked for. Empty when the format is text.",
    )
    system: str | None = Field(description="The system prompt, for the protocol `messages`.")
    context_text: str | None = Field(description="The window as one string, if asked for.")
    tools: SkipValidation[list[dict[str, Any]]] = Field(
        description="A tools array in that protocol: the brokered tools that fit this turn."
    )
    tool_routes: dict[str, Route] = Field(description="What broker_call takes for each of them.")
    context_tiers: dict[str, Tier]
    total_tokens_used: int
    max_token_budget: int
    warnings: list[str]
    explanation: Explanation | None
    replay: Replay | None
    _window: Window = PrivateAttr()

    def prose(self) -> str | None:
        """The window's newest text, and then as JSON what came with it."""
        room, after = self.max_token_budget, ""
        if self.explanation or self.replay or self.tools:
            blank = dict.fromkeys(("context_messages", "system", "context_text", "warnings"))
            after = self.model_copy(update=blank).as_records()
            if tokens.count(after) > (most := int(room * BESIDE_SHARE)):
                after = tokens.head(after, most - tokens.count(_CUT)) + _CUT
            after = f"\n\n{after}"
            room -= tokens.count(after) + 1
        return tokens.tail(self.context_text or as_text(self._window), room) + after

    def as_text(self, max_tokens: int | None = None) -> str:
        return super().as_text(self.max_token_budget)

    def as_records(self) -> str:
        """The tiers say again what the window does."""
        return Output.as_records(self.model_copy(update={"context_tiers": {}}))


@tool(access=Access.READ, toolsets=["conversations"], needs=[Need.QUEUES, Need.MODELS, Need.GRAPH])
def conv_retrieve_context(request: RetrieveContext, caller: Caller, services: Services) -> Context:
    """Get a window: the conversation as an OpenAI message list that fits the window's budget."""
    record = open_window(services, caller, request.context_window_id)
    read = partial(retrieve, services, caller, explain=request.explain, peek=request.peek)
    window = read(record, request.query)
    if request.format != "text" and (request.native or request.protocol == "messages"):
        layers = build_type_named(WindowSettings.of(services), record.build_type).beside_history
        window = seals.with_valid_thinking(
            services.db, caller.scope, record, window, has_layers=bool(layers), peek=request.peek
        )
    protocol, text, system = PROTOCOLS[request.protocol or "chat"], None, None
    if request.format == "text":
        messages, budget = [], record.budget
        # Marking the lines that could pass for a turn takes tokens too.
        while (
            excess := tokens.count(text := as_text(window)) - record.budget
        ) > 0 and budget > limits.MIN_BUDGET:
            smaller = replace(record, budget=(budget := max(budget - excess, limits.MIN_BUDGET)))
            window = read(smaller, request.query)
    elif request.native:
        messages = [with_native(each.shown, request.native) for each in window.rendered]
    elif request.protocol is None:
        messages = window.messages
    else:
        shown = [each.shown for each in window.rendered]
        if request.protocol == "messages" and SYSTEM in window.tiers:
            system = wire.text_of(shown.pop(0).message["content"])
        messages = protocol.window(shown)
    context = Context(
        context_messages=messages,
        system=system,
        context_text=text,
        tools=[protocol.tool(**each.schema["function"]) for each in window.tools],
        tool_routes={each.text: Route(server=each.server, tool=each.tool) for each in window.tools},
        context_tiers=window.tiers,
        total_tokens_used=window.tokens,
        max_token_budget=record.budget,
        warnings=window.warnings,
        explanation=window.explanation,
        replay=replay(services, caller, record, steps) if (steps := request.replay_steps) else None,
    )
    context._window = window
    return context


def as_text(window: Window) -> str:
    """A line of a message that looks like the start of another is marked as a quotation."""
    turns = []
    for message, *_ in window.rendered:
        text = wire.full_text(message["content"], message.get("tool_calls"))
        turns.append(f"{message.get('name', message['role'])}: {_LIKE_A_TURN.sub('> ', text)}")
    return "\n\n".join(turns)


class Compress(Input):
    context_window_id: UUID
    strategy: Strategy | None = Field(
        None, description="It stays the window's until it is changed."
    )


class Compression(Output):
    context_window_id: UUID
    strategy: Strategy
    compressed_through: int = Field(description="Messages up to this one will be summarised.")


@tool(access=Access.WRITE, toolsets=["conversations"], needs=[Need.QUEUES])
def conv_compress(request: Compress, caller: Caller, services: Services) -> Compression:
    """Queue the older half of a window's verbatim messages for compression now. None is deleted."""
    window = open_window(services, caller, request.context_window_id)
    build_type = build_type_named(WindowSettings.of(services), window.build_type)
    if not isinstance(builder := history_named(build_type.history), Tiered):
        raise InvalidInput(
            f"context_window_id: a {window.build_type} window has no summaries. Use a window of "
            "another build type, such as adaptive."
        )
    source = Source(services, caller, window, build_type)
    change = {"id": window.id, "through": builder.older_half(source), "strategy": request.strategy}
    with services.db.transaction(caller.scope) as tx:
        hold_conversation(tx, window.conversation_id)
        [(through,)] = tx.rows(SQL["compress"], change)
        request_assembly(services, caller, window.conversation_id).add(tx)
    strategy = request.strategy or source.strategy
    return Compression(context_window_id=window.id, strategy=strategy, compressed_through=through)
