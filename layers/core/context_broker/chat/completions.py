"""One chat request, from the model that it names to the parts of its reply."""

import time
from collections.abc import Callable
from contextlib import closing
from dataclasses import replace
from typing import NamedTuple
from uuid import uuid4

from context_broker.access.calls import may_call, require_access
from context_broker.chat import stored, upstreams
from context_broker.chat.imperator import Imperator
from context_broker.chat.planner import Planner
from context_broker.chat.position import Position
from context_broker.chat.proxy import Proxy
from context_broker.chat.recipe import Recipe
from context_broker.chat.request import ChatRequest
from context_broker.chat.settings import ChatSettings, ImperatorOptions, WindowChoice
from context_broker.chat.threads import conversation_named, place
from context_broker.core.caller import Caller, narrow
from context_broker.core.errors import InvalidInput
from context_broker.core.services import Services
from context_broker.core.text import Json, suggest
from context_broker.models.port import Hangup, Parts
from context_broker.models.prompts import require_tokens
from context_broker.protocols import thinking
from context_broker.protocols.plan import Plan
from context_broker.windows import seals
from context_broker.windows.retrieval import open_window

IMPERATOR = "context-broker"
PROXY_PREFIX = "memory/"
TOOLS_IGNORED = (
    "The Imperator ignores a client's tools. For your own model with memory, use /memory/v1 as the "
    "base URL."
)
GUESS = "The model's context size is not known. Set context_tokens for its provider."
CUT = "The current turn was cut to fit {} tokens."
_USAGE = ("prompt_tokens", "completion_tokens", "total_tokens")


class Answer(NamedTuple):
    # Events, or the one whole reply. The reply is stored when they end, or are closed.
    parts: Parts
    # The reply's headers, which are known once there is a first part.
    headers: Callable[[], dict[str, str]]
    # The event that tells of an error in a stream, given the error's body.
    failure: Callable[[Json], Json] = lambda body: body


def model_list(services: Services) -> Json:
    settings, upstream = ChatSettings.of(services), upstreams.behind_v1(services)
    proxied = [] if upstream is None else settings.chat.models
    if upstream and proxied is None:
        own = [] if settings.chat.upstreams.openai else [settings.llm.model]
        proxied = list(dict.fromkeys([*filter(None, own), *(upstream.provider.listed() or ())]))
    names = [IMPERATOR, *(f"{PROXY_PREFIX}{name}" for name in proxied or ())]
    entry = {"object": "model", "created": 0, "owned_by": IMPERATOR}
    return {"object": "list", "data": [{"id": name} | entry for name in names]}


def answer(services: Services, caller: Caller, request: ChatRequest, hangup: Hangup) -> Answer:
    caller = replace(caller, user=narrow("user", caller.user, request.user))
    if request.is_transparent:
        provider = upstreams.behind_memory(services, caller, request.protocol.upstream)
        upstreams.require_allowed(services, model := request.model)
        upstream = upstreams.Upstream(provider)
        if request.protocol is stored.RESPONSES:
            request = stored.resolved(services, caller, request)
    elif not request.turns:
        raise InvalidInput("messages: send at least one message besides the system prompt.")
    elif request.model.startswith(PROXY_PREFIX):
        upstreams.require_use(services, caller)
        upstream = _serving(services, model := request.model.removeprefix(PROXY_PREFIX))
    else:
        imperator = summon(services, caller, request, hangup)
        has_tools = any(map(request.options.get, ("tools", "functions")))
        return Answer(
            _as_completion(imperator),
            lambda: _headers(
                imperator.position, imperator.planner, imperator.plan, has_tools and TOOLS_IGNORED
            ),
        )
    require_tokens(services, caller.tenant)  # Before anything is stored.
    chat = ChatSettings.of(services).chat
    position, recipe = _placed(services, caller, request, chat, chat.for_agents)
    planner = Planner(position, recipe, upstream.provider, model)
    proxy = Proxy(planner, upstream, hangup)
    return Answer(
        proxy.parts() if request.is_transparent else _under_name(request.model, proxy.parts()),
        lambda: proxy.headers | _headers(position, planner, proxy.plan),
        lambda body: proxy.reader.failure(body),
    )


