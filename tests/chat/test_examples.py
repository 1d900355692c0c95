"""The programs in docs/guides/examples.md are run."""

import pytest

from tests.support.provider import speak
from tests.test_docs import blocks

OPENAI_CLIENT, MCP_CLIENT, AGENT_LOOP = blocks("docs/guides/examples.md", "python")


@pytest.fixture
def run(chat, capsys, monkeypatch):
    monkeypatch.setenv("OPENAI_BASE_URL", chat.provider.url)
    monkeypatch.setenv("OPENAI_API_KEY", "unused")
    monkeypatch.setenv("no_proxy", "*")

    def printed(program):
        program = program.replace("http://localhost:8080", chat.broker.url)
        exec(program.replace("gpt-6-luna", "scripted"), {})
        return capsys.readouterr().out.splitlines()

    return printed


def test_the_openai_clients_second_chat_remembers_the_first(chat, run):
    assert run(OPENAI_CLIENT) == ["Reply 1.", "Reply 2."]
    assert "Lisbon" in str(chat.sent) and len(chat.threads()) == 2


def test_the_mcp_client_finds_what_it_added(run):
    assert run(MCP_CLIENT) == ["Ana drinks tea."]


def test_the_agent_loop_calls_its_tool_and_stores_every_turn(chat, run):
    def answer(body):
        last = body["messages"][-1]
        if last["role"] == "tool":
            return speak(body, f"It is {last['content']}.")
        return speak(body, calls=[("clock", {})])

    chat.script(answer)
    assert run(AGENT_LOOP) == ["It is 12:00."]
    [thread] = chat.threads()
    assert chat.stored(thread["id"]) == ["What time is it?", None, "12:00", "It is 12:00."]
