"""The real Codex, connected as a user would connect it, against a scripted model."""

import json
import subprocess

import pytest

from benchmarks.serving import COMMAND
from context_broker.cli import presence
from tests.support.broker import eventually
from tests.support.codex import Codex
from tests.support.provider import Stream

TASK = "Find out why the till rounds down."
# A scripted session would be over before its MCP server had started, so Codex is to wait for it.
SETTINGS = "model_auto_compact_token_limit = 50000\nmcp_optional_startup_grace_ms = 60000"


def running(id_, command):
    thought = {"type": "reasoning", "id": f"rs_{id_}", "summary": [], "encrypted_content": "sealed"}
    call = {"type": "function_call", "call_id": id_, "name": "exec_command"}
    return [thought, call | {"arguments": json.dumps({"cmd": command})}]


def saying(text):
    said = [{"type": "output_text", "text": text}]
    return [{"type": "message", "role": "assistant", "content": said}]


def script(provider, *replies, tokens=()):
    """`tokens` is what the first replies say that they used."""
    replies, tokens = iter(replies), iter(tokens)

    def reply(body):
        used = next(tokens, 10)
        usage = {"input_tokens": used, "output_tokens": 0, "total_tokens": used}
        items = [{"type": "response.output_item.done", "item": item} for item in next(replies)]
        ending = {"type": "response.completed", "response": {"id": "resp_1", "usage": usage}}
        return Stream([*items, ending])

    provider.routes["/responses"] = reply


def connect(codex, *arguments):
    command = [COMMAND, "connect", "codex", *arguments]
    subprocess.run(command, env=codex.environment | {"LOGNAME": "ana"}, check=True)


def last_told(provider):
    items = provider.bodies("/responses")[-1]["input"]
    return "\n".join(str(item["content"]) for item in items if item.get("role") == "developer")


@pytest.fixture
def codex(provider, tmp_path):
    return Codex(tmp_path, provider.url, SETTINGS)


def test_one_session_is_captured_and_the_next_is_briefed_on_it(codex, provider, broker):
    connect(codex, "--url", broker.url)
    codex.trust_hooks()
    script(
        provider, running("c1", "echo floor in till.py"), saying("It uses floor."), saying("Hi.")
    )
    codex.run(TASK)
    assert "knowledge_add" in str(provider.bodies("/responses")[0]["tools"])
    [found] = eventually(
        lambda: [c for c in broker.call("conv_search")["conversations"] if c["total_messages"] == 4]
    )
    assert (found["title"], found["user_id"], found["project"]) == (TASK, "ana", "repository")
    asked, _, result, answer = (each["content"] for each in broker.history(found["id"]))
    assert (asked, answer) == (TASK, "It uses floor.") and "floor in till.py" in result

    codex.run("Where were we?")
    for part in (TASK, "echo floor in till.py", "It uses floor."):
        assert part in last_told(provider)
    eventually(lambda: broker.sql("SELECT count(*) FROM messages") == [(6,)])

    connect(codex, "--remove")
    script(provider, saying("No idea."))
    codex.run("Where were we?")
    assert TASK not in last_told(provider)
    assert broker.sql("SELECT count(*) FROM messages") == [(6,)]


def test_a_correction_reaches_the_later_session_that_it_bears_on(codex, provider, broker):
    correction = "No, never use floats in invoice_totals.py. Money is always Decimal."
    connect(codex, "--url", broker.url)
    codex.trust_hooks()
    script(provider, *map(saying, ["I used round().", "Now it is Decimal.", "main", "Done."]))
    codex.run("The sums in invoice_totals.py are a cent off.")
    codex.run("resume", "--last", correction)
    codex.run("Which git branch is checked out?")
    eventually(lambda: broker.sql("SELECT count(*) FROM messages") == [(6,)])
    codex.run("Add a discount line to invoice_totals.py.")
    assert last_told(provider).count(correction) == 1
    assert "may bear on this" in last_told(provider)


def test_a_fork_and_the_brokers_own_tools_add_no_copies(codex, provider, broker):
    connect(codex, "--url", broker.url)
    codex.trust_hooks()
    with codex.settings_file.open("a") as file:
        file.write('[mcp_servers.context-broker.tools.knowledge_add]\napproval_mode = "approve"\n')
    adding = {"type": "function_call", "call_id": "c1", "name": "knowledge_add"}
    adding |= {"namespace": "mcp__context_broker", "arguments": '{"content": "Tills use zloty."}'}
    script(provider, [adding], saying("Noted."), saying("Forked."))
    thread = codex.run(TASK)[0]["thread_id"]
    assert broker.sql("SELECT project FROM facts") == [("repository",)]
    codex.run("fork", thread, "Try another way.")
    eventually(lambda: broker.search("Forked"))
    assert broker.sql("SELECT count(*) FROM messages") == [(6,)]
    assert "zloty" not in str(broker.dump()["messages"]) and TASK not in last_told(provider)


def test_the_steps_come_back_after_codex_compacts(codex, provider, broker):
    connect(codex, "--url", broker.url)
    codex.trust_hooks()
    replies = running("c1", "echo floor in till.py"), saying("A poor summary."), saying("Done.")
    script(provider, *replies, tokens=[60_000])
    codex.run(TASK)
    assert "A poor summary." in str(provider.bodies("/responses")[-1]["input"])
    assert TASK in last_told(provider) and "echo floor in till.py" in last_told(provider)
    eventually(lambda: broker.search("Done"))
    assert not broker.search("poor summary")


def test_with_nothing_running_codex_starts_the_broker_that_remembers(codex, provider, tmp_path):
    (data_dir := tmp_path / "data").mkdir()
    (data_dir / "config.yml").write_text("embeddings: {provider: none}\n")
    connect(codex, "--data-dir", data_dir)
    codex.trust_hooks()
    script(provider, saying("It uses floor."), running("c1", "true"), saying("Hi."))
    for prompt in (TASK, "Where were we?"):
        codex.run(prompt)
        eventually(lambda: not presence.look(data_dir).is_alive, 60)
    assert TASK in last_told(provider)
