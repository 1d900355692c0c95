"""The chat routes that are no turn of a conversation: lists of models, and what is passed on."""

from collections.abc import Mapping
from typing import Any
from urllib.parse import quote, urlencode

from context_broker.chat.completions import PROXY_PREFIX
from context_broker.chat.settings import ChatSettings
from context_broker.chat.upstreams import (
    behind_memory,
    behind_v1,
    failure_of,
    no_such_model,
    require_allowed,
)
from context_broker.core.caller import Caller
from context_broker.core.errors import InvalidInput
from context_broker.core.services import Services
from context_broker.core.text import Json
from context_broker.imperator.completions import IMPERATOR
from context_broker.models.port import Hangup, Headers, ProviderError
from context_broker.models.prompts import require_tokens
from context_broker.models.settings import UpstreamKind


def model_list(services: Services) -> Json:
    settings, upstream = ChatSettings.of(services), behind_v1(services)
    proxied = [] if upstream is None else settings.chat.models
    if upstream and proxied is None:
        own = [] if settings.chat.upstreams.openai else [settings.llm.model]
        proxied = list(dict.fromkeys([*filter(None, own), *(upstream.provider.listed() or ())]))
    names = [IMPERATOR, *(f"{PROXY_PREFIX}{name}" for name in proxied or ())]
    entry = {"object": "model", "created": 0, "owned_by": IMPERATOR}
    return {"object": "list", "data": [{"id": name} | entry for name in names]}


def models(
    services: Services,
    caller: Caller,
    kind: UpstreamKind,
    name: str | None,
    query: Mapping[str, str],
    headers: Headers,
) -> Json:
    """The provider's own list, or one entry of it."""
    provider = behind_memory(services, caller, kind)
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


def passed_through(
    services: Services, caller: Caller, kind: UpstreamKind, path: str, body: Any, headers: Headers
) -> Json:
    """For a request that is no turn of a conversation."""
    if not (isinstance(body, dict) and isinstance(body.get("model"), str)) or body.get("stream"):
        raise InvalidInput("The body must be a JSON object with `model`, and without `stream`.")
    provider = behind_memory(services, caller, kind)
    require_allowed(services, body["model"])
    require_tokens(services, caller.tenant)
    try:
        [reply] = provider.send(path, body, headers, Hangup())
    except ProviderError as error:
        raise failure_of(error, verbatim=True) from None
    match reply:
        case {"usage": {"prompt_tokens": int(read)}}:
            services.meter.model_call(caller.tenant, "chat", read, 0)
    return reply
