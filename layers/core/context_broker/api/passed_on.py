"""The chat routes that are no turn of a conversation: lists of models, and what is passed on."""

from urllib.parse import quote, urlencode

from context_broker.api.chat_requests import Call
from context_broker.chat import outage
from context_broker.chat.completions import PROXY_PREFIX
from context_broker.chat.settings import ChatSettings
from context_broker.chat.upstreams import (
    behind_memory,
    behind_v1,
    failure_of,
    no_such_model,
    require_allowed,
)
from context_broker.core.errors import InvalidInput, NotFound
from context_broker.core.services import Services
from context_broker.core.text import Json
from context_broker.imperator.completions import IMPERATOR
from context_broker.models.port import ProviderError
from context_broker.models.prompts import require_tokens
from context_broker.models.usage import Usage


def model_list(services: Services) -> Json:
    settings, upstream = ChatSettings.of(services), behind_v1(services)
    proxied = [] if upstream is None else settings.chat.models
    if upstream and proxied is None:
        own = [] if settings.chat.upstreams.openai else [settings.llm.model]
        proxied = list(dict.fromkeys([*filter(None, own), *(upstream.listed() or ())]))
    names = [IMPERATOR, *(f"{PROXY_PREFIX}{name}" for name in proxied or ())]
    entry = {"object": "model", "created": 0, "owned_by": IMPERATOR}
    return {"object": "list", "data": [{"id": name} | entry for name in names]}


def own_models(call: Call) -> Json:
    listing = model_list(call.services)
    if not call.path:
        return listing
    for model in listing["data"]:
        if [model["id"]] == call.path:
            return dict(model)
    raise NotFound("model: it was not found. /v1/models lists the models.")


def models(call: Call) -> Json:
    """The provider's own list, or one entry of it."""
    services, name, query = call.services, next(iter(call.path), None), call.request.query_params
    provider = behind_memory(services, call.caller, call.protocol.upstream)
    headers = call.client_headers.for_provider(provider)
    if name is not None:
        require_allowed(services, name)
        if not name.strip("."):
            raise no_such_model(name, "Give its name.")
    path = "models" if name is None else f"models/{quote(name, safe='')}"
    try:
        listing = provider.get(f"{path}?{urlencode(query)}".removesuffix("?"), headers)
    except ProviderError as error:
        raise failure_of(error, verbatim=True) from None
    allowed = ChatSettings.of(services).chat.models
    if allowed is None or not isinstance(listing.get("data"), list):
        return listing
    return listing | {"data": [each for each in listing["data"] if each.get("id") in allowed]}


def passed_through(path: str, call: Call) -> Json:
    """For a request that is no turn of a conversation."""
    services, caller, body = call.services, call.caller, call.json()
    if not isinstance(body.get("model"), str) or body.get("stream"):
        raise InvalidInput("The body must be a JSON object with `model`, and without `stream`.")
    provider = behind_memory(services, caller, call.protocol.upstream)
    require_allowed(services, body["model"])
    headers = call.client_headers.for_provider(provider)
    with outage.tolerated(services):
        require_tokens(services, caller.tenant)
    try:
        [reply] = provider.send(path, body, headers, call.hangup, call.reply_headers.update)
    except ProviderError as error:
        raise failure_of(error, verbatim=True) from None
    if "usage" in reply or path == "embeddings":
        usage = Usage.of_texts(reply.get("usage"), [str(body.get("input"))])
        services.charging(caller).counter("chat", provider, body["model"])(usage)
    return reply
