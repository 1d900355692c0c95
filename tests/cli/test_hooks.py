import json
import shlex
import socket
import subprocess
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing

import psycopg
import pytest
from typer.testing import CliRunner

from context_broker.cli.main import app
from context_broker.cli.presence import Presence
from context_broker.core import limits
from tests.support.broker import eventually
from tests.support.coding_agents import TOOLS, CodingAgent

both = pytest.mark.parametrize("tool", TOOLS)


@pytest.fixture
def tool():
    return "claude-code"


@pytest.fixture
def agent(tool, tmp_path, broker):
    agent = CodingAgent(tool, tmp_path)
    agent.connect("--url", broker.url)
    return agent


def stored(broker):
    rows = broker.sql("SELECT role, content FROM messages WHERE NOT discarded ORDER BY created_at")
    return [content or role for role, content in rows]


def has(broker, *texts):
    """A hook that is kept waiting lets its agent go on, and finishes by itself."""
    return eventually(lambda: stored(broker) == list(texts))


@both
def test_a_session_is_stored_as_it_goes_and_as_import_would_store_it(agent, broker):
    session = agent.session("s1").own_context()
    assert agent.fire("SessionStart", session) is None
    agent.fire("PostToolUse", session.user("Fix the till.").call("c1", "pytest"))
    has(broker, "Fix the till.")
    agent.fire("PostToolUse", session.result("c1", "1 failed").call("c2", "edit"))
    has(broker, "Fix the till.", "assistant", "1 failed")
    agent.fire("Stop", session.result("c2", "edited").answer("Fixed."))
    has(broker, "Fix the till.", "assistant", "1 failed", "assistant", "edited", "Fixed.")

    [found] = broker.call("conv_search")["conversations"]
    assert (found["user_id"], found["project"], found["flow_id"]) == ("ana", "shop", agent.tool)
    assert "sealed-c1" in str(broker.dump()["messages"])
    again = ["import", str(agent.sessions), "--user", "ana", "--url", broker.url, "--json"]
    report = json.loads(CliRunner().invoke(app, again).stdout)
    assert (report["added"], report["already_there"]["messages"], agent.log) == ({}, 6, "")


@both
def test_a_new_session_is_briefed_on_its_own_project_alone(agent, broker, tmp_path):
    last = (
        agent.session("s1").user("Fix the till.").step("c1", "pytest till.py", "Exit code 2\nError")
    )
    agent.fire("Stop", last.answer("The rounding is still wrong."))
    agent.fire("Stop", agent.session("s2", tmp_path / "blog").user("Write a post."))
    eventually(lambda: len(stored(broker)) == 5)
    briefing = agent.told("SessionStart", agent.session("s3"))
    for part in ("Fix the till.", "pytest till.py", "FAILED", "The rounding is still wrong."):
        assert part in briefing
    assert "post" not in briefing
    assert agent.fire("UserPromptSubmit", agent.session("s3")) is None
    assert agent.fire("SessionStart", agent.session("s4"), source="resume") is None


@both
def test_after_a_compaction_the_task_and_the_steps_come_back(agent):
    session = agent.session("s1").user("Port the till to Rust, and never touch prices.csv.")
    for n in range(60):
        session.step(f"c{n}", f"cargo test part_{n}", f"{n} passed")
    session.user("Use the 2024 edition.")
    briefing = agent.told("SessionStart", session, source="compact")
    assert "2024 edition" in briefing
    assert "never touch prices.csv" in briefing and "cargo test part_59" in briefing


def test_what_was_said_while_the_broker_was_down_arrives_later(broker, tmp_path):
    agent = CodingAgent("codex", tmp_path)
    agent.connect("--data-dir", tmp_path / "data")
    first, second = agent.session("s1"), agent.session("s2")
    assert agent.fire("SessionEnd", first.user("Fix the till.").answer("Fixed.")) is None
    assert agent.fire("SessionStart", second) is None
    assert eventually(lambda: "No broker" in agent.log) and not stored(broker)
    with closing(Presence(tmp_path / "data")) as presence:
        presence.announce(broker.url, on_demand=False)
        assert "Fix the till." in agent.told("UserPromptSubmit", second)
    assert stored(broker) == ["Fix the till.", "Fixed."]


