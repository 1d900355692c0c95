"""The strict providers are read by the official clients, and refuse what they are meant to."""

import anthropic
import openai
import pytest

from tests.support.sdk_types import mismatch
from tests.support.strict import MODEL, Say, Strict

ASKED = {"role": "user", "content": "Weather?"}
CALLING = Say("I will look.", [("weather", {"city": "Porto"})])


@pytest.mark.parametrize("streams", [False, True])
def test_anthropics_takes_thinking_only_after_what_it_was_made_after(provider, streams):
    model = Strict(provider, "anthropic")
    model.script = lambda body: CALLING
    with anthropic.Anthropic(base_url=model.upstream()["base_url"], api_key="k") as client:

        def ask(*messages):
            if not streams:
                return client.messages.create(model=MODEL, max_tokens=9, messages=messages)
            with client.messages.stream(model=MODEL, max_tokens=9, messages=messages) as stream:
                return stream.get_final_message()

        blocks = ask(ASKED).content
        result = {"type": "tool_result", "tool_use_id": blocks[-1].id, "content": "Sun."}
        answer = {"role": "user", "content": [result]}
        again = ask(ASKED, {"role": "assistant", "content": blocks}, answer)
        assert again.content[-1].input == {"city": "Porto"}
        edited = ASKED | {"content": "Another question."}
        ask(edited, {"role": "assistant", "content": blocks[1:]}, answer)
        with pytest.raises(anthropic.BadRequestError, match="bound to a different conversation"):
            ask(edited, {"role": "assistant", "content": blocks}, answer)


@pytest.mark.parametrize("streams", [False, True])
def test_openais_wants_its_reasoning_items_back(provider, streams):
    Strict(provider, "openai").script = lambda body: CALLING
    with openai.OpenAI(base_url=provider.url, api_key="k") as client:

        def ask(*items):
            if not streams:
                return client.responses.create(model=MODEL, input=items)
            with client.responses.stream(model=MODEL, input=items) as stream:
                return stream.get_final_response()

        items = ask(ASKED).output
        result = {"type": "function_call_output", "call_id": items[-1].call_id, "output": "Sun."}
        assert ask(ASKED, *items, result).output_text == "I will look."
        with pytest.raises(openai.BadRequestError, match="reasoning"):
            ask(ASKED, *items[1:], result)


@pytest.mark.parametrize(
    ("protocol", "body", "path"),
    [
        ("chat", {"messages": [ASKED | {"odd": 1}]}, ("messages", 0, "odd")),
        ("chat", {"messages": [ASKED | {"content": 5}]}, ("messages", 0, "content")),
        ("responses", {"input": [ASKED | {"name": "ana"}]}, ("input", 0, "name")),
        ("messages", {"messages": [ASKED]}, ("max_tokens",)),
    ],
)
def test_a_body_is_checked_to_its_depth_against_the_sdks_types(protocol, body, path):
    assert mismatch(protocol, body | {"model": MODEL})[0] == path
