import json
import os
import subprocess
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, asynccontextmanager, contextmanager
from dataclasses import replace

import psutil
import pytest
from anyio.from_thread import start_blocking_portal
from mcp import Client, StdioServerParameters

from benchmarks.serving import COMMAND, Server
from context_broker.api import mcp_revisions
from context_broker.cli import presence
from context_broker.runtime import server
from tests.support.broker import eventually, said
from tests.support.mcp_client import Session

ENVIRONMENT = {"CONTEXT_BROKER__EMBEDDINGS__PROVIDER": "none", "LOGNAME": "zoë"}
META = {
    "io.modelcontextprotocol/protocolVersion": "2026-07-28",
    "io.modelcontextprotocol/clientCapabilities": {},
}


@contextmanager
def over_stdio(*flags, mode="legacy", command=COMMAND, cwd=None):
    parameters = StdioServerParameters(
        command=str(command), args=["mcp", *map(str, flags)], env=ENVIRONMENT, cwd=cwd
    )

    @asynccontextmanager
    async def connect():
        async with Client(parameters, mode=mode) as client:
            yield client

    with start_blocking_portal() as portal, portal.wrap_async_context_manager(connect()) as client:
        yield Session(portal, client)


def request(id_, method, **params):
    return {"jsonrpc": "2.0", "id": id_, "method": method, "params": params}


def line(message):
    return (message if isinstance(message, str) else json.dumps(message)) + "\n"


def replies_to(messages, *flags):
    """Every line of stdout must be JSON."""
    done = subprocess.run(
        [COMMAND, "mcp", *flags],
        input="".join(map(line, messages)),
        env=os.environ | ENVIRONMENT,
        capture_output=True,
        text=True,
        timeout=120,
    )
    assert done.returncode == 0
    assert "Traceback" not in done.stderr
    return [json.loads(each) for each in done.stdout.splitlines()]


@pytest.fixture
def data_dir(tmp_path):
    directory = tmp_path / "my data"
    yield directory
    if (seen := presence.look(directory)).url:
        psutil.Process(seen.address.pid).terminate()
    eventually(lambda: not presence.look(directory).is_alive, 60)


@pytest.mark.parametrize("mode", ["legacy", "2026-07-28"])
def test_the_official_client_remembers_and_recalls_for_a_user_of_any_name(broker, mode):
    broker.conversation(said("Somebody else's tea"), user_id="other")
    flags = ["--url", f"{broker.url}/mcp", "--user", "山田 José", "--project", "café"]
    with over_stdio(*flags, "--toolsets", "memory", mode=mode) as mcp:
        assert 6 <= len(mcp.tools()) <= 11
        mcp.call("knowledge_add", content="Green tea is best\u2028at noon")
        [found] = mcp.call("knowledge_search", query="tea")["memories"]
        assert mcp.call("conv_search_messages", query="tea")["messages"] == []
        assert mcp.result("knowledge_add").is_error
    assert found["project"] == "café"
    assert [each["id"] for each in broker.memories(user_id="山田 José")] == [found["id"]]


def test_with_no_user_it_stores_under_the_login_name_and_hides_nothing(broker):
    broker.conversation(said("Imported tea"))
    with over_stdio("--url", broker.url, mode="auto") as mcp:
        mcp.call("knowledge_add", content="Mine")
        mcp.call("knowledge_add", content="Theirs", user_id="ben")
        assert mcp.call("conv_create_conversation")["user_id"] == "zoë"
        assert mcp.call("conv_search_messages", query="tea")["messages"]
    assert [each["content"] for each in broker.memories(user_id="zoë")] == ["Mine"]


def test_the_default_user_gives_way_to_the_user_of_a_key(broker):
    key = broker.call("key_create", user_id="ana")["key"]
    call = request(1, "tools/call", name="conv_create_conversation")
    [reply] = replies_to([call], "--url", broker.url, "--key", key)
    assert reply["result"]["structuredContent"]["user_id"] == "ana"


def test_every_revision_works_and_bad_lines_are_answered_in_protocol(broker):
    replies = replies_to(
        [
            *(request(v, "initialize", protocolVersion=v) for v in mcp_revisions.HANDSHAKE),
            request("discover", "server/discover", _meta=META),
            request("odd name", "tools/call", name="記憶\n", _meta=META),
            {"jsonrpc": "2.0", "method": "notifications/initialized"},
            "",
            "not JSON",
            [request("batched", "ping")],
        ],
        *("--url", broker.url),
    )
    [batch] = [reply for reply in replies if isinstance(reply, list)]
    by_id = {reply["id"]: reply for reply in replies if reply is not batch}
    assert len(replies) == len(mcp_revisions.HANDSHAKE) + 4
    for version in mcp_revisions.HANDSHAKE:
        assert by_id[version]["result"]["protocolVersion"] == version
    assert set(mcp_revisions.STATELESS) < set(by_id["discover"]["result"]["supportedVersions"])
    assert by_id["odd name"]["error"]["code"] == mcp_revisions.INVALID_PARAMS
    assert by_id[None]["error"]["code"] == mcp_revisions.PARSE_ERROR
    assert batch == [{"jsonrpc": "2.0", "id": "batched", "result": {}}]


