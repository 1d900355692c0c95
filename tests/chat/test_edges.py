"""What a provider is sent stays right at the edges: erasures, overlaps and stored histories."""

import pytest

from context_broker.chat.recall import NAME
from tests.support import agents
from tests.support.broker import chatter, said
from tests.support.proxy import FIELDS, MAKERS, App, items_in, post, proxy_to
from tests.support.strict import Say, Strict
from tests.support.transcripts import begins_with, history_of, rewrites
from tests.windows.test_thinking import answer

EACH = pytest.mark.parametrize("protocol", FIELDS)
ANA = {"X-User-Id": "ana"}
TOOL = {"type": "function", "name": "exec", "parameters": {}, "strict": False}
TOOLS = {"type": "additional_tools", "role": "developer", "tools": [TOOL]}
MARK = {"cache_control": {"type": "ephemeral"}}


def remember(broker, content="Ana is allergic to peanuts.", **more):
    return broker.call("knowledge_add", user_id="ana", content=content, **more)["id"]


def scripted(broker, provider, profile, **settings):
    model = proxy_to(broker, provider, profile, **{"told": 32_000} | settings)
    model.script = lambda body: f"Reply {len(model.accepted)}."
    return model


def facts(broker):
    broker.settle()
    return [each["object"] for each in broker.memories(user_id="ana")]


def texts(broker, thread):
    return [each["content"] for each in broker.history(thread)]


def shown(broker, thread, **which):
    return broker.call("chat_last_request", conversation_id=thread, **which)["request"]


def tables_with(broker, word):
    return [table for table, rows in broker.dump().items() if word in str(rows)]


def respond(broker, items, after=None, **more):
    more |= {"previous_response_id": after} if after else {}
    reply = post(broker, "responses", items, ANA, **more)
    assert reply.status_code == 200, reply.text
    respond.thread = reply.headers["x-conversation-id"]
    return reply.json()["id"]


@pytest.mark.parametrize("side", ["Write a short title for this chat.\n\n{}", "Title this: {}"])
def test_a_title_request_that_quotes_the_first_turn_changes_nothing(broker, provider, side):
    scripted(broker, provider, "openai")
    app = App(broker, "chat", {"X-OpenWebUI-Chat-Id": "one"})
    app.say(first := "Help me plan a dinner for six people.")
    app.say("I am allergic to peanuts.")
    before = texts(broker, app.thread), facts(broker)
    app.say(side.format(first), after=[])
    assert (texts(broker, app.thread), facts(broker)) == before


def test_tools_that_open_a_chain_go_with_its_later_turns(broker, provider):
    model = scripted(broker, provider, "openai")
    one = respond(broker, [TOOLS, *said("One.")])
    respond(broker, "Two.", one)
    assert TOOLS in model.accepted[-1]["input"]


def test_a_chain_keeps_its_tools_when_another_message_is_erased(broker, provider):
    model = scripted(broker, provider, "openai")
    one = respond(broker, [TOOLS, *said("Be terse.", role="developer"), *chatter(3)])
    two = respond(broker, "Two.", one)
    assert TOOLS in model.accepted[-1]["input"]
    broker.call(
        "conv_delete",
        conversation_id=respond.thread,
        message_ids=[broker.history(respond.thread)[2]["id"]],
    )
    respond(broker, "Three.", two)
    assert TOOLS in model.accepted[-1]["input"]


def test_late_tools_and_instructions_outlive_an_erased_checkpoint(broker, provider):
    model = scripted(broker, provider, "openai", told=3_000)
    late = [TOOLS, *said("Use metres.", role="developer")]
    first = respond(broker, "Hello.")
    last = respond(broker, [*late, *said("Go.")], first)
    for start in (0, 200):
        last = respond(broker, chatter(101, start), last)
    assert all(item in model.accepted[-1]["input"] for item in late)
    assert broker.http.delete(f"/memory/v1/responses/{first}", headers=ANA).is_success
    respond(broker, "And?", last)
    assert [item in model.accepted[-1]["input"] for item in late] == [True, True]


def test_cache_marks_do_not_pile_up_in_a_stored_history(broker, provider):
    scripted(broker, provider, "anthropic")
    for n in range(6):
        turn = {"role": "user", "content": [{"type": "text", "text": f"Question {n}?"} | MARK]}
        reply = post(broker, "messages", [turn], ANA | {"X-Conversation-Id": "c"})
        assert reply.status_code == 200, (n, reply.text)


