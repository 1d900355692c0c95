import json
import threading

import pytest

from tests.support.broker import chatter, said
from tests.support.graphs import neptune, neptune_broker  # noqa: F401
from tests.support.provider import completion

# It is its own stem, so the keyword index holds it as it is.
MARKER = "Qzmark"


def holders(broker):
    return {table for table, rows in broker.dump().items() if MARKER.lower() in str(rows).lower()}


def parrot(body):
    """Repeats the marker in every summary and fact, and cites the wrong message for it."""
    heard = MARKER in str(body)
    if body["model"] == "miner":
        fact = {"text": f"Is fond of {MARKER}.", "messages": [1]}
        edge = {"subject": "The user", "predicate": "likes", "object": MARKER}
        return completion(json.dumps({"facts": [fact | edge] * heard}))
    if body["model"] == "judge":
        return completion('{"scores": []}')
    return completion(f"They spoke of {MARKER if heard else 'shipments'}.")


def with_models(broker, provider):
    provider.routes["/chat/completions"] = parrot
    llm = provider.settings(job_models={"extraction": "miner", "priority": "judge"})
    broker.configure(llm=llm, embeddings=provider.settings(context_window_size=1))


def plant(broker):
    conversation = broker.conversation(user_id="alice")
    window = broker.window(conversation, "standard-tiered", 600)
    broker.window(conversation, "adaptive", 600)
    secret = said(f"Remember that I live in {MARKER}.", sender=f"{MARKER} Jones")
    stored = broker.store(conversation, [*chatter(25), *secret, *chatter(90, 25)])
    return conversation, window, stored[25]["id"]


def erase(broker, how, conversation, message):
    if how == "user":
        return broker.call("user_erase", user_id="alice")
    ids = [message] if how == "message" else None
    return broker.call("conv_delete", conversation_id=conversation, message_ids=ids)


@pytest.mark.parametrize("models", [False, True], ids=["no model", "models"])
@pytest.mark.parametrize("how", ["message", "conversation", "user"])
def test_a_marker_is_nowhere_once_erased(neptune_broker, neptune, provider, how, models):  # noqa: F811
    broker = neptune_broker
    if models:
        with_models(broker, provider)
    conversation, window, message = plant(broker)
    bystander = broker.conversation(said("I love the Baltic."), user_id="bob")
    broker.settle()
    assert {"messages", "postings", "summaries", "facts", "entities"} <= holders(broker)
    [fact] = broker.memories(user_id="alice")
    assert fact["id"] in str(neptune.dump())

    counts = erase(broker, how, conversation, message)
    assert (counts["memories"], counts["messages"]) == (1, 1 if how == "message" else 116)
    assert holders(broker) == set()
    assert broker.settle()["failed"] == 0
    assert holders(broker) == set()
    assert fact["id"] not in str(neptune.dump())
    assert broker.search("Baltic", conversation_id=bystander) == ["I love the Baltic."]
    if how == "message":
        result = broker.retrieve(window)
        assert result["warnings"] == [] and result["context_tiers"]["chunk_summaries"]["tokens"]
        assert broker.search("depot 168")[0] == chatter(25)[-1]["content"]
        assert broker.sql("SELECT count(*) FROM passages WHERE embedding IS NULL")[0][0] == (
            0 if models else 117
        )
    else:
        assert broker.sql("SELECT count(DISTINCT collection) FROM passages") == [
            (1 if models else 2,)
        ]


@pytest.mark.parametrize("worker", ["miner", "scripted"], ids=["extraction", "assembly"])
@pytest.mark.parametrize("how", ["message", "conversation", "user"])
def test_a_worker_that_was_mid_job_brings_nothing_back(broker, provider, how, worker):
    reading, erased = threading.Event(), threading.Event()

    def slow(body):
        if body["model"] == worker and MARKER in str(body):
            reading.set()
            assert erased.wait(60)
        return parrot(body)

    with_models(broker, provider)
    provider.routes["/chat/completions"] = slow
    conversation, _, message = plant(broker)
    assert reading.wait(60)
    erase(broker, how, conversation, message)
    erased.set()
    assert broker.settle()["failed"] == 0
    broker.workers.stop()
    assert holders(broker) == set()


