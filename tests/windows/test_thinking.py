"""A window in Anthropic's protocol holds only the thinking that is still valid."""

import httpx2

from tests.support.broker import said
from tests.support.strict import MODEL, Say, Strict
from tests.support.transcripts import thoughts_in


def answer(broker, provider, conversation, window, *items):
    broker.call(
        "conv_store_messages", conversation_id=conversation, protocol="messages", messages=items
    )
    read = broker.retrieve(window, protocol="messages")
    body = {"model": MODEL, "max_tokens": 99, "messages": read["context_messages"]}
    reply = httpx2.post(f"{provider.url}/messages", json=body, trust_env=False).raise_for_status()
    stored = [{"role": "assistant", "content": reply.json()["content"]}]
    broker.call(
        "conv_store_messages", conversation_id=conversation, protocol="messages", messages=stored
    )
    return stored[0]["content"][-1], read["warnings"]


def test_thinking_goes_when_recall_moves_on_and_stays_within_a_run(broker, provider):
    model = Strict(provider, "anthropic")
    broker.conversation(said("The boiler in the cellar leaks.", "The roof is fine."), user_id="ana")
    conversation = broker.conversation(user_id="ana")
    window = broker.window(conversation, "agent", 3_000)
    answer(broker, provider, conversation, window, *said("What about the boiler?"))
    model.script = lambda body: Say(calls=[("look", {})])
    call, warnings = answer(broker, provider, conversation, window, *said("And the roof?"))
    assert "thinking is left out" in str(warnings)
    for _ in range(2):
        result = {"type": "tool_result", "tool_use_id": call["id"], "content": "Dry."}
        call, _ = answer(broker, provider, conversation, window, *said([result]))
    assert list(map(thoughts_in, model.accepted)) == [[], [], [2], [2, 3]]


def test_thinking_goes_when_the_windows_start_moves(broker, provider):
    model = Strict(provider, "anthropic")
    conversation = broker.conversation()
    window = broker.window(conversation, "passthrough", 300)
    for number in range(12):
        answer(broker, provider, conversation, window, *said(f"Question {number}. " * 6))
    assert thoughts_in(model.accepted[2]) == [1, 2] and model.refusals == []


def test_a_window_from_an_earlier_release_trusts_no_thinking_that_its_memory_may_have_bound(
    broker, provider
):
    model = Strict(provider, "anthropic")
    broker.conversation(said("The boiler in the cellar leaks."), user_id="ana")
    conversation = broker.conversation(user_id="ana")
    window = broker.window(conversation, "knowledge-enriched", 3_000)
    answer(broker, provider, conversation, window, *said("What about the boiler?"))
    broker.sql("TRUNCATE thinking_seals; UPDATE context_windows SET is_sealed = false")
    answer(broker, provider, conversation, window, *said("Thanks."))
    assert thoughts_in(model.accepted[-1]) == []
