"""Importing the session files of Claude Code and Codex."""

import json

import pytest

from context_broker.core import limits
from context_broker.transfer.sessions.places import Exclusions, as_pattern
from context_broker.transfer.sessions.repository import name_of
from tests.support.sessions import FILES, ClaudeCodeFile, CodexFile

EACH_TOOL = pytest.mark.parametrize("kind", FILES, ids=lambda kind: kind.tool)


def stored(broker):
    conversations = broker.call("conv_search", limit=100)["conversations"]
    return {each["title"]: (each, broker.history(each["id"])) for each in conversations}


def said(history):
    return [each["content"] for each in history]


@EACH_TOOL
def test_a_session_is_stored_whole_however_it_was_saved(broker, command, bring, tmp_path, kind):
    file = kind(tmp_path / "session.jsonl").own_context().user("Rename the helper.")
    file.step("c1", "grep -r helper", "shop.py:3").own_context().answer("Renamed.")
    report = command("import", file.path, "--user", "ana")
    assert report["added"] == {"conversations": 1, "messages": 4}
    assert report["skipped"] == {"messages that the tool wrote itself": 6}

    conversation, (asked, call, result, answer) = stored(broker)["Rename the helper."]
    assert (conversation["project"], conversation["flow_id"]) == ("shop", kind.tool)
    assert conversation["created_at"] == asked["created_at"] < answer["created_at"] < "2025-06-15"
    assert "sealed-c1" in str(call["original"]) and "grep" in str(call["tool_calls"])
    assert (result["tool_call_id"], said([result, answer])) == ("c1", ["shop.py:3", "Renamed."])

    text = file.user("Thanks.").path.read_text()
    assert bring(text, "--user", "ana")["added"] == {"messages": 1}
    pretty = json.dumps(list(map(json.loads, text.splitlines())), indent=2)
    for variant in (text.replace("\n", "\r\n\r\n").encode("utf-16"), pretty.encode("utf-8-sig")):
        again = bring(variant, "--user", "ana")
        assert (again["status"], again["added"], again["already_there"]["messages"]) == (0, {}, 5)


def test_a_tools_folder_gives_each_session_and_nothing_else(broker, command, tmp_path):
    home = tmp_path / "home"
    ClaudeCodeFile(home / "projects/-shop/one.jsonl").user("One.")
    side = ClaudeCodeFile(home / "projects/-shop/one/subagents/agent-1.jsonl")
    side.user("A subagent's task.", isSidechain=True)
    CodexFile(home / "sessions/2025/06/14/rollout-1.jsonl").user("Two.")
    CodexFile(home / "sessions/rollout-2.jsonl", "s2", source={"subagent": {}}).user("A task.")
    for name in ("settings.json", "history.jsonl", "projects/-shop/sessions-index.json"):
        (home / name).write_text('{"other": 1}')
    (home / "projects/-shop/empty.jsonl").touch()
    for folder in (home / "projects/-shop", home / "sessions", home):
        assert command("import", folder)["failures"] == []
    assert stored(broker).keys() == {"One.", "Two."}

    (home / "sessions/rollout-0.jsonl.zst").write_bytes(b"\x28\xb5\x2f\xfd")
    report = command("import", home)
    assert "zstd" in report["failures"][0] and report["already_there"]["messages"] == 2


