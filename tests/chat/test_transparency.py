"""What reaches the provider under /memory, and what comes back."""

import base64
import json
from uuid import uuid4

import anthropic
import openai
import pytest
from hypothesis import HealthCheck, Phase, given, settings
from hypothesis import strategies as st

from tests.support import histories
from tests.support.broker import chatter, said
from tests.support.provider import Reply, Stream
from tests.support.proxy import FIELDS, MAKERS, body_of, post, proxy_to
from tests.support.strict import MODEL, ROUTES, Say, read

EACH_PROTOCOL = pytest.mark.parametrize("protocol", FIELDS)
# Each example is a request through a whole broker, which is too slow to shrink.
EXAMPLES = settings(
    max_examples=15, deadline=None, phases=[Phase.generate], suppress_health_check=list(HealthCheck)
)
MARK = {"cache_control": {"type": "ephemeral"}}


def events_in(reply):
    blocks = [
        dict(line.split(": ", 1) for line in b.split("\n")) for b in reply.text.split("\n\n") if b
    ]
    events = [b["data"] if b["data"] == "[DONE]" else json.loads(b["data"]) for b in blocks]
    assert all(b["event"] == e["type"] for b, e in zip(blocks, events, strict=True) if "type" in e)
    return events


def pdf(protocol, pages):
    data = base64.b64encode(b"%PDF-1.4\n" + b"<< /Type /Page >>\n" * pages + bytes(15_000)).decode()
    file = {"filename": "a.pdf", "file_data": f"data:application/pdf;base64,{data}"}
    source = {"type": "base64", "media_type": "application/pdf", "data": data}
    return {
        "chat": {"type": "file", "file": file},
        "responses": {"type": "input_file", **file},
        "messages": {"type": "document", "source": source},
    }[protocol]


@EACH_PROTOCOL
def test_a_request_that_fits_and_its_reply_pass_unchanged(broker, provider, protocol):
    model = proxy_to(broker, provider, histories.PROFILES[protocol], told=200_000, size=200_000)
    model.extras += ("novel",)
    model.script = lambda body: Say("Two calls: ü.", [("a", {"n": 1}), ("b", {})])
    answer, replies = provider.routes[ROUTES[protocol]], []
    provider.routes[ROUTES[protocol]] = lambda body: replies.append(answer(body)) or replies[-1]

    @EXAMPLES
    @given(histories.requests(protocol, words=20), st.booleans())
    def check(request, stream):
        items, options = request
        options |= {"stream": stream, "novel": {"kept": [1.5, None]}}
        reply = post(broker, protocol, items, {"X-User-Id": uuid4().hex}, **options)
        assert (reply.status_code, model.refusals) == (200, []), reply.text
        if stream and protocol == "chat":  # The broker asks for the usage, and keeps it.
            options = options | {"stream_options": {"include_usage": True}}
            assert replies[-1].events.pop(-2)["usage"]
        assert model.accepted[-1] == body_of(protocol, items, **options)
        assert (events_in(reply) if stream else reply.json()) == (
            replies[-1].events if stream else replies[-1].body
        )
        assert "x-context-warning" not in reply.headers and int(reply.headers["x-context-tokens"])

    with broker.workers_paused():  # So that there is no memory to add.
        check()


@EACH_PROTOCOL
def test_a_request_that_does_not_fit_is_still_valid(broker, provider, protocol):
    size = 4_000
    model = proxy_to(broker, provider, histories.PROFILES[protocol], told=size, size=size)
    model.extras += ("novel",)
    compacted = []

    @EXAMPLES
    @given(histories.requests(protocol, words=1_500))
    def check(request):
        items, options = request
        reply = post(broker, protocol, items, {"X-User-Id": uuid4().hex}, **options)
        assert model.refusals == []
        if "An attachment does not fit" not in reply.text:
            assert reply.status_code == 200, reply.text
            compacted.append(read(body_of(protocol, items, **options)) > size)
            assert histories.LAST_WORDS in json.dumps(model.accepted[-1])

    check()
    assert any(compacted)


@pytest.mark.parametrize(
    ("protocol", "profile"),
    [("chat", "mistral"), ("chat", "gemma"), ("responses", "openai"), ("messages", "anthropic")],
)
def test_memory_joins_the_newest_user_message(broker, provider, protocol, profile):
    model = proxy_to(broker, provider, profile, told=3_000, reasons=False)
    ana = {"X-User-Id": "ana"}
    post(broker, protocol, said("I live in Porto."), ana)
    broker.settle()
    for earlier in (chatter(2), chatter(200)):
        assert post(broker, protocol, [*earlier, *said("Where do I live?")], ana).status_code == 200
        items = model.accepted[-1][FIELDS[protocol]]
        assert "Porto" in str(items[-1 if len(earlier) == 2 else 0]) and "I live?" in str(items[-1])
        assert len(earlier) > 2 or items[:-1] == earlier
        assert not any("name" in item for item in items)
    assert model.refusals == []


