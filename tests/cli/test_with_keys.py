"""Once a key has been made, what runs on the broker's machine goes on as it did."""

import json
from contextlib import closing

import pytest
from typer.testing import CliRunner

from context_broker.cli.hooks.connection import without_a_key
from context_broker.cli.main import app
from context_broker.cli.presence import Presence
from tests.cli.test_hooks import has
from tests.cli.test_mcp import data_dir, over_stdio, replies_to, request  # noqa: F401
from tests.support.coding_agents import CodingAgent


@pytest.fixture
def closed(broker, tmp_path):
    """The broker, as `serve` would announce it, with a key made."""
    broker.configure(http={"keyless": "auto"})
    broker.call("key_create")
    with closing(Presence(tmp_path)) as presence:
        presence.announce(broker.url, on_demand=False)
        yield broker


def command(folder, *arguments):
    return CliRunner().invoke(app, arguments, env={"CONTEXT_BROKER_DATA_DIR": str(folder)})


def tools_of(*flags):
    [reply] = replies_to([request(1, "tools/list")], *map(str, flags))
    return {tool["name"] for tool in reply["result"]["tools"]}


def test_commands_are_still_the_operators(closed, tmp_path):
    options = ["--tenant", "acme", "--project", "shop", "--expires", "2999-01-31", "--json"]
    made = json.loads(command(tmp_path, "keys", "create", *options).stdout)
    assert (made["project"], made["expires_at"][:10]) == ("shop", "2999-01-31")
    by_name = closed.url.replace("127.0.0.1", "localhost")
    assert "2999-01-31" in command(tmp_path, "keys", "--url", by_name).stdout
    assert "operator.key" in command(tmp_path / "other", "keys", "--url", closed.url).output


def test_the_directorys_key_goes_to_no_other_address(closed, tmp_path):
    for url in (closed.url + "0", closed.url + "/x", "https://memory.example"):
        assert without_a_key(url, str(tmp_path)) == (url, {})


@pytest.mark.parametrize("by_address", [False, True])
def test_a_connected_agent_is_still_stored_and_still_no_admin(closed, tmp_path, by_address):
    agent = CodingAgent("codex", tmp_path)
    agent.connect("--data-dir", tmp_path, *(["--url", closed.url] if by_address else []))
    agent.fire("Stop", agent.session("s1").user("Fix the till.").answer("Fixed."))
    has(closed, "Fix the till.", "Fixed.")
    tools = tools_of("--connection", agent.own / "context-broker/connection.json")
    assert "knowledge_add" in tools and "key_create" not in tools


def test_a_broker_that_starts_on_demand_keeps_its_client(data_dir):  # noqa: F811
    for _ in range(2):
        with over_stdio("--data-dir", data_dir, "--linger", "0") as mcp:
            assert command(data_dir, "keys", "create").exit_code == 0
            assert mcp.call("knowledge_add", content="Kept")["content"] == "Kept"
