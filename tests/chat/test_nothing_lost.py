"""Leaving a branch is not forgetting, and touches no other chat."""

from concurrent.futures import ThreadPoolExecutor

import pytest

from tests.support import agents
from tests.support.broker import said
from tests.support.provider import Stream
from tests.support.proxy import App, post, proxy_to
from tests.support.transcripts import history_of, rewrites

ALLERGY = "I am allergic to peanuts. Is dish 1 OK?"


@pytest.fixture
def model(broker, provider):
    model = proxy_to(broker, provider, "openai")
    model.script = lambda body: f"Reply {len(model.accepted)}."
    yield model
    assert model.refusals == []


def facts(broker):
    broker.settle()
    return [each["object"] for each in broker.memories(user_id="ana")]


def texts(broker, thread):
    return [each["content"] for each in broker.history(thread)]


def respond(broker, text, after=None):
    more = {"previous_response_id": after} if after else {}
    reply = post(broker, "responses", text, {"X-User-Id": "ana"}, **more)
    assert reply.status_code == 200, reply.text
    return reply.json()["id"]


@pytest.mark.parametrize("settles", [False, True], ids=["at once", "once it is read"])
def test_another_question_over_one_prefix_takes_the_first_off_the_path_only(broker, model, settles):
    app = App(broker, "chat")
    menu = app.say("Here is the menu.")
    first = app.say(ALLERGY)
    assert not settles or facts(broker)
    app.say("What is dish 2?", after=menu)
    assert texts(broker, app.thread)[2:] == ["What is dish 2?", "Reply 3."]
    assert (facts(broker), broker.search("peanuts")) == (["peanuts"], [ALLERGY])

    other = App(broker, "chat")
    other.say("Something with peanuts?")
    [fact] = broker.memories(user_id="ana")
    app.say("Thanks.", after=first)
    assert texts(broker, app.thread)[2:] == [ALLERGY, "Reply 2.", "Thanks.", "Reply 5."]
    other.say("Go on.")
    assert rewrites([model.accepted[3], model.accepted[5]]) == []
    assert broker.memories(user_id="ana") == [fact] and broker.search("dish 2")


@pytest.mark.parametrize(
    ("old", "new", "is_replaced"),
    [
        ("How long is the Douro?", "How deep is the Douro?", True),
        ("My card is 4111. Is it valid?", "Is it valid?", True),
        ("我住在北京市。", "我住在上海市。", True),
        (
            "The lease runs for ten years. " * 9 + "Who pays?",
            "The lease runs for ten years. When?",
            False,
        ),
        ("How long is the Douro?", "Name a city on it.", False),
    ],
)
def test_only_a_rewording_replaces_a_question(broker, model, old, new, is_replaced):
    app = App(broker, "chat")
    opening = app.say("Hello.")
    app.say(old)
    app.say("I love tea.")
    app.say(new, after=opening)
    assert (old not in broker.search(old), facts(broker)) == (is_replaced, ["tea"])


def test_branches_from_one_response_lose_nothing_and_each_sees_only_its_own(broker, model):
    menu = respond(broker, "Here is the menu.")
    questions = [ALLERGY, *(f"Is dish {n} OK?" for n in range(2, 7))]
    with ThreadPoolExecutor(3) as pool:
        replies = list(pool.map(lambda text: respond(broker, text, menu), questions))
    for question, reply in zip(questions, replies, strict=True):
        respond(broker, "Why?", reply)
        asked = [
            each["content"] for each in history_of(model.accepted[-1]) if each.get("role") == "user"
        ]
        assert [text.splitlines()[-1] for text in asked] == ["Here is the menu.", question, "Why?"]
    assert set(broker.search("dish", limit=20)) == set(questions) and facts(broker) == ["peanuts"]


def test_a_side_request_under_a_chats_id_leaves_the_chat_untouched(broker, model):
    app = App(broker, "chat", {"X-OpenWebUI-Chat-Id": "one"})
    history = app.say("I am allergic to peanuts.")
    before = broker.history(app.thread)
    for _ in range(2):
        app.say("Write a short title for this chat.", after=[])
        assert broker.history(app.thread) == before
    app.say("Go on.", after=history)
    assert len(texts(broker, app.thread)) == 4 and facts(broker) == ["peanuts"]
    assert rewrites([model.accepted[0], model.accepted[-1]]) == []


