"""After an erasure, each copy of the text tries to return. Then the whole database is searched."""

import json
from uuid import uuid4

import pytest

from context_broker.transfer.bundle import exported
from context_broker.transfer.files import Source
from context_broker.transfer.importer import ERASED, Importer
from tests.chat.conftest import chat  # noqa: F401
from tests.chat.test_imperator import calling
from tests.erasure.test_in_flight import MARKER, SECRET, holders
from tests.support.broker import chatter, said
from tests.support.exports import lines
from tests.support.provider import speak

# ruff: noqa: F811
WAYS = {
    "no id": {},
    "an id": {"X-Conversation-Id": "mine"},
    "a chat app": {"X-OpenWebUI-Chat-Id": "7"},
    "an agent": {"thread-id": "0199"},
}


@pytest.fixture
def kim(chat):
    """Says a turn as Kim, to a model that repeats it."""

    def answer(body):
        return speak(body, "Noted: " + body["messages"][-1]["content"].splitlines()[-1])

    chat.script(answer)
    return lambda history, text, headers=None: chat.say(history, text, user="kim", headers=headers)


def texts(broker):
    rows = broker.sql("SELECT content FROM messages WHERE role = 'user' ORDER BY stored_at")
    return [content for (content,) in rows]


def erase(broker, how, thread):
    if how == "user":
        return broker.call("user_erase", user_id="kim")
    marked = [each["id"] for each in broker.history(thread) if MARKER in each["content"]]
    ids = marked if how == "messages" else None
    return broker.call("conv_delete", conversation_id=thread, message_ids=ids)


@pytest.mark.parametrize("how", ["user", "conversation", "messages"])
@pytest.mark.parametrize("way", WAYS)
def test_an_open_chat_a_new_answer_and_a_fork_bring_nothing_back(chat, kim, way, how):
    broker, headers = chat.broker, WAYS[way]
    history = kim(kim(kim([], SECRET, headers), "Well?", headers), f"I love {MARKER}.", headers)
    erase(broker, how, chat.thread)

    kim([], SECRET, headers)
    again = kim(history[:4], f"I love {MARKER}.", headers)
    kim(kim(again, "Thanks.", headers), "Bye.", headers)
    assert SECRET in chat.sent
    assert chat.stored()[-4:] == ["Thanks.", "Noted: Thanks.", "Bye.", "Noted: Bye."]
    assert texts(broker).count("Thanks.") == 1

    kim(history[:4], f"I love {MARKER}.", {"X-Conversation-Id": "a fork"})
    kim(history, "And so?", {"X-Conversation-Id": "another fork"})
    assert chat.stored()[-2:] == ["And so?", "Noted: And so?"]
    assert holders(broker) == set()


def test_the_same_words_said_anew_are_stored(chat, kim):
    history = kim(kim([], SECRET, WAYS["an id"]), "Yes.", WAYS["an id"])
    erase(chat.broker, "user", None)
    kim(kim(kim(history, SECRET, WAYS["an id"]), "Yes.", WAYS["an id"]), "So?", WAYS["an id"])
    assert chat.stored()[::2] == [SECRET, "Yes.", "So?"]
    kim(kim([], SECRET, WAYS["a chat app"]), "So?", WAYS["a chat app"])
    assert chat.stored()[::2] == [SECRET, "So?"]
    chat.say(history, "Mine too.", user="lee")
    assert chat.stored()[0] == SECRET


@pytest.mark.parametrize("headers", [{}, {"X-OpenWebUI-Chat-Id": "8"}])
def test_a_missed_turn_is_caught_up_though_another_chat_had_its_words(chat, kim, headers):
    kim(kim([], SECRET), "Yes.")
    erase(chat.broker, "conversation", chat.thread)
    missed = kim(kim([], "Shall I move?", headers), "Yes.", headers | {"X-No-Store": "true"})
    kim(missed, "Good.", headers)
    assert chat.stored()[2:] == ["Yes.", "Noted: Yes.", "Good.", "Noted: Good."]


def test_the_prompt_of_an_erased_chat_is_not_a_message_again(chat, kim):
    history = kim(said(f"The customer is in {MARKER}.", role="system"), "Hello.")
    erase(chat.broker, "user", None)
    kim(history, "Thanks.")
    assert chat.stored() == ["Thanks.", "Noted: Thanks."]


def test_a_long_erased_history_is_not_kept_as_a_summary(chat, kim):
    chat.configure(context=4_000)
    history = kim([*said(SECRET), *said("Noted.", role="assistant"), *chatter(200)], SECRET)
    erase(chat.broker, "user", None)
    kim(kim(history, "Thanks."), "Bye.")
    assert holders(chat.broker) == set()


@pytest.mark.parametrize("everything", [False, True])
@pytest.mark.parametrize("opening", [[], ["Hello."]])
def test_a_turn_that_was_edited_away_goes_with_what_replaced_it(chat, kim, opening, everything):
    named = WAYS["a chat app"]
    start = kim([], *opening, named) if opening else []
    kim(kim(start, f"My code is {MARKER}.", named), f"Yes, {MARKER}.", named)
    kim(kim(start, "My code is private.", named), "Bye.", named)
    listed = [each["id"] for each in chat.broker.history(chat.thread)]
    ids = listed if everything else [listed[len(start)]]
    chat.broker.call("conv_delete", conversation_id=chat.thread, message_ids=ids)
    assert holders(chat.broker) == set()
    assert len(chat.stored()) == len(listed) - len(ids)