def test_a_briefing_that_is_late_comes_with_the_next_prompt(agent, broker):
    agent.fire("Stop", agent.session("s1").user("Fix the till."))
    has(broker, "Fix the till.")
    with psycopg.connect(broker.database_url) as holder:
        holder.execute("LOCK guidance")
        assert agent.fire("SessionStart", session := agent.session("s2")) is None
    assert "Fix the till." in agent.told("UserPromptSubmit", session)


def test_a_broker_that_never_answers_holds_no_hook_up(agent):
    with socket.create_server(("127.0.0.1", 0)) as silent:
        file = agent.own / "context-broker/connection.json"
        url = f"http://127.0.0.1:{silent.getsockname()[1]}"
        file.write_text(json.dumps(json.loads(file.read_text()) | {"url": url}))
        assert agent.fire("Stop", agent.session("s1").user("Hello.")) is None
        with silent.accept()[0] as call:
            assert call.recv(100).startswith(b"POST") and agent.log == ""
    assert eventually(lambda: "No broker answered" in agent.log)


@pytest.mark.parametrize("text", ["", "[]", "{", '{"hook_event_name": "Stop", "session_id": 3}'])
def test_input_that_it_cannot_read_is_no_failure(tmp_path, text):
    (agent := CodingAgent("claude-code", tmp_path)).connect()
    result = agent.run_hook("Stop", text)
    assert (result.returncode, result.stdout, result.stderr) == (0, "", "")
    assert "Error" in agent.log


def test_a_hook_whose_package_is_gone_does_not_stop_the_agent(tmp_path):
    (agent := CodingAgent("claude-code", tmp_path)).connect()
    agent.hooks_file.write_text(agent.hooks_file.read_text().replace("/layers/", "/gone/"))
    assert agent.run_hook("Stop", "{}").returncode == 0
    agent.connect()
    assert "/gone/" not in agent.hooks_file.read_text()


def test_a_half_written_line_waits_and_a_broken_one_is_passed_over(agent, broker):
    session = agent.session("s1").user("One.")
    session.path.write_bytes(session.path.read_bytes() + b"not JSON\n\n[]\n")
    whole = session.user("Twö.").path.read_bytes()
    session.path.write_bytes(whole[:-20])
    agent.fire("Stop", session)
    has(broker, "One.")
    session.path.write_bytes(whole)
    agent.fire("Stop", session)
    has(broker, "One.", "Twö.")
    session.path.write_bytes(b"")
    agent.fire("Stop", session.user("Three, " * 200))
    has(broker, "One.", "Twö.", ("Three, " * 200))


def test_a_reply_written_after_the_last_hook_is_stored_by_the_next_session(agent, broker):
    agent.fire("Stop", session := agent.session("s1").user("Hello."))
    has(broker, "Hello.")
    session.answer("Late.")
    agent.fire("UserPromptSubmit", agent.session("s2"))
    has(broker, "Hello.", "Late.")


def test_hooks_that_run_together_store_a_long_backlog_once_and_in_order(agent, broker):
    session, texts = agent.session("s1"), [f"Request {n}." for n in range(700)]
    for text in texts:
        session.user(text)
    with ThreadPoolExecutor() as pool:
        list(pool.map(lambda _: agent.fire("PostToolUse", session), range(4)))
    has(broker, *texts)
    assert broker.sql("SELECT content FROM messages ORDER BY sequence_number")[-1][0] == texts[-1]