def test_a_vector_that_included_an_erased_message_is_made_again(broker, provider):
    broker.configure(embeddings=provider.settings(context_window_size=1))
    conversation = broker.conversation()
    secret, _ = broker.store(conversation, said(MARKER, "the next turn"))
    broker.settle()
    broker.call("conv_delete", conversation_id=conversation, message_ids=[secret["id"]])
    broker.settle()
    assert provider.bodies("/embeddings")[-1]["input"] == ["the next turn"]


def test_a_deleted_fact_stays_deleted_and_takes_only_its_own_entities(broker):
    conversation = broker.conversation(said("I live in Oslo. I love tea."), user_id="alice")
    broker.settle()
    [oslo] = broker.memories(user_id="alice", contains="Oslo")
    broker.call("knowledge_delete", memory_id=oslo["id"])
    extra, _ = broker.store(conversation, chatter(2))
    broker.call("conv_delete", conversation_id=conversation, message_ids=[extra["id"]])
    broker.settle()
    assert [m["object"] for m in broker.memories(user_id="alice", include_expired=True)] == ["tea"]
    assert sorted(broker.sql("SELECT key FROM entities")) == [("alice",), ("tea",)]
    assert broker.refusal("knowledge_delete", memory_id=oslo["id"])[0] == 404


def test_a_fact_with_another_source_survives_in_that_sources_words(broker):
    broker.conversation(said("I live in Oslo."), user_id="alice")
    second = broker.conversation(said("I live in Oslo.", sender=f"Alice {MARKER}"), user_id="alice")
    broker.settle()
    assert broker.call("conv_delete", conversation_id=second)["memories"] == 0
    [fact] = broker.memories(user_id="alice")
    assert (fact["content"], len(fact["sources"])) == ("The user lives in Oslo.", 1)
    assert holders(broker) == set()


def test_erasing_a_user_takes_their_turns_out_of_a_conversation_of_no_user(broker):
    turns = [
        *said("I live in Rome.", sender="ben"),
        *said(f"I live in {MARKER}.", sender="ana"),
        *said(f"{MARKER} is lovely.", role="assistant"),
        *said("Bye.", sender="ben"),
    ]
    conversation = broker.conversation(turns)
    broker.call("create_entity", label="Town", properties={"name": MARKER}, user_id="ana")
    broker.settle()
    broker.call("user_erase", user_id="ana")
    assert [m["content"] for m in broker.history(conversation)] == ["I live in Rome.", "Bye."]
    assert (holders(broker), len(broker.memories(user_id="ben"))) == (set(), 1)


def test_an_unknown_message_erases_nothing(broker):
    conversation = broker.conversation()
    [known] = broker.store(conversation, said("Kept."))
    ids = [known["id"], conversation]
    assert broker.refusal("conv_delete", conversation_id=conversation, message_ids=ids)[0] == 404
    assert broker.refusal("conv_delete", conversation_id=conversation, message_ids=[])[0] == 400
    assert len(broker.history(conversation)) == 1


def test_an_entity_goes_when_a_surviving_fact_no_longer_names_it(broker, provider):
    fact = {"text": "Moors in Kiel.", "subject": MARKER, "predicate": "moors", "object": "Kiel"}
    provider.routes["/chat/completions"] = lambda body: completion(json.dumps([fact]))
    broker.configure(llm=provider.settings())
    conversation = broker.conversation(said(f"{MARKER} moors in Kiel."), user_id="alice")
    broker.settle()
    broker.call("knowledge_add", content="Moors in Kiel.", user_id="alice")
    broker.call("upkeep_run")
    broker.settle()
    assert broker.call("conv_delete", conversation_id=conversation)["memories"] == 0
    assert holders(broker) == set()


@pytest.mark.parametrize("build_type", ["standard-tiered", "agent"])
def test_a_window_across_erased_questions_keeps_its_budget_and_its_order(broker, build_type):
    conversation = broker.conversation()
    stored = broker.store(conversation, chatter(60))
    gone = [each["id"] for each in stored[::4]]
    broker.call("conv_delete", conversation_id=conversation, message_ids=gone)
    broker.store(conversation, said("And now?"))
    left = [message["content"] for message in broker.history(conversation)]
    for budget in (400, 8_000):
        window = broker.retrieve(broker.window(conversation, build_type, budget))
        shown = [m["content"] for m in window["context_messages"] if m["content"] in left]
        assert window["total_tokens_used"] <= budget and shown[-1] == "And now?"
    assert shown == left
