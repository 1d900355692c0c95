"""The models that the current settings name, rebuilt when those settings or their keys change."""

from __future__ import annotations

import threading
from collections.abc import Callable, Hashable
from functools import partial
from typing import TYPE_CHECKING, Any, TypeVar, cast

from context_broker.core import late
from context_broker.core.live_settings import LiveSettings
from context_broker.core.secrets import Secrets
from context_broker.models.settings import (
    SERVES,
    Endpoint,
    ModelSettings,
    Upstream,
    UpstreamKind,
)

if TYPE_CHECKING:
    from context_broker.models.language import LanguageModel
    from context_broker.models.port import Provider

Built = TypeVar("Built")
# The class behind each `provider` of the settings, by its `late` path.
PROVIDERS = {
    "auto": "models.openai:OpenAi",
    "api": "models.openai:OpenAi",
    "openai": "models.openai:OpenAi",
    "anthropic": "models.anthropic:Anthropic",
    "bedrock": "models.bedrock.provider:Bedrock",
    "local": "models.local:LocalEmbedder",
}


class Models:
    def __init__(
        self, settings: LiveSettings, secrets: Secrets, *, has_local: bool = False
    ) -> None:
        self._live, self._secrets, self._has_local = settings, secrets, has_local
        self._lock = threading.Lock()
        self._built: dict[Hashable, tuple[object, Any]] = {}
        # The embedder of another broker on this database, while that one is used in place of ours.
        self.rival_embedder: str | None = None

    @property
    def _settings(self) -> ModelSettings:
        return cast(ModelSettings, self._live.current())

    def embedder(self) -> Provider | None:
        settings = self._settings.embeddings
        if settings.is_remote:
            return self._provider(settings.provider, "embeddings", settings)
        if settings.provider == "none" or not self._has_local:
            return None
        return self._provider("local", "embeddings", Endpoint(model=settings.model))

    def reranker(self) -> Provider | None:
        settings = self._settings.reranker
        if settings.provider == "none" or (settings.provider == "auto" and not settings.base_url):
            return None
        return self._provider(settings.provider, "reranker", settings)

    def language_model(self, purpose: str | None = None) -> LanguageModel | None:
        settings = self._settings.llm
        if settings.model is None:
            return None
        from context_broker.models.language import LanguageModel

        name = next((m for job, m in settings.job_models.items() if job == purpose), settings.model)
        provider = self._provider(settings.provider, "llm", settings)
        build = partial(LanguageModel, provider, name, settings.extra_body)
        return self._kept(("llm", name), provider, build)

    def upstream(self, kind: UpstreamKind, settings: Upstream | None) -> Provider | None:
        """With no settings of its own it is `llm`, if that speaks the protocol."""
        if settings is not None:
            return self._provider(settings.provider, f"chat.upstreams.{kind}", settings)
        llm = self._settings.llm
        if llm.model is None or kind not in SERVES.get(llm.provider, ()):
            return None
        return self._provider(llm.provider, "llm", llm)

    def _provider(self, name: str, section: str, settings: Endpoint) -> Provider:
        key = self._secrets(settings.api_key_env)
        kind: Callable[..., Provider] = late.function(PROVIDERS[name])
        return self._kept(section, (name, settings, key), partial(kind, section, settings, key))

    def _kept(self, slot: Hashable, inputs: object, build: Callable[[], Built]) -> Built:
        with self._lock:
            if slot not in self._built or self._built[slot][0] != inputs:
                self._built[slot] = inputs, build()
            built: Built = self._built[slot][1]
            return built
