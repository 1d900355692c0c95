"""Working agents on the official clients, through compactions and back to what those cleared."""

import json

import pytest

from context_broker.chat.recall import NAME
from tests.support import agents
from tests.support.agents import DONE, TASK, reading
from tests.support.broker import chatter, said
from tests.support.proxy import FIELDS, MAKERS, post, proxy_to
from tests.support.runs import step
from tests.support.strict import Say, read
from tests.support.transcripts import rewrites

STEPS, SIZE = 10, 3_500
PLAIN = [agents.ChatAgent, agents.ResponsesAgent, agents.MessagesAgent]
STREAMING = pytest.mark.parametrize("stream", [False, True], ids=["whole", "streamed"])
SECRET = "the key of file_0.py is plum"


@pytest.mark.parametrize(
    ("kind", "stream"),
    [
        *((kind, True) for kind in (*PLAIN, agents.SdkAgent)),
        (agents.ChainedAgent, False),
        (agents.SdkConversationAgent, False),
    ],
)
def test_a_tool_loop_with_reasoning_goes_on_past_a_compaction(broker, provider, kind, stream):
    model = proxy_to(broker, provider, kind.profile, size=SIZE, told=SIZE)
    model.script = reading(STEPS)
    assert kind(broker.url, stream=stream).run() == DONE
    assert (model.refusals, len(model.accepted)) == ([], STEPS + 1)
    sent = [json.dumps(body) for body in model.accepted]
    assert all(TASK in each for each in sent)
    assert (NAME in sent[1], NAME in sent[-1], SECRET in sent[-1]) == (False, True, False)
    assert 1 <= len(rewrites(model.accepted)) <= 3
    [thread] = broker.call("conv_search")["conversations"]
    roles = [m["role"] for m in broker.history(thread["id"]) if m["role"] != "system"]
    assert roles == ["user", *["assistant", "tool"] * STEPS, "assistant"]
    assert broker.search("Private thought") == []


@STREAMING
@pytest.mark.parametrize("kind", PLAIN)
def test_the_model_reads_what_was_cleared_and_the_client_sees_nothing_of_it(
    broker, provider, kind, stream
):
    model = proxy_to(broker, provider, kind.profile, size=SIZE, told=SIZE)
    first_call = "2" if kind is agents.ResponsesAgent else "#3"
    moves = iter(
        [
            Say("Let me look. ", [(NAME, {"message": first_call, "contains": "the key"})]),
            Say("", [(NAME, {"query": "key file_1.py"}), ("read", {"path": "last.py"})]),
            Say("", [(NAME, {"message": "999"})]),
            Say(DONE),
        ]
    )
    model.script = lambda body: reading(8)(body) if len(model.accepted) <= 8 else next(moves)
    agent = kind(broker.url, stream=stream)
    assert agent.run() == DONE
    assert (model.refusals, set(agent.called)) == ([], {"read"})
    asked, answered, beside, missed = map(json.dumps, model.accepted[-4:])
    assert (SECRET in asked, SECRET in answered) == (False, True)
    assert "the key of file_1.py" in beside and "end of last.py" in beside
    assert "999 was not found" in missed
    assert NAME not in str(agent.history) and "Let me look." in str(agent.history)
    [thread] = broker.call("conv_search")["conversations"]
    stored = broker.history(thread["id"])
    assert NAME not in str([m["tool_calls"] for m in stored])
    assert sum(SECRET in json.dumps(message) for message in stored) == 1


@pytest.mark.parametrize("protocol", FIELDS)
def test_rounds_are_bounded_and_the_tool_can_be_withheld(broker, provider, protocol):
    def ask(**chat):
        model = proxy_to(broker, provider, MAKERS[protocol], told=2_500, **chat)
        model.script = lambda body: Say("Hm. ", [(NAME, {"message": 2})] * ("tools" in body))
        reply = post(broker, protocol, chatter(151))
        assert (reply.status_code, model.refusals) == (200, [])
        assert NAME not in reply.text
        return model.accepted, reply.json()

    bodies, reply = ask(recall_rounds=2)
    assert [body.get("tool_choice") in ("none", {"type": "none"}) for body in bodies] == [0, 0, 1]
    usage = reply["usage"]
    assert (usage.get("input_tokens") or usage["prompt_tokens"]) == sum(map(read, bodies))
    [body], _ = ask(recall_rounds=0)
    assert "tools" not in body


def test_a_chat_whose_model_refuses_our_tool_does_without_it_and_no_other_does(broker, provider):
    model = proxy_to(broker, provider, "openai", told=2_500)
    history = chatter(151)
    for _ in range(2):
        reply = post(broker, "chat", history).json()["choices"][0]["message"]
        history = [*history, reply, *said("And?")]
    assert len(model.refusals) == 1 and "Function tools" in model.refusals[0]
    post(broker, "chat", chatter(151, 2), reasoning_effort="none")
    assert model.accepted[-1]["tools"][0]["function"]["name"] == NAME


def test_only_a_conversation_with_tools_gets_the_agents_window(broker, provider):
    model = proxy_to(broker, provider, "deepseek")
    windows = "SELECT DISTINCT build_type FROM context_windows ORDER BY 1"
    post(broker, "chat", chatter(3))
    assert broker.sql(windows) == [("knowledge-enriched",)]
    model.script = reading(1)
    agents.ChatAgent(broker.url).run()
    assert broker.sql(windows) == [("agent",), ("knowledge-enriched",)]


def test_the_model_cannot_read_a_forgotten_sentence_in_the_result_of_an_old_call(broker, provider):
    model = proxy_to(broker, provider, "deepseek", told=2_500)
    noted = step("save_note", {"text": "User has gout"}, "Saved: User has gout. The note is in.")
    turns = [*said("I have gout."), *noted, *said("Noted.", role="assistant"), *chatter(150)]
    chat = broker.conversation(turns, user_id="ana")
    told = broker.history(chat)[0]["id"]
    broker.call("conv_delete", conversation_id=chat, message_ids=[told], quote="I have gout.")
    moves = iter([Say("", [(NAME, {"message": 2})]), Say(DONE)])
    model.script = lambda body: next(moves)
    headers = {"X-Conversation-Id": chat, "X-User-Id": "ana"}
    assert post(broker, "chat", said("What did you save?"), headers).status_code == 200
    assert "The note is in." in model.accepted[-1]["messages"][-1]["content"]
    assert "gout" not in str(model.accepted)
