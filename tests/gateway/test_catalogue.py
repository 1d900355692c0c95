import threading

from context_broker.core.caller import Access
from context_broker.gateway import refresh
from context_broker.imperator.tools import NEEDS
from context_broker.runtime.catalog import CATALOG
from tests.gateway.listed import Listed, definition, matched
from tests.support import mcp_client, mcp_servers
from tests.support.broker import eventually


def lines(client):
    return {line["name"]: line for line in client.call("broker_catalog")["servers"]}


def expanded(client, server):
    return [tool["name"] for tool in client.call("broker_expand", server=server)["tools"]]


def test_an_agent_finds_and_calls_a_tool_of_a_real_server_among_few(broker):
    broker.configure(servers=[mcp_servers.stdio_entry(access=mcp_servers.EVERYONE)])
    eventually(lambda: lines(broker).get("depot", {}).get("tool_count"))
    with mcp_client.connected(f"{broker.url}/mcp") as mcp:
        tools = mcp.tools()
        assert {"broker_catalog", "broker_expand", "broker_match", "broker_call"} <= tools.keys()
        assert len(tools) <= 47
        assert expanded(mcp, "depot") == list(mcp_servers.TOOLS)
        best = mcp.call("broker_match", intent="the forecast for Oslo")["matches"][0]
        assert (best["tool"], list(best["input_schema"]["properties"])) == ("weather", ["text"])
        call = {"server": best["server"], "tool": best["tool"], "arguments": {"text": "Oslo"}}
        assert mcp.call("broker_call", **call) == {"text": "Oslo"}


def test_a_long_integer_in_a_result_is_not_rounded_at_either_door(broker):
    result = {"content": [], "structuredContent": {"wei": 2**70 + 1}}
    Listed(broker).fill().call = lambda *_: result
    call = {"name": "broker_call", "arguments": {"server": "sky", "tool": "tides"}}
    assert broker.http.post("/v1/tools/broker_call", json=call["arguments"]).json() == result
    request = {"jsonrpc": "2.0", "id": 1, "method": "tools/call", "params": call}
    assert broker.http.post("/mcp", json=request).json()["result"] == result


def test_a_role_sees_only_the_servers_tools_and_skills_that_it_may_use(broker):
    grants = {"files": {"access": [{"role": "*", "tools": ["read_*"]}]}, "sky": {"access": []}}
    Listed(broker).fill(grants, roles={"narrow": {"tools": ["broker_*"]}})
    broker.call("guidance_put", kind="skill", name="filing", description="How to file.")
    agent = broker.with_key("default", "agent")
    catalog = agent.call("broker_catalog")
    assert catalog["servers"] == [{"name": "files", "tool_count": 1, "description": "read_file"}]
    assert [skill["name"] for skill in catalog["skills"]] == ["filing"]
    assert expanded(agent, "files") == matched(agent, "remove a document, weather") == ["read_file"]
    assert agent.refusal("broker_expand", server="sky")[0] == 403
    assert broker.with_key("default", "narrow").call("broker_catalog")["skills"] == []
    stranger = broker.with_key("acme")
    assert (lines(stranger), matched(stranger, "read a document")) == ({}, [])
    assert lines(broker).keys() == {"files", "sky"}


def test_servers_that_hang_hold_up_no_other_and_the_catalogue_says_it_is_filling(
    broker, monkeypatch
):
    monkeypatch.setattr(refresh, "AT_ONCE", 1)
    monkeypatch.setattr(refresh, "SLOW_SECONDS", 0.05)
    listed, release = Listed(broker), threading.Event()
    listed.lists = {"slow": release, "slower": release} | listed.lists
    listed.configure()
    eventually(lambda: matched(broker, "weather"))
    listed.lists["late"] = [definition("sing", "Sing a song.")]
    listed.configure()
    eventually(lambda: matched(broker, "song"))
    assert lines(broker)["slow"]["status"] == "filling"
    assert "2 of 5 servers" in broker.call("broker_match", intent="song")["warnings"][0]
    assert broker.call("jobs_status")["kinds"]["tool_refresh"]["pending"] == 1
    release.set()
    broker.settle()
    assert broker.call("broker_catalog")["warnings"] == []


def test_the_first_refresh_is_pending_as_soon_as_the_workers_have_started(broker):
    listed, release = Listed(broker), threading.Event()
    listed.lists["sky"] = release
    with broker.workers_paused():
        broker.configure(servers=[{"name": "sky", "command": "unused"}])
    assert broker.call("jobs_status")["kinds"]["tool_refresh"]["pending"] == 1
    release.set()


def test_a_failing_server_keeps_its_list_and_shows_its_error_until_it_is_back(broker):
    listed = Listed(broker).fill()
    tools, listed.lists["sky"] = listed.lists["sky"], "sky is down."
    listed.refresh()
    assert (lines(broker)["sky"]["status"], lines(broker)["sky"]["error"]) == (
        "failing",
        "sky is down.",
    )
    assert "sky is down." in broker.call("broker_expand", server="sky")["warnings"][0]
    assert matched(broker, "weather") == ["forecast"]
    listed.lists["sky"] = tools
    broker.sql("UPDATE brokered_servers SET checked_at = now() - interval '11 s'")
    eventually(lambda: "error" not in lines(broker)["sky"])


def test_a_refresh_takes_in_changes_and_embeds_only_those(broker, provider):
    listed = Listed(broker).fill(embeddings=provider.settings())
    provider.requests.clear()
    listed.lists["sky"][1:] = [definition("moon", "Tell the lunar phase.")]
    listed.refresh()
    embedded = [text for body in provider.bodies("/embeddings") for text in body["input"]]
    assert embedded == ["moon", "Tell the lunar phase."]
    assert expanded(broker, "sky") == ["forecast", "moon"]
    assert "high water" not in str(broker.dump())


def test_a_removed_server_vanishes_at_once_and_its_rows_follow(broker):
    listed = Listed(broker).fill()
    with broker.workers_paused():
        del listed.lists["sky"]
        listed.configure()
        assert (list(lines(broker)), matched(broker, "weather")) == (["files"], [])
    broker.settle()
    assert "weather" not in str(broker.dump())


def test_odd_entries_in_a_list_cost_it_only_those_entries(broker):
    listed, deep = Listed(broker, {}), {}
    for _ in range(80):
        deep = {"items": deep}
    listed.lists["odd"] = [
        {"name": "bare", "description": None},
        definition("nul", "a\x00b \ud800", n={"maximum": 10**30}),
        *[definition("twice", "Again.")] * 2,
        *({"name": " "}, {"name": "x" * 300}, {}, "junk", definition("deep", "", n=deep)),
    ]
    listed.fill().refresh()
    assert expanded(broker, "odd") == ["bare", "nul", "twice"]
    assert matched(broker, "bare") == ["bare"]
    assert broker.sql("SELECT max(position) FROM brokered_tools") == [(5,)]


def test_the_chat_function_is_granted_what_the_imperators_tools_need():
    offered = {n: t for n, t in CATALOG.tools.items() if t.read_only and t.access is Access.READ}
    assert "broker_match" in offered and "broker_call" not in offered
    assert [name for name, tool in offered.items() if not tool.needs <= NEEDS] == []
