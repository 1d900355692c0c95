"""Any history with any layers."""

import pytest

from context_broker.core.errors import InvalidSettings
from context_broker.runtime.settings import load
from tests.support.broker import chatter, said


@pytest.mark.parametrize("history", ["passthrough", "tiered", "adaptive"])
def test_every_history_takes_recall_and_what_matters_most(broker, history):
    layers = {"persistent": 0.15, "semantic_messages": 0.15}
    broker.configure(build_types={"mixed": {"history": history, "layers": layers}})
    early = said("Remember that I am vegan.", "The spare key is under the flowerpot.")
    conversation = broker.conversation([*early, *chatter(120), *said("Where is the flowerpot?")])
    window = broker.window(conversation, "mixed", 1_500)
    broker.settle()
    tiers = broker.retrieve(window)["context_tiers"]
    vegan, key = (message["id"] for message in broker.history(conversation)[:2])
    assert vegan in tiers["persistent"]["ids"] and key in tiers["semantic_messages"]["ids"]


@pytest.mark.parametrize(
    "entry",
    ["{layers: {semantic_messages: 0.1}}", "{immediate_pct: 0.3, semantic_retrieval_pct: 0.1}"],
)
def test_a_shipped_type_gains_a_layer_and_keeps_the_rest(entry):
    adaptive = load(f"build_types: {{adaptive: {entry}}}".encode())[0].build_types["adaptive"]
    assert adaptive.history == "adaptive"
    assert adaptive.beside_history == {"profile": 0.1, "persistent": 0.25, "semantic_messages": 0.1}


@pytest.mark.parametrize(
    ("entry", "cause"),
    [
        ("{layers: {lesons: 0.1}}", "Did you mean 'lessons'"),
        ("{history: teired}", "Did you mean 'tiered'"),
        ("{layers: {recent_messages: 0.7, lessons: 0.7}}", "add up to 1.4"),
    ],
)
def test_a_mistake_in_a_build_type_is_named(entry, cause):
    with pytest.raises(InvalidSettings, match=cause):
        load(f"build_types: {{mine: {entry}}}".encode())
