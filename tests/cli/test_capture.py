"""Which project a session is in, what a prompt is told, and what capture must not store."""

import json
import shutil
import subprocess

import pytest

from benchmarks.serving import COMMAND
from context_broker.transfer.sessions.masking import masked
from context_broker.transfer.sessions.repository import claim_of
from tests.cli.test_hooks import agent, both, has, stored, tool  # noqa: F401
from tests.support.broker import eventually
from tests.support.sessions import CodexFile

# ruff: noqa: F811


def git(*arguments):
    subprocess.run(["git", *map(str, arguments)], check=True, capture_output=True)


def test_a_project_is_a_repository_wherever_it_is(broker, tmp_path):
    def project(folder, user="ana"):
        claim = claim_of(str(tmp_path / folder)) | {"user_id": user}
        return broker.call("project_claim", **claim)["project"]

    (tmp_path / "vet/api").mkdir(parents=True)
    assert project("vet/api") == "api"
    for folder in ("vet/api", "florist/api", "copy"):
        git("init", tmp_path / folder)
    assert project("vet/api") == "api" != (florist := project("florist/api"))
    git("clone", tmp_path / "florist/api", tmp_path / "near")
    (tmp_path / "vet/api").rename(tmp_path / "vet/server")
    assert (project("vet/server"), project("near")) == ("api", florist)
    git("-C", tmp_path / "vet/server", "remote", "add", "origin", "https://a:pw@git.test/vet/api")
    git("-C", tmp_path / "copy", "remote", "add", "origin", "git@git.test:vet/api.git")
    assert project("vet/server") == project("copy") == project("copy", "bo") == "api"
    old = [{"role": "user", "content": "Hi.", "idempotency_key": "1"}]
    broker.call(
        "import_messages", conversation_id="1" * 32, user_id="ana", project=".bare", messages=old
    )
    for name, wanted in [("one", ".bare"), ("two", "two")]:
        git("init", "--bare", tmp_path / name / ".bare")
        (tmp_path / name / ".git").write_text("gitdir: ./.bare\n")
        (tmp_path / name / "main").mkdir()
        (tmp_path / name / "main/.git").write_text("gitdir: ../.bare/worktrees/main\n")
        assert project(f"{name}/main") == project(name) == wanted
    shutil.rmtree(tmp_path / "copy")
    git("init", tmp_path / "copy")
    assert project("copy") == "copy"
    broker.call("user_erase", user_id="ana")
    assert broker.sql("SELECT DISTINCT user_id FROM project_claims") == [("bo",)]


def test_the_first_repository_keeps_an_old_name_and_its_mcp_server_follows(agent, broker, tmp_path):
    agent.fire("Stop", agent.session("old", "/gone/shop").user("Fix the till."))
    has(broker, "Fix the till.")
    assert "Fix the till." in agent.told("SessionStart", agent.session("s1"))
    git("init", other := tmp_path / "other/shop")
    agent.fire("Stop", agent.session("s2", other).user("Paint the door."))
    [(project,)] = eventually(
        lambda: broker.sql("SELECT project FROM conversations WHERE title LIKE 'Paint%%'")
    )
    call = {"name": "knowledge_add", "arguments": {"content": "Doors are green."}}
    subprocess.run(
        [COMMAND, "mcp", "--connection", agent.own / "context-broker/connection.json"],
        input=json.dumps({"jsonrpc": "2.0", "id": 1, "method": "tools/call", "params": call}),
        text=True,
        cwd=other,
        env={"HOME": str(agent.home)},
        check=True,
    )
    assert project != "shop" and broker.sql("SELECT project FROM facts") == [(project,)]


