import json
import shlex
import subprocess
import sys
import threading
from contextlib import closing

import pytest
from typer.testing import CliRunner

from context_broker.cli.main import app
from context_broker.cli.presence import Presence
from context_broker.monitoring import doctor
from tests.support.broker import chatter, said
from tests.support.provider import failure

HOSTILE = "The safe [bold red]is[/] :smile: \x1b]52;c;AAAA\x07 \x1b[2J \x9b31m \u202egreen"


@pytest.fixture
def run(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    environment = {"CONTEXT_BROKER_DATA_DIR": str(tmp_path / "data"), "COLUMNS": "200"}

    def invoke(*arguments, status=0, **variables):
        result = CliRunner().invoke(
            app, list(map(str, arguments)), env=environment | variables, catch_exceptions=False
        )
        assert result.exit_code == status, result.output
        return json.loads(result.stdout) if "--json" in arguments else result

    return invoke


@pytest.fixture
def cli(run, broker, tmp_path):
    """Commands that find the broker by the address in their data directory."""
    with closing(Presence(tmp_path / "data")) as presence:
        presence.announce(broker.url, on_demand=False)
        yield run


@pytest.mark.parametrize("command", ["serve", "mcp", "search", "window", "keys", "jobs", "doctor"])
def test_help_has_an_example(run, command):
    assert f"context-broker {command}" in run(command, "--help").stdout.partition("Example:")[2]


def test_the_commands_load_nothing_heavy():
    script = "import sys, context_broker.cli.main; print(*sys.modules)"
    loaded = subprocess.check_output([sys.executable, "-c", script], text=True).split()
    assert not {"fastapi", "httpx2", "mcp", "numpy", "openai", "psycopg"} & set(loaded)


def test_an_import_loads_nothing_of_the_server():
    script = "import sys, context_broker.transfer.importer; print(*sys.modules)"
    loaded = subprocess.check_output([sys.executable, "-c", script], text=True).split()
    assert not {"psycopg", "yaml", "context_broker.search"} & set(loaded)


def test_a_search_ends_with_the_command_for_a_window_that_recalls_the_hit(cli, broker):
    conversation = broker.conversation([*said("The safe's colour is green"), *chatter(400)])
    broker.conversation(said("A later conversation"))
    assert cli("search", "safe", "--json")["messages"][0]["conversation_id"] == conversation
    hint = cli("search", "safe's", "colour").stdout.splitlines()[-1]
    shown = cli(*shlex.split(hint)[1:], "--budget", 1_000, "--explain").stdout
    bar, _, messages = shown.partition("of 1,000 tokens")
    assert len(bar.splitlines()[1]) == 60
    assert "chunk_summaries" in bar
    assert "The safe's colour is green" in messages
    assert "summarised" in messages
    assert "A later conversation" in cli("window").stdout
    assert "Nothing was found" in cli("search", "safe", "--until", "2001-01-01").stdout


def test_a_window_is_found_by_its_own_id_and_by_a_reader(cli, broker):
    conversation = broker.conversation(said("Hello"))
    window = broker.window(conversation, "passthrough", 300)
    reader = broker.call("key_create", role="reader")["key"]
    assert cli("window", window, "--json")["max_token_budget"] == 300
    assert cli("window", conversation, "--key", reader, "--json")["context_window_id"] == window
    resized = cli("window", window, "--budget", 99, "--json")
    assert (resized["build_type"], resized["max_token_budget"]) == ("passthrough", 99)
    assert "No conversation or window" in cli("window", "0" * 32, status=1).stderr


def test_stored_text_stays_text(cli, broker):
    broker.conversation(said(HOSTILE, sender="[blink]\x1b[5m\nme"))
    broker.call("key_create", name=HOSTILE)
    for arguments in (["search", "safe"], ["window"], ["keys"]):
        shown = cli(*arguments).stdout
        assert "[bold red]is[/] :smile:" in shown
        assert not set(shown) & set("\x1b\x07\x9b\u202e")
    assert cli("window", "--json")["context_messages"][-1]["content"] == HOSTILE


def test_a_key_is_made_listed_and_revoked_by_its_prefix(cli):
    key = cli("keys", "create", "--tenant", "acme", "--role", "reader").stdout.strip()
    [listed] = cli("keys", "--json")["keys"]
    assert (listed["tenant"], listed["role"]) == ("acme", "reader")
    assert cli("jobs", "--key", key, "--json")["failed"] == 0
    assert "No key has" in cli("keys", "revoke", listed["prefix"][:4], status=1).stderr
    cli("keys", "revoke", status=2)
    cli("keys", "revoke", listed["prefix"])
    cli("jobs", "--key", key, status=1)


def test_jobs_shows_why_work_failed_and_runs_it_again(cli, broker, provider):
    provider.routes["/embeddings"] = lambda body: failure(404)
    broker.configure(embeddings=provider.settings(), tuning={"max_retries": 1})
    broker.conversation(said("Hello"))
    assert "check embeddings.model" in cli("jobs", "--wait", status=1).stdout
    provider.routes["/embeddings"] = provider.embeddings
    after = cli("jobs", "retry", "--wait", "--json")
    assert (after["retried"], after["pending"], after["failed"]) == (1, 0, 0)


def test_doctor_tries_the_providers_and_names_each_fix(cli, broker, provider, monkeypatch):
    def checks(status, *flags):
        return cli("doctor", "--json", *flags, status=status)["checks"]

    broker.configure(embeddings=provider.settings())
    broker.conversation(said("Hello"))
    broker.settle()
    broker.configure(embeddings=provider.settings(), llm=provider.settings())
    assert checks(0)["dimensions"] == {"status": "ok", "detail": "64, as the stored vectors have."}
    assert checks(0, "--key", broker.call("key_create")["key"])["providers"]["status"] == "skipped"
    assert checks(1, "--key", "wrong")["providers"]["status"] == "down"

    provider.dimensions = 32
    provider.routes["/chat/completions"] = lambda body: failure(401)
    shown = cli("doctor", status=1).stdout
    assert "set embeddings.dimensions to 32" in shown
    assert "check the key in OPENAI_API_KEY" in shown

    release = threading.Event()
    provider.routes["/chat/completions"] = lambda body: release.wait(60) and failure(500)
    monkeypatch.setattr(doctor, "PROBE_SECONDS", 0.1)
    assert "No answer came" in checks(1)["llm"]["detail"]
    release.set()


def test_with_no_broker_doctor_checks_this_machine(run, tmp_path, database_url):
    def checks(**variables):
        return run("doctor", "--json", status=1, **variables)["checks"]

    (tmp_path / "config.yml").write_text("embedings: {}")
    (tmp_path / "data/postgres").mkdir(parents=True)
    (tmp_path / "data/postgres/PG_VERSION").write_text("15\n")
    found = checks(DATABASE_URL=database_url)
    assert "context-broker serve" in found["broker"]["detail"]
    assert "Did you mean 'embeddings'" in found["settings"]["detail"]
    assert "made by PostgreSQL 15" in found["data"]["detail"]
    assert found["database"]["status"] == "ok"

    found = checks(CONTEXT_BROKER_DATA_DIR=str(tmp_path / "config.yml/x"), DATABASE_URL="hunter2")
    assert "not a folder" in found["data"]["detail"]
    assert found["database"]["status"] == "down"
    assert "hunter2" not in json.dumps(found)
