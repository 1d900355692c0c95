"""The settings of the language model, the embedder and the reranker."""

from typing import Annotated, Any, Literal, Self

from pydantic import Field, JsonValue, field_validator, model_validator

from context_broker.core.fields import Input
from context_broker.core.settings import BaseSettings, BaseTuning, Count, Seconds, Url

# The providers of language models, each with the kinds of upstream that it can be.
ProviderName = Literal["openai", "anthropic", "bedrock"]
UpstreamKind = Literal["openai", "anthropic"]
SERVES: dict[ProviderName, list[UpstreamKind]] = {
    "openai": ["openai"],
    "anthropic": ["anthropic"],
    "bedrock": ["openai", "anthropic"],
}
USUAL_SECONDS = 60
# A reasoning model that is not streamed says nothing until it has finished.
UPSTREAM_SECONDS = 600

ContextSize = Annotated[int, Field(ge=256, le=100_000_000)]


class Endpoint(Input):
    base_url: Url | None = None
    model: str | None = None
    # The name of the secret that holds the key. The key itself is never a setting.
    api_key_env: str = "OPENAI_API_KEY"
    timeout_seconds: Seconds = USUAL_SECONDS
    # Bedrock's, if it is not the environment's.
    region: Annotated[str, Field(pattern=r"^[a-z0-9-]{1,32}$")] | None = None

    @model_validator(mode="after")
    def _names_a_model(self) -> Self:
        if self.base_url and not self.model and not isinstance(self, Upstream):
            raise ValueError("base_url needs a model; add `model`")
        return self


class LanguageEndpoint(Endpoint):
    provider: ProviderName = "openai"
    # For every model, or by a pattern of its name, in which * matches anything.
    context_tokens: ContextSize | dict[str, ContextSize] | None = None

    @model_validator(mode="before")
    @classmethod
    def _has_its_providers_key(cls, given: Any) -> Any:
        if isinstance(given, dict) and given.get("provider") == "anthropic":
            return given | {"api_key_env": given.get("api_key_env") or "ANTHROPIC_API_KEY"}
        return given


class Upstream(LanguageEndpoint):
    """Where the proxy sends requests, each of which names its own model."""

    model: None = None
    timeout_seconds: Seconds = UPSTREAM_SECONDS
    credentials: Literal["broker", "client"] = "broker"

    @model_validator(mode="after")
    def _can_take_a_clients_key(self) -> Self:
        if self.credentials == "client" and self.provider == "bedrock":
            raise ValueError("credentials: Bedrock is called with the broker's own role")
        return self


class Upstreams(Input):
    openai: Upstream | None = None
    anthropic: Upstream | None = None

    @model_validator(mode="before")
    @classmethod
    def _are_of_their_kind(cls, given: Any) -> Any:
        if not isinstance(given, dict):
            return given
        return {
            kind: each | {"provider": each.get("provider") or kind}
            if isinstance(each, dict)
            else each
            for kind, each in given.items()
        }

    @model_validator(mode="after")
    def _speak_their_protocol(self) -> Self:
        for kind, upstream in self:
            if upstream and kind not in SERVES.get(upstream.provider, ()):
                raise ValueError(
                    f"{kind}.provider: {upstream.provider} does not speak its protocol"
                )
        return self


class Llm(LanguageEndpoint):
    # Fields for each request that the broker makes itself. One that is null is left out.
    extra_body: dict[str, JsonValue] = Field(default_factory=dict)
    # Another model of the same provider for one kind of background work.
    job_models: dict[Literal["summaries", "priority", "extraction", "lessons"], str] = Field(
        default_factory=dict
    )

    @field_validator("extra_body")
    @classmethod
    def _leaves_the_request_alone(cls, fields: dict[str, Any]) -> dict[str, Any]:
        if taken := sorted(fields.keys() & {"model", "messages", "stream", "tools"}):
            raise ValueError(f"the broker sets {' and '.join(taken)} itself; take that out")
        return fields


class Embeddings(Endpoint):
    provider: Literal["auto", "local", "api", "bedrock", "none"] = "auto"
    dimensions: Count | None = None
    batch_size: Annotated[int, Field(ge=1, le=2_048)] = 64
    context_window_size: Annotated[int, Field(ge=0, le=10)] = 0

    def space(self, model: str) -> str:
        """Names the vectors that a model makes under these settings."""
        return f"{model}+{self.context_window_size}" if self.context_window_size else model

    @property
    def is_remote(self) -> bool:
        if self.provider == "auto":
            return self.base_url is not None
        return self.provider not in ("local", "none")

    @model_validator(mode="after")
    def _api_names_a_model(self) -> Self:
        if self.is_remote and not self.model:
            raise ValueError(f"the provider `{self.provider}` needs a model; add `model`")
        return self


class Reranker(Endpoint):
    provider: Literal["auto", "api", "bedrock", "none"] = "auto"
    api_key_env: str = "RERANKER_API_KEY"
    timeout_seconds: Seconds = 4
    top_n: Count = 10
    candidates: Annotated[int, Field(ge=1, le=1_000)] = 50

    @model_validator(mode="after")
    def _api_has_an_address(self) -> Self:
        if self.provider == "api" and not self.base_url:
            raise ValueError("the provider `api` needs an address; add `base_url`")
        if self.provider == "bedrock" and not self.model:
            raise ValueError("the provider `bedrock` needs a model; add `model`")
        return self


class ModelTuning(BaseTuning):
    summarization_temperature: Annotated[float, Field(ge=0, le=2)] = 0.1


class ModelSettings(BaseSettings):
    llm: Llm = Field(default_factory=Llm)
    embeddings: Embeddings = Field(default_factory=Embeddings)
    reranker: Reranker = Field(default_factory=Reranker)
    tuning: ModelTuning
