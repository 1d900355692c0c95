"""Servers that die, hang, flood or change, under the client alone."""

import json
import os
import signal
import socket
from concurrent.futures import ThreadPoolExecutor

import psutil
import pytest

from benchmarks.serving import Server as Serve
from context_broker.backends.servers import supervisor
from context_broker.backends.servers.client import McpServers
from context_broker.backends.servers.inbox import MESSAGE_BYTES
from context_broker.core.live_settings import LiveSettings
from context_broker.gateway.port import ServerFailed, ServerTimedOut
from context_broker.runtime.settings import load
from tests.support.broker import eventually
from tests.support.mcp_servers import remote_servers, stdio_entry

REMOTE = ["http", "older", "sse"]
SECRET = "correct-horse-battery"


class Rig:
    def __init__(self, directory, pool, **options):
        self.note, self.until, self.pool = directory / "note", directory / "until", pool
        self.note.touch()
        self.source = b""
        self.settings = LiveSettings(lambda: self.source, load, rewrite=None)
        self.servers = McpServers(self.settings, {"TOKEN": SECRET}.get, **options)

    def configure(self, *servers, **gateway):
        self.source = json.dumps({"servers": servers, "gateway": gateway}).encode()

    def call(self, tool, server="depot", timeout=30, **arguments):
        [entry] = [each for each in self.settings.current().servers if each.name == server]
        entry = entry.model_copy(update={"timeout": timeout})
        return self.servers.call(entry, tool, arguments, "trace").get("structuredContent")

    def failure(self, tool, **arguments):
        with pytest.raises(ServerFailed) as failure:
            self.call(tool, **arguments)
        return failure.value.message

    def hold(self, server="depot"):
        """A call that has reached the server, and stays there until `until` exists."""
        before = len(self.runs())
        files = {"note": str(self.note), "until": str(self.until)}
        held = self.pool.submit(self.call, "hold", server, **files)
        eventually(lambda: len(self.runs()) > before)
        return held

    def runs(self):
        return [int(pid) for pid in self.note.read_text().split()]


@pytest.fixture
def rig(tmp_path, request):
    with ThreadPoolExecutor() as pool:
        rig = Rig(tmp_path, pool, on_lambda=getattr(request, "param", False))
        yield rig
        rig.servers.close()


@pytest.fixture(scope="module")
def remote():
    with remote_servers() as running:
        yield running


def is_gone(pid):
    try:
        return psutil.Process(pid).status() == psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return True


def script(text, name="depot", **fields):
    return {"name": name, "command": "sh", "args": ["-c", text]} | fields


def test_a_child_killed_in_mid_call_is_restarted_and_the_call_is_not_repeated(rig, caplog):
    rig.configure(stdio_entry(env={"TOKEN": "${TOKEN}"}))
    held = rig.hold()
    [killed] = rig.runs()
    others = psutil.Process().children()
    os.kill(killed, signal.SIGKILL)
    with pytest.raises(ServerFailed, match=r"killed by signal 9\. The call may have run"):
        held.result()
    [restarted] = eventually(lambda: set(psutil.Process().children()) - set(others))
    assert rig.call("about")["pid"] == restarted.pid
    assert rig.runs() == [killed]

    assert "exited with status 3" in rig.failure("crash", text=f"cannot use {SECRET}")
    eventually(lambda: "cannot use [redacted]" in caplog.text)


def test_remote_servers_killed_in_mid_call_fail_it_and_work_once_they_are_back(rig):
    with remote_servers() as remote:
        rig.configure(*(remote.entry(name, name) for name in REMOTE), remote.entry("older"))
        assert rig.call("echo", n=1) == {"n": 1}
        held = [rig.hold(name) for name in REMOTE]
    for each in held:
        with pytest.raises(ServerFailed, match=r"closed the connection\. The call may have run"):
            each.result()
    for name in REMOTE:
        assert "could not be reached" in (message := rig.failure("echo", server=name))
        assert "Nothing was run" in message
    with remote_servers(remote.port):
        for name in [*REMOTE, "depot"]:
            assert rig.call("echo", name, n=2) == {"n": 2}
    assert len(rig.runs()) == len(REMOTE)


