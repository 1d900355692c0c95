"""A briefing that a prompt chooses."""

import pytest

from tests.support.broker import chatter, said
from tests.support.provider import completion

CORRECTION = "Not floats. Decimal, with two places."
GOTCHA = "Done. Mind that the tax table rounds half to even."
MONEY = [
    *said("Invoice totals are a cent off after tax. See billing/totals.py."),
    *said("I will round the floats. How many places?", role="assistant"),
    *said(CORRECTION),
    *said(GOTCHA, role="assistant"),
]


@pytest.fixture
def agent(broker):
    agent = broker.with_headers(x_user_id="ana", x_project="shop")
    agent.conversation(MONEY)
    agent.conversation([*said("Which branch is this?"), *said("It is main.", role="assistant")])
    return agent


def briefing(agent, query=None, **more):
    return agent.call("conv_briefing", query=query, **more)


@pytest.mark.parametrize(
    ("embedder", "prompt"),
    [
        ("none", "Add discounts to totals.py"),
        ("local", "A customer's bill is out by one penny once VAT is added"),
    ],
)
def test_a_prompt_gets_the_session_that_bears_on_it_once(broker, agent, embedder, prompt):
    broker.configure(embeddings={"provider": embedder})
    broker.call("upkeep_run")
    broker.settle()
    start = briefing(agent)
    assert CORRECTION not in start["text"]
    first = briefing(agent, prompt, told=start["told"])
    assert all(each in first["text"] for each in (CORRECTION, GOTCHA, "How many places?"))
    assert "branch" not in first["text"]
    assert briefing(agent, prompt, told=start["told"] + first["told"])["text"] == ""
    for unrelated in ("Add a dark mode to the settings page.", "yes, go on", ""):
        assert briefing(agent, unrelated)["text"] == ""
    for other in (
        {"x_project": "blog", "x_user_id": "ana"},
        {"x_project": "shop", "x_user_id": "ben"},
    ):
        assert briefing(broker.with_headers(**other), prompt)["text"] == ""


def test_what_a_model_wrote_of_a_session_is_told(broker, agent, provider):
    provider.routes["/chat/completions"] = lambda body: completion("The fix breaks real forms.")
    broker.configure(llm=provider.settings(), knowledge={"extraction": "none"})
    run = agent.conversation([*said("Mend the parser in forms.py."), *chatter(80)])
    agent.window(run, "standard-tiered", 600)
    broker.settle()
    assert all(
        "breaks real forms" in briefing(agent, query)["text"] for query in (None, "Tidy forms.py")
    )