@pytest.mark.parametrize("how", ["user", "conversation", "messages"])
@pytest.mark.parametrize("source", ["bundle", "log"])
def test_an_older_export_stays_out_unless_the_operator_insists(broker, tmp_path, source, how):
    def run(**options):
        importer = Importer(broker.call, "kim" if source == "log" else None, **options)
        importer.run(Source(file))
        assert importer.report.failures == []
        return importer.report

    (file := tmp_path / "file").write_text(lines({"messages": [*chatter(2), *said(SECRET)]}))
    Importer(broker.call, "kim").run(Source(file))
    broker.settle()
    if source == "bundle":
        file.write_text(lines(*exported(broker.call, None)))
    [thread] = broker.call("conv_search")["conversations"]
    erase(broker, how, thread["id"])
    report = run()
    assert report.skipped[ERASED] and "--restore-erased" in report.warnings[0]
    assert holders(broker) == set()
    if how != "messages":
        assert not run(restores_erased=True).skipped[ERASED]
        assert {"messages", "facts"} <= holders(broker)
        assert not run().skipped[ERASED]


def test_an_erased_users_old_facts_stay_out_and_newer_records_come_in(broker, tmp_path):
    broker.call("user_erase", user_id="kim")
    (file := tmp_path / "file").write_text(json.dumps([{"memory": SECRET, "user_id": "kim"}]))
    Importer(broker.call, None).run(Source(file))
    other = broker.with_key()
    other.conversation(said("I am back."), user_id="kim")
    file.write_text(lines(*exported(other.call, None)))
    (importer := Importer(broker.call, None)).run(Source(file))
    assert (importer.report.added["messages"], holders(broker)) == (1, set())


def test_a_forked_session_keeps_only_what_is_new(broker):
    def store(name, *turns):
        keyed = [turn | {"idempotency_key": f"{name}{n}"} for n, turn in enumerate(turns)]
        id_ = str(uuid4())
        broker.call("import_messages", conversation_id=id_, user_id="kim", messages=keyed)
        return [each["content"] for each in broker.history(id_)]

    turns = [*said(SECRET), *said("Noted.", role="assistant"), *said("Thanks.")]
    store("first", *turns)
    broker.call("user_erase", user_id="kim")
    assert store("fork", *turns, *said("Go on.")) == ["Go on."]
    assert store("other", *said("Fix it.", "Thanks.")) == ["Fix it.", "Thanks."]
    assert holders(broker) == set()


@pytest.mark.parametrize("how", ["user", "conversation", "messages"])
@pytest.mark.parametrize("tool", ["conv_search_messages", "knowledge_search"])
def test_what_the_imperator_quoted_goes_too(chat, tool, how):
    broker = chat.broker
    first, second = (broker.with_key(tenant="default") for _ in range(2))
    broker.conversation(said("I keep bees."), user_id="lee")
    calling(chat, ("conv_search_messages", {"query": "bees"}))
    of_lee = second.call("imperator_chat", message="Who keeps bees?")["conversation_id"]
    thread = broker.conversation(said(SECRET), user_id="kim")
    broker.settle()

    def quoting(body):
        if body["messages"][-1]["role"] == "user" and MARKER not in str(body):
            return speak(body, calls=[(tool, {"query": "live", "user_id": "kim"})])
        assert MARKER in str(body)
        return speak(body, f"She said: {SECRET}")

    chat.script(quoting)
    for question in ("Where does she live?", "Say it again."):
        first.call("imperator_chat", message=question)
    broker.settle()
    chat.script(lambda body: speak(body, "Nothing."))
    second.call("imperator_chat", message="What did she say about where I live?")
    assert MARKER not in str(chat.sent)
    erase(broker, how, thread)
    assert holders(broker) == set()
    assert len(broker.history(of_lee)) == 4


def test_a_question_about_a_user_is_not_their_memory_and_goes_with_them(chat):
    broker, question = chat.broker, f"Is this customer in {MARKER}? I live in {MARKER}."
    thread = broker.conversation(said("Hello."), user_id="kim")
    admin = broker.with_headers(x_user_id="kim")
    standing = admin.call("imperator_chat", message=question)["conversation_id"]
    admin.call("imperator_chat", message="And?", conversation_id=standing)
    assert question in chat.sent
    admin.call("imperator_chat", message=question, conversation_id=thread)
    broker.call("imperator_chat", message=question, conversation_id=thread)
    chat.say([], question, model="context-broker", user="kim")
    broker.settle()
    assert MARKER not in str(list(exported(broker.call, "kim")))
    broker.call("user_erase", user_id="kim")
    assert holders(broker) == set()


def test_nothing_of_a_user_stays_in_statistics_keys_or_events(broker):
    name = MARKER.lower()
    key = broker.with_key(tenant="default", role="agent", user_id=name)
    key.conversation(said(*(f"I live in {MARKER} {n % 50}." for n in range(300))))
    broker.settle()
    broker.sql("ANALYZE")
    assert broker.call("user_erase", user_id=name)["keys"] == 1
    assert key.refusal("conv_search")[0] == 401
    assert holders(broker) == set()
    assert broker.call("events_list", limit=100)["events"]


def test_an_export_names_the_tenants_that_it_leaves_out(broker):
    broker.with_key(tenant="empty")
    (acme := broker.with_key()).conversation(said("Hello."))
    broker.conversation(said("Hello."))
    assert list(exported(broker.call, None))[-1] == {"type": "end", "other_tenants": ["acme"]}
    assert list(exported(acme.call, None))[-1] == {"type": "end"}
