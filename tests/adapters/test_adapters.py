"""Each adapter under its real framework, against a provider that wants its reasoning back."""

import asyncio
import base64
import json
import re
import socket
import subprocess
import sys
from pathlib import Path

import pydantic_ai
import pytest

from context_broker_client import Client, Unauthenticated, Unreachable
from context_broker_client.adapters.openai_agents import BrokerSession
from context_broker_client.adapters.pydantic_ai import BrokerCapability
from tests.adapters.frameworks import FRAMEWORKS, MODEL, PROMPT
from tests.support.replies import seal_of
from tests.support.strict import Say, Strict, read

PAGE = Path(__file__).parents[2] / "docs/guides/adapters.md"
PNG = b"\x89PNG\r\n\x1a\n" + bytes(range(256)) * 40


@pytest.fixture(params=FRAMEWORKS)
def framework(request):
    return request.param


@pytest.fixture
def model(framework, provider, monkeypatch):
    for name, url in [("OPENAI", provider.url), ("ANTHROPIC", provider.url.removesuffix("/v1"))]:
        monkeypatch.setenv(f"{name}_BASE_URL", url)
        monkeypatch.setenv(f"{name}_API_KEY", "unused")
    model = Strict(provider, "openai" if framework == "openai_agents" else "anthropic")
    yield model
    assert not model.refusals


@pytest.fixture
def start(framework, broker, model):
    """A new agent with a new client, which is all that a restart leaves."""

    def start(name="trip", user="ana", client=None, **options):
        chat = (client or Client(broker.url)).conversation(name, user=user)
        return FRAMEWORKS[framework](chat, **{"max_tokens": 4_000} | options)

    return start


def script(model, *replies):
    replies = iter(replies)
    model.script = lambda body: next(replies)


def looking_up(*cities):
    return Say(calls=[("weather", {"city": city}) for city in cities])


def sent(model):
    return json.dumps(model.accepted[-1])


def stored(broker):
    client = Client(broker.url)
    trip = client.conversation("trip", user="ana").id
    return list(client.paginate(client.conv_get_history, conversation_id=trip))


def roles(broker):
    return [message.role for message in stored(broker)]


def said(text, role="user"):
    return [{"role": role, "content": text}]


def call(id_, name):
    return {"id": id_, "type": "function", "function": {"name": name, "arguments": "{}"}}


@pytest.mark.parametrize("streams", [False, True])
def test_a_tool_loop_is_stored_whole_and_goes_on_after_a_restart(start, model, broker, streams):
    script(model, looking_up("Porto", "Faro"), "Both are sunny.", "Take a hat.")
    assert start(streams=streams)("How is the weather?") == "Both are sunny."
    assert roles(broker) == ["user", "assistant", "tool", "tool", "assistant"]
    assert start(streams=streams)("What should I pack?") == "Take a hat."
    for part in (PROMPT, "How is the weather?", "Sunny in Faro.", "Both are sunny.", "I pack?"):
        assert sent(model).count(part) == 1, part
    assert seal_of("Private thought 1.") in sent(model) and len(roles(broker)) == 7
    assert stored(broker)[-1].content == "Take a hat."


def test_a_second_chat_remembers_the_first_and_another_user_does_not(start, model, broker):
    start()("I am allergic to peanuts. The locker code is 4711.")
    broker.settle()
    start("dinner")("What was the locker code?")
    assert "peanuts" in sent(model) and "4711" in sent(model)
    start("dinner", user="bo")("What was the locker code?")
    assert "peanuts" not in sent(model) and "4711" not in sent(model)


def test_thinking_that_memory_has_outdated_is_left_out(framework, start, model, broker):
    start()("The locker code is 4711. The gate code is 1234.")
    broker.settle()
    ask = start("dinner")
    for question in ("What was the locker code?", "And the gate's?"):
        ask(question)
    assert ("Private thought 2" in sent(model)) == (framework == "openai_agents")


def test_a_long_loop_stays_in_its_budget_and_keeps_its_task(start, model, broker):
    steps = [looking_up(f"Town {n}") for n in range(22)]
    script(model, *steps, looking_up("Everywhere"), looking_up("A very long name " * 900), "Done.")
    assert start(max_tokens=2_000)("Survey every town.") == "Done."
    beside = read(model.accepted[0] | {"messages": [], "input": []})
    assert max(map(read, model.accepted)) <= 2_000 + beside
    assert all("Survey every town." in json.dumps(body) for body in model.accepted)
    assert len(roles(broker)) == 50 and "Hour 2999" in stored(broker)[-4].content


