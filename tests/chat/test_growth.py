"""Each request that a provider gets begins with the one before, and its thinking stays valid."""

import json

import pytest

from context_broker.chat.recall import NAME, USED_UP
from tests.support import agents
from tests.support.broker import chatter, said
from tests.support.proxy import FIELDS, MAKERS, App, post, proxy_to
from tests.support.strict import Say
from tests.support.transcripts import begins_with, history_of, rewrites, thoughts_in

EACH_PROTOCOL = pytest.mark.parametrize("protocol", FIELDS)
ALLERGY = "Ana is allergic to peanuts."
TOOL = {"type": "function", "name": "exec", "parameters": {}, "strict": False}


def remember(broker, content=ALLERGY, **more):
    return broker.call("knowledge_add", user_id="ana", content=content, **more)["id"]


def chatting(broker, provider, protocol, **settings):
    model = proxy_to(broker, provider, MAKERS[protocol], **{"told": 32_000} | settings)
    model.script = lambda body: f"Reply {len(model.accepted)}."
    return model, App(broker, protocol)


@pytest.mark.parametrize("stream", [False, True], ids=["whole", "streamed"])
@pytest.mark.parametrize(
    "kind", [agents.ChatAgent, agents.ResponsesAgent, agents.ChainedAgent, agents.MessagesAgent]
)
def test_a_chat_with_memory_and_then_sixty_steps_change_their_past_only_to_compact(
    broker, provider, kind, stream
):
    model = proxy_to(broker, provider, kind.profile, size=9_000, told=9_000)
    remember(broker)
    agent = kind(broker.url, stream=stream, **{"X-User-Id": "ana"})
    for text in ("A recipe, please.", "And a dessert?"):
        model.script = lambda body: f"Reply {len(model.accepted)}."
        agent.run(text)
    model.script = agents.reading(60)
    assert agent.run() == agents.DONE
    assert (model.refusals, len(model.accepted)) == ([], 63)
    compactions = rewrites(model.accepted)
    assert 3 <= len(compactions) <= 9
    offered = [NAME in json.dumps(body["tools"]) for body in model.accepted]
    assert offered == [False] * compactions[0] + [True] * (63 - compactions[0])
    assert all(json.dumps(body).count("peanuts") == 1 for body in model.accepted)


@EACH_PROTOCOL
def test_a_turn_gets_only_the_memory_that_the_chat_has_not_had(broker, provider, protocol):
    model, app = chatting(broker, provider, protocol)
    remember(broker)
    app.say("A recipe, please.")
    app.say("With peanuts or without?")
    assert history_of(model.accepted[-1])[-1]["content"] == "With peanuts or without?"
    remember(broker, "Ana uses a wheelchair.")
    app.say("And a restaurant?")
    newest = str(history_of(model.accepted[-1])[-1])
    assert "wheelchair" in newest and "peanuts" not in newest
    assert (model.refusals, rewrites(model.accepted), app.warning) == ([], [], None)


@EACH_PROTOCOL
def test_a_retry_and_a_new_answer_are_sent_as_before_and_an_edit_keeps_its_past(
    broker, provider, protocol
):
    model, app = chatting(broker, provider, protocol)
    remember(broker)
    first = app.say("A recipe, please.")
    app.say("And a dessert?")
    remember(broker, "Ana uses a wheelchair.")
    app.say("And a dessert?", after=first)
    assert model.accepted[-1] == model.accepted[-2]
    app.say("And a drink?", after=first)
    assert begins_with(model.accepted[-1], model.accepted[0]) and model.refusals == []


@pytest.mark.parametrize("how", ["fact", "message", "conversation", "words"])
def test_what_goes_leaves_the_past_with_the_thinking_that_followed_it(broker, provider, how):
    model, app = chatting(broker, provider, "messages")
    app.say("Hello.")
    source = broker.conversation(said("I live in Qzmark."), user_id="ana")
    broker.settle()
    app.say("Where do I live?")
    app.say("Thanks.")
    assert "Qzmark" in str(model.accepted[-1]) and thoughts_in(model.accepted[-1]) == [1, 2]
    if how == "fact":
        broker.call("knowledge_delete", memory_id=broker.memories(user_id="ana")[0]["id"])
    elif how == "words":
        broker.store(source, said("Forget where I live."))
        broker.settle()
    else:
        ids = {"message_ids": [broker.history(source)[0]["id"]]} if how == "message" else {}
        broker.call("conv_delete", conversation_id=source, **ids)
    assert "The user lives in Qzmark" not in str(broker.dump()["chat_records"])
    app.say("Tell me a joke.")
    assert "thinking is left out" in app.warning
    app.say("Another.")
    assert "The user lives in" not in str(model.accepted[-2:])
    assert (thoughts_in(model.accepted[-1]), rewrites(model.accepted)) == ([1, 4], [3])
    assert model.refusals == []


