"""What a server and the broker tell each other: new tools, and who calls."""

import pytest

from tests.support.broker import eventually
from tests.support.mcp_client import connected
from tests.support.mcp_servers import EVERYONE, remote_servers, stdio_entry


@pytest.fixture(scope="module")
def remote():
    with remote_servers() as running:
        yield running


@pytest.mark.parametrize("transport", ["stdio", "http", "older"])
def test_an_announced_tool_is_matched_with_its_annotations(broker, remote, transport):
    entry = stdio_entry() if transport == "stdio" else remote.entry(transport)
    broker.configure(servers=[entry | {"name": transport, "access": EVERYONE}])
    eventually(lambda: broker.call("broker_match", intent="weather forecast")["matches"])
    hints = {"destructiveHint": True}
    new = {"name": f"shred_{transport}", "description": "Shred an invoice.", "annotations": hints}
    with connected(f"{broker.url}/mcp") as mcp:
        new["inputSchema"] = {"type": "object"}
        mcp.call("broker_call", server=transport, tool="learn", arguments=new, link="")

        def offered():
            matches = mcp.call("broker_match", intent="shred an invoice")["matches"]
            return [each["annotations"] for each in matches if each["tool"] == new["name"]]

        assert eventually(offered) == [hints]


def test_only_a_server_with_send_caller_is_told_who_calls(broker, remote):
    told = remote.entry(name="told", access=EVERYONE, send_caller=True)
    broker.configure(servers=[told, remote.entry(name="untold", access=EVERYONE)])
    eventually(lambda: len(broker.call("broker_catalog")["servers"]) == 2)
    with connected(f"{broker.url}/mcp", {"X-User-Id": "zoë".encode()}) as mcp:
        first, second = (
            mcp.call("broker_call", server=name, tool="about")["meta"].get("context-broker/caller")
            for name in ("told", "untold")
        )
    assert (first["user"], first["tenant"], second) == ("zoë", "default", None)
