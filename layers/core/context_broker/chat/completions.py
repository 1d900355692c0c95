"""One chat request, from the model that it names to the parts of its reply."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import NamedTuple

from context_broker.access.calls import may_call
from context_broker.chat import outage, stored, upstreams
from context_broker.chat.client_headers import UNUSED_KEY
from context_broker.chat.planner import Planner
from context_broker.chat.proxy import Proxy
from context_broker.chat.request import ChatRequest, items_of
from context_broker.chat.settings import ChatSettings, WindowChoice
from context_broker.chat.threads import Position, place
from context_broker.conversations.names import conversation_named, stands_for
from context_broker.core.caller import Caller
from context_broker.core.errors import DatabaseFault, InvalidInput
from context_broker.core.services import Services
from context_broker.core.text import Json, suggest
from context_broker.models.port import Hangup, Parts, Provider
from context_broker.models.prompts import require_tokens
from context_broker.protocols import thinking
from context_broker.protocols.plan import Plan
from context_broker.windows import seals
from context_broker.windows.retrieval import open_window

PROXY_PREFIX = "memory/"
GUESS = "The model's context size is not known. Set context_tokens for its provider."
CUT_UNSTORED = "The current turn was cut to fit {} tokens."
CUT = f"{CUT_UNSTORED} It is stored whole."


class Answer(NamedTuple):
    # Events, or the one whole reply. The reply is stored when they end, or are closed.
    parts: Parts
    # The reply's headers, which are known once there is a first part.
    headers: Callable[[], dict[str, str]]
    # The event that tells of an error in a stream, given the error's body.
    failure: Callable[[Json], Json] = lambda body: body


def answer(services: Services, caller: Caller, request: ChatRequest, hangup: Hangup) -> Answer:
    services = services.charging(caller)
    if request.is_transparent:
        provider = upstreams.behind_memory(services, caller, request.protocol.upstream)
        upstreams.require_allowed(services, model := request.model)
    else:
        upstreams.require_use(services, caller)
        provider = _serving(services, model := request.model.removeprefix(PROXY_PREFIX))
    speaks = request.is_transparent or upstreams.provider_of(services, "openai") is not None
    request.client_headers.for_provider(provider)  # These refuse before anything is stored.
    with outage.tolerated(services):
        require_tokens(services, caller.tenant)
    if request.protocol is stored.RESPONSES:
        try:
            request = stored.resolved(services, caller, request)
        except DatabaseFault:
            raise DatabaseFault(outage.NEEDS_HISTORY) from None
    choice: WindowChoice = ChatSettings.of(services).chat
    try:
        position, choice = placed(services, caller, request, choice)
    except DatabaseFault as fault:
        position = outage.alone(services, caller, request, fault)
    proxy = Proxy(Planner(position, choice, provider, model), hangup, speaks_the_protocol=speaks)
    if request.client_headers.has_unused_key(provider):
        proxy.warnings.append(UNUSED_KEY)

    def headers() -> dict[str, str]:
        planner = proxy.planner
        return proxy.headers | headers_for(planner.position, planner, proxy.plan, proxy.warnings)

    return Answer(proxy.parts(), headers, lambda body: proxy.reader.failure(body))


def may_store(services: Services, caller: Caller) -> bool:
    return may_call(caller, services.catalog.tool("conv_store_message"), ChatSettings.of(services))


def _serving(services: Services, model: str) -> Provider:
    settings, provider = ChatSettings.of(services), upstreams.behind_v1(services)
    if provider is None:
        raise upstreams.no_such_model(model, "Set chat.upstreams.openai, or llm.")
    upstreams.require_allowed(services, model)
    is_named = settings.chat.models is not None or model == settings.llm.model
    if not (model and (is_named or provider.may_serve(model))):
        raise upstreams.no_such_model(model, suggest(model, provider.listed() or ()))
    return provider


def placed(
    services: Services, caller: Caller, request: ChatRequest, choice: WindowChoice
) -> tuple[Position, WindowChoice]:
    """A request that names a window is made like that one, and not by `choice`."""
    named = conversation_named(request.conversation, caller) if request.conversation else None
    if request.window:
        window = open_window(services, caller, conversation_named(request.window, caller))
        given = request.conversation
        if given and not stands_for(services, caller, given, window.conversation_id):
            raise InvalidInput("context_window_id: it is on another conversation. Give only one.")
        named, own = window.conversation_id, f"chat:{window.id}"
        choice = WindowChoice(
            build_type=window.build_type, participant_id=own, max_context_tokens=window.budget
        )
    if request.stores and not may_store(services, caller):
        request = replace(request, stores=False)
    position = place(services, caller, request, named)
    turn = {"conversation_id": position.conversation_id, "message_id": position.pending}
    return replace(position, services=services.charging(caller, **turn)), choice


def headers_for(
    position: Position, planner: Planner | None, plan: Plan | None, more: Sequence[str] = ()
) -> dict[str, str]:
    headers = {"x-conversation-id": str(position.conversation_id)} if position.stores else {}
    warnings = [*more, outage.NO_MEMORY] if position.is_alone else [*more]
    if planner and plan:
        headers["x-context-tokens"] = str(plan.body.tokens)
        new = planner.new_checkpoint(plan)
        headers["x-memory-tokens"] = str(planner.memory_tokens(plan))
        if new and new.cuts_current_turn:
            warnings.append((CUT if position.stores else CUT_UNSTORED).format(new.room))
        has_thought = new and any(map(thinking.signature_in, items_of(position.request.turns)))
        if has_thought or plan.body.prefix.left_out:
            warnings.append(seals.LEFT_OUT)
        if planner.budget.room().is_guess:
            warnings.append(GUESS)
    return headers | ({"x-context-warning": " ".join(warnings)} if warnings else {})
