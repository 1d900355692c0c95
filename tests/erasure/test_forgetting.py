"""What was forgotten is given to no model, and the rest of its message stays."""

import pytest

from tests.support.broker import chatter, said
from tests.support.proxy import App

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
        lambda memory, chat: memory.earlier("Forget everything you know about me."),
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