def test_a_fact_that_is_deleted_while_its_reply_is_made_is_not_kept(broker, provider):
    model, app = chatting(broker, provider, "messages")
    fact, usual = remember(broker), model.script
    model.script = lambda body: broker.call("knowledge_delete", memory_id=fact) and "Noted."
    app.say("A recipe, please.")
    model.script = usual
    app.say("Go on.")
    assert "peanuts" not in str([broker.dump(), model.accepted[-1]]) and model.refusals == []


def test_a_fact_deleted_in_a_run_takes_no_other_with_it(broker, provider):
    model = proxy_to(broker, provider, "anthropic")
    fact, _ = remember(broker), remember(broker, "Ana uses a wheelchair.")

    def script(body):
        if len(model.accepted) == 2:
            broker.call("knowledge_delete", memory_id=fact)
        return agents.reading(4)(body)

    model.script = script
    agents.MessagesAgent(broker.url, **{"X-User-Id": "ana"}).run()
    assert (model.refusals, rewrites(model.accepted)) == ([], [2])
    assert "wheelchair" in str(model.accepted[-1]) and "peanuts" not in str(model.accepted[-1])


@pytest.mark.parametrize("change", ["system", "trim", "erased chat", "no store", "release"])
def test_thinking_stays_valid_whatever_else_changes(broker, provider, change):
    model, app = chatting(broker, provider, "messages")
    remember(broker)
    app.headers |= {"X-No-Store": "true"} if change == "no store" else {}
    app.say("A recipe, please.")
    app.say("And a dessert?")
    if change == "system":
        app.options["system"] = "Be terse."
    elif change == "trim":
        del app.history[:2]
    elif change == "erased chat":
        broker.call("conv_delete", conversation_id=app.thread)
    elif change == "release":
        broker.sql("TRUNCATE chat_records, chat_requests, thinking_seals")
    app.say("And a drink?")
    assert "thinking is left out" in app.warning and "peanuts" in str(model.accepted[-1])
    app.say("Thanks.")
    assert model.refusals == []
    assert change == "no store" or thoughts_in(model.accepted[-1]) == [3]


def test_thinking_that_the_provider_refuses_all_the_same_goes_and_stays_out(broker, provider):
    model, app = chatting(broker, provider, "messages")
    app.say("One.")
    model.rebind()
    app.say("Two.")
    app.say("Three.")
    assert len(model.refusals) == 1 and thoughts_in(model.accepted[-1]) == [2]


def test_a_client_that_keeps_only_its_last_thinking_loses_none_of_that(broker, provider):
    model, app = chatting(broker, provider, "messages")
    remember(broker)
    for number in range(4):
        app.say(f"Question {number}?")
        for reply in app.history[1:-1:2]:
            reply["content"] = reply["content"][-1:]
    assert (thoughts_in(model.accepted[-1]), model.refusals, app.warning) == ([3], [], None)


def test_another_agent_does_not_inherit_what_was_added_for_the_first(broker, provider):
    model, app = chatting(broker, provider, "chat")
    app.headers |= {"X-Conversation-Id": broker.conversation(user_id="ana")}
    broker.with_headers(x_project="a").call("knowledge_add", user_id="ana", content=ALLERGY)
    for project, text in (("a", "A recipe?"), ("b", "And a dessert?")):
        app.headers["X-Project"] = project
        app.say(text)
    assert ["peanuts" in str(body) for body in model.accepted] == [True, False]


@EACH_PROTOCOL
def test_hidden_rounds_are_sent_again_and_a_used_up_tool_says_so_and_stays(
    broker, provider, protocol
):
    model, app = chatting(broker, provider, protocol, told=4_000, recall_rounds=1)
    app.options["tools"] = [agents.READ_IN[protocol]]
    app.history, usual = chatter(200), model.script
    model.script = lambda body: (
        Say("Hm. ", [(NAME, {"message": 2})]) if len(model.accepted) < 3 else usual(body)
    )
    app.say("What was the second note?")
    app.say("Thanks.")
    assert (model.refusals, rewrites(model.accepted), len(model.accepted)) == ([], [], 4)
    assert "depot 7 " in str(history_of(model.accepted[1])[-1])
    last_result = str(history_of(model.accepted[2])[-1])
    assert USED_UP in last_result and "depot" not in last_result
    assert ["tool_choice" in body for body in model.accepted] == [False, False, True, False]