def test_a_change_in_mid_call_lets_the_call_finish_on_the_old_connection(rig, remote):
    def configure(version):
        rig.configure(
            stdio_entry(env={"VERSION": version}),
            *(remote.entry(name, name, headers={"version": version}) for name in REMOTE),
        )
        rig.servers.follow_settings()

    configure("1")
    held = [rig.hold(name) for name in ["depot", *REMOTE]]
    configure("2")
    assert rig.call("about")["env"]["VERSION"] == "2"
    assert [rig.call("about", name)["headers"]["version"] for name in REMOTE] == ["2"] * 3
    rig.until.touch()
    assert [each.result()["pid"] for each in held] == rig.runs()
    eventually(lambda: is_gone(rig.runs()[0]))


@pytest.mark.parametrize("transport", REMOTE)
def test_a_call_that_times_out_harms_no_other(rig, remote, transport):
    rig.configure(remote.entry(transport))
    held = rig.hold()
    with pytest.raises(ServerTimedOut, match=r"within 0.3 s.*may have run"):
        rig.call("hold", timeout=0.3, note=str(rig.note), until=str(rig.until))
    rig.until.touch()
    assert held.result() and rig.call("echo", n=1) == {"n": 1}
    assert len(rig.runs()) <= 2


def test_a_frozen_child_is_replaced_whether_or_not_it_is_called(rig, caplog):
    checks = {"interval": 0.1, "timeout": 1}
    rig.configure(stdio_entry(health_check=checks))
    first = rig.call("about")["pid"]
    assert "did not answer within" in rig.failure("freeze", timeout=0.3)
    eventually(lambda: is_gone(first))
    second = rig.call("about")["pid"]
    os.kill(second, signal.SIGSTOP)
    eventually(lambda: is_gone(second))
    assert "failed a health check" in caplog.text


def test_a_child_that_cannot_start_backs_off_until_a_reload(rig, monkeypatch):
    monkeypatch.setattr(supervisor, "BACKOFF_SECONDS", (0, 0.01, 600))
    rig.configure(script(f"echo $$ >> {rig.note}; exit 7"))
    assert "exited with status 7. Nothing was run" in rig.failure("echo")
    eventually(lambda: "keeps failing: it exited with status 7" in rig.failure("echo"))
    assert len(rig.runs()) == 3
    rig.servers.follow_settings(forgive=True)
    assert "keeps failing" not in rig.failure("echo")


@pytest.mark.parametrize(
    ("entry", "complaint"),
    [
        ({"name": "depot", "command": "/absent/${TOKEN}"}, "could not be started (No such file"),
        (script("exec sleep 600"), "did not start within"),
        (script("echo hello; exec sleep 600"), "sent text that is not MCP"),
        (script("yes >&2; exit"), "did not start within"),
        (script("exec yes"), "flooded the connection"),
        (script("""exec yes '{"jsonrpc":"2.0","method":"noise"}'"""), "flooded the connection"),
        (script("""exec yes '{"jsonrpc":"2.0","id":9,"result":{}}'"""), "flooded the connection"),
        (script("exec cat /dev/zero"), "a message of over 16,000,000 bytes"),
    ],
    ids=["absent", "mute", "junk", "stderr", "lines", "notifications", "answers", "endless"],
)
def test_a_child_that_is_no_server_fails_clearly_and_alone(rig, remote, caplog, entry, complaint):
    rig.configure(entry, remote.entry(name="sound"))
    others = set(psutil.Process().children())
    message = rig.failure(
        "echo", timeout=0.5 if "within" in complaint or "MCP" in complaint else 30
    )
    assert complaint in message and SECRET not in message + caplog.text
    assert rig.call("echo", "sound", n=1) == {"n": 1}
    rig.servers.close()
    assert set(psutil.Process().children()) <= others


def test_a_stray_line_is_skipped_but_a_flood_fails_the_call(rig):
    rig.configure(stdio_entry())
    assert rig.call("print", text="Listening...\n") == {"text": "Listening...\n"}
    assert "flooded" in rig.failure("print", text="junk\n" * 1_000, times=1_000)