def test_a_user_that_the_provider_refuses_is_left_out_and_still_names_the_memory(broker, provider):
    model = proxy_to(broker, provider, "mistral")
    for text in ("One.", "Two."):
        assert post(broker, "chat", said(text), user="ana").status_code == 200
    assert len(model.refusals) == 1
    assert len(broker.call("conv_search", user_id="ana")["conversations"]) == 2
    assert "store: Extra inputs" in post(broker, "chat", said("Three."), store=True).text


@pytest.mark.parametrize("protocol", ["chat", "responses"])
def test_a_late_system_message_stays_late_in_a_window(broker, provider, protocol):
    model = proxy_to(broker, provider, MAKERS[protocol], told=2_500)
    late = said("Answer that last one in French.", role="system")
    post(broker, protocol, [*said("Be terse.", role="system"), *chatter(201), *late])
    items = model.accepted[-1][FIELDS[protocol]]
    assert (items[0]["content"], items[-1:], len(items) < 100) == ("Be terse.", late, True)


def test_cache_marks_stay_where_they_are_until_a_compaction_makes_a_new_prefix(broker, provider):
    def marked(items):
        return [n - len(items) for n, item in enumerate(items) if "cache_control" in str(item)]

    def ask(earlier, text):
        newest = said([{"type": "text", "text": text} | MARK])
        post(broker, "messages", [*earlier, *newest], {"X-User-Id": "ana"}, system=system)
        assert model.accepted[-1]["system"] == system
        return model.accepted[-1]["messages"]

    model = proxy_to(broker, provider, "anthropic", size=3_000)
    system = [{"type": "text", "text": "Be terse."} | MARK]
    assert marked(ask([], "I live in Porto.")) == [-1]
    broker.settle()
    assert marked(ask(chatter(2), "Where do I live?")) == [-1]
    assert marked(window := ask(chatter(200, 2), "Where do I live?")) == [-len(window), -1]
    assert model.refusals == []


@pytest.mark.parametrize("profile", ["openai", "gemini"])
def test_with_no_known_size_all_is_sent_until_the_provider_names_one(broker, provider, profile):
    model = proxy_to(broker, provider, profile, size=30_000, recall_rounds=0)
    paste = said("The shipment left on time. " * 3_500 + "When did it leave?")
    reply = post(broker, "chat", paste)
    assert model.accepted[-1]["messages"] == paste
    assert "size is not known" in reply.headers["x-context-warning"]
    for count in (1_301, 1_303):
        reply = post(broker, "chat", chatter(count), stream=True)
        assert (reply.status_code, reply.headers.get("x-context-warning")) == (200, None)
    assert len(model.refusals) == 1


def test_an_overflow_that_names_no_size_is_a_guess_that_never_cuts_a_later_turn(broker, provider):
    model = proxy_to(broker, provider, "deepseek", recall_rounds=0)
    too_long = Reply({"error": {"message": "Input is too long for requested model."}}, 400)
    model.script = lambda body: too_long if read(body) > 5_000 else "Fits."
    assert "not known" in post(broker, "chat", chatter(401)).headers["x-context-warning"]
    asked = len(model.accepted)
    post(broker, "chat", chatter(403))
    post(broker, "chat", paste := said("word " * 4_900))
    assert (len(model.accepted), model.accepted[-1]["messages"]) == (asked + 2, paste)


@EACH_PROTOCOL
def test_a_turn_that_is_cut_says_so_and_an_attachment_is_never_cut(broker, provider, protocol):
    model = proxy_to(broker, provider, MAKERS[protocol], told=8_000)
    reply = post(broker, protocol, said("The shipment left. " * 4_000 + "When did it leave?"))
    assert "current turn was cut" in reply.headers["x-context-warning"]
    assert "When did it leave?" in str(model.accepted[-1])
    for earlier in ([], chatter(400)):
        post(broker, protocol, [*earlier, *said([pdf(protocol, 1)])])
        assert (
            model.accepted[-1][FIELDS[protocol]][-1]["content"][-1] | MARK
            == pdf(protocol, 1) | MARK
        )
    reply = post(broker, protocol, said([pdf(protocol, 30)]))
    assert reply.status_code == 400
    assert "An attachment does not fit" in reply.json()["error"]["message"]
    assert model.refusals == []


