import json

import openai
import pytest

from tests.support.broker import call, said
from tests.support.provider import Reply, Stream, chunk, completion, failure

KEY = "not-shaped-like-a-key"


def streaming(*deltas, finish_reason="stop"):
    return Stream([*(chunk(**delta) for delta in deltas), chunk(finish_reason), "[DONE]"])


@pytest.mark.parametrize(
    "reply",
    [
        failure(400, message=f"Bad key {KEY}", param=KEY, code=KEY),
        failure(429, code=KEY),
        Reply([{"error": {"message": f"Bad key {KEY}"}}], 400),
        Stream([chunk(content="Half"), {"error": {"message": f"Bad key {KEY}"}}]),
    ],
)
def test_an_error_never_carries_the_providers_key(chat, monkeypatch, reply):
    monkeypatch.setenv("KEY_FOR_THIS_TEST", KEY)
    chat.configure(llm={"api_key_env": "KEY_FOR_THIS_TEST"})
    chat.script(lambda body: reply)
    with pytest.raises(openai.APIError) as error:
        chat.say([], "hi", stream=True)
    assert chat.provider.requests[-1][2]["authorization"] == f"Bearer {KEY}"
    assert "[redacted]" in str(error.value.body) and KEY not in str(error.value.body)


def test_each_odd_failure_has_its_status(chat):
    limited = {"error": {"message": "Slow down.", "code": 429}}
    for reply, status in [
        (Reply(limited), 429),
        (Stream([limited]), 429),
        (failure(408), 504),
        (Reply({}, headers={"content-encoding": "gzip"}), 502),
        (failure(429, {"retry-after": "\u4e00".encode().decode("latin-1")}), 429),
    ]:
        chat.script(lambda body, reply=reply: reply)
        with pytest.raises(openai.APIStatusError) as error:
            chat.say([], "hi", stream=isinstance(reply, Stream))
        assert error.value.status_code == status, reply
    assert chat.threads() == []


def test_a_reply_that_cannot_be_stored_is_delivered(chat):
    reply = completion(None, "tool_calls")
    reply.body["choices"][0]["message"]["tool_calls"] = [call("a", name="x" * 300)]
    chat.script(lambda body: reply)
    assert chat.say([], "hi")[-1]["tool_calls"][0]["function"]["name"] == "x" * 300
    assert chat.threads() == []


@pytest.mark.parametrize("model", ["memory/scripted", "context-broker"])
def test_odd_chunks_are_stored_as_the_text_that_they_spell(chat, model):
    reply = streaming({"content": "\ud83d"}, {"content": "\ude00"}, {"content": 5})
    reply.events.insert(0, {"choices": [], "usage": "none"})
    chat.script(lambda body: reply)
    list(chat.create(said("hi"), model, stream=True))
    assert chat.stored() == ["hi", "\N{GRINNING FACE}"]


def test_half_a_character_in_the_imperators_answer_is_replaced(chat):
    chat.script(lambda body: completion("So \ud83d"))
    assert chat.broker.call("imperator_chat", message="hi")["response"] == "So \ufffd"


@pytest.mark.parametrize("index", [{"index": 0}, {"index": None}, {}])
def test_parallel_calls_stay_apart_whatever_their_index(chat, index):
    calls = [call("a", arguments={"n": 1}), call("b", arguments='{"n": ')]
    pieces = [*calls, {"function": {"arguments": "2}"}}]
    chat.script(lambda body: streaming(*({"tool_calls": [each | index]} for each in pieces)))
    list(chat.create(said("hi"), stream=True))
    stored = chat.broker.history(chat.thread)[-1]["tool_calls"]
    assert [(c["id"], json.loads(c["function"]["arguments"])) for c in stored] == [
        ("a", {"n": 1}),
        ("b", {"n": 2}),
    ]


def test_a_refusal_that_is_resent_stays_in_its_thread(chat):
    refusal = completion(None)
    refusal.body["choices"][0]["message"]["refusal"] = "No."
    chat.script(lambda body: refusal)
    chat.say(chat.say([], "Do it."), "Please.")
    assert (chat.stored(), len(chat.threads())) == (["Do it.", "No.", "Please.", "No."], 1)


def test_a_provider_that_lists_nothing_is_not_asked_for_a_nameless_model(chat):
    chat.provider.routes["/models"] = lambda body: failure(404)
    with pytest.raises(openai.NotFoundError):
        chat.say([], "hi", model="memory/")