@EACH
def test_a_chat_is_told_when_the_profile_changes_back(broker, provider, protocol):
    model = scripted(broker, provider, MAKERS[protocol])
    app, other = App(broker, protocol), broker.conversation(user_id="ana")
    for text in ("I live in Porto.", "I live in Lisbon.", "I live in Porto."):
        broker.store(other, said(text))
        broker.settle()
        app.say(f"Tell me joke {len(app.history)}.")
    assert "Porto" in str(history_of(model.accepted[-1])[-1])


def test_a_chat_is_told_once_that_a_fact_has_ended(broker, provider):
    model = scripted(broker, provider, "deepseek")
    app, other = App(broker, "chat"), broker.conversation(user_id="ana")
    for text in ("I work at Acme.", "I no longer work at Acme."):
        broker.store(other, said(text))
        broker.settle()
        app.say(f"Tell me joke {len(app.history)}.")
    app.say("One more.")
    assert str(model.accepted[-1]).count('No longer true: The user said: "I work at Acme."') == 1


def test_a_changed_deferred_tool_is_shown_as_it_was_sent(broker, provider):
    model = scripted(broker, provider, "anthropic")
    app = App(broker, "messages")
    for name in ("alpha", "beta"):
        read = agents.READ_IN["messages"]
        app.options["tools"] = [read, read | {"name": name, "defer_loading": True}]
        app.say(f"Question {len(app.history)}?")
    request = shown(broker, app.thread)
    assert request["body"]["tools"] == model.accepted[-1]["tools"]


@EACH
def test_a_size_that_is_set_too_high_costs_one_compaction(broker, provider, protocol):
    model = scripted(broker, provider, MAKERS[protocol], size=4_000, told=32_000)
    app = App(broker, protocol)
    app.history = chatter(300)
    for n in range(4):
        app.say(f"Question {n}?")
    assert (len(model.refusals) <= 2, rewrites(model.accepted)) == (True, [])


def test_overlapping_branches_leave_another_chats_memory_alone(broker, provider):
    model = scripted(broker, provider, "openai")
    usual, other = model.script, App(broker, "chat")
    menu = respond(broker, "Here is the menu.")

    def slow(body):
        model.script = usual
        broker.settle()
        other.say("Tell me a joke.")
        respond(broker, "What is dish 2?", menu)
        return "Slow."

    model.script = slow
    respond(broker, "I am allergic to peanuts. Is dish 1 OK?", menu)
    before = model.accepted[2]
    assert "peanuts" in str(before)
    broker.settle()
    other.say("Another.")
    assert begins_with(model.accepted[-1], before)


def test_an_erased_turn_that_our_tool_found_off_the_path_is_gone(broker, provider):
    model = scripted(broker, provider, "deepseek", told=4_000)
    usual, app = model.script, App(broker, "chat")
    app.history = chatter(200)
    app.say("First.")
    fork = app.say("Second.")
    app.say("The safe's code is Qzmark.")
    secret = broker.history(app.thread)[-2]["id"]
    model.script = lambda b: (
        usual(b)
        if b["messages"][-1]["role"] == "tool"
        else Say("", [(NAME, {"query": "safe code"})])
    )
    app.say("Second.", after=fork[:-2])
    assert "Qzmark" in str(model.accepted[-1]), "precondition"
    model.script = usual
    broker.call("conv_delete", conversation_id=app.thread, message_ids=[secret])
    app.say("Go on.")
    assert ("Qzmark" in str(model.accepted[-1]), tables_with(broker, "Qzmark")) == (False, [])


def test_no_checksum_of_an_erased_message_is_left(broker, provider):
    scripted(broker, provider, "deepseek")
    app = App(broker, "chat")
    app.say("Hello.")
    app.say("PIN 1234.")
    app.say("Go on.")
    broker.call(
        "conv_delete", conversation_id=app.thread, message_ids=[broker.history(app.thread)[2]["id"]]
    )
    assert broker.sql("SELECT checksum FROM chat_requests ORDER BY id")[-1] == (None,)


