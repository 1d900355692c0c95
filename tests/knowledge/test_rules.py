from datetime import UTC, datetime, timedelta

import pytest
from hypothesis import given
from hypothesis import strategies as st

from context_broker.knowledge import rules
from context_broker.knowledge.timeline import Said, stretches

SAID_AT = datetime(2024, 3, 31, 12, tzinfo=UTC)


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        (
            "Hi, my name is José García and I live in São Paulo!",
            "name José García|lives_in São Paulo",
        ),
        ("I live in Berlin and work at Acme Corp.", "lives_in Berlin|works_at Acme Corp"),
        ("Actually, I just moved to Lisbon.", "lives_in Lisbon"),
        ("I no longer work at Acme.", "not_works_at Acme"),
        ("I love green tea, but I hate jazz.", "likes green tea|dislikes jazz"),
        ("My favourite colour is teal.", "favorite_colour teal"),
        ("My sister Anna works at Acme.", "has_sister Anna|works_at Acme"),
        ("Acme has its office in Berlin.", "has_office_in Berlin"),
        ("I’m allergic to nuts and eggs.", "allergic_to nuts|allergic_to eggs"),
    ],
)
def test_a_plain_form_gives_its_triple(text, expected):
    found = rules.read(text, SAID_AT, "The user")
    assert "|".join(f"{f.triple.predicate} {f.triple.object}" for f in found) == expected


@pytest.mark.parametrize(
    "text",
    [
        *("I live in Paris?", "If I live in Paris, taxes are high.", "I used to live in Paris."),
        *("She said I work at Acme.", "He works at Acme.", "I work at night.", "I love it!"),
        *("I moved to Bun.", "I live in Slack.", "I moved to Paris for two weeks."),
        *("People think I'm French and I live in Paris.", "In my novel, I work at Acme."),
        *("My name is not Bob.", "I hate to ask.", "I hate traffic today.", "I like your idea."),
    ],
)
def test_anything_less_certain_gives_none(text):
    assert rules.read(text, SAID_AT, "The user") == []


@pytest.mark.parametrize(
    ("phrase", "start"),
    [
        ("yesterday", "2024-03-30"),
        ("last month", "2024-02-29"),
        ("two years ago", "2022-03-31"),
        ("in May", "2023-05-01"),
        ("in 2019", "2019-01-01"),
        ("today", "2024-03-31"),
        ("on 3 May 2021", "2021-05-03"),
        ("on May 3rd", "2023-05-03"),
        ("on 2021-05-03", "2021-05-03"),
        ("this morning", "2024-03-31"),
        ("the day before yesterday", "2024-03-29"),
        ("a couple of weeks ago", "2024-03-17"),
        ("a fortnight ago", "2024-03-17"),
        ("last March", "2023-03-01"),
        ("in early 2022", "2022-01-01"),
        ("Sept 2021", "2021-09-01"),
    ],
)
def test_dates_resolve_against_the_message(phrase, start):
    [found] = rules.read(f"I moved to Lisbon {phrase}.", SAID_AT, "Ana")
    assert (found.content, str(found.valid_from.date())) == ("Ana lives in Lisbon.", start)
    assert rules.read(f"{phrase}, I moved to Lisbon.", SAID_AT, "Ana") == [found]


@given(st.lists(st.tuples(st.sampled_from("abc"), st.integers(0, 9)), max_size=8), st.randoms())
def test_one_value_holds_at_a_time_in_any_order_of_arrival(claims, random):
    def timeline(ids):
        statements = [
            Said(
                id=id_,
                fact_id=None,
                content="",
                method="direct",
                value=value,
                denies=False,
                said_at=SAID_AT + timedelta(day),
                valid_from=SAID_AT + timedelta(day - back),
            )
            for id_, (day, (value, back)) in zip(ids, enumerate(claims), strict=True)
        ]
        found = stretches(statements, single_valued=True)
        return [(each.statements[0].value, each.start, each.end) for each in found]

    ids = range(len(claims))
    found = timeline(ids)
    assert found == timeline(random.sample(ids, len(ids)))
    for moment in (SAID_AT + timedelta(day) for day in range(-10, 10)):
        held = {
            value for value, start, end in found if start <= moment and not (end and end <= moment)
        }
        assert len(held) <= 1
    assert [value for value, _, end in found if end is None] == [value for value, _ in claims[-1:]]
