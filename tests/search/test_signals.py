from datetime import UTC, datetime, timedelta

import pytest

from context_broker.knowledge import rules
from context_broker.search.dates import periods
from context_broker.search.query import ParsedQuery
from context_broker.search.terms import terms
from tests.support.broker import chatter, said
from tests.support.provider import Reply, failure

NOW = datetime(2024, 6, 15, 12, tzinfo=UTC)


def apart(*groups):
    """Each group, with enough between them that they are not neighbours."""
    return [m for n, group in enumerate(groups) for m in (*group, *chatter(6, 10 * n))]


def first(broker, query, field):
    return broker.call("conv_search_messages", query=query)["messages"][0][field]


def test_the_speaker_that_a_query_names_comes_first(broker):
    broker.conversation(
        apart(said("I play cello", sender="Ana Silva"), said("I play oboe", sender="Ben"))
    )
    assert first(broker, "What does Ana play?", "sender") == "Ana Silva"
    assert first(broker, "What is Ben's thing to play?", "sender") == "Ben"


def test_turns_near_a_date_that_a_query_names_come_first(broker):
    days = ["2023-03-02", "2023-07-09", "2023-11-20"]
    broker.conversation(apart(*(said("Went hiking", created_at=day) for day in days)))
    assert first(broker, "hiking in July 2023", "created_at").startswith("2023-07")
    assert first(broker, "hiking on March 1st", "created_at").startswith("2023-03")


@pytest.mark.parametrize("exact_scan_limit", [5_000, 20])
@pytest.mark.parametrize("query", ["2023-07-09", "What happened on 9 July 2023?", "Ana"])
def test_a_date_or_a_speaker_alone_finds_by_keyword_search(broker, query, exact_scan_limit):
    broker.configure(ranking={"exact_scan_limit": exact_scan_limit})
    wanted = said("Went hiking", sender="Ana", created_at="2023-07-09T10:00:00Z")
    broker.conversation([*chatter(301, 3_000), *wanted, *chatter(900, 4_000)])
    assert broker.search(query) == ["Went hiking"]


@pytest.mark.parametrize("query", ["hiking trip on 9 July 2023", "Ana's hiking trip"])
def test_a_large_scope_finds_a_weak_match_by_its_date_or_speaker(broker, provider, query):
    ranking = {"exact_scan_limit": 20, "speaker_boost": 10, "date_boost": 10}
    tuning = {"search_candidate_limit": 20}
    broker.configure(embeddings=provider.settings(), ranking=ranking, tuning=tuning)
    wanted = said("Up the hill", sender="Ana", created_at="2023-07-09T10:00:00Z")
    others = said(*(f"hiking trip x{n}" for n in range(100)))
    broker.conversation([*others, *chatter(201, 3_000), *wanted, *chatter(300, 4_000)])
    broker.settle()
    assert broker.search(query)[0] == "Up the hill"
    assert "Up the hill" not in broker.search(query, role="assistant")


def test_a_crowded_week_does_not_hide_the_day_that_a_query_names(broker):
    broker.configure(ranking={"exact_scan_limit": 20})
    later = [message | {"created_at": "2023-07-12"} for message in chatter(900, 4_000)]
    wanted = said("Went hiking", created_at="2023-07-09T10:00:00Z")
    broker.conversation([*later[:301], *wanted, *later[301:]])
    assert broker.search("2023-07-09")[0] == "Went hiking"


def test_a_weak_match_is_found_however_much_was_said_after_it_in_the_named_month(broker):
    ranking = {"exact_scan_limit": 20, "date_boost": 30}
    broker.configure(ranking=ranking, tuning={"search_candidate_limit": 20})
    wanted = said("We did some hiking up the long hill", created_at="2023-07-02T10:00:00Z")
    later = [message | {"created_at": "2023-07-20"} for message in chatter(900, 4_000)]
    broker.conversation(said(*(f"hiking x{n}" for n in range(100))))
    broker.conversation([*wanted, *later])
    assert broker.search("hiking in July 2023")[0] == wanted[0]["content"]


def test_a_large_scope_finds_each_of_two_days_whose_weeks_overlap(broker):
    broker.configure(ranking={"exact_scan_limit": 20, "date_boost": 30})
    between = [message | {"created_at": "2023-07-11"} for message in chatter(900, 4_000)]
    first = said("Went hiking", created_at="2023-07-09T10:00:00Z")
    second = said("Went rowing", created_at="2023-07-12T10:00:00Z")
    broker.conversation([*between[:301], *first, *between[301:602], *second, *between[602:]])
    assert set(broker.search("2023-07-09 2023-07-12")[:2]) == {"Went hiking", "Went rowing"}


