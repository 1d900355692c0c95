"""What a client sees through the broker is what it would see without it."""

import json
import random
import threading
from contextlib import ExitStack, suppress

import anthropic
import openai
import pytest

from tests.support.broker import eventually, said
from tests.support.databases import failing
from tests.support.provider import Reply, Stream, chunk, completion
from tests.support.proxy import MAKERS, body_of, post, proxy_to
from tests.support.strict import ROUTES, Say

OUR_HEADERS = ("x-con", "x-correlation-id", "x-memory-tokens")
OF_THE_CONNECTION = ("date", "server", "content-", "transfer-", "cache-control", "x-accel-")
CLIENTS_KEY = "sk-" + "client" * 8


def comment(text):
    return lambda connection: connection.sendall(f":{text}\n\n".encode())


def seen(protocol, url, items, **options):
    """By the official client."""
    sdk = anthropic if protocol == "messages" else openai
    if protocol == "messages":
        client = anthropic.Anthropic(base_url=url.removesuffix("/v1"), api_key="-", max_retries=0)
        route = client.messages
    else:
        client = openai.OpenAI(base_url=url, api_key="-", max_retries=0)
        route = client.responses if protocol == "responses" else client.chat.completions
    parts = []
    with client:
        try:
            raw = route.with_raw_response.create(**body_of(protocol, items, **options))
            headers = raw.headers
            for part in raw.parse() if options["stream"] else [raw.parse()]:
                parts.append(part.to_dict(warnings=False))
        except sdk.APIError as error:
            parts.append((type(error), getattr(error, "status_code", None), error.body))
            headers = error.response.headers if hasattr(error, "response") else headers
    skipped = OUR_HEADERS + OF_THE_CONNECTION
    return parts, {name: value for name, value in headers.items() if not name.startswith(skipped)}


def with_fault(protocol, reply, chance):
    error = {"type": "error", "error": {"type": "odd_error", "message": "No.", "details": [1]}}
    headers = {"x-should-retry": "false", "retry-after-ms": "20", "x-novel": "kept"}
    match chance.choice(["none", "none", "status", "page", "event", "comment"]), reply:
        case "status", _:
            return Reply(error, chance.choice([400, 402, 403, 409, 413, 429, 500, 529]), headers)
        case "page", _:
            return Reply("<h1>Bad gateway</h1>", 502, {"content-type": "text/html"})
        case "event", Stream(events, named):
            return Stream([*events[: chance.randrange(4)], error], named)
        case "comment", Stream(events, named):
            return Stream([comment(" wait"), *events], named)
        case _, Reply(body):
            return Reply(body, 200, headers)
    return reply


@pytest.mark.parametrize("protocol", ROUTES)
def test_clients_see_the_same_with_and_without_the_broker(broker, provider, protocol):
    model = proxy_to(broker, provider, MAKERS[protocol], told=32_000)
    chance, answer = random.Random(protocol), provider.routes[ROUTES[protocol]]
    for number in range(40):
        calls = [("lookup", {"n": number})] if chance.random() < 0.3 else []
        model.script = lambda body, calls=calls: Say("A reply: ü\u2028.", calls)
        items, stream = said(f"Question {number}."), chance.random() < 0.6
        reply = with_fault(protocol, answer(body_of(protocol, items, stream=stream)), chance)
        provider.routes[ROUTES[protocol]] = lambda body, reply=reply: reply
        straight = seen(protocol, provider.url, items, stream=stream)
        with ExitStack() as faults:

            def break_database(body=None, reply=reply, faults=faults):
                faults.enter_context(failing(broker.database_url, "read-only"))
                return reply

            if (when := chance.choice(["never"] * 4 + ["before", "during"])) == "before":
                break_database()
            elif when == "during":
                provider.routes[ROUTES[protocol]] = break_database
            assert seen(protocol, f"{broker.url}/memory/v1", items, stream=stream) == straight


def test_a_keep_alive_arrives_before_the_first_token(broker, provider):
    proxy_to(broker, provider, "deepseek", told=32_000)
    has_arrived = threading.Event()
    events = [comment(" thinking"), lambda _: has_arrived.wait(30), chunk(content="Hi"), "[DONE]"]
    provider.routes["/chat/completions"] = lambda body: Stream(events)
    body = body_of("chat", said("Hello."), stream=True)
    with broker.http.stream("POST", "/memory/v1/chat/completions", json=body) as reply:
        lines = filter(None, reply.iter_lines())
        assert next(lines) == ": thinking"
        has_arrived.set()
        assert [*lines] == [f"data: {json.dumps(events[2], separators=(',', ':'))}", "data: [DONE]"]
    [conversation] = broker.call("conv_search")["conversations"]
    assert broker.history(conversation["id"])[-1]["interrupted"] is False


