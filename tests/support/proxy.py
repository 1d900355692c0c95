"""A broker that is only a proxy, in front of a provider that refuses what a real one does."""

from tests.support.strict import MODEL, Strict

PATHS = {"chat": "chat/completions", "responses": "responses", "messages": "messages"}
FIELDS = {"chat": "messages", "responses": "input", "messages": "messages"}
MAKERS = {"chat": "deepseek", "responses": "openai", "messages": "anthropic"}


def proxy_to(broker, provider, profile, *, size=32_000, told=None, reasons=True, **chat):
    """`told` is the model's size in the settings."""
    model = Strict(provider, profile, size=size, reasons=reasons)
    kind = "anthropic" if profile == "anthropic" else "openai"
    upstreams = {kind: model.upstream(context_tokens=told)}
    broker.configure(chat={"upstreams": upstreams, **chat})
    return model


def body_of(protocol, items, **options):
    limit = {"max_tokens": 200} if protocol == "messages" else {}
    return {"model": MODEL, FIELDS[protocol]: items} | limit | options


def post(client, protocol, items, headers=None, **options):
    body = body_of(protocol, items, **options)
    return client.http.post(f"/memory/v1/{PATHS[protocol]}", json=body, headers=headers)


def items_in(protocol, reply):
    """A reply as its client sends it again."""
    assert reply.status_code == 200, reply.text
    body = reply.json()
    if protocol == "chat":
        return [body["choices"][0]["message"]]
    return body.get("output") or [{"role": "assistant", "content": body["content"]}]


class App:
    """One chat of Ana's, which sends its whole history with each turn."""

    def __init__(self, broker, protocol, headers=None):
        self.broker, self.protocol = broker, protocol
        self.headers, self.options, self.history = {"X-User-Id": "ana"} | (headers or {}), {}, []

    def say(self, text, after=None):
        """Gives the longer history."""
        items = [*(self.history if after is None else after), {"role": "user", "content": text}]
        reply = post(self.broker, self.protocol, items, self.headers, **self.options)
        self.history = [*items, *items_in(self.protocol, reply)]
        self.thread = reply.headers.get("x-conversation-id")
        self.warning = reply.headers.get("x-context-warning")
        return self.history


class Memory:
    """Ana's earlier chats, and what the proxy adds to a new one, with the real embedding model."""

    def __init__(self, broker, provider):
        self.broker, self.model = broker, Strict(provider, "deepseek", size=200_000)
        self.configure()

    def configure(self, chat=None, **sections):
        upstreams = {"openai": self.model.upstream(context_tokens=200_000)}
        chat = {"upstreams": upstreams} | (chat or {})
        self.broker.configure(**{"embeddings": {"provider": "local"}, "chat": chat} | sections)

    def earlier(self, *turns, by=None, project=None):
        """One chat. A text is the user's."""
        by = self.broker.with_headers(x_project=project) if project else by
        messages = [{"role": "user", "content": t} if isinstance(t, str) else t for t in turns]
        conversation = (by or self.broker).conversation(messages, user_id="ana")
        assert self.broker.settle()["failures"] == []
        return conversation

    def added(self, text, headers=None, by=None, **options):
        headers = {"X-User-Id": "ana", "X-No-Store": "true"} | (headers or {})
        asked = [{"role": "user", "content": text}]
        self.reply = post(by or self.broker, "chat", asked, headers, **options)
        assert self.reply.status_code == 200, self.reply.text
        return self.model.accepted[-1]["messages"][-1]["content"].removesuffix(text)