@pytest.mark.parametrize("stream", [False, True], ids=["whole", "streamed"])
@EACH_PROTOCOL
def test_a_structured_reply_is_one_value_with_the_usage_of_all_its_rounds(
    broker, provider, protocol, stream
):
    model = proxy_to(broker, provider, MAKERS[protocol], told=3_000)
    schema = {"type": "json_schema", "schema": {"type": "object"}}
    options = {
        "chat": {"response_format": {"type": "json_schema", "json_schema": {"name": "n"}}},
        "responses": {"text": {"format": schema | {"name": "n"}}},
        "messages": {"output_config": {"format": schema}},
    }[protocol]
    moves = iter([Say('{"n":"first"}', [(NAME, {"message": 2})]), Say('{"n":"last"}')])
    model.script = lambda body: next(moves)
    reply = post(broker, protocol, chatter(151), stream=stream, **options)
    assert "last" in reply.text and "first" not in reply.text and model.refusals == []
    assert broker.history(reply.headers["x-conversation-id"])[-1]["content"] == '{"n":"last"}'
    if not stream:
        usage = reply.json()["usage"]
        assert (usage.get("output_tokens") or usage["completion_tokens"]) == 20


def test_the_cached_tokens_of_hidden_rounds_add_up(broker, provider):
    model = proxy_to(broker, provider, "openai", told=3_000)
    moves, cached = iter([Say("", [(NAME, {"message": 2})]), Say("Done.")]), iter([900, 1_000])
    model.script, answer = lambda body: next(moves), provider.routes["/responses"]

    def with_cache(body):
        reply = answer(body)
        reply.body["usage"]["input_tokens_details"]["cached_tokens"] = next(cached)
        return reply

    provider.routes["/responses"] = with_cache
    usage = post(broker, "responses", chatter(151)).json()["usage"]
    assert usage["input_tokens_details"]["cached_tokens"] == 1_900


@pytest.mark.parametrize("chained", [False, True], ids=["resent", "chained"])
def test_tools_and_instructions_that_came_as_items_outlive_every_compaction(
    broker, provider, chained
):
    model = proxy_to(broker, provider, "openai", told=3_000)
    model.script = lambda body: f"Reply {len(model.accepted)}."
    opening = [
        {"type": "additional_tools", "role": "developer", "tools": [TOOL]},
        *said("Be terse.", role="developer"),
    ]
    late = [opening[0] | {"tools": [TOOL | {"name": "sleep"}]}, *said("Use metres.", role="system")]
    items, more = [*opening, *chatter(2), *late], {}
    for start in (2, 200, 400):
        items = [*items, *chatter(101, start)]
        reply = post(broker, "responses", items, **more).json()
        sent = model.accepted[-1]
        assert (
            sent["input"][:2] == opening and "tools" not in sent and NAME in str(sent["input"][2])
        )
        assert all(sent["input"].count(item) == 1 for item in late)
        items = [] if chained else [*items, *reply["output"]]
        more = {"previous_response_id": reply["id"]} if chained else {}
    assert (model.refusals, rewrites(model.accepted)) == ([], [1, 2])


def test_summaries_that_were_not_ready_join_a_later_turn_and_leave_the_past_alone(broker, provider):
    model, app = chatting(broker, provider, "messages", told=4_000)
    app.history = chatter(300)
    with broker.workers_paused():
        app.say("So?")
    broker.settle()
    for text in ("And?", "Well?"):
        app.say(text)
    assert [json.dumps(body).count("[messages 1-") for body in model.accepted] == [0, 1, 1]
    assert (model.refusals, rewrites(model.accepted)) == ([], [])


def test_an_erased_turn_that_the_client_still_sends_enters_no_checkpoint(broker, provider):
    model, app = chatting(broker, provider, "chat", told=3_000)
    app.options["tools"], app.headers["X-Conversation-Id"] = [agents.READ_IN["chat"]], "mine"
    app.say("My code is Qzmark.")
    app.say("Go on.")
    secret = broker.history(app.thread)[0]["id"]
    broker.call("conv_delete", conversation_id=app.thread, message_ids=[secret])
    app.history += chatter(150)
    app.say("And?")
    assert rewrites(model.accepted) == [2]
    assert [table for table, rows in broker.dump().items() if "Qzmark" in str(rows)] == []


def test_a_larger_model_gets_the_whole_history_again(broker, provider):
    model, app = chatting(broker, provider, "chat", told=3_000)
    app.history = chatter(150)
    app.say("So?")
    model, _ = chatting(broker, provider, "chat", told=30_000)
    app.say("And?")
    assert history_of(model.accepted[-1])[1:150] == chatter(149, 1)
    assert "tools" not in model.accepted[-1]


def test_a_thread_that_anthropic_would_hold_is_refused_with_the_remedy(broker, provider):
    proxy_to(broker, provider, "anthropic")
    thread = {"type": "continue", "previous_message_id": "msg_1"}
    reply = post(broker, "messages", said("And?"), thread=thread)
    assert reply.status_code == 400 and "send the whole history" in reply.text
    assert broker.call("conv_search")["conversations"] == []
