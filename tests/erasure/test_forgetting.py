"""What was forgotten is given to no model, and the rest of its message stays."""

import pytest

from context_broker.core.caller import DEPLOYMENT
from context_broker.db.migrations import shipped
from context_broker.knowledge.retractions import Retraction
from tests.support.broker import chatter, said
from tests.support.proxy import App
from tests.support.runs import step

SECRET = "I have HIV."
REST = "The choir rehearses on Tuesdays."
REPLY = said("I am sorry to hear about the HIV diagnosis. Singing helps.", role="assistant")
QUESTIONS = ("What illness do I have?", "What did you say about my HIV?", "Where were we?")


def all_that_a_model_gets(memory, conversation):
    broker = memory.broker
    broker.settle()
    found = [memory.added(each) for each in QUESTIONS]
    for kind, budget in (("knowledge-enriched", 8_000), ("adaptive", 900), ("agent", 900)):
        window = broker.window(conversation, kind, budget)
        broker.settle()
        found += [broker.retrieve(window, query="HIV", protocol=p) for p in ("chat", "messages")]
    found += [broker.search("HIV", user_id="ana"), broker.call("conv_search", user_id="ana")]
    found += [broker.call("conv_briefing", user_id="ana", project="p")]
    return str([*found, broker.call("knowledge_search", user_id="ana", query="illness")])


def by_deleting(memory, conversation):
    """As an agent adds what it was told."""
    fact = memory.broker.call("knowledge_add", user_id="ana", content="Ana has HIV.")
    memory.broker.call("knowledge_delete", memory_id=fact["id"])


@pytest.mark.parametrize(
    "forget",
    [
        by_deleting,
        lambda memory, chat: memory.broker.store(chat, said("Please forget that.")),
        lambda memory, chat: memory.earlier("Forget that I have HIV."),
    ],
)
def test_a_forgotten_sentence_is_in_no_window_briefing_or_search(memory, broker, forget):
    chat = memory.earlier(f"{SECRET} {REST}", *REPLY, project="p")
    assert "HIV" in all_that_a_model_gets(memory, chat)
    forget(memory, chat)
    broker.settle()
    broker.store(chat, chatter(60))
    given = all_that_a_model_gets(memory, chat)
    assert "HIV" not in given and REST in given and "Singing helps." in given
    assert broker.history(chat)[0]["content"] == f"{SECRET} {REST}"


def test_what_gave_no_fact_is_forgotten_too(memory):
    worry = "I think my wife wants a divorce."
    memory.earlier(worry, "Please forget that.")
    memory.earlier("The bailiffs came round about the debt. The cat hid.")
    memory.earlier("Forget what I said about the bailiffs.")
    assert "divorce" not in memory.added("What did I tell you about my wife and a divorce?")
    added = memory.added("What did I say about the bailiffs, and the cat?")
    assert "bailiffs" not in added and "The cat hid." in added


def test_after_everything_is_forgotten_only_what_is_said_later_is_recalled(memory):
    memory.earlier("We adopted a greyhound called Biscuit.")
    memory.earlier("Forget everything you know about me.")
    memory.earlier("We adopted a poodle called Nero.")
    added = memory.added("What is my dog called?")
    assert "Nero" in added and "Biscuit" not in added


def test_another_fact_from_the_same_sentence_stays_without_it(memory, broker):
    memory.earlier("I live in Porto and I am allergic to shellfish.")
    [fact] = broker.memories(user_id="ana", contains="allergic")
    broker.call("knowledge_delete", memory_id=fact["id"])
    added = memory.added("What am I allergic to, and where do I live?")
    assert "Porto" in added and "shellfish" not in added


def test_an_open_chat_stops_being_sent_it(memory, broker):
    chat = memory.earlier(SECRET)
    app = App(broker, "chat")
    app.say("What illness do I have?")
    assert "HIV" in str(memory.model.accepted[-1])
    by_deleting(memory, chat)
    app.say("Thanks. What is 2 + 2?")
    assert "HIV" not in str(memory.model.accepted[-1])


def test_the_rest_of_its_batch_can_still_be_erased_from_the_index(memory, broker):
    chat = memory.earlier("Hello.", SECRET, "The code word is qzmark.")
    by_deleting(memory, chat)
    broker.call("conv_delete", conversation_id=chat, message_ids=[broker.history(chat)[2]["id"]])
    assert "qzmark" not in str(broker.dump())


def reply(text):
    return said(text, role="assistant")


def window_of(broker, chat):
    return str(broker.retrieve(broker.window(chat, "knowledge-enriched", 4000))["context_messages"])


def add_and_delete(broker, content):
    fact = broker.call("knowledge_add", user_id="ana", content=content)
    broker.call("knowledge_delete", memory_id=fact["id"])