def test_claude_codes_parallel_calls_commands_and_interjections(broker, command, tmp_path):
    file = ClaudeCodeFile(tmp_path / "s.jsonl")
    file.user(
        "<command-message>fix</command-message>\n<command-name>/fix</command-name>\n"
        "<command-args>a < b</command-args>"
    )
    for id_ in "ab":
        file.block("m", type="tool_use", id=id_, name="Read", input={})
    file.result("a", "A").block("m", type="tool_use", id="c", name="Read", input={})
    file.result("c", "C").result("b", "B")
    queued = {"type": "queued_command", "prompt": "Keep the tests."}
    file.write(type="attachment", attachment=queued)
    file.write(type="attachment", attachment=queued | {"origin": {"kind": "peer"}})
    file.user("<system-reminder>Today is Friday.</system-reminder>\nUse <b>bold</b>.")
    file.user("[Request interrupted by user]").write(type="user", message=None)
    report = command("import", file.path)
    [(_, history)] = stored(broker).values()
    assert said(history) == ["/fix a < b", None, *"ACB", "Keep the tests.", "Use <b>bold</b>."]
    assert len(history[1]["tool_calls"]) == 3 and "line 13" in report["failures"][0]


def test_a_codex_fork_is_its_own_and_joined_files_stay_apart(broker, bring, tmp_path):
    parent = CodexFile(tmp_path / "a", "parent").user("Begin.")
    fork = CodexFile(tmp_path / "b", "fork", forked_from_id="parent")
    fork.write(type="session_meta", payload={"id": "parent"}).user("Go another way.")
    bring(parent.path.read_text() + fork.path.read_text())
    assert stored(broker).keys() == {"Begin.", "Go another way."}


def test_an_attachment_over_the_limit_costs_only_itself(broker, command, tmp_path, monkeypatch):
    monkeypatch.setattr(limits, "MESSAGE_BYTES", 5_000)
    image = {"type": "base64", "media_type": "image/png", "data": "A" * 8_000}
    blocks = [{"type": "image", "source": image}, {"type": "text", "text": "Name this bird."}]
    report = command("import", ClaudeCodeFile(tmp_path / "s.jsonl").user(blocks).path)
    assert report["skipped"] == {"attachments over the size limit": 1}
    assert broker.search("bird")


@EACH_TOOL
def test_excluded_projects_and_files_are_left_out(broker, command, tmp_path, kind):
    kind(tmp_path / "all/a.jsonl", "a", "/home/ana/diary/2025").user("Dear zanzibar.")
    file = kind(tmp_path / "all/b.jsonl", "b").user("Look around.")
    file.step("c1", "cat ./.env | grep zanzibar", "KEY=zanzibar").step("c2", "ls", "shop.py")
    report = command("import", tmp_path / "all", "--exclude", "diary", "--exclude", ".env")
    [(_, history)] = stored(broker).values()
    assert said(history) == ["Look around.", None, "[excluded]", None, "shop.py"]
    assert report["status"] == 0 and "zanzibar" not in str(broker.dump())


@pytest.mark.parametrize(
    ("pattern", "arguments", "is_named"),
    [
        ("*.pem", {"file_path": "/srv/keys/site.PEM"}, True),
        ("secrets/**", '{"cmd": ["cat", "../shop/secrets/a.txt"]}', True),
        ("~/My Papers", 'wc "$HOME/My Papers/will.txt"', True),
        ("~/My Papers", "*** Update File: ../My Papers/will.txt\n+x", True),
        ("~/private", "ls ~/private-parts ~/shop/private", False),
        (".env", "python -m venv .environment", False),
    ],
)
def test_a_call_names_an_excluded_path_however_it_spells_it(
    monkeypatch, pattern, arguments, is_named
):
    monkeypatch.setenv("HOME", "/home/ana")
    assert Exclusions([as_pattern(pattern)]).named_in(arguments, "/home/ana/shop") == is_named


def test_a_project_is_named_for_its_repository_from_any_folder_or_worktree(tmp_path):
    (tmp_path / "shop/.git").mkdir(parents=True)
    (tmp_path / "fix").mkdir()
    (tmp_path / "fix/.git").write_text(f"gitdir: {tmp_path}/shop/.git/worktrees/fix\n")
    folders = [tmp_path / "shop/src/api", tmp_path / "fix/src", "C:\\Users\\ana\\shop\\"]
    assert {name_of(str(folder)) for folder in folders} == {"shop"}
