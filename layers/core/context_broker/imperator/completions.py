"""The Imperator as a model of Chat Completions."""

import time
from contextlib import closing
from dataclasses import replace
from uuid import uuid4

from context_broker.access.calls import require_access
from context_broker.chat.completions import Answer, headers_for, placed
from context_broker.chat.request import ChatRequest
from context_broker.chat.settings import ChatSettings
from context_broker.core.caller import Caller
from context_broker.core.services import Services
from context_broker.core.text import Json
from context_broker.imperator.agent import Imperator
from context_broker.imperator.ownership import asker, is_anothers
from context_broker.models.port import Hangup, Parts, Relayed
from context_broker.models.prompts import require_tokens

IMPERATOR = "context-broker"
TOOLS_IGNORED = (
    "The Imperator ignores a client's tools. For your own model with memory, use /memory/v1 as the "
    "base URL."
)
WRONG_URL = (
    "model: there is no model '{0}' at /v1. For your provider's models with memory, use /memory/v1 "
    f"as the base URL, or name 'memory/{{0}}' here. The broker's own assistant is '{IMPERATOR}'."
)
_USAGE = ("prompt_tokens", "completion_tokens", "total_tokens")


def answer(services: Services, caller: Caller, request: ChatRequest, hangup: Hangup) -> Answer:
    # It can read every user's messages, so an app must not reach it by a slip in its base URL.
    if request.model != IMPERATOR:
        raise Relayed(WRONG_URL.format(request.model), 404, code="model_not_found", param="model")
    imperator = summon(services, caller, request, hangup)
    has_tools = any(map(request.options.get, ("tools", "functions")))
    ignored = [TOOLS_IGNORED] if has_tools else []
    return Answer(
        _as_completion(imperator),
        lambda: headers_for(imperator.position, imperator.planner, imperator.plan, ignored),
    )


def summon(services: Services, caller: Caller, request: ChatRequest, hangup: Hangup) -> Imperator:
    settings = ChatSettings.of(services)
    require_access(caller, services.catalog.tool("imperator_chat"), settings)
    if settings.llm.model:
        require_tokens(services, caller.tenant)
    services, owner = services.charging(caller), asker(caller)
    if is_anothers(services, caller, request):
        owner, request = caller, replace(request, stores=False)
    request = replace(request, searches=True)
    return Imperator(*placed(services, owner, request, settings.imperator), hangup, caller)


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
    if (request.options.get("stream_options") or {}).get("include_usage"):
        yield part("delta", {}, None) | {"choices": []} | usage()