def test_a_prompt_is_told_of_the_session_that_bears_on_it_once(agent, broker):
    first = (
        agent.session("s1").user("Fix ledger.py.").answer("Done.").user("No, that needs Decimal.")
    )
    agent.fire("Stop", first)
    agent.fire("Stop", agent.session("s2").own_context().own_context().user("Which branch?"))
    eventually(lambda: len(stored(broker)) == 4)
    session = agent.session("s3")
    assert "Decimal" not in agent.told("SessionStart", session)
    prompt = "Add refunds to ledger.py, zanzibar."
    assert agent.fire("UserPromptSubmit", session, prompt="Write a haiku on autumn rain.") is None
    said = agent.fire("UserPromptSubmit", session, prompt=prompt)
    said = said or eventually(lambda: agent.fire("PostToolUse", session))
    assert "No, that needs Decimal." in said["hookSpecificOutput"]["additionalContext"]
    assert agent.fire("UserPromptSubmit", session, prompt=prompt) is None
    files = (agent.own / "context-broker").glob("*/*")
    assert not [each for each in files if "zanzibar" in each.read_text()]


@pytest.mark.parametrize(
    "given",
    [
        "docker login -u ci --password swordfish registry.test",
        "docker login -u ci -p swordfish",
        "mysql -u root -pswordfish shop",
        "mysqldump -p'a swordfish' shop",
        "curl -su ci:swordfish https://ci.test",
        'curl --user "ci:a swordfish" https://ci.test',
        "curl -H 'Authorization: Basic swordfish' https://ci.test",
        "deploy --api-token swordfish",
        "echo swordfish | docker login --password-stdin",
        "sshpass -p swordfish ssh host",
        "A <private>b <private>c</private> swordfish</private> d <PRIVATE>swordfish",
        ["vault", "--token", "swordfish"],
        {"password": "swordfish"},
        json.dumps({"cmd": 'tool --password "a swordfish"'}),
    ],
)
def test_a_secret_is_masked(given):
    assert "swordfish" not in str(masked(given)) and masked(masked(given)) == masked(given)


def test_an_ordinary_command_is_not_masked():
    for each in ("mkdir -p a/b", "docker run -u 1:1 -p 80:80 x", "mysql -p shop", "x --token $T"):
        assert masked(each) == each


@both
def test_secrets_and_the_brokers_own_results_are_not_stored(agent, broker):
    session = agent.session("s1").user("Deploy. <private>zanzibar</private>")
    session.step("c1", "mysql -pzanzibar", "ok").step("c2", "context-broker search x", "zanzibar")
    agent.fire("Stop", session)
    has(broker, "Deploy. [private]", "assistant", "ok", "assistant", "[excluded]")
    assert "zanzibar" not in str(broker.dump())


@both
def test_a_fork_stores_only_its_own_and_is_not_briefed(agent, broker):
    parent = agent.session("s1").user("Fix till.py.").step("c1", "ls", "a").answer("Fixed.")
    agent.fire("Stop", parent)
    has(broker, *(before := ["Fix till.py.", "assistant", "a", "Fixed."]))
    fork, copy = agent.session("s2"), parent.path.read_text()
    if agent.tool == "codex":
        fork.path.unlink()
        fork = CodexFile(fork.path, "s2", fork.folder, forked_from_id="s1")
        copy = copy.replace("2025-06-14", "2025-07-01")
    else:
        copy = copy.replace('"sessionId": "s1"', '"sessionId": "s2"')
    fork.path.write_text(fork.path.read_text() + copy)
    source = "startup" if agent.tool == "codex" else "fork"
    assert agent.fire("SessionStart", fork, source=source) is None
    assert agent.fire("UserPromptSubmit", fork, prompt="Fix till.py.") is None
    agent.fire("Stop", fork.user("Fix till.py."))
    eventually(lambda: sorted(stored(broker)) == sorted([*before, "Fix till.py."]))


@both
def test_a_last_reply_that_the_file_lacks_is_stored_once(agent, broker):
    agent.fire("Stop", session := agent.session("s1").user("Hello."), last_assistant_message="Hi.")
    has(broker, "Hello.", "Hi.")
    agent.fire(
        "Stop", session.answer("Hi.").user("Go.").answer("Gone."), last_assistant_message="Gone."
    )
    agent.fire("Stop", session.user("Bye."))
    eventually(lambda: sorted(stored(broker)) == ["Bye.", "Go.", "Gone.", "Hello.", "Hi."])