@pytest.mark.parametrize(
    ("query", "named"),
    [
        ("The plan for Friday", []),
        ("What did the Assistant say?", ["The Assistant"]),
        ("Ask Dr. Jones", []),
        ("What did Okoro say?", ["Dr. Okoro"]),
        ("Will you check?", []),
        ("What did Will check?", ["Will Doe"]),
    ],
)
def test_a_speaker_is_named_only_by_a_word_that_tells_them_apart(query, named):
    assert ParsedQuery.of(query, ["The Assistant", "Dr. Okoro", "Will Doe"]).speakers == named


@pytest.mark.parametrize("text", ["Will you paint it?", "WHAT DOES IT PAINT", "It will paint us"])
def test_a_stop_word_that_is_no_name_is_left_out(text):
    assert terms(text) == ["paint"]


def test_an_answer_is_found_through_its_question(broker, provider):
    provider.dimensions = 2_048
    broker.configure(embeddings=provider.settings())
    broker.conversation(apart([], said("Which colour suits kitchens?", "Teal, definitely"), []))
    broker.settle()
    assert broker.search("colour kitchens")[1] == "Teal, definitely"


def test_age_breaks_a_tie_and_never_hides_the_only_match(broker):
    old = (datetime.now(UTC) - timedelta(days=900)).isoformat()
    earlier = said("Hello", "the fern", "the yucca", created_at=old)
    broker.conversation(apart([], said("the fern"), earlier))
    assert first(broker, "fern", "sequence_number") == 7
    assert broker.search("yucca") == ["the yucca"]


def test_rrf_is_a_setting(broker):
    broker.conversation(said("plum", "plum and much else besides"))
    broker.configure(ranking={"fusion": "rrf"}, tuning={"rrf_constant": 9})
    found = broker.call("conv_search_messages", query="plum")["messages"]
    assert [message["score"] for message in found] == pytest.approx([1 / 10, 1 / 11])


def test_a_reranker_places_the_first_results_and_its_outage_only_warns(broker, provider):
    def longest_first(body):
        scores = [{"index": n, "relevance_score": len(d)} for n, d in enumerate(body["documents"])]
        return Reply({"results": scores})

    provider.routes["/rerank"] = longest_first
    broker.conversation(apart(said("plum"), said("plum jam"), said("plum jam on hot toast")))
    broker.configure(reranker=provider.settings(top_n=1))
    assert broker.search("plum")[:2] == ["plum jam on hot toast", "plum"]
    for broken in (failure(500), Reply({"results": [{"index": 99, "relevance_score": 1}]})):
        provider.routes["/rerank"] = lambda body, broken=broken: broken
        result = broker.call("conv_search_messages", query="plum")
        assert result["messages"][0]["content"] == "plum"
        assert "not reranked" in result["warnings"][0]


@pytest.mark.parametrize(
    ("query", "start", "days"),
    [
        ("on 8 May, 2023", "2023-05-08", 1),
        ("on the 3rd of Sept 2022", "2022-09-03", 1),
        ("by February 2024", "2024-02-01", 29),
        ("2023-01-31", "2023-01-31", 1),
        ("am 10.01.2025.", "2025-01-10", 1),
        ("on 25/12/2023", "2023-12-25", 1),
        ("on 12-25-2023", "2023-12-25", 1),
        ("on 3/3/2023", "2023-03-03", 1),
        ("2023年5月的旅行", "2023-05-01", 31),
        ("in 2021", "2021-01-01", 365),
        ("yesterday", "2024-06-14", 1),
        ("What did I cook last weekend?", "2024-06-08", 2),
        ("this past weekend", "2024-06-08", 2),
        ("Who called last Tuesday?", "2024-06-11", 1),
        ("last Saturday", "2024-06-08", 1),
        ("In 2021 things changed", "2021-01-01", 365),
        ("what I did in 2021 was odd", "2021-01-01", 365),
        ("the summer of 2021", "2021-01-01", 365),
    ],
)
def test_a_named_date_becomes_a_period(query, start, days):
    [period] = periods(query, NOW)
    assert (str(period.start.date()), (period.end - period.start).days) == (start, days)