def test_an_attachment_too_large_to_send_costs_only_itself(agent, broker):
    source = {"type": "base64", "media_type": "image/png", "data": "A" * limits.BODY_BYTES}
    said = [{"type": "text", "text": "See this."}, {"type": "image", "source": source}]
    agent.fire("Stop", agent.session("s1").user(said).answer("I see."))
    eventually(lambda: stored(broker)[-1:] == ["I see."])
    assert "See this." in str(broker.dump()["messages"])


@both
def test_what_is_excluded_never_reaches_the_broker(agent, broker, tmp_path):
    agent.connect("--exclude", "payroll", "--exclude", ".env")
    secret = agent.session("s1", tmp_path / "payroll").user("Raise Bo's pay.")
    assert agent.fire("SessionStart", secret) is None
    agent.fire("Stop", secret)
    agent.fire("Stop", agent.session("s2").user("Look.").step("c1", "cat .env", "PIN=4711"))
    has(broker, "Look.", "assistant", "[excluded]")
    assert not [word for word in ("payroll", "Raise", "PIN=") if word in str(broker.dump())]


def test_a_session_that_was_erased_does_not_come_back(agent, broker):
    agent.fire("Stop", session := agent.session("s1").user("Private."))
    has(broker, "Private.")
    [(id_,)] = broker.sql("SELECT id::text FROM conversations")
    broker.call("conv_delete", conversation_id=id_)
    agent.fire("Stop", session.user("More of it."))
    eventually(lambda: "is_erased" in (agent.own / "context-broker/read/s1").read_text())
    assert "More of it" not in (agent.own / "context-broker/read/s1").read_text()
    agent.fire("Stop", agent.session("s2").user("New."))
    has(broker, "New.")


def test_text_that_an_earlier_release_kept_in_its_files_is_removed(agent, broker):
    (old := agent.own / "context-broker/read/old").write_text('{"place": 8, "ending": "Private."}')
    agent.fire("Stop", agent.session("s1").user("New."))
    eventually(lambda: "checksum" in old.read_text())
    assert "Private" not in old.read_text()


def test_erasing_one_message_does_not_end_the_capture(agent, broker):
    agent.fire("Stop", session := agent.session("s1").user("Private.").answer("Noted."))
    has(broker, "Private.", "Noted.")
    [(id_, first)] = broker.sql(
        "SELECT conversation_id::text, id::text FROM messages WHERE role = 'user'"
    )
    broker.call("conv_delete", conversation_id=id_, message_ids=[first])
    agent.fire("Stop", session.user("Go on."))
    has(broker, "Noted.", "Go on.")


def test_a_keys_user_comes_before_the_login_name_and_a_revoked_key_is_reported(agent, broker):
    made = broker.call("key_create", tenant="default", role="agent", user_id="bo")
    agent.connect("--url", broker.url.replace("127.0.0.1", "localhost"), "--key", made["key"])
    agent.fire("Stop", agent.session("s1").user("Hello."))
    has(broker, "Hello.")
    assert broker.sql("SELECT user_id FROM conversations") == [("bo",)]
    broker.call("key_revoke", key_id=made["id"])
    assert "refused" in agent.told("SessionStart", agent.session("s2"))


def test_a_step_loads_nothing_that_is_slow_to_import(agent, broker):
    agent.fire("Stop", session := agent.session("s1").user("One."))
    has(broker, "One.")
    hook = json.loads(agent.hooks_file.read_text())["hooks"]["Stop"][0]["hooks"][0]
    python, *arguments = shlex.split(hook["command"])[:-2]
    event = {"hook_event_name": "Stop", "session_id": "s1"}
    event["transcript_path"] = str(session.user("Two.").path)
    lines = subprocess.run(
        [python, "-X", "importtime", *arguments],
        input=json.dumps(event),
        capture_output=True,
        text=True,
    ).stderr.splitlines()
    loaded = {line.rpartition("|")[2].strip() for line in lines}
    assert "json" in loaded and not loaded & {"site", "typing", "pathlib", "socket", "uuid"}
    has(broker, "One.", "Two.")