def test_tools_that_a_conversation_was_created_with_are_sent(broker, provider):
    model = scripted(broker, provider, "openai")
    made = broker.http.post(
        "/memory/v1/conversations",
        json={"items": [TOOLS, *said("Be terse.", role="developer")]},
        headers=ANA,
    )
    assert made.is_success, made.text
    for text in ("One.", "Two.", "Three."):
        respond(broker, text, conversation=made.json()["id"])
    assert rewrites(model.accepted) == [] and TOOLS in model.accepted[-1]["input"]


@pytest.mark.parametrize("protocol", ["messages", "chat"])
def test_a_stored_prompt_goes_as_it_first_came(broker, provider, protocol):
    model = scripted(broker, provider, MAKERS[protocol])
    remember(broker)
    for n in range(4):
        prompt = [{"type": "text", "text": "Be terse."}, {"type": "text", "text": "Be kind."}]
        own = n == 0
        items = said(prompt, role="system") * (own and protocol == "chat") + said(f"Q{n}?")
        more = {"system": prompt} if own and protocol == "messages" else {}
        assert post(broker, protocol, items, ANA | {"X-Conversation-Id": "c"}, **more).is_success
    assert (rewrites(model.accepted), model.refusals) == ([], [])


def results_for(protocol, items, text):
    if protocol == "chat":
        return [
            {"role": "tool", "tool_call_id": c["id"], "content": text}
            for c in items[0]["tool_calls"]
        ]
    if protocol == "responses":
        return [
            {"type": "function_call_output", "call_id": i["call_id"], "output": text}
            for i in items
            if "call_id" in i
        ]
    ids = [b["id"] for b in items[0]["content"] if b["type"] == "tool_use"]
    return [
        {
            "role": "user",
            "content": [{"type": "tool_result", "tool_use_id": i, "content": text} for i in ids],
        }
    ]


@pytest.mark.parametrize("calls", [1, 2])
@pytest.mark.parametrize("protocol", [*FIELDS, "chained"])
def test_a_result_larger_than_the_room_keeps_its_call_in_a_stored_history(
    broker, provider, protocol, calls
):
    chained, protocol = protocol == "chained", protocol.replace("chained", "responses")
    model = scripted(broker, provider, MAKERS[protocol], size=8_000, told=8_000)
    options, headers = (
        {"tools": [agents.READ_IN[protocol]]},
        ANA | ({} if chained else {"X-Conversation-Id": "c"}),
    )

    def send(items, reply):
        model.script = lambda body: reply
        for _ in range(3):  # A client retries.
            if (got := post(broker, protocol, items, headers, **options)).is_success:
                break
        assert not model.refusals, (got.status_code, model.refusals)
        options.update({"previous_response_id": got.json()["id"]} if chained else {})
        return items_in(protocol, got)

    read = Say("", [("read", {"path": "a"})] * calls)
    out = send(said("Read the log."), read)
    out = send(results_for(protocol, out, "word line here\n" * 2_500), "Done.")
    for n in range(4):
        send(said(f"Question {n}. " + "blah foo " * 300), f"Reply {n}.")


def test_a_fact_that_outlives_one_source_no_longer_quotes_it(broker, provider):
    other = "I live in Porto with Qzmark."
    model = scripted(broker, provider, "deepseek")
    made = {}
    for text in ["I live in Porto.", other]:
        made[text] = broker.conversation(said(text), user_id="ana")
        broker.settle()
    app = App(broker, "chat")
    app.say("Tell me a joke.")
    assert "Qzmark" in str(model.accepted[-1])
    broker.call("conv_delete", conversation_id=made[other])
    app.say("Another.")
    assert ("Qzmark" in str(model.accepted[-1]), tables_with(broker, "Qzmark")) == (False, [])


def test_thinking_is_left_out_after_two_reads_that_differ(broker, provider):

    model = Strict(provider, "anthropic")
    conversation = broker.conversation(user_id="ana")
    window = broker.window(conversation, "agent", 3_000)

    def script(body):
        model.script = lambda body: "Fine."
        remember(broker)
        broker.retrieve(window, protocol="messages")
        return "Hello."

    model.script = script
    answer(broker, provider, conversation, window, *said("One."))
    try:
        answer(broker, provider, conversation, window, *said("Two."))
    finally:
        assert model.refusals == []
