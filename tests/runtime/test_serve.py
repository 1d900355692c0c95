import signal
import subprocess
from pathlib import Path

import psutil
import pytest

from benchmarks.serving import COMMAND, Server
from context_broker.core.errors import InvalidSettings
from context_broker.runtime.server import operator_key
from tests.support.broker import chatter, said

ROOT = Path(__file__).parents[2]
UV = COMMAND.with_name("uv")
KEYWORDS_ONLY = {"CONTEXT_BROKER__EMBEDDINGS__PROVIDER": "none"}


@pytest.fixture
def serve(tmp_path):
    servers = []

    def start(*flags, environment=KEYWORDS_ONLY, **options):
        servers.append(Server(tmp_path / "my data", *flags, environment=environment, **options))
        return servers[-1]

    yield start
    for server in servers:
        if server.process.poll() is None:
            server.stop()


def postgres_of(tmp_path):
    return psutil.Process(
        int((tmp_path / "my data/postgres/postmaster.pid").read_text().split()[0])
    )


def refused(tmp_path, *flags):
    command = [COMMAND, "serve", "--port", "0", "--data-dir", tmp_path / "my data", *flags]
    result = subprocess.run(command, capture_output=True, text=True, timeout=60, cwd=tmp_path)
    assert result.returncode == 1
    assert "Traceback" not in result.stderr
    return result.stderr


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM])
def test_a_signal_stops_postgres_too_and_the_data_survives(serve, tmp_path, number):
    server = serve()
    conversation = server.client.conversation(said("kept"))
    server.process.send_signal(number)
    assert server.process.wait(60) == server.stop() == 0
    assert not (tmp_path / "my data/postgres/postmaster.pid").exists()
    assert serve().client.call("conv_get_history", conversation_id=conversation)["messages"]


SIGNALLED_AS_THE_SERVER_STARTS = """
import runpy, signal, sys, uvicorn

number, run = int(sys.argv.pop(1)), uvicorn.Server.run
uvicorn.Server.run = lambda *given: (signal.raise_signal(number), run(*given))
runpy.run_path(sys.argv.pop(1), run_name="__main__")
"""


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM])
def test_a_signal_just_before_the_server_takes_over_is_not_lost(tmp_path, number):
    python = [COMMAND.with_name("python"), "-c", SIGNALLED_AS_THE_SERVER_STARTS, str(number.value)]
    command = [*python, COMMAND, "serve", "--port", "0", "--data-dir", tmp_path / "my data"]
    (tmp_path / "config.yml").write_text("embeddings: {provider: none}")
    with subprocess.Popen(command, cwd=tmp_path) as process:
        try:
            assert process.wait(60) == 0
        finally:
            process.terminate()
    assert not (tmp_path / "my data/postgres/postmaster.pid").exists()


def test_after_a_kill_the_next_start_finishes_the_work_and_owns_postgres(serve, tmp_path):
    killed = serve()
    window = killed.client.window(
        killed.client.conversation(chatter(2_000)), "standard-tiered", 999
    )
    killed.process.kill()
    killed.stop()
    server = serve()
    assert server.client.settle()["failed"] == 0
    assert server.client.retrieve(window)["warnings"] == []
    server.stop()
    assert not (tmp_path / "my data/postgres/postmaster.pid").exists()


def test_a_start_that_cannot_work_says_why_and_harms_nothing(serve, tmp_path):
    server = serve()
    assert "Another broker is using" in refused(tmp_path)
    assert "Cannot listen" in refused(tmp_path, "--port", server.client.url.rpartition(":")[2])
    assert "Cannot read absent.yml" in refused(tmp_path, "--config", "absent.yml")
    assert postgres_of(tmp_path).is_running()
    assert server.client.conversation()


def test_a_data_directory_that_cannot_hold_the_operators_key_is_named(tmp_path):
    (tmp_path / "a file").touch()
    with pytest.raises(InvalidSettings, match=r"a file.*CONTEXT_BROKER_OPERATOR_KEY"):
        operator_key(tmp_path / "a file/data", required=True)


def test_database_url_replaces_the_embedded_server(serve, tmp_path, empty_database_url):
    assert serve(
        environment=KEYWORDS_ONLY | {"DATABASE_URL": empty_database_url}
    ).client.conversation()
    assert not (tmp_path / "my data/postgres").exists()


@pytest.mark.parametrize("source", ["wheel", "git"])
def test_an_install_outside_the_checkout_serves(serve, tmp_path, source):
    def run(*command):
        subprocess.run(command, check=True, cwd=tmp_path)

    package = f"git+{ROOT.as_uri()}"
    if source == "wheel":
        run(UV, "build", "--quiet", "--wheel", "--out-dir", tmp_path, ROOT)
        [package] = tmp_path.glob("*.whl")
    run(UV, "venv", "--quiet", "--python", COMMAND.with_name("python"), "env")
    run(UV, "pip", "install", "--quiet", "--python", "env", package)
    client = serve(command=tmp_path / "env/bin/context-broker", environment={}).client
    window = client.window(client.conversation(chatter(60)), "standard-tiered", 500)
    assert client.settle(240)["failures"] == []
    assert "chunk_summaries" in client.retrieve(window)["context_tiers"]


def test_a_settings_file_that_appears_after_the_start_is_used(serve, tmp_path):
    client = serve().client
    (tmp_path / "config.yml").write_text("build_types: {mine: {}}")
    assert client.window(client.conversation(), "mine")