def test_nothing_of_the_brokers_account_and_no_cookie_is_passed_on(broker, provider, monkeypatch):
    monkeypatch.setenv("OPENAI_API_KEY", "the-brokers-key")
    proxy_to(broker, provider, "deepseek", told=32_000)
    private = {"set-cookie": "visitor=1", "openai-organization": "acme", "openai-project": "p"}
    told = {"error": {"message": "the-brokers-key of org-Ab12Cd34 is over its limit."}}
    provider.routes["/chat/completions"] = lambda body: Reply(told, 429, private)
    for _ in range(2):
        reply = post(broker, "chat", said("Hello."))
        assert reply.status_code == 429 and "is over its limit" in reply.text
        assert not private.keys() & reply.headers.keys()
        assert "brokers-key" not in reply.text and "Ab12Cd34" not in reply.text
    assert "cookie" not in provider.requests[-1][2]


def test_a_clients_own_key_reaches_the_provider_and_nothing_else(broker, provider, caplog):
    upstream = {"base_url": provider.url, "context_tokens": 32_000, "credentials": "client"}
    broker.configure(chat={"upstreams": {"openai": upstream}})
    ours = broker.call("key_create", role="agent")["key"]
    both = {"Authorization": f"Bearer {CLIENTS_KEY}", "X-Broker-Key": ours, "OpenAI-Project": "p"}
    with caplog.at_level("DEBUG", "context_broker"):
        assert post(broker, "chat", said("I live in Ghent."), both).status_code == 200
        broker.settle()
    [sent] = [headers for _, _, headers in provider.requests if CLIENTS_KEY in str(headers)]
    assert sent["openai-project"] == "p" and ours not in str(sent)
    assert CLIENTS_KEY not in f"{broker.dump()} {caplog.text}"

    calls = len(provider.bodies("/chat/completions"))
    reply = post(broker, "chat", said("Hello."), {"Authorization": f"Bearer {ours}"})
    assert reply.status_code == 401 and "X-Broker-Key" in reply.text
    assert len(provider.bodies("/chat/completions")) == calls
    provider.routes["/chat/completions"] = lambda body: Reply({"error": "Wrong key."}, 401)
    reply = post(broker, "chat", said("Hello."), both)
    assert (reply.status_code, reply.json()) == (401, {"error": "Wrong key."})


def test_a_clients_own_key_follows_no_redirect(broker, provider):
    upstream = {"base_url": provider.url, "context_tokens": 32_000, "credentials": "client"}
    broker.configure(chat={"upstreams": {"openai": upstream}})
    moved = {"location": f"{provider.url}/elsewhere"}
    provider.routes["/chat/completions"] = lambda body: Reply({}, 307, moved)
    assert post(broker, "chat", said("Hello."), {"api-key": CLIENTS_KEY}).status_code == 502
    assert [route for route, _, sent in provider.requests if sent["api-key"]] == [
        "/chat/completions"
    ]


def test_a_client_is_told_when_its_own_key_is_not_used(broker, provider):
    model = proxy_to(broker, provider, "anthropic", told=32_000)
    reply = post(broker, "messages", said("Hello."), {"x-api-key": CLIENTS_KEY})
    assert "was not used" in reply.headers["x-context-warning"]
    reply = post(broker, "messages", said("Hello."), {"Authorization": "Bearer sk-ant-oat01-abc"})
    assert reply.status_code == 400 and "credentials: client" in reply.text
    assert len(model.accepted) == 1


@pytest.mark.parametrize(
    ("protocol", "naming"),
    [
        ("chat", lambda name: {"safety_identifier": name}),
        ("responses", lambda name: {"safety_identifier": name}),
        ("messages", lambda name: {"metadata": {"user_id": name}}),
    ],
)
def test_the_providers_own_fields_name_the_user(broker, provider, protocol, naming):
    model = proxy_to(broker, provider, MAKERS[protocol], told=32_000)
    for name in ("kim", "lee"):
        reply = post(
            broker, protocol, said(f"From {name}."), {"X-Conversation-Id": "1"}, **naming(name)
        )
        assert reply.status_code == 200
    assert "kim" not in json.dumps(model.accepted[-1])
    post(broker, protocol, said("Named twice."), {"X-User-Id": "max"}, **naming("a hash"))
    users = {each["user_id"] for each in broker.call("conv_search")["conversations"]}
    assert users == {"kim", "lee", "max"}


