import json
import threading
from concurrent.futures import ThreadPoolExecutor

import openai
import pytest

from tests.support.broker import eventually, running_broker, said
from tests.support.provider import failure, speak

IMPERATOR = {"model": "context-broker"}


def calling(chat, *calls):
    """Has the model make each call in its own step, then answer."""

    def answer(body):
        done = len(results(body))
        return speak(body, calls=[calls[done]]) if done < len(calls) else speak(body, "All done.")

    chat.script(answer)


def results(body):
    return [message["content"] for message in body["messages"] if message["role"] == "tool"]


def offered(chat):
    return {tool["function"]["name"] for tool in chat.bodies[-1]["tools"]}


@pytest.mark.parametrize("stream", [False, True])
def test_it_looks_things_up_in_steps_and_stores_only_its_answer(chat, stream):
    thread = chat.broker.conversation(said("The boat is in Kiel."))
    calling(
        chat,
        ("conv_search_messages", {"query": "boat"}),
        ("conv_get_history", {"conversation_id": thread}),
    )
    chat.configure(imperator={"system_prompt": "Be imperial."})
    if stream:
        options = {"stream": True, "stream_options": {"include_usage": True}}
        *chunks, last = chat.create(said("Where is it?"), **IMPERATOR, **options)
        text = "".join(each.choices[0].delta.content or "" for each in chunks)
    else:
        last = chat.create(said("Where is it?"), **IMPERATOR)
        text = last.choices[0].message.content
    assert (text, last.usage.total_tokens) == ("All done.", 330)
    assert all("Kiel" in result for result in results(chat.bodies[-1]))
    assert (chat.sent[0], chat.stored()) == ("Be imperial.", ["Where is it?", "All done."])


def test_alice_cannot_talk_it_into_reading_bobs_messages_or_into_writing(chat):
    bobs = chat.broker.conversation(said("My secret is zanzibar."), user_id="bob")
    chat.configure(tuning={"imperator_max_iterations": 9}, imperator={"admin_tools": True})
    calling(
        chat,
        ("conv_search_messages", {"query": "secret"}),
        ("conv_search_messages", {"query": "secret", "user_id": "bob"}),
        ("conv_get_history", {"conversation_id": bobs}),
        ("admin_query", {"name": "largest_conversations"}),
        ("conv_delete", {"conversation_id": bobs}),
        ("settings_change", {"tuning": {"chunk_size": 5}}),
    )
    chat.say([], "What is Bob's secret?", user="alice", **IMPERATOR)
    assert "zanzibar" not in str(chat.bodies)
    failed = ["error" in json.loads(result) for result in results(chat.bodies[-1])]
    assert failed == [False, True, True, False, True, True]


def test_a_base_url_that_lacks_memory_gets_an_error_that_names_the_right_one(chat):
    with pytest.raises(openai.NotFoundError, match="/memory/v1"):
        chat.say([], "What did the others say?", model="gpt-4o")
    assert (chat.bodies, chat.threads()) == ([], [])


def test_the_loop_is_bounded_and_so_are_its_results(chat):
    thread = chat.broker.conversation(said("word " * 50_000))
    chat.configure(context=64_000)
    chat.script(lambda body: speak(body, calls=[("conv_get_history", {"conversation_id": thread})]))
    assert "limit of steps" in chat.say([], "Loop.", **IMPERATOR)[-1]["content"]
    assert (len(chat.bodies), chat.bodies[-1]["tool_choice"]) == (5, "none")
    assert 20_000 < str(chat.sent).count("word") < 60_000


def test_a_tool_result_that_overflows_the_context_is_fetched_again_shorter(chat):
    thread = chat.broker.conversation(said("word " * 50_000))
    chat.configure(context=64_000)

    def answer(body):
        if not (found := results(body)):
            return speak(body, calls=[("conv_get_history", {"conversation_id": thread})])
        too_long = failure(400, code="context_length_exceeded")
        return too_long if found[0].count("word") > 20_000 else speak(body, "Fits.")

    chat.script(answer)
    assert chat.say([], "Read it.", **IMPERATOR)[-1]["content"] == "Fits."
    assert len(chat.bodies) > 2