def test_a_refusal_over_http_becomes_an_error_for_that_request(broker):
    def error(*flags):
        [reply] = replies_to([request(7, "ping")], *flags)
        assert reply["id"] == 7
        return reply["error"]["message"]

    assert "Did you mean 'memory'" in error("--url", broker.url, "--toolsets", "memry")
    assert "CONTEXT_BROKER_KEY" in error("--url", broker.url, "--key", "wrong")
    with server.listen("127.0.0.1", 0) as listener:
        closed = server.url_from_here(listener)
    assert "No broker answered" in error("--url", closed)


def test_a_slow_call_holds_up_no_other_and_is_not_answered_once_cancelled(broker, monkeypatch):
    tools, started, release = broker.services.catalog.tools, threading.Event(), threading.Event()
    real = tools["conv_search"]

    def slow(*arguments):
        started.set()
        release.wait(60)
        return real.run(*arguments)

    monkeypatch.setattr(
        broker.services.catalog, "tools", {**tools, "conv_search": replace(real, run=slow)}
    )
    cancel = {"jsonrpc": "2.0", "method": "notifications/cancelled", "params": {"requestId": 1}}
    command = [COMMAND, "mcp", "--url", broker.url]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, bufsize=0) as mcp:
        mcp.stdin.write(line(request(1, "tools/call", name="conv_search")).encode())
        assert started.wait(60)
        mcp.stdin.write((line(cancel) + line(request(2, "ping"))).encode())
        assert json.loads(mcp.stdout.readline())["id"] == 2
        release.set()
        assert mcp.communicate(timeout=60)[0] == b""


def test_clients_share_one_broker_that_survives_a_kill_and_stops_after_the_last(data_dir, tmp_path):
    (tmp_path / "config.yml").write_text("this: belongs to the client's project")
    flags = ["--data-dir", data_dir, "--linger", "0"]
    postmaster = data_dir / "postgres/postmaster.pid"
    with ExitStack() as staying, ExitStack() as leaving:
        with ThreadPoolExecutor() as pool:
            first, second, last = pool.map(
                lambda stack: stack.enter_context(over_stdio(*flags, cwd=tmp_path)),
                [leaving, leaving, staying],
            )
        started = presence.look(data_dir).address
        first.call("knowledge_add", content="Kept")
        assert second.call("knowledge_list")["memories"]
        leaving.close()
        assert last.call("knowledge_list")["memories"]
        assert presence.look(data_dir).address == started
        assert (data_dir / "serve.log").read_text().count("is serving on") == 1

        psutil.Process(started.pid).kill()
        eventually(lambda: presence.look(data_dir).has_crashed)
        assert last.call("knowledge_list")["memories"][0]["content"] == "Kept"
        postgres = psutil.Process(int(postmaster.read_text().split()[0]))
    eventually(lambda: presence.look(data_dir) == (False, None), 60)
    assert not postmaster.exists()
    assert not postgres.is_running()

    with over_stdio(*flags):  # A client that leaves without a request after the kill.
        psutil.Process(presence.look(data_dir).address.pid).kill()
        eventually(lambda: presence.look(data_dir).has_crashed)
    eventually(lambda: presence.look(data_dir) == (False, None), 60)
    assert not postmaster.exists()


def test_the_snippet_that_serve_prints_joins_it_and_leaves_it_running(data_dir):
    served = Server(data_dir, environment=ENVIRONMENT)
    try:
        printed = ""
        while not printed.endswith("}}}\n"):
            printed += served.process.stdout.readline()
        entry = json.loads(printed[printed.index('{"mcp') :])["mcpServers"]["context-broker"]
        with over_stdio(*entry["args"][1:], "--linger", "0", command=entry["command"]) as mcp:
            mcp.call("knowledge_add", content="Shared")
        assert served.client.call("knowledge_list", user_id="zoë")["memories"]
        assert not (data_dir / "serve.log").exists()
    finally:
        served.stop()
    assert presence.look(data_dir) == (False, None)


def test_a_broker_that_cannot_start_gives_the_client_its_reason(data_dir, tmp_path):
    (config := tmp_path / "mine.yml").write_text("log_levle: INFO")
    [reply] = replies_to([request(1, "ping")], "--data-dir", data_dir, "--config", config)
    assert "Did you mean 'log_level'" in reply["error"]["message"]