@pytest.mark.parametrize(
    "query",
    [
        *("May I ask April?", "port 2024", "31 February 2023", "in market", "v4.1.2.2023"),
        *("0/1/2023", "a flat in Mar Vista", "on Jan Mayen", "the cabin in June Lake"),
        *("12 Mar Vista Drive", "What do you think of Jan?", "in April's car"),
        *("the last 2000 lines", "on 2048 cores", "say it in 2000 words", "a batch size of 2048"),
        *("a file of 2000 rows", "done in 1950 ms", "in 2000 MB"),
    ],
)
def test_what_is_not_a_date_is_left_alone(query):
    assert periods(query, NOW) == []


@pytest.mark.parametrize(
    "query",
    ["in Mar", "In March Ana left", "in March I left", "the end of May", "on 3 Mar Ana left"],
)
def test_a_month_with_no_year_is_looked_for_in_each(query):
    assert {period.start.year for period in periods(query, NOW)} >= {2023, 2024}


@pytest.mark.parametrize("place", ["Mar Vista", "Jan Mayen", "June Lake"])
def test_a_place_that_begins_like_a_month_is_a_place(place):
    [fact] = rules.read(f"I live in {place}.", NOW, "The user", is_of_a_place=True)
    assert (fact.triple.object, fact.valid_from) == (place, None)


def test_a_date_with_slashes_is_read_both_ways():
    starts = [str(period.start.date()) for period in periods("on 10/01/2025", NOW)]
    assert starts == ["2025-01-10", "2025-10-01"]


@pytest.mark.parametrize(
    "words", ["two weeks ago", "in Sept 2021", "on 2021/9/3", "last year", "last weekend"]
)
def test_a_search_and_a_fact_read_a_date_alike(words):
    [period] = periods(f"What happened {words}?", NOW)
    [fact] = rules.read(f"I moved to Osaka {words}.", NOW, "The user")
    assert period.start <= fact.valid_from < period.end


def test_a_question_of_when_prefers_the_turn_that_says_when(broker):
    broker.conversation(apart([], said("Pottery class yesterday"), said("Pottery class rocks")))
    assert broker.search("pottery class")[0] == "Pottery class rocks"
    assert broker.search("When was the pottery class?")[0] == "Pottery class yesterday"


def test_words_that_are_spread_over_an_exchange_count_together(broker):
    broker.configure(ranking={"neighbour_weight": 0})
    groups = [said("Lisbon trip", "Hotel Azul"), said("Hotel Roma"), said("Lisbon tart")]
    broker.conversation(apart([], *groups))
    assert set(broker.search("Lisbon hotel")[:2]) == {"Lisbon trip", "Hotel Azul"}


@pytest.mark.parametrize(("spread_weight", "is_found"), [(0.3, True), (0, False)])
def test_one_session_does_not_crowd_out_another(broker, spread_weight, is_found):
    broker.configure(ranking={"spread_weight": spread_weight})
    broker.conversation(apart([], said("doctor Okoro"), []))
    broker.conversation(apart([], *(said(f"doctor x{n}") for n in range(5))))
    assert ("doctor Okoro" in broker.search("How many doctors?")[:2]) == is_found


def test_i_names_the_user_unless_the_assistants_words_are_asked_for(broker):
    turns = [said("Try basil pesto"), said("Try basil oil", role="assistant")]
    broker.conversation(apart([], *turns))
    assert first(broker, "What did I say about basil?", "role") == "user"
    assert first(broker, "What did you tell me about basil?", "role") == "assistant"


def test_a_question_that_counts_reaches_more_sessions_than_one_that_does_not(broker):
    broker.conversation(apart([], said("A doctor called Okoro saw me"), []))
    broker.conversation(apart([], said(*(f"doctor x{n}" for n in range(4))), []))
    assert "Okoro" not in str(broker.search("Who is the doctor?")[:3])
    assert "Okoro" in str(broker.search("List the doctors")[:3])


@pytest.mark.parametrize(
    ("query", "is_broad"),
    [
        ("How many doctors did I see?", True),
        ("What books has Ana read?", True),
        ("In what order did we fix them?", True),
        ("Give me a recap of the move", True),
        ("How many days ago was that?", False),
        ("What class does Ana take?", False),
        ("What did I do in order to pass?", False),
    ],
)
def test_a_question_is_broad_if_it_counts_lists_orders_or_sums_up(query, is_broad):
    assert ParsedQuery.of(query, []).is_broad == is_broad


def test_the_words_that_frame_a_question_count_for_little_unless_they_are_all_of_it(broker):
    broker.conversation(apart([], said("a short summary"), said("The kitchen tiles came today")))
    assert "kitchen" in broker.search("Give me a short summary of the kitchen")[0]
    assert broker.search("short summary")[0] == "a short summary"
