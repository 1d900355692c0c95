import random

import pytest

from context_broker.conversations.records import MESSAGES
from context_broker.search import kinds
from tests.support.broker import chatter, eventually, said


def noise(count, seed=0):
    rng = random.Random(seed)
    return said(*(" ".join(f"w{rng.randrange(3_000)}" for _ in range(8)) for _ in range(count)))


def models(broker):
    return broker.sql(
        "SELECT DISTINCT name FROM passages LEFT JOIN embedding_models ON id = model ORDER BY 1"
    )


def hnsw_indexes(broker):
    return broker.sql(
        "SELECT indexrelname, idx_scan FROM pg_stat_user_indexes WHERE indexrelname ~ '^hnsw'"
    )


def test_a_new_model_embeds_everything_again_and_is_never_mixed_with_the_old(broker, provider):
    provider.synonyms = {"puppy": "dog"}
    broker.configure(embeddings=provider.settings("old", batch_size=8))
    broker.conversation([*said("puppy"), *chatter(30)])
    broker.settle()
    with broker.workers_paused():
        provider.dimensions = 3_072
        broker.configure(embeddings=provider.settings("new", batch_size=8))
        result = broker.call("conv_search_messages", query="dog")
        assert result["messages"] == []
        assert "no vector of this model" in result["warnings"][0]
    eventually(lambda: models(broker) == [("new",)])
    assert broker.search("dog")[0] == "puppy"


def test_a_wrong_dimension_is_a_visible_failure_and_stores_nothing(broker, provider):
    broker.configure(embeddings=provider.settings())
    conversation = broker.conversation(said("first"))
    broker.settle()
    provider.dimensions = 32
    broker.store(conversation, said("second"))
    assert "gave 32 dimensions" in broker.settle()["failures"][0]["error"]
    assert broker.search("second") == ["second"]


def test_the_embedding_prefix_is_a_setting(broker, provider):
    broker.configure(embeddings=provider.settings(context_window_size=2))
    broker.conversation(said("a", "b", "c", "d"))
    broker.settle()
    sent = [body["input"][:4] for body in provider.bodies("/embeddings")]
    assert ["a", "a\nb", "a\nb\nc", "b\nc\nd"] in sent


def test_an_import_is_embedded_in_batches(broker, provider):
    broker.configure(embeddings=provider.settings())
    broker.conversation(said("I live in Porto."))
    broker.settle()
    provider.requests.clear()
    broker.conversation(said(*(f"Remember {n}: I am fond of van {n}. Thanks!" for n in range(40))))
    broker.settle()
    assert len(provider.bodies("/embeddings")) < 15


def test_a_fresh_message_is_found_among_those_that_have_vectors(broker, provider):
    broker.configure(embeddings=provider.settings())
    conversation = broker.conversation(noise(100))
    broker.settle()
    with broker.workers_paused():
        broker.store(conversation, said("the marmot"))
        assert broker.search("marmot")[0] == "the marmot"


@pytest.mark.parametrize("dimensions", [256, 3_072, 4_096])
def test_a_small_tenant_beside_a_large_one_gets_full_results(broker, provider, dimensions):
    provider.dimensions, provider.synonyms = dimensions, {"puppy": "dog"}
    large, small = broker.with_key("large"), broker.with_key("small")
    broker.configure(embeddings=provider.settings())
    large.conversation([*noise(200), *said("dog w1", "puppy", sender="ana"), *noise(200, 1)])
    small.conversation([*noise(30, 2), *said("puppy")])
    broker.settle()
    exact = large.search("w7 w8 dog", limit=3)

    settings = {"ranking": {"exact_scan_limit": 20}, "hnsw": {"m": 8, "ef_construction": 16}}
    broker.configure(
        embeddings=provider.settings(), tuning={"search_candidate_limit": 20}, **settings
    )
    if dimensions <= 4_000:
        eventually(lambda: hnsw_indexes(broker) and not broker.call("jobs_status")["pending"])
        eventually(lambda: large.search("dog") and hnsw_indexes(broker)[0][1])
    assert exact[0] in large.search("w7 w8 dog", limit=2)
    assert set(large.search("dog", sender="ana")) == {"dog w1", "puppy"}
    found = small.search("dog", limit=25)
    assert (found[0], len(found)) == ("puppy", 25)


def test_a_large_scope_of_equal_conversations_is_scored_on_the_exact_scale(broker, provider):
    broker.configure(embeddings=provider.settings())
    for seed in range(200):
        broker.conversation(noise(2, seed))
    broker.settle()

    def best_score():
        return broker.call("conv_search_messages", query="w7 w8")["messages"][0]["score"]

    exact = best_score()
    broker.configure(embeddings=provider.settings(), ranking={"exact_scan_limit": 20})
    assert best_score() == pytest.approx(exact, rel=0.2)


def test_nothing_is_pending_only_when_every_vector_is_the_new_models(broker, provider, monkeypatch):
    monkeypatch.setattr(kinds, "CAUGHT_UP_AT_ONCE", 2)
    monkeypatch.setattr(kinds, "ANNOUNCED", 1)
    broker.configure(embeddings=provider.settings("old"))
    for n in range(7):
        broker.conversation(noise(2, n), user_id="ana" if n < 2 else "bo")
    broker.settle()
    ana, stranger = broker.with_headers(x_user_id="ana"), broker.with_key("other")

    def pending():
        statuses = [client.call("jobs_status") for client in (broker, ana, stranger)]
        return [(each["pending"], each["kinds"]["embedding"]["pending"]) for each in statuses]

    with broker.workers_paused():
        broker.configure(embeddings=provider.settings("new"))
        assert pending() == [(7, 7), (2, 2), (0, 0)]
        MESSAGES.catch_up(broker.services)
        assert broker.sql("SELECT count(*) FROM jobs") == [(7,)]
        assert pending() == [(7, 7), (2, 2), (0, 0)]
    broker.settle()
    assert models(broker) == [("new",)]


def test_a_local_model_that_is_still_loading_is_not_taken_for_a_new_one(broker, provider):
    broker.configure(embeddings=provider.settings("same"))
    broker.conversation(said("hello"))
    broker.settle()
    broker.workers.stop()
    broker.sql("UPDATE embedding_models SET name = name || '#cls_token'")
    assert broker.call("jobs_status")["pending"] == 0
