import json
from dataclasses import replace

import pytest
from jsonschema import Draft202012Validator

from context_broker.access import rates
from context_broker.api import mcp_revisions
from context_broker.core import tokens
from context_broker.core.errors import ProviderFailed
from context_broker.db.database import DatabaseDown
from tests.support import mcp_client
from tests.support.broker import chatter, said

META = {
    "io.modelcontextprotocol/protocolVersion": "2026-07-28",
    "io.modelcontextprotocol/clientCapabilities": {},
}


def request(method, id_=1, **params):
    return {"jsonrpc": "2.0", "id": id_, "method": method, "params": params}


@pytest.mark.parametrize("mode", ["auto", "legacy", "2026-07-28"])
def test_the_official_client_stores_retrieves_and_searches(broker, mode):
    with mcp_client.connected(f"{broker.url}/mcp", mode=mode) as mcp:
        to = {"conversation_id": mcp.call("conv_create_conversation")["id"]}
        window = mcp.call("conv_create_context_window", participant_id="a", max_tokens=1_000, **to)
        mcp.call("conv_store_messages", messages=[*said("The safe is green"), *chatter(99)], **to)
        broker.settle()
        context = mcp.call("conv_retrieve_context", context_window_id=window["id"])
        assert "chunk_summaries" in context["context_tiers"]
        assert mcp.call("conv_search_messages", query="safe")["messages"][0]["sequence_number"] == 1
        failed = mcp.result("conv_store_message", role="robot", **to)
        assert failed.is_error
        assert failed.content[0].text == broker.refusal("conv_store_message", role="robot", **to)[1]


@pytest.mark.parametrize("mode", ["legacy", "2026-07-28"])
def test_a_tool_that_is_unavailable_says_when_to_retry(broker, monkeypatch, mode):
    def overloaded(request, caller, services):
        raise ProviderFailed("The llm provider answered 429.", retry_after=30)

    tools = broker.services.catalog.tools
    monkeypatch.setattr(
        broker.services.catalog,
        "tools",
        {**tools, "conv_search": replace(tools["conv_search"], run=overloaded)},
    )
    with mcp_client.connected(f"{broker.url}/mcp", mode=mode) as mcp:
        failed = mcp.result("conv_search")
    assert failed.is_error
    assert failed.content[0].text == "The llm provider answered 429. Retry in 30 s."
    assert failed.meta["context-broker/error"] == {"type": "provider_failed", "retry_after": 30}
    assert broker.refusal("conv_search") == (503, failed.content[0].text)


def test_the_listing_follows_role_and_toolsets_and_suits_strict_clients(broker):
    with mcp_client.connected(f"{broker.url}/mcp") as mcp:
        tools = mcp.tools()
    assert "key_create" not in tools
    assert len(tools) <= 47
    for tool in tools.values():
        Draft202012Validator.check_schema(tool.input_schema)
        text = json.dumps(tool.input_schema)
        assert "$ref" not in text
        assert text.count('"array"') == text.count('"items"')
        assert not tool.input_schema.keys() & {"oneOf", "anyOf", "allOf"}
    with mcp_client.connected(f"{broker.url}/mcp?toolsets=memory") as mcp:
        assert set() < mcp.tools().keys() < tools.keys()
    assert broker.http.post("/mcp?toolsets=memry", json=request("ping")).status_code == 400


def test_history_is_paged_to_what_a_client_takes(broker):
    conversation = broker.conversation(said(*(f"{n} " + "word " * 900 for n in range(60))))
    seen = []
    with mcp_client.connected(f"{broker.url}/mcp") as mcp:
        page = {"has_more": True}
        while page["has_more"]:
            page = mcp.call(
                "conv_get_history", conversation_id=conversation, after_sequence=len(seen)
            )
            assert tokens.count(json.dumps(page)) < 20_000
            seen += [message["sequence_number"] for message in page["messages"]]
        newest = mcp.call("conv_get_history", conversation_id=conversation, limit=50)
    assert seen == list(range(1, 61))
    assert (newest["messages"][-1]["sequence_number"], newest["has_more"]) == (60, True)


@pytest.mark.parametrize("version", mcp_revisions.HANDSHAKE)
def test_each_handshake_revision_is_agreed_without_a_session(broker, version):
    reply = broker.http.post("/mcp", json=request("initialize", protocolVersion=version))
    assert reply.json()["result"]["protocolVersion"] == version
    assert "mcp-session-id" not in reply.headers


def test_notifications_batches_and_other_verbs(broker):
    notification = {"jsonrpc": "2.0", "method": "notifications/initialized"}
    assert broker.http.post("/mcp", json=notification).status_code == 202
    batch = [request("ping"), notification, request("tools/call", 2, name="conv_search")]
    assert [reply["id"] for reply in broker.http.post("/mcp", json=batch).json()] == [1, 2]
    assert broker.http.get("/mcp").status_code == broker.http.delete("/mcp").status_code == 405


@pytest.mark.parametrize(
    ("body", "headers", "status", "code"),
    [
        ("{", {}, 400, -32700),
        ([], {}, 400, -32600),
        (request("ping", None), {}, 400, -32600),
        (request("resources/list"), {}, 200, -32601),
        (request("tools/call", name="nothing"), {}, 200, -32602),
        (request("ping"), {"mcp-protocol-version": "1999-01-01"}, 400, -32022),
        (request("tools/list"), {"mcp-protocol-version": "2026-07-28"}, 400, -32602),
        (request("tools/list", _meta=META), {"mcp-protocol-version": "2026-07-28"}, 400, -32020),
        (
            request("ping", _meta=META),
            {"mcp-protocol-version": "2026-07-28", "mcp-method": "ping"},
            404,
            -32601,
        ),
    ],
)
def test_a_broken_request_gets_its_revisions_error(broker, body, headers, status, code):
    content = body if isinstance(body, str) else json.dumps(body)
    reply = broker.http.post("/mcp", content=content, headers=headers)
    assert (reply.status_code, reply.json()["error"]["code"]) == (status, code)


@pytest.mark.parametrize("body", ["{", "[]", '{"jsonrpc": "2.0", "method": "ping", "id": null}'])
def test_an_error_with_no_id_has_the_form_of_its_revision(broker, body):
    def reply(version):
        headers = {"mcp-protocol-version": version} if version else {}
        return broker.http.post("/mcp", content=body, headers=headers).json()

    assert reply(None)["id"] is reply("2025-06-18")["id"] is None
    assert reply("2025-11-25").keys() == reply("2026-07-28").keys() == {"jsonrpc", "error"}


def test_an_outage_met_before_the_request_is_run_answers_its_id(broker, monkeypatch):
    def down(*arguments):
        raise DatabaseDown

    monkeypatch.setattr(rates, "count", down)
    reply = broker.http.post("/mcp", json=request("ping", "mine"))
    assert (reply.status_code, reply.json()["id"]) == (503, "mine")