def test_a_client_that_trims_is_not_overruled_and_one_that_sends_only_news_is_filled_in(
    broker, provider
):
    model = proxy_to(broker, provider, "anthropic", reasons=False)
    named = {"X-Conversation-Id": "mine"}
    post(broker, "messages", said("One."), named, system="Be terse.")
    post(broker, "messages", said("Two."), named)
    assert (len(model.accepted[-1]["messages"]), model.accepted[-1]["system"]) == (3, "Be terse.")
    trimmed = [*said("Two."), *said("A scripted reply.", role="assistant"), *said("Three.")]
    reply = post(broker, "messages", trimmed, named)
    assert model.accepted[-1]["messages"] == trimmed
    assert len(broker.history(reply.headers["x-conversation-id"])) == 7
    reply = post(broker, "messages", said("Secret."), named | {"X-No-Store": "true"})
    assert "x-conversation-id" not in reply.headers and "Secret." not in str(broker.dump())


def test_anthropics_client_gets_its_own_errors_headers_and_routes(broker, provider):
    model = proxy_to(broker, provider, "anthropic")
    request = {"model": MODEL, "messages": said("Hi.")}
    with anthropic.Anthropic(
        base_url=f"{broker.url}/memory", api_key="no", max_retries=0
    ) as client:

        def refusal(**options):
            with pytest.raises(anthropic.APIStatusError) as error:
                list(client.messages.create(**request | options, max_tokens=9, stream=True))
            assert error.value.body["type"] == "error"
            return error.value.status_code, *error.value.body["error"].values()

        client.beta.messages.create(**request, max_tokens=9, betas=["one", "two"])
        headers = provider.requests[-1][2]
        assert (headers["anthropic-beta"], headers["x-api-key"]) == ("one,two", "none")
        assert client.messages.count_tokens(**request).input_tokens == read(request)
        assert [each.id for each in client.models.list()] == [MODEL]
        reason = "`temperature` is deprecated for this model."
        assert refusal(extra_body={"temperature": 0}) == (400, "invalid_request_error", reason)
        assert "messages[0].role" in refusal(messages=[{"role": "robot"}])[2]
        busy = {"type": "error", "error": {"type": "overloaded_error", "message": "Overloaded"}}
        model.script = lambda body: Reply(busy, 529)
        assert refusal() == (529, "overloaded_error", "Overloaded")
        start = {"type": "message_start", "message": {"id": "msg_1", "content": []}}
        model.script = lambda body: Stream([start, busy], named=True)
        assert refusal()[1:] == ("overloaded_error", "Overloaded")
    assert "chat.upstreams.openai" in post(broker, "responses", "Hi.").text


def test_openais_client_gets_models_embeddings_and_a_broken_streams_error(broker, provider):
    model = proxy_to(broker, provider, "openai", models=[MODEL, "embedder"])
    with openai.OpenAI(base_url=f"{broker.url}/memory/v1", api_key="no", max_retries=0) as client:
        assert [each.id for each in client.models.list()] == [MODEL]
        assert len(client.embeddings.create(model="embedder", input=["a"]).data[0].embedding) == 64
        with pytest.raises(openai.NotFoundError, match="no model 'costly'"):
            client.responses.create(model="costly", input="Hi.")
        with pytest.raises(openai.NotFoundError, match="no such route"):
            client.files.list()
        client.responses.create(model=MODEL, input="Hi.")
        assert model.accepted == [{"model": MODEL, "input": "Hi."}]
        half = {"type": "response.output_text.delta", "delta": "Half"}
        model.script = lambda body: Stream([half], named=True)
        stream = client.responses.create(model=MODEL, input="Go on.", stream=True)
        with pytest.raises(openai.APIError, match="broke off"):
            list(stream)
    *_, last = broker.history(stream.response.headers["x-conversation-id"])
    assert (last["content"], last["interrupted"]) == ("Half", True)


def test_the_imperator_points_a_client_with_tools_to_the_proxy(broker):
    body = {"model": "context-broker", "messages": said("Hi.")}
    tools = {"tools": [{"type": "function", "function": {"name": "read"}}]}
    replies = [broker.http.post("/v1/chat/completions", json=body | more) for more in ({}, tools)]
    assert ["/memory" in each.headers.get("x-context-warning", "") for each in replies] == [0, 1]
