"""The app outlives its memory."""

from contextlib import ExitStack

import pytest

from tests.support.broker import chatter, eventually, said
from tests.support.databases import failing
from tests.support.proxy import FIELDS, MAKERS, App, post, proxy_to


def recovered(broker):
    eventually(lambda: broker.http.get("/health").status_code == 200)


@pytest.mark.parametrize(
    ("protocol", "fault"), [("chat", "read-only"), ("responses", "read-only"), ("messages", "down")]
)
def test_a_chat_goes_on_and_is_caught_up_once(broker, provider, protocol, fault):
    proxy_to(broker, provider, MAKERS[protocol], told=32_000)
    broker.call("knowledge_add", user_id="ana", content="Ana keeps bees.", pinned=True)
    app = App(broker, protocol)
    app.say("First.")
    thread = app.thread
    with failing(broker.database_url, fault):
        app.say("Second.")
        app.say("Third.")
        assert "Memory is unavailable" in app.warning and app.thread is None
    recovered(broker)
    app.say("Fourth.")
    asked = [each["content"] for each in broker.history(thread) if each["role"] == "user"]
    assert app.thread == thread and asked == ["First.", "Second.", "Third.", "Fourth."]


@pytest.mark.parametrize("stream", [False, True])
def test_an_answer_that_cannot_be_stored_is_delivered(broker, provider, stream):
    model = proxy_to(broker, provider, "deepseek", told=32_000)
    with ExitStack() as outage:
        model.script = lambda body: (
            outage.enter_context(failing(broker.database_url, "read-only")) or "Paid."
        )
        reply = post(broker, "chat", said("Hello."), stream=stream)
    assert reply.status_code == 200 and "Paid." in reply.text and "error" not in reply.text
    assert stream or "could not be stored" in reply.headers["x-context-warning"]


def test_only_what_needs_the_store_is_refused(broker, provider):
    model = proxy_to(broker, provider, "openai", told=2_000, size=2_000)
    limits = {"key_requests_per_minute": 1_000, "tenant_tokens_per_day": 10**9}
    upstreams = {"openai": model.upstream(context_tokens=2_000)}
    broker.configure(chat={"upstreams": upstreams}, rate_limits=limits)
    earlier = post(broker, "responses", "Hello.").json()["id"]
    named = {"X-Conversation-Id": "trip"}
    with failing(broker.database_url):
        for reply in (
            post(broker, "responses", "And then?", previous_response_id=earlier),
            post(broker, "chat", said("And then?"), named),
        ):
            assert reply.status_code == 503 and "whole history" in reply.text
        assert len(model.accepted) == 1
        overlong = [*chatter(200), *said("And then?")]
        assert post(broker, "chat", overlong, named).status_code == 200
        assert model.accepted[-1][FIELDS["chat"]][-1] == overlong[-1] and not model.refusals


def test_an_operator_can_choose_to_fail(broker, provider):
    model = proxy_to(broker, provider, "deepseek", told=32_000, when_down="fail")
    with failing(broker.database_url, "read-only"):
        assert post(broker, "chat", said("Hello.")).status_code == 503
    assert model.accepted == []