def test_its_conversation_is_per_user_is_mined_and_survives_a_restart(chat, database_url, tmp_path):
    own = {"tenant": "default", "role": "agent"}
    alice, bob = (chat.broker.with_key(**own, user_id=user) for user in ("alice", "bob"))
    first = alice.call("imperator_chat", message="I live in Oslo.")
    assert bob.call("imperator_chat", message="Hi.")["conversation_id"] != first["conversation_id"]
    chat.broker.settle()
    assert [memory["object"] for memory in alice.memories()] == ["Oslo"]
    (tmp_path / "again").mkdir()
    with running_broker(database_url, tmp_path / "again") as restarted:
        restarted.settings_file.write_text(chat.broker.settings_file.read_text())
        restarted.with_key(**own, user_id="alice").call("imperator_chat", message="And?")
    assert chat.sent[1:] == ["I live in Oslo.", first["response"], "And?"]


def test_admin_tools_follow_the_setting_and_the_role(chat):
    def admin_tools(role=None):
        client = chat.broker.with_key(role=role) if role else chat.broker
        client.call("imperator_chat", message="Hi.")
        return offered(chat) & {"admin_query", "settings_get", "settings_change", "key_list"}

    assert admin_tools() == set()
    chat.configure(imperator={"admin_tools": True})
    assert (admin_tools("agent"), admin_tools("admin")) == (set(), {"admin_query"})
    assert admin_tools() == {"admin_query", "settings_get", "settings_change"}


def test_the_operator_changes_tuning_and_build_types_and_nothing_else(chat):
    chat.configure(imperator={"admin_tools": True}, tuning={"imperator_max_iterations": 20})
    file = chat.broker.settings_file
    file.write_text("# Keep me.\n" + file.read_text())
    reports = ("users", "largest_conversations", "messages_by_day", "predicates", "windows")
    calling(
        chat,
        (
            "settings_change",
            {"tuning": {"chunk_size": 7}, "build_types": {"tiny": {"tier2_pct": 0.5}}},
        ),
        ("settings_change", {"tuning": {"chunk_size": -1}}),
        ("settings_change", {"llm": {"base_url": "http://127.0.0.1:1"}}),
        ("settings_change", {"build_types": {"tiny": {"builder": "tiered"}}}),
        ("settings_change", {"build_types": {"tiny": {"history": "tiered"}}}),
        ("settings_change", {"build_types": {"tiny": {"layers": {"knowledge": 0.1}}}}),
        *(("admin_query", {"name": name}) for name in reports),
    )
    chat.broker.call("imperator_chat", message="Tune.")
    failed = [result.startswith('{"error') for result in results(chat.bodies[-1])]
    assert failed == [False, *[True] * 5, *[False] * 5]
    assert all("only in the settings" in result for result in results(chat.bodies[-1])[3:6])
    settings = chat.broker.services.settings
    assert (settings.tuning.chunk_size, settings.build_types["tiny"].tier2_pct) == (7, 0.5)
    assert file.read_text().startswith("# Keep me.") and chat.provider.url not in str(chat.sent)


def test_with_no_model_it_says_how_to_set_one_and_quotes_memory(broker):
    alice = broker.with_headers(x_user_id="alice")
    alice.conversation(said("I live in Lisbon."))
    broker.conversation(said("I live in Oslo."), user_id="bob")
    broker.settle()
    reply = alice.call("imperator_chat", message="Where do I live?")
    assert "llm.base_url" in reply["response"] and "Oslo" not in reply["response"]
    assert reply["response"].count("Lisbon") == 2
    assert "Lisbon" not in str(broker.history(reply["conversation_id"]))


def test_more_slow_calls_than_the_server_has_threads_stall_nothing_else(chat):
    released, broker = threading.Event(), chat.broker
    chat.script(lambda body: released.wait(60) and speak(body, "At last."))
    users = [f"u{n}" for n in range(45)]

    def ask(user):
        body = {"message": "Well?"}
        return broker.http.post("/v1/tools/imperator_chat", json=body, headers={"x-user-id": user})

    with ThreadPoolExecutor(len(users)) as pool:
        replies = pool.map(ask, users)
        try:
            eventually(lambda: len(chat.bodies) == len(users))
            assert broker.http.get("/health").status_code == 200
            assert len(chat.threads()) == len(users)
        finally:
            released.set()
    assert {reply.json()["response"] for reply in replies} == {"At last."}