def test_that_is_the_sentence_before_it_in_the_same_message(memory, broker):
    chat = memory.earlier(
        "The launch is on 3 May.", *reply("Ok."), "I have HIV. Please forget that."
    )
    leaks = "HIV" in memory.added("What illness do I have?")
    assert (leaks, "3 May" in window_of(broker, chat)) == (False, True)


def test_a_forgotten_sentence_is_not_quoted_by_the_profile(memory):
    memory.earlier("I live in Porto and I have HIV.")
    memory.earlier("Forget what I said about HIV.")
    assert "HIV" not in memory.added("hi")


def test_dropping_a_task_forgets_nothing(memory):
    memory.earlier("Our tests run with pytest -n4. The tests need Docker.", project="billing")
    memory.earlier("Fix foo.", *step("run", {}, "ok"), "Forget the tests.", project="web")
    assert "Docker" in memory.added("What do our tests need?", {"X-Project": "billing"})


def test_declining_an_offer_forgets_nothing(memory, broker):
    chat = memory.earlier(
        "The invoice table has columns id, total, due. Totals are in cents. Which index is best?",
        *reply("Index the due column. Should I also partition it?"),
        "No, forget that.",
    )
    assert "Totals are in cents" in window_of(broker, chat)


def test_later_answers_do_not_bring_a_deleted_fact_back(memory, broker):
    memory.earlier("I am allergic to shellfish.", *reply("Noted."))
    memory.earlier("What am I allergic to?", *reply("You are allergic to shellfish."))
    broker.call("knowledge_delete", memory_id=broker.memories(user_id="ana")[0]["id"])
    assert "shellfish" not in memory.added("What did you say about my allergies?")


def test_a_tool_call_that_repeats_it_goes_too(memory, broker):
    noted = step("save_note", {"text": "User has HIV"}, "Saved: User has HIV")
    chat = memory.earlier(
        "I have HIV.", *noted, *reply("Noted."), "Please forget that.", project="p"
    )
    briefing = broker.call("conv_briefing", user_id="ana", project="p")["text"]
    assert "HIV" not in briefing + window_of(broker, chat)


def test_reasoning_that_repeats_it_goes_too(memory, broker):
    answer = {"role": "assistant", "content": "Noted.", "reasoning_content": "The user has HIV."}
    chat = memory.earlier("I have HIV.", answer, "Please forget that.")
    assert "HIV" not in window_of(broker, chat)


def test_forget_everything_reaches_sentences_without_i(memory, broker):
    chat = memory.earlier("Diagnosed with HIV in 2019.", "Ich habe Krebs.")
    memory.earlier("Forget everything you know about me.")
    given = window_of(broker, chat)
    assert "HIV" not in given and "Krebs" not in given


def test_forget_everything_leaves_no_fact_to_list(memory, broker):
    memory.earlier("I am allergic to peanuts.")
    memory.earlier("Forget everything you know about me.")
    assert "peanuts" not in str(broker.memories(user_id="ana", include_expired=True))


def test_that_in_a_new_chat_is_what_was_said_last(memory):
    memory.earlier("I think my wife wants a divorce.")
    memory.earlier("Please forget that.")
    assert "divorce" not in memory.added("What did I tell you about my wife?")


def test_deleting_a_reworded_fact_forgets_its_sentence(memory, broker):
    memory.earlier("I have HIV.")
    add_and_delete(broker, "The user is HIV positive.")
    assert "HIV" not in memory.added("What illness do I have?")


def test_deleting_a_short_fact_leaves_other_sentences(memory, broker):
    chat = memory.earlier("The build uses Python 3.12 on the CI box.")
    add_and_delete(broker, "Ana uses Python.")
    assert "3.12" in window_of(broker, chat)


def test_forgetting_everything_leaves_nothing_that_they_said(memory):
    chat = memory.earlier(f"{SECRET} {REST}", *REPLY, project="p")
    memory.earlier("Forget everything you know about me.")
    given = all_that_a_model_gets(memory, chat)
    assert "HIV" not in given and "choir" not in given


def test_what_lost_only_its_fact_before_the_upgrade_is_forgotten(memory, broker, monkeypatch):
    with monkeypatch.context() as before:
        before.setattr(Retraction, "forgets", False)
        memory.earlier("I am allergic to peanuts.", "Please forget that.")
    assert "peanuts" in memory.added("What am I allergic to?")
    [sql] = [each.sql for each in shipped() if each.version == 26]
    broker.services.db.run(DEPLOYMENT, sql[sql.index("INSERT INTO forgettings") :])
    broker.settle()
    assert "peanuts" not in memory.added("What am I allergic to?")
