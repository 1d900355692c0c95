"""The provider behind each protocol: finding it, its models, and what passes straight through."""

from context_broker.access.calls import require_access
from context_broker.chat.settings import ChatSettings
from context_broker.core.caller import Caller
from context_broker.core.services import Services
from context_broker.core.text import suggest
from context_broker.models.port import Provider, ProviderError, Relayed
from context_broker.models.settings import UpstreamKind


def provider_of(services: Services, kind: UpstreamKind) -> Provider | None:
    return services.models.upstream(kind, getattr(ChatSettings.of(services).chat.upstreams, kind))


def behind_v1(services: Services) -> Provider | None:
    """It may be an `llm` with an API of its own, which is reached as for the broker's own work."""
    if provider := provider_of(services, "openai"):
        return provider
    return model.provider if (model := services.models.language_model()) else None


def behind_memory(services: Services, caller: Caller, kind: UpstreamKind) -> Provider:
    require_use(services, caller)
    if provider := provider_of(services, kind):
        return provider
    raise Relayed(
        f"The proxy has no provider for this protocol. Set chat.upstreams.{kind}.",
        404,
        code="no_upstream",
    )


def require_use(services: Services, caller: Caller) -> None:
    tool = services.catalog.tool("conv_retrieve_context")
    require_access(caller, tool, ChatSettings.of(services))


def require_allowed(services: Services, model: str) -> None:
    if (allowed := ChatSettings.of(services).chat.models) is not None and model not in allowed:
        raise no_such_model(model, suggest(model, allowed))


def no_such_model(model: str, hint: str) -> Relayed:
    message = f"model: the proxy has no model '{model}'. {hint}"
    return Relayed(message, 404, code="model_not_found", param="model")


def failure_of(error: ProviderError, *, verbatim: bool) -> Relayed:
    """Clients know failures by the provider's exact status, headers and words."""
    relayed = error.relayed()
    if verbatim and error.reason and relayed.status == error.answered:
        relayed.message = error.reason
    if verbatim:
        relayed.as_sent = error.as_sent
    else:
        relayed.kind = None
    return relayed
