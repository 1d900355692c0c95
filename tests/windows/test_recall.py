import pytest

from tests.support.broker import chatter, said

FACT = said("The boat's mooring is berth 17 in Kiel.", sender="Ana", created_at="2024-03-05")
QUESTION = said("Where is the mooring of my boat?")


def enriched(broker, messages, budget=2_000, **fields):
    window = broker.window(broker.conversation(messages, **fields), "knowledge-enriched", budget)
    broker.settle()
    return window


def test_an_old_turn_comes_back_dated_and_quoted_just_before_the_newest_user_message(broker):
    window = enriched(
        broker, [*FACT, *chatter(200), *QUESTION, *said("One moment.", role="assistant")]
    )
    *_, recalled, question, _ = broker.retrieve(window)["context_messages"]
    assert question == QUESTION[0]
    assert recalled["content"].endswith(
        "\n> 2024-03-05 Ana: The boat's mooring is berth 17 in Kiel.\n"
    )


def test_recall_reaches_the_same_users_other_conversations_and_nobody_elses(broker):
    broker.conversation([*said("The boat rules.", role="system"), *FACT, *QUESTION], user_id="ana")
    broker.conversation(said("My boat's mooring is in Oslo."), user_id="ben")
    broker.conversation(said("My boat's mooring is in Riga."))
    recalled, _ = broker.retrieve(enriched(broker, QUESTION, user_id="ana"))["context_messages"]
    assert recalled["content"].count("\n> ") == 1
    assert "Kiel" in recalled["content"]
    assert broker.retrieve(enriched(broker, QUESTION))["context_messages"] == QUESTION


def test_recall_repeats_nothing_verbatim_and_explains_itself(broker):
    result = broker.retrieve(enriched(broker, chatter(300)), query="shipment depot", explain=True)
    tiers = result["context_tiers"]
    assert tiers["semantic_messages"]["tokens"] > 0.25 * 2_000
    assert not set(tiers["semantic_messages"]["ids"]) & set(tiers["recent_messages"]["ids"])
    for side, reason in (("included", "chosen"), ("left_out", "did not fit")):
        item = next(
            each for each in result["explanation"][side] if each["layer"] == "semantic_messages"
        )
        assert item["reason"] == reason
        assert {"keyword", "vector", "neighbours", "recency"} <= item["details"]["signals"].keys()


def test_a_share_with_nothing_to_draw_on_goes_to_the_history(broker):
    result = broker.retrieve(enriched(broker, chatter(66)), query="shipment depot")
    assert len(result["context_messages"]) == 66
    assert result["context_tiers"]["recent_messages"]["tokens"] > 0.85 * 2_000


def test_a_later_query_that_needs_less_changes_nothing_before_the_recalled_layer(broker):
    window = enriched(broker, [*FACT, *chatter(300), *QUESTION])
    much, little, nothing = (
        broker.retrieve(window, query=query)["context_messages"]
        for query in ("shipment depot", "mooring", "xylophone")
    )
    assert much[:-2] == little[:-2] == nothing[:-1]


@pytest.mark.parametrize("later_turns", [0, 6])
def test_what_was_clipped_off_a_verbatim_message_can_be_recalled(broker, later_turns):
    report = "The ibis nests here. " + "Nothing else happened. " * 900 + "The safe's code is 4711."
    window = enriched(broker, [*chatter(4), *said(report), *chatter(later_turns, 4)])
    for query, words in (("code of the safe", "4711"), ("ibis", "ibis")):
        result = broker.retrieve(window, query=query)
        assert "was clipped" in str(result["warnings"])
        assert str(result["context_messages"]).count(words) == 1


def test_of_two_turns_that_match_alike_the_shorter_is_recalled_first(broker):
    short, long = said("The mooring is paid."), said("The mooring is due" + ", as it is" * 60)
    turns = [*chatter(9), *short, *chatter(9, 20), *long, *chatter(200, 40)]
    result = broker.retrieve(enriched(broker, turns), query="mooring", explain=True)
    scores = {
        each["details"]["sequence_number"]: each["details"]["score"]
        for each in result["explanation"]["included"]
        if each["layer"] == "semantic_messages"
    }
    assert scores[10] > scores[20]
    assert broker.search("mooring")[0] != short[0]["content"]
