import json

import pytest

from context_broker.windows.summaries.compression import keyword_extract
from tests.support.broker import chatter, said
from tests.support.provider import completion


def adaptive(broker, messages, budget=2_000, kind="adaptive"):
    window = broker.window(broker.conversation(messages), kind, budget)
    assert broker.settle()["failures"] == []
    return window


def persistent(broker, window):
    added = (m for m in broker.retrieve(window)["context_messages"] if m.get("name") == "memory")
    return next(each["content"] for each in added if "worth keeping" in each["content"])


def test_a_request_to_remember_is_still_there_2000_messages_later(broker):
    requests = ["Remember that I prefer concise answers", "请记住我对花生过敏"]
    window = adaptive(broker, [*said(*requests), *chatter(2_000)], 4_000)
    assert all(request in persistent(broker, window) for request in requests)
    result = broker.retrieve(window)
    shares = {name: tier["tokens"] / 4_000 for name, tier in result["context_tiers"].items()}
    assert list(shares) == ["profile", "persistent", "summarized", "immediate"]
    assert 0.2 < shares["persistent"] <= 0.25 < shares["immediate"]
    assert 0 < shares["summarized"] <= 0.35
    assert result["warnings"] == []


def test_an_errand_is_not_a_standing_request(broker):
    errands = ["Remember to buy milk", "Don't forget to reply to Bo", "No olvides comprar pan"]
    standing = [
        "Remember to answer in French",
        "Remember to cite a source whenever you quote",
        "Don't forget that I am vegan",
        "No olvides que soy vegana",
    ]
    window = adaptive(broker, [*said(*errands, *standing), *chatter(200)])
    included = broker.retrieve(window, explain=True)["explanation"]["included"]
    assert sum(bool(each["details"].get("standing")) for each in included) == len(standing)
    assert all(request in persistent(broker, window) for request in standing)


def test_weights_decide_what_persists(broker):
    shares = {"immediate_pct": 0.5, "summarized_pct": 0.4, "persistent_pct": 0.1}
    nothing = dict.fromkeys(
        ["recency", "frequency", "importance", "user_interaction", "sentiment"], 0
    )
    kinds = {name: shares | {"priority_weights": nothing | {name: 1}} for name in nothing}
    broker.configure(build_types=kinds)
    messages = [*said("I am FURIOUS!!! 😡"), *chatter(200)]
    assert "FURIOUS" in persistent(broker, adaptive(broker, messages, kind="sentiment"))
    assert "FURIOUS" not in persistent(broker, adaptive(broker, messages, kind="recency"))


def test_the_model_scores_in_batches(broker, provider):
    def answer(body):
        if "Rate each" not in body["messages"][0]["content"]:
            return completion("A summary.")
        lines = map(json.loads, body["messages"][1]["content"].splitlines())
        scores = [
            {"n": x["n"], "importance": int("ibis" in x["text"]), "sentiment": 0} for x in lines
        ]
        return completion("Here:\n" + json.dumps({"scores": [*scores, {"n": "bad"}]}))

    provider.routes["/chat/completions"] = answer
    weights = {"priority_weights": {"importance": 5}}
    broker.configure(
        llm=provider.settings(),
        build_types={"adaptive": weights},
        knowledge={"extraction": "none"},
    )
    window = adaptive(broker, [*said("ibis"), *chatter(400)])
    assert "user: ibis" in persistent(broker, window)
    assert broker.retrieve(window)["context_tiers"]["persistent"]["method"] == "model:scripted"
    assert str(provider.requests).count("Rate each") <= 10


@pytest.mark.parametrize(
    ("strategy", "mark"),
    [
        ("summarize", "user: We chose Verona"),
        ("KEYWORD_EXTRACT", "Verona, "),
        ("semantic_cluster", "> About "),
        ("temporal_compress", "> During 2021:"),
    ],
)
def test_each_strategy_compresses_on_demand(broker, strategy, mark):
    old = said("We chose Verona for the 2022 wedding.", created_at="2021-05-01")
    window = adaptive(broker, [*old, *chatter(60)], 4_000)
    before = broker.retrieve(window)["context_tiers"]["immediate"]
    queued = broker.call("conv_compress", context_window_id=window, strategy=strategy)
    broker.settle()
    after = broker.retrieve(window)
    assert after["context_tiers"]["immediate"]["first_sequence"] == queued["compressed_through"] + 1
    assert after["context_tiers"]["immediate"]["tokens"] < 0.6 * before["tokens"]
    assert mark in after["context_messages"][0]["content"]
    assert after["warnings"] == []


def compressed(broker, window, **options):
    broker.call("conv_compress", context_window_id=window, **options)
    broker.settle()
    return broker.retrieve(window)


@pytest.mark.parametrize("kind", ["adaptive", "standard-tiered"])
@pytest.mark.parametrize("turns", [30, 60, 400])
def test_compression_shrinks_a_window_once(broker, kind, turns):
    window = adaptive(broker, chatter(turns), 4_000, kind)
    before = broker.retrieve(window)
    once = compressed(broker, window)
    assert once["total_tokens_used"] < 0.9 * before["total_tokens_used"]
    assert compressed(broker, window) == once


def test_compression_keeps_a_standing_request(broker):
    window = adaptive(broker, [*said("Remember that I am vegan"), *chatter(60)], 4_000)
    assert len(compressed(broker, window)["context_tiers"]["persistent"]["ids"]) == 1
    assert "vegan" in persistent(broker, window)


def test_a_few_messages_stay_verbatim_since_a_summary_would_be_no_shorter(broker):
    window = adaptive(broker, chatter(4))
    assert compressed(broker, window)["context_messages"] == chatter(4)


def test_keywords_are_listed_under_their_own_days():
    summary = "On 2021-05-01:\nana: We chose Verona.\nOn 2021-06-02:\nana: Booked Lisbon."
    first, second = keyword_extract([summary], 200).splitlines()
    assert first.startswith("On 2021-05-01: Verona")
    assert second.startswith("On 2021-06-02: Lisbon")
    assert keyword_extract([summary], 40).startswith("From 2021-05-01 to 2021-06-02: ")


def test_small_talk_without_keywords_is_still_summarised(broker):
    window = adaptive(broker, said(*["Okay, thanks!", "Sure!"] * 50), kind="standard-tiered")
    result = compressed(broker, window, strategy="keyword_extract")
    assert result["context_tiers"]["chunk_summaries"]["first_sequence"] == 1
    assert result["warnings"] == []


def test_a_window_without_summaries_cannot_be_compressed(broker):
    window = adaptive(broker, chatter(4), kind="passthrough")
    assert "has no summaries" in broker.refusal("conv_compress", context_window_id=window)[1]
