"""Any proxied turn is shown as the provider got it, and is verified only if it is the same."""

import pytest

from context_broker.chat.recall import NAME
from tests.support import agents
from tests.support.broker import chatter, said
from tests.support.provider import failure
from tests.support.proxy import FIELDS, MAKERS, App, post, proxy_to
from tests.support.strict import Say
from tests.support.transcripts import parts_of


def shown(broker, thread, **which):
    return broker.call("chat_last_request", conversation_id=thread, **which)["request"]


def replies_in(broker, thread):
    return [each["id"] for each in broker.history(thread) if each["role"] == "assistant"]


@pytest.mark.parametrize("protocol", FIELDS)
def test_each_turn_is_shown_with_its_own_prompt_and_memory(broker, provider, protocol):
    model = proxy_to(broker, provider, MAKERS[protocol])
    fact = broker.call("knowledge_add", user_id="ana", content="Ana is allergic to peanuts.")["id"]
    app = App(broker, protocol)
    for number, prompt in enumerate(["Be terse.", "Be terse.", "Be wordy."]):
        if protocol == "chat":
            app.history[:1] = said(prompt, role="system")
        else:
            app.options["system" if protocol == "messages" else "instructions"] = prompt
        app.say(f"Recipe number {number}, please.")
    App(broker, protocol).say("I am allergic to soy. Recipe number 1, please.")
    broker.settle()
    before = broker.dump()["chat_records"]

    turns = [shown(broker, app.thread, message_id=id_) for id_ in replies_in(broker, app.thread)]
    assert [parts_of(each["body"]) for each in turns] == list(map(parts_of, model.accepted[:3]))
    assert [(each["is_same"], each["memory_ids"]) for each in turns] == [(True, [fact])] * 3
    assert [each["system_prompt"] for each in turns] == ["Be terse.", "Be terse.", "Be wordy."]
    assert [line["is_new"] for each in turns for line in each["memory"]] == [True, False, False]
    assert [shown(broker, app.thread, turn=n) for n in (1, 2, 3, 4)] == [*turns, None]
    assert shown(broker, app.thread) == turns[-1] and broker.dump()["chat_records"] == before
    broker.call("knowledge_delete", memory_id=fact)
    request = shown(broker, app.thread)
    assert not request["is_same"] and "peanuts" not in str(request)


@pytest.mark.parametrize("kind", [agents.ChatAgent, agents.MessagesAgent, agents.ChainedAgent])
def test_each_step_of_a_run_is_shown_through_compactions_and_hidden_rounds(broker, provider, kind):
    model = proxy_to(broker, provider, kind.profile, size=3_500, told=3_500)
    recalling = Say("", [(NAME, {"message": 3, "contains": "the key"})])
    model.script = lambda body: recalling if len(model.accepted) == 10 else agents.reading(12)(body)
    kind(broker.url).run()
    [thread] = [each["id"] for each in broker.call("conv_search")["conversations"]]
    turns = [shown(broker, thread, message_id=id_) for id_ in replies_in(broker, thread)]
    del model.accepted[9]  # A turn is shown by its last round.
    assert [parts_of(each["body"]) for each in turns] == list(map(parts_of, model.accepted))
    assert all(each["is_same"] for each in turns) and NAME in str(turns[-1]["body"]["tools"])


def test_a_refused_turn_is_the_last_request(broker, provider):
    model = proxy_to(broker, provider, "deepseek")
    app = App(broker, "chat")
    app.say("One.")
    model.script = lambda body: failure(400)
    assert post(broker, "chat", [*app.history, *said("Two.")], app.headers).status_code == 400
    request = shown(broker, app.thread)
    assert request["is_same"] and parts_of(request["body"]) == parts_of(model.accepted[-1])


def test_a_client_that_resends_only_the_text_is_shown_and_one_that_cuts_is_not_verified(
    broker, provider
):
    model = proxy_to(broker, provider, "deepseek")
    app = App(broker, "chat")
    app.history = chatter(6)
    app.say("One.")
    app.history[-1] = {"role": "assistant", "content": app.history[-1]["content"]}
    app.say("Two.")
    request = shown(broker, app.thread)
    assert request["is_same"] and request["body"]["messages"] == model.accepted[-1]["messages"]
    del app.history[2:4]
    app.say("Three.")
    assert not shown(broker, app.thread)["is_same"]


def test_a_rule_is_named_with_the_call_that_removes_it(broker, provider):
    proxy_to(broker, provider, "deepseek")
    broker.call("guidance_put", kind="rule", name="vpn", description="Never restart the VPN")
    broker.settle()
    app = App(broker, "chat")
    app.options["tools"] = [{"type": "function", "function": {"name": "shell"}}]
    app.say("Please restart the VPN.")
    [line] = shown(broker, app.thread)["memory"]
    assert (line["kind"], line["name"], line["text"]) == ("rule", "vpn", "Never restart the VPN")
    broker.call(line["forget_tool"], **line["forget_arguments"])
    assert shown(broker, app.thread)["memory"] == []


def test_a_tools_credentials_are_not_kept(broker, provider):
    proxy_to(broker, provider, "openai")
    tool = {"type": "mcp", "server_label": "crm", "server_url": "https://crm.example"}
    reply = post(broker, "responses", "Hi.", tools=[tool | {"authorization": "Qzmark"}])
    assert shown(broker, reply.headers["x-conversation-id"])["body"]["tools"] == [tool]
    assert "Qzmark" not in str(broker.dump())


def test_a_conversation_that_was_never_proxied_has_none(broker):
    assert shown(broker, broker.conversation(said("Hello."))) is None
