import json
from uuid import NAMESPACE_URL, uuid5

import pytest

from context_broker.core.tool_schemas import input_schema
from context_broker.runtime.catalog import CATALOG
from context_broker_client import Client
from tests.support.broker import said
from tests.support.proxy import App, post, proxy_to


def ids(client, **asked):
    return [each["id"] for each in client.call("conv_search", **asked)["conversations"]]


def test_the_proxy_the_client_and_the_tools_mean_one_conversation_by_a_name(broker, provider):
    proxy_to(broker, provider, "deepseek")
    app = App(broker, "chat", {"X-Conversation-Id": "Störung-77".encode()})
    app.say("The printer jams.")
    ana, ben = (broker.with_headers(x_user_id=user) for user in ("ana", "ben"))
    with Client(broker.url, user="ana") as client:
        chat = client.conversation("Störung-77")
        chat.add("It is the second tray.")
        assert chat.id == app.thread and len(ana.history("Störung-77")) == 3
        first = client.conversation("draft").open()
    later = App(broker, "chat", {"X-Conversation-Id": "draft"})
    later.say("Hello.")
    assert later.thread == first
    assert (
        ana.call("conv_update", conversation_id="Störung-77", title="Jam")["name"] == "Störung-77"
    )
    assert ids(broker, query="where is ticket Störung-77?")[0] == app.thread
    assert len(broker.history("Störung-77")) == 3

    assert ids(ben, query="Störung-77") == ids(ben, conversation_id="Störung-77") == []
    status, message = ben.refusal("conv_get_history", conversation_id="Störung-77")
    assert status == 404 and "Störung-77 was not found" in message
    assert broker.refusal("conv_delete", conversation_id="Störung-77")[0] == 404
    bens = ben.call("conv_create_conversation", conversation_id="Störung-77")["id"]
    assert set(ids(broker, conversation_id="Störung-77")) == {bens, app.thread}
    assert broker.refusal("conv_get_history", conversation_id="Störung-77")[0] == 400
    assert ana.call("conv_delete", conversation_id="Störung-77")["messages"] == 3


@pytest.mark.parametrize("seed", [repr(("ana", "T-9")), json.dumps(["conversation", "ana", "T-9"])])
@pytest.mark.parametrize("user", ["ana", "account", None])
def test_a_conversation_that_has_only_the_digest_of_its_name_is_found(broker, seed, user):
    id_ = str(uuid5(NAMESPACE_URL, seed))
    broker.conversation(said("Hello."), conversation_id=id_, user_id="ana")
    if user == "account":
        broker.call("user_merge", user_id="ana", into=user)
    if user:
        assert len(broker.with_headers(x_user_id=user).history("T-9")) == 1
    [found] = broker.call("conv_search", query="T-9")["conversations"]
    assert (found["id"], found["name"]) == (id_, "T-9")


@pytest.mark.parametrize("maker", ["ana", "guest-7"])
def test_a_window_goes_with_its_conversations_name_wherever_that_was_made(broker, provider, maker):
    proxy_to(broker, provider, "deepseek")
    with Client(broker.url, user=maker) as client:
        id_ = client.conversation("T-4").open()
    broker.call("user_merge", user_id="guest-7", into="ana")
    window = broker.window(id_, "standard-tiered", 2_000)

    def turn(name):
        headers = {"X-User-Id": "ana", "X-Conversation-Id": name}
        return post(broker, "chat", said("Hello."), headers, context_window_id=window)

    assert turn("T-4").headers.get("x-conversation-id") == id_
    assert "another conversation" in turn("T-5").text


def test_no_tools_schema_refuses_a_name():
    taken = (
        input_schema(tool)["properties"].get("conversation_id") for tool in CATALOG.tools.values()
    )
    assert "uuid" not in str([*taken])


def test_a_proxied_turn_is_found_by_its_correlation_id(broker, provider):
    proxy_to(broker, provider, "deepseek")
    headers = {"X-User-Id": "ana", "X-Conversation-Id": "T-1"}
    first, _ = (post(broker, "chat", said(text), headers) for text in ("One.", "Two."))
    asked = {"correlation_id": first.headers["x-correlation-id"]}
    found = broker.call("chat_last_request", **asked)["request"]
    assert found["conversation_id"] == first.headers["x-conversation-id"]
    assert found["message_id"] == broker.history("T-1")[1]["id"]
    assert [each["content"] for each in found["messages"]] == ["One."]
    for stranger in (broker.with_headers(x_user_id="ben"), broker.with_key()):
        assert stranger.call("chat_last_request", **asked)["request"] is None