@pytest.mark.parametrize("client", ["codex", "claude code"])
def test_sub_agents_under_one_id_keep_their_steps_and_do_not_speak_for_the_user(
    broker, provider, client
):
    kind = agents.ResponsesAgent if client == "codex" else agents.MessagesAgent
    model = proxy_to(broker, provider, kind.profile)
    model.script = agents.reading(7)

    def run(number, prompt):
        own = {"x-claude-code-agent-id": str(number)} if number else {}
        names = {"thread-id": "t"} if client == "codex" else {"x-claude-code-session-id": "s"} | own
        assert kind(broker.url, **names, **{"X-User-Id": "ana"}).run(prompt) == agents.DONE

    run(0, "I love tea. Review it all.")
    with ThreadPoolExecutor(6) as pool:
        list(pool.map(lambda n: run(n, f"I live in Leeds. Review part {n}."), range(1, 7)))
    threads = broker.call("conv_search")["conversations"]
    results = [sum(m["role"] == "tool" for m in broker.history(each["id"])) for each in threads]
    assert (results, facts(broker), model.refusals) == ([7] * 7, ["tea"], [])


def test_claude_codes_side_request_reads_its_sessions_cache_and_is_not_stored(broker, provider):
    model = proxy_to(broker, provider, "anthropic")
    broker.call("knowledge_add", user_id="ana", content="Ana is allergic to peanuts.")
    app = App(broker, "messages", {"x-claude-code-session-id": "s"})
    app.say("Hello.")
    app.headers["x-claude-code-request-class"] = "auxiliary"
    app.say("Suggest the next prompt.")
    assert (model.refusals, rewrites(model.accepted), broker.search("Suggest")) == ([], [], [])


@pytest.mark.parametrize("repeats", [False, True])
@pytest.mark.parametrize("old", ["its own", "another chat's"])
def test_a_response_can_be_continued_though_an_old_one_was_deleted_meanwhile(
    broker, model, old, repeats
):
    usual = model.script
    model.script = lambda body: "The safe's code is Qzmark."
    deleted = respond(broker, "What is the safe's code?")

    def script(body):
        assert broker.http.delete(f"/memory/v1/responses/{deleted}", headers=ana).is_success
        return "It is Qzmark." if repeats else "I would rather not say."

    model.script, ana = script, {"X-User-Id": "ana"}
    new = respond(broker, "What was the safe's code again?", deleted if old == "its own" else None)
    model.script = usual
    respond(broker, "Why?", new)
    assert ("rather not" in str(model.accepted[-1])) == (not repeats)
    assert "Qzmark" not in str([broker.dump(), model.accepted[-1]])


def test_a_new_answer_is_no_erasure_and_changes_nothing_else(broker, model):
    broker.call("knowledge_add", user_id="ana", content="Ana is allergic to peanuts.")
    run = broker.conversation(said("Cook something."), user_id="ana")
    broker.retrieve(broker.window(run, "agent", 2_000))
    app = App(broker, "chat")
    opening = app.say("Hello.")
    app.say("A song, please.")
    broker.settle()
    before = broker.dump()
    app.say("A song, please.", after=opening)
    after = broker.dump()
    assert before["window_states"] and "Reply 2." not in broker.search("Reply")
    assert all(before[table] == after[table] for table in ("events", "window_states", "facts"))


def test_replies_that_begin_and_end_with_folded_text_are_told_apart(broker, model):
    folded = "<details>Thinking.</details>{}<details>Sources.</details>"
    app = App(broker, "chat")
    opening = app.say("Hello.")
    for answer in ("Yes.", "No."):
        model.script = lambda body, answer=answer: folded.format(answer)
        app.say("Well?", after=opening)
    assert broker.sql("SELECT count(DISTINCT digest) FROM messages WHERE content ~ '<'") == [(2,)]


def test_a_compaction_that_anthropic_streams_is_stored(broker, provider):
    model = proxy_to(broker, provider, "anthropic")
    block = {"type": "compaction", "content": None}
    delta = {"type": "compaction_delta", "content": "So far: tea.", "encrypted_content": "x"}
    events = [
        {"type": "message_start", "message": {"id": "msg_1", "content": []}},
        {"type": "content_block_start", "index": 0, "content_block": block},
        {"type": "content_block_delta", "index": 0, "delta": delta},
        {"type": "message_stop"},
    ]
    model.script = lambda body: Stream(events, named=True)
    reply = post(broker, "messages", said("Go on."), stream=True)
    [item] = broker.history(reply.headers["x-conversation-id"])[-1]["original"]["items"]
    assert item["content"] == [delta | {"type": "compaction"}]
