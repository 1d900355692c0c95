"""Which of a client's headers go on to the provider, and whose key pays."""

from collections.abc import Mapping
from dataclasses import dataclass, field

from context_broker.models.port import Provider, Relayed
from context_broker.models.transport import KEY_HEADERS

_ALWAYS = ("anthropic-", "openai-beta", "x-openai-", "x-codex-", "http-referer", "x-title")
# These go with a client's own key: they choose its account, or say which program holds it.
_WITH_ITS_KEY = (
    *KEY_HEADERS,
    *("openai-", "chatgpt-", "user-agent", "originator", "x-app", "x-stainless-", "x-claude-"),
)
# A provider's key is longer than this, and a placeholder seldom is.
_PLACEHOLDER_CHARS = 32
UNUSED_KEY = "Your provider key was not used. The broker's own paid for this call."


@dataclass(frozen=True, slots=True)
class ClientHeaders:
    """All but those that held the broker's key."""

    given: Mapping[str, str] = field(default_factory=dict, repr=False)

    @property
    def key(self) -> str:
        values = (self.given.get(name, "").rpartition(" ")[2] for name in KEY_HEADERS)
        return max(values, key=len)

    def for_provider(self, provider: Provider) -> dict[str, str]:
        """Raises if the client's key cannot be used as the client means it to be."""
        is_subscription = self.key.startswith("sk-ant-oat") or "chatgpt-account-id" in self.given
        if provider.takes_clients_key and not self.key:
            raise Relayed(
                "This proxy calls the provider with your own key. Send that as you would to the "
                "provider, and any key of the broker's in X-Broker-Key.",
                401,
                code="no_provider_key",
            )
        if is_subscription and not provider.takes_clients_key:
            raise Relayed(
                "You sent a subscription's token, and this proxy would bill its own key instead. "
                "Set `credentials: client` in chat.upstreams, or send a key of the broker's.",
                400,
                code="unused_provider_key",
            )
        passed = _ALWAYS + _WITH_ITS_KEY if provider.takes_clients_key else _ALWAYS
        return {name: value for name, value in self.given.items() if name.startswith(passed)}

    def has_unused_key(self, provider: Provider) -> bool:
        is_real = len(self.key) > _PLACEHOLDER_CHARS
        return is_real and not provider.takes_clients_key and self.key != provider.key