@pytest.mark.parametrize("transport", REMOTE)
def test_a_remote_result_is_bounded(rig, remote, transport):
    rig.configure(remote.entry(transport))
    assert "a message of over" in rig.failure("large", size=MESSAGE_BYTES + 1)
    assert rig.call("echo", n=1) == {"n": 1}


@pytest.mark.parametrize(
    ("transport", "path", "complaint"),
    [
        ("http", "locked", "HTTP 401; check its `headers`"),
        ("sse", "locked", "HTTP 401; check its `headers`"),
        ("http", "junk", "not valid MCP"),
        ("sse", "junk", "not an event stream"),
    ],
)
def test_a_wrong_address_is_explained_without_quoting_it(
    rig, remote, caplog, transport, path, complaint
):
    caplog.set_level("DEBUG")
    rig.configure(remote.entry(transport, url=f"{remote.url}/{path}?key=${{TOKEN}}"))
    assert complaint in (message := rig.failure("echo"))
    assert SECRET not in message + caplog.text


def test_an_argument_that_belongs_in_a_header_gets_there(rig, remote):
    rig.configure(remote.entry())
    assert rig.call("regional", region="north") == {"region": "north"}


def test_traffic_goes_through_the_egress_proxy_and_children_are_told_of_it(rig, remote):
    with socket.socket() as unanswered:
        unanswered.bind(("127.0.0.1", 0))
        address = f"http://127.0.0.1:{unanswered.getsockname()[1]}"
        rig.configure(
            remote.entry(name="http", url=f"{address}/mcp"),
            remote.entry("sse", "sse", url=f"{address}/sse"),
            script(f"echo $HTTPS_PROXY $http_proxy > {rig.until}"),
            egress_proxy=remote.url,
        )
        for name in ("http", "sse"):
            assert rig.call("about", name)["headers"]["via"] == "proxy"
    rig.failure("echo")
    eventually(lambda: rig.until.read_text().split() == [remote.url] * 2)


@pytest.mark.parametrize("rig", [True], indirect=True)
def test_on_lambda_nothing_stays_open_between_calls_and_stdio_is_refused(rig, remote):
    rig.configure(stdio_entry(), *(remote.entry(name, name) for name in REMOTE))
    for name in REMOTE:
        assert rig.call("echo", name, n=1) == {"n": 1}
        peers = [each.raddr.port for each in psutil.Process().net_connections() if each.raddr]
        assert remote.port not in peers
    assert "does not work on AWS" in rig.failure("echo")


def test_closing_fails_the_calls_in_flight(rig, remote):
    rig.configure(*(remote.entry(name, name) for name in REMOTE))
    held = [rig.hold(name) for name in REMOTE]
    rig.servers.close()
    for each in held:
        with pytest.raises(ServerFailed, match="stopped along with the broker"):
            each.result()
    rig.until.touch()


def test_serve_reloads_on_sighup_and_leaves_no_descendant_when_it_stops(rig, tmp_path):
    def configure(*names):
        servers = [stdio_entry(name) for name in names]
        config.write_text(json.dumps({"servers": servers, "embeddings": {"provider": "none"}}))

    def call(server, tool, **arguments):
        result = serve.client.call("broker_call", server=server, tool=tool, arguments=arguments)
        return result["structuredContent"]

    config = tmp_path / "config.yml"
    configure("kept", "removed")
    serve = Serve(tmp_path / "data")
    try:
        held = rig.pool.submit(call, "removed", "hold", note=str(rig.note), until=str(rig.until))
        family = call("kept", "spawn")["pids"]
        [removed] = eventually(rig.runs)
        configure("kept")
        serve.process.send_signal(signal.SIGHUP)
        assert call("kept", "about")["pid"] == family[0]
        rig.until.touch()
        assert held.result() == {"pid": removed}
        eventually(lambda: is_gone(removed))
    finally:
        assert serve.stop() == 0
    eventually(lambda: all(map(is_gone, family)), 5)
