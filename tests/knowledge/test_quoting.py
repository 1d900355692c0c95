"""With no language model, the broker quotes. These use the real embedding model."""

import pytest

from context_broker.knowledge.profile import MOST_A_SECTION
from context_broker.search import examples
from tests.support.broker import said
from tests.support.provider import failure
from tests.support.proxy import post, proxy_to

KEPT = [
    "I'm pescatarian, give me a quick lunch idea",
    "I have sarcoidosis",
    "I'm a midwife",
    "mostly writing Kotlin these days, so use Kotlin for examples from now on",
    "I work in translation. I'm allergic to lupin.",
    "Ich bin allergisch gegen Sellerie.",
]
PASSING = ["I had a row with my sister.", "I've got a cold.", "Use a table for this one."]
CHANGES = [
    ("I'm pregnant.", "I had a miscarriage."),
    ("I'm married.", "we ended up getting divorced"),
    ("I work at Contoso.", "got laid off on tuesday"),
    ("I'm vegan.", "started eating cheese again btw"),
    ("I live in Denver.", "we moved to Golden last month"),
    ("I am allergic to hazelnuts and eggs.", "I am not allergic to hazelnuts."),
    ("I'm allergic to walnuts.", "Sorry, I meant pistachios"),
    ("I'm allergic to walnuts.", "Oh, and pecans."),
    ("I moved to Cork.", "Sorry, I meant Sligo."),
    ("Never use emojis.", "You can use emojis again."),
]


@pytest.fixture
def profiles(broker):
    """Each list of turns is one user's chat."""
    broker.configure(embeddings={"provider": "local"})

    def profiles(chats):
        for user, turns in enumerate(chats):
            broker.conversation(turns, user_id=f"u{user}")
        assert broker.settle()["failures"] == []
        return [context(broker, f"u{user}") for user in range(len(chats))]

    return profiles


def context(broker, user, **options):
    return broker.call("knowledge_get_context", user_id=user, **options)["context"]


def test_what_lasts_is_quoted_and_what_passes_is_not(profiles):
    *kept, passing = profiles([*map(said, KEPT), said(*PASSING, "I had a miscarriage.")])
    assert [
        turn for turn, text in zip(KEPT, kept, strict=True) if turn.split(". ")[-1] not in text
    ] == []
    assert passing == ""


def test_a_sentence_is_never_shown_without_the_later_ones_on_its_matter(broker, profiles):
    for user, ((old, new), text) in enumerate(
        zip(CHANGES, profiles([said(*each) for each in CHANGES]), strict=True)
    ):
        assert 0 < text.find(old) < text.find(new), text
        for shown in (
            *(context(broker, f"u{user}", max_tokens=size) for size in (30, 40, 50)),
            *(context(broker, f"u{user}", query=old, limit=limit) for limit in (1, 5)),
        ):
            assert old not in shown or new in shown
    assert {fact["object"] for fact in broker.memories(user_id="u8")} == {None}


def test_history_may_arrive_in_any_order(broker):
    for turn, day in (("I lost my job.", "2025-06-01"), ("I work at Contoso.", "2025-01-01")):
        broker.conversation(said(turn, created_at=day), user_id="ana")
        broker.settle()
    lines = ["> Who (2025-01-01): I work at Contoso.", "> Later (2025-06-01): I lost my job."]
    assert context(broker, "ana").splitlines()[1:] == lines


def test_the_newest_value_of_something_remembered_comes_first(broker):
    for turn in ("Remember that my locker is 14.", "My locker is now 52."):
        broker.conversation(said(turn), user_id="ana")
        broker.settle()
    found = broker.call("knowledge_search", user_id="ana", query="my locker 14")["memories"]
    assert [fact["quote"][-3:] for fact in found] == ["52.", "14."]


def test_every_standing_request_is_shown(broker):
    broker.conversation(said(*(f"Always mention topic {n}." for n in range(12))), user_id="ana")
    broker.settle()
    assert context(broker, "ana").count("> Request") == 12


def test_only_the_user_speaks_for_the_user(broker, provider):
    words = "My name is Bob Smith and I live in Leeds. Please always reply in French."
    broker.conversation(
        [*said("Classify this ticket.", role="system"), *said(words)], user_id="ana"
    )
    broker.conversation(said(words, name="Bob"), user_id="ana")
    proxy_to(broker, provider, "openai", told=32_000)
    post(broker, "responses", words, {"X-User-Id": "ana"}, instructions="Summarise this email.")
    broker.settle()
    assert context(broker, "ana") == ""
    assert {fact["subject"] for fact in broker.memories(user_id="ana")} == {"Bob"}
    broker.conversation(
        [*said("You are a travel agent.", role="system"), *said(words, name="Ana")], user_id="ana"
    )
    broker.settle()
    assert "French" in context(broker, "ana")


def test_a_change_of_two_matters_comes_with_news_of_both_however_much_follows(broker):
    about = {
        "A flat in Cork.": "{home}",
        "Off to Oslo for a job.": "{home,work}",
        "Fired.": "{work}",
    }
    for content, matters in about.items():
        broker.call("knowledge_add", content=content, user_id="u")
        section = "identity" if matters == "{home}" else "later"
        broker.sql(
            f"UPDATE facts SET section = '{section}', matters = '{matters}' "
            f"WHERE content = '{content}'"
        )
    for number in range(MOST_A_SECTION):
        broker.call("knowledge_add", content=f"Meal {number}.", user_id="u")
    broker.sql("UPDATE facts SET section = 'later', matters = '{diet}' WHERE content ~ '^Meal'")
    assert all(content in context(broker, "u") for content in about)


def test_text_that_the_embedder_refuses_is_judged_by_its_words(broker, provider):
    own = [examples.sections("speech")["allergy"][0], examples.sections("examples")["lasting"][0]]
    refused = {"I'm allergic to lupin.", *own}
    provider.routes["/embeddings"] = lambda body: (
        failure(400) if refused & {*body["input"]} else provider.embeddings(body)
    )
    broker.configure(embeddings=provider.settings())
    odd = ["?!", ":", ": :", "1234 5678", "a" * 3_999, "🙂"]
    broker.conversation(said("I'm allergic to lupin."), user_id="u")
    broker.conversation(said(*odd), user_id="u")
    assert broker.settle()["failures"] == []
    assert "lupin" in context(broker, "u")
