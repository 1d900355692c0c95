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
    assert "No, that needs Decimal." in heard(agent, session, prompt)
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
        "GITHUB_TOKEN=swordfish SSHPASS=swordfish REDISCLI_AUTH=swordfish make",
        "git clone https://swordfish12345678901234@git.test/a",
        "curl -H 'X-Api-Key: swordfish' -H 'Cookie: a=swordfish' -H 'Authorization: swordfish'",
        "serve --db_password swordfish --adminPassword swordfish --requirepass swordfish",
        "aws configure set aws_secret_access_key swordfish",
        "twine upload -u ci -p swordfish",
        "mysql.exe -e 'select 1; select 2' -pswordfish",
        "ALTER USER a WITH PASSWORD 'swordfish'; CREATE USER b IDENTIFIED BY 'swordfish'",
        "docker login --password-stdin <<< swordfish",
        "run(['docker', 'login', '--password', 'swordfish'])",
        '<private why="health">swordfish</private>',
        [{"type": "text", "text": "<private>a"}, {"type": "text", "text": "swordfish</private>"}],
        ["curl", "-u", "ci:a swordfish"],
        {"Authorization": "Basic swordfish", "X-Api-Key": "swordfish", "DB_PASS": "swordfish"},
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
    for each in ("psql -U a -p 5432", "MAX_TOKEN=500 x", "curl -H 'Authorization: Bearer $T'"):
        assert masked(each) == each
    assert masked({"key": "Enter"}) == {"key": "Enter"}


@pytest.mark.parametrize(
    ("one", "other", "is_same"),
    [
        ("ssh://git@ssh.git.test:443/a/b.git", "https://u:p@ss@git.test/a/b/", True),
        ("git@ssh.dev.azure.com:v3/o/p/r", "https://o@dev.azure.com/o/p/_git/r", True),
        ("https://one.test/@team/b", "https://two.test/@team/b", False),
    ],
)
def test_a_remote_is_known_in_any_of_its_forms(tmp_path, one, other, is_same):
    marks = set()
    for name, url in [("a", one), ("b", other)]:
        git("init", tmp_path / name)
        git("-C", tmp_path / name, "remote", "add", "origin", url)
        marks.add(claim_of(str(tmp_path / name))["marks"][0])
    assert (len(marks) == 1) == is_same


@both
def test_memory_tools_are_known_under_any_name_and_brokered_work_is_kept(agent, broker):
    session = agent.session("s1").user("Look.")
    calls = [
        ("notes", "knowledge_search", "zanzibar"),
        ("context_broker", "broker_call", "Ticket 7"),
        ("wiki", "search", "A page"),
    ]
    for server, name, result in calls:
        if agent.tool == "codex":
            call = {"namespace": f"mcp__{server}", "name": name, "arguments": "{}"}
            session.item(type="function_call", call_id=name, **call)
        else:
            session.block(name, type="tool_use", id=name, name=f"mcp__{server}__{name}", input={})
        session.result(name, result)
    session.step("c1", "TZ=UTC context-broker search x", "zanzibar")
    agent.fire("Stop", session.step("c2", "curl -d {} $URL/v1/tools/knowledge_list", "zanzibar"))
    results = ("[excluded]", "Ticket 7", "A page", "[excluded]", "[excluded]")
    has(broker, "Look.", *(each for result in results for each in ("assistant", result)))


def heard(agent, session, prompt):
    said = agent.fire("UserPromptSubmit", session, prompt=prompt)
    said = said or eventually(lambda: agent.fire("PostToolUse", session))
    return said["hookSpecificOutput"]["additionalContext"]


def test_what_a_compaction_dropped_is_told_again(agent, broker):
    agent.fire("Stop", agent.session("s1").user("The totals in ledger.py need Decimal."))
    has(broker, "The totals in ledger.py need Decimal.")
    assert "Decimal" in agent.told("SessionStart", session := agent.session("s2"))
    assert agent.fire("UserPromptSubmit", session, prompt="Extend ledger.py.") is None
    assert "Decimal" not in agent.told("SessionStart", session.user("Hello."), source="compact")
    assert "Decimal" in heard(agent, session, "Extend ledger.py.")


def test_text_that_is_too_long_for_one_hook_comes_with_the_next(agent):
    owed, session = agent.own / "context-broker/owed", agent.session("s1")
    (owed / "s1").write_text(json.dumps({"text": "é" * 3_000}))
    (owed / "s1.chosen").write_text(json.dumps({"text": "b" * 4_000}))
    said = [agent.fire("PostToolUse", session) for _ in range(3)]
    texts = [each and each["hookSpecificOutput"]["additionalContext"] for each in said]
    assert texts == ["é" * 3_000, "b" * 4_000, None]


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