def test_history_that_the_framework_keeps_is_stored_once_and_a_repeat_twice(start, model, broker):
    ask = start(keeps_history=True)
    for _ in range(3):
        ask("Again.")
    assert roles(broker) == ["user", "assistant"] * 3 and sent(model).count("Again.") == 3


def test_an_image_comes_back_after_a_restart(start, model):
    start()("What is this?", image=PNG)
    start()("Look again.")
    assert base64.b64encode(PNG).decode() in sent(model)


def test_it_goes_on_with_what_another_client_began(start, model, broker):
    chat = Client(broker.url).conversation("trip", user="ana")
    asking = {"role": "assistant", "tool_calls": [call("a", "weather"), call("b", "weather")]}
    chat.add(*said("Is it wet?"), asking, {"role": "tool", "tool_call_id": "a", "content": "Dry."})
    start()("And tomorrow?")
    assert "Is it wet?" in sent(model) and "Dry." in sent(model)
    assert {key for each in chat.window().context_messages for key in each} <= {
        *("role", "name", "content", "tool_calls", "tool_call_id")
    }


def test_with_the_broker_down_it_fails_or_goes_on_and_catches_up(start, model, broker):
    with socket.socket() as unused:
        unused.bind(("127.0.0.1", 0))
        client = Client(f"127.0.0.1:{unused.getsockname()[1]}", retries=0)
        with pytest.raises(Exception) as failure:
            start(client=client)("Hello.")
        assert Unreachable in (failure.type, type(failure.value.__cause__)) and not model.accepted

        script(model, looking_up("Porto"), "Sunny.", "Yes.")
        ask = start(client=client, when_down="continue")
        assert ask("How is Porto?") == "Sunny."
    client.http.base_url = broker.url
    assert ask("Still?") == "Yes."
    assert roles(broker) == ["user", "assistant", "tool", "assistant", "user", "assistant"]
    assert "How is Porto?" in sent(model)


def test_a_wrong_key_is_no_outage(start, broker):
    with pytest.raises(Exception) as failure:
        start(client=Client(broker.url, "wrong"), when_down="continue")("Hello.")
    assert Unauthenticated in (failure.type, type(failure.value.__cause__))


def test_the_example_in_the_docs_goes_on_in_a_second_process(framework, model, broker):
    blocks = re.findall(r"^```python\n(.*?)^```", PAGE.read_text(), re.S | re.M)
    [example] = [each for each in blocks if f"adapters.{framework} " in each]
    assert len(example.splitlines()) <= 10
    command = [sys.executable, "-c", example.replace("http://localhost:8080", broker.url)]
    for _ in range(2):
        assert "A scripted reply." in subprocess.check_output(command, text=True)
    assert roles(broker) == ["user", "assistant"] * 2 and "A scripted reply." in sent(model)


@pytest.mark.parametrize("framework", ["pydantic_ai"])
def test_one_agent_serves_many_users_and_a_retry_reaches_the_model(model, broker):
    client = Client(broker.url)
    memory = BrokerCapability(lambda run: client.conversation("trip", user=run.deps))
    agent = pydantic_ai.Agent(f"anthropic:{MODEL}", instructions=PROMPT, capabilities=[memory])

    @agent.output_validator
    def is_polite(text):
        if text == "No.":
            raise pydantic_ai.ModelRetry("Be polite.")
        return text

    script(model, "Hello, Ana.", "No.", "Hello, Bo.")
    agent.run_sync("I am Ana.", deps="ana")
    assert agent.run_sync("I am Bo.", deps="bo").output == "Hello, Bo."
    assert "Be polite." in sent(model) and PROMPT in sent(model) and "Ana" not in sent(model)


def test_a_session_gives_its_newest_items_pops_them_and_is_cleared(broker):
    thought = {"type": "reasoning", "id": "rs_1", "summary": [], "encrypted_content": "sealed"}
    items = [*said("One."), *said("Two."), thought, *said("Three.", role="assistant")]

    async def use(session):
        await session.add_items(items)
        assert await session.get_items(3) == items[1:] and await session.get_items(9) == items
        assert [await session.pop_item(), await session.pop_item()] == [items[3], thought]
        assert await session.get_items() == items[:2]
        await session.clear_session()
        assert (await session.get_items(), await session.pop_item()) == ([], None)

    asyncio.run(use(BrokerSession(Client(broker.url).conversation("trip", user="ana"))))