def test_a_coding_agents_sessions_are_one_users(broker, provider):
    proxy_to(broker, provider, "anthropic", told=32_000)
    for session in ("1", "2"):
        name = json.dumps({"device_id": "d" * 300, "session_id": session})
        post(broker, "messages", said(f"Task {session}."), metadata={"user_id": name})
    [one, other] = [each["user_id"] for each in broker.call("conv_search")["conversations"]]
    assert one == other is not None


@pytest.mark.parametrize("proxy", ["http_proxy", "ALL_PROXY"])
def test_a_provider_on_this_machine_is_called_past_any_proxy(broker, provider, monkeypatch, proxy):
    for name in ("no_proxy", "NO_PROXY"):
        monkeypatch.delenv(name, raising=False)
    scheme = "http" if proxy == "http_proxy" else "socks"
    monkeypatch.setenv(proxy, broker.url.replace("http", scheme))
    proxy_to(broker, provider, "deepseek", told=32_000)
    assert post(broker, "chat", said("Hello.")).status_code == 200


def test_the_provider_is_read_no_faster_than_the_client_reads(broker, provider):
    proxy_to(broker, provider, "deepseek", told=32_000)
    event, outcome = f"data: {json.dumps(chunk(content='word ' * 20_000))}\n\n".encode(), []

    def flood(connection):
        connection.settimeout(2)
        with suppress(TimeoutError):
            for sent in range(1_500):  # noqa: B007
                connection.sendall(event)
        outcome.append(sent * len(event))

    provider.routes["/chat/completions"] = lambda body: Stream([flood])
    body, unstored = body_of("chat", said("Hello."), stream=True), {"X-No-Store": "true"}
    with broker.http.stream("POST", "/memory/v1/chat/completions", json=body, headers=unstored):
        assert eventually(lambda: outcome)[0] < 50_000_000


def test_a_reply_of_any_size_is_delivered(broker, provider):
    proxy_to(broker, provider, "deepseek", told=32_000)
    reply = completion("Here it is.")
    image = {
        "type": "image_url",
        "image_url": {"url": "data:image/png;base64," + "QUJD" * 1_100_000},
    }
    reply.body["choices"][0]["message"]["images"] = [image]
    provider.routes["/chat/completions"] = lambda body: reply
    got = post(broker, "chat", said("Draw a heron."))
    assert got.json() == reply.body
    assert broker.history(got.headers["x-conversation-id"])[-1]["original"]["items"][0][
        "images"
    ] == [image]


def test_a_safety_identifier_closes_no_conversation_or_response_to_its_app(broker, provider):
    model = proxy_to(broker, provider, "openai", told=32_000)
    with openai.OpenAI(base_url=f"{broker.url}/memory/v1", api_key="-", max_retries=0) as client:

        def ask(text, **options):
            return client.responses.create(**body_of("responses", text, **options))

        made = client.conversations.create().id
        for text in ("I keep bees.", "And so?"):
            ask(text, conversation=made, safety_identifier="kim")
        assert "bees" in str(model.accepted[-1])
        ask("Go on.", previous_response_id=ask("Hello.").id, safety_identifier="kim")

        window = broker.call(
            "conv_create_context_window",
            conversation_id=broker.conversation(said("Hi.", role="assistant")),
            participant_id="app",
            build_type="passthrough",
        )["context_window_id"]
        ask("Here too.", safety_identifier="kim", extra_headers={"X-Context-Window-Id": window})

        hers = ask("Only mine.", safety_identifier="kim").id
        assert client.responses.retrieve(hers).id == hers
        with pytest.raises(openai.NotFoundError):
            client.responses.retrieve(hers, extra_headers={"X-User-Id": "lee"})
        with pytest.raises(openai.BadRequestError):
            ask("Whose?", previous_response_id=hers, safety_identifier="lee")
        client.responses.delete(hers)
    broker.call("user_erase", user_id="kim")
    assert broker.sql("SELECT content FROM messages WHERE role = 'user'") == [("Hello.",)]