def summon(services: Services, caller: Caller, request: ChatRequest, hangup: Hangup) -> Imperator:
    settings = ChatSettings.of(services)
    require_access(caller, services.catalog.tool("imperator_chat"), settings)
    if settings.llm.model:
        require_tokens(services, caller.tenant)
    return Imperator(*_placed(services, caller, request, settings.imperator, None), hangup)


def may_store(services: Services, caller: Caller) -> bool:
    return may_call(caller, services.catalog.tool("conv_store_message"), ChatSettings.of(services))


def _serving(services: Services, model: str) -> upstreams.Upstream:
    settings, upstream = ChatSettings.of(services), upstreams.behind_v1(services)
    if upstream is None:
        raise upstreams.no_such_model(model, "Set chat.upstreams.openai, or llm.")
    upstreams.require_allowed(services, model)
    is_named = settings.chat.models is not None or model == settings.llm.model
    if not (model and (is_named or upstream.provider.may_serve(model))):
        raise upstreams.no_such_model(model, suggest(model, upstream.provider.listed() or ()))
    return upstream


def _placed(
    services: Services,
    caller: Caller,
    request: ChatRequest,
    section: WindowChoice,
    for_agents: str | None,
) -> tuple[Position, Recipe]:
    budget = None if section.max_context_tokens == "auto" else section.max_context_tokens
    recipe = Recipe(section.build_type, section.participant_id, budget, for_agents)
    named = conversation_named(request.conversation, caller) if request.conversation else None
    if request.window:
        window = open_window(services, caller, conversation_named(request.window, caller))
        if named not in (None, window.conversation_id):
            raise InvalidInput(
                "context_window_id: it is on another conversation. Give one of them."
            )
        named, recipe = window.conversation_id, Recipe.like(window)
    if request.stores and not may_store(services, caller):
        request = replace(request, stores=False)
    searches = isinstance(section, ImperatorOptions)
    return place(services, caller, request, named, searches=searches), recipe


def _headers(
    position: Position, planner: Planner | None, plan: Plan | None, warning: object = None
) -> dict[str, str]:
    headers = {"X-Conversation-Id": str(position.conversation_id)} if position.stores else {}
    warnings = [warning]
    if planner and plan:
        new = planner.made(plan)
        is_compacted = plan.checkpoint is not None and plan.checkpoint in new
        if plan.checkpoint and is_compacted and plan.checkpoint.cuts_current_turn:
            stored = " It is stored whole." if position.stores else ""
            warnings.append(CUT.format(plan.checkpoint.room) + stored)
        has_thought = is_compacted and any(map(thinking.signature_in, position.request.items))
        warnings.append((has_thought or plan.body.prefix.left_out) and seals.LEFT_OUT)
        warnings.append(planner.budget.room().is_guess and GUESS)
        headers["X-Context-Tokens"] = str(plan.body.tokens)
    if told := " ".join(map(str, filter(None, warnings))):
        headers["X-Context-Warning"] = told
    return headers


def _under_name(model: str, parts: Parts) -> Parts:
    with closing(parts):
        for part in parts:
            yield part | {"model": model}


def _as_completion(imperator: Imperator) -> Parts:
    request = imperator.position.request
    head = {"id": f"chatcmpl-{uuid4().hex}", "created": int(time.time()), "model": request.model}

    def part(kind: str, said: Json, finish_reason: str | None) -> Json:
        choice = {"index": 0, kind: said, "finish_reason": finish_reason, "logprobs": None}
        object_ = "chat.completion.chunk" if request.streams else "chat.completion"
        return head | {"object": object_, "choices": [choice]}

    def usage() -> Json:
        return {"usage": {name: imperator.usage[name] for name in _USAGE}}

    if not request.streams:
        message = {"role": "assistant", "content": "".join(imperator.answer())}
        yield part("message", message, imperator.finish_reason) | usage()
        return
    role = {"role": "assistant"}
    with closing(imperator.answer()) as texts:
        for text in texts:
            yield part("delta", role | {"content": text}, None)
            role = {}
    yield part("delta", role, imperator.finish_reason)
    if request.wants_usage:
        yield part("delta", {}, None) | {"choices": []} | usage()
