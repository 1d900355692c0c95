"""What a model reads over MCP, and what it may send."""

import json

import pytest

from context_broker.core import tokens
from tests.support.broker import chatter, said
from tests.support.mcp_client import connected

FACTS = ("Ida keeps bees.", "Ida lives in Turku.", "Ida is allergic to walnuts.")


@pytest.fixture
def mcp(broker):
    with connected(f"{broker.url}/mcp", {"X-Default-User-Id": "ida"}) as session:
        yield session


def test_the_memory_toolset_is_listed_in_2000_tokens(broker):
    with connected(f"{broker.url}/mcp?toolsets=memory") as mcp:
        tools = [t.model_dump(by_alias=True, exclude_none=True) for t in mcp.tools().values()]
        assert mcp.call("conv_create_conversation", flow_id="unlisted")["flow_id"] == "unlisted"
    assert tokens.count(json.dumps(tools, separators=(",", ":"))) <= 2_000


def test_no_schema_has_any_of_beside_another_keyword(mcp):
    objects = []
    json.loads(
        json.dumps([t.input_schema for t in mcp.tools().values()]), object_hook=objects.append
    )
    assert {len(each) for each in objects if "anyOf" in each} == {1}


def test_the_default_user_has_documents_and_gives_way_to_a_space(broker, mcp):
    broker.call("space_put", name="hive", members=["*"], writers=["*"])
    assert mcp.call("knowledge_add", space="hive", content="Honey is sold on Fridays.")["space"]
    assert len(mcp.call("knowledge_list", space="hive")["memories"]) == 1
    assert mcp.call("doc_put", name="frames.md", content="Wax the frames.")["user_id"] == "ida"
    assert mcp.call("doc_put", space="hive", name="rota.md", content="Ola feeds them.")["space"]
    assert {each["name"] for each in mcp.call("doc_search")["documents"]} == {
        "frames.md",
        "rota.md",
    }


def test_text_is_compact_and_bounded_beside_the_whole_records(broker, mcp):
    for fact in FACTS:
        added = mcp.result("knowledge_add", content=fact, metadata={"seen": None})
    shown = json.loads(added.content[0].text)
    assert None not in shown.values() and shown["metadata"] == {"seen": None}
    assert shown.keys() < added.structured_content.keys() and shown["content"] == FACTS[-1]

    profile = mcp.result("knowledge_get_context")
    assert profile.structured_content == broker.call("knowledge_get_context", user_id="ida")
    assert profile.content[0].text == profile.structured_content["context"] != ""
    assert mcp.call("knowledge_get_context", format="text")["memories"] == []
    for most in (1, 20, 45):
        [block] = mcp.result("knowledge_get_context", query="Ida", max_tokens=most).content
        assert 0 < tokens.count(block.text) <= most
    route = mcp.result("route_task", user_message="bees", user_id="ida", format="text")
    assert route.content[0].text == route.structured_content["text"]

    page = mcp.result("knowledge_list", limit=1)
    line, more = page.content[0].text.splitlines()
    assert page.structured_content["memories"][0]["id"] in line and more.startswith("More")
    records = mcp.result("knowledge_list", format="records").content[0].text
    assert len(json.loads(records)["memories"]) == 3


def test_a_window_is_read_within_its_budget(broker, mcp):
    to = {"conversation_id": broker.conversation([*chatter(80), *said("The gate is blue")])}
    window = mcp.call("conv_create_context_window", participant_id="a", max_tokens=500, **to)
    [block] = mcp.result("conv_retrieve_context", context_window_id=window["id"]).content
    assert "The gate is blue" in block.text and tokens.count(block.text) <= 500
    for more in ({"explain": True}, {"replay_steps": 20}):
        result = mcp.result("conv_retrieve_context", context_window_id=window["id"], **more)
        text = result.content[0].text
        assert "The gate is blue" in text and tokens.count(text) <= 500
        assert '"explanation"' in text or '"replay"' in text


def test_json_as_text_and_blanks_are_read_as_meant(mcp):
    trace = {"intent": "Proof dough", "action": "[1]", "justification": "It rose"}
    made = mcp.call("trace_record", **trace, concepts='["bread"]', domain=" ")
    assert (made["concepts"], made["action"]) == (["bread"], "[1]")
    assert mcp.call("trace_record", **trace, concepts="rye")["concepts"] == ["rye"]
    nulls = dict.fromkeys(("replaces", "pinned", "metadata"), "null")
    assert mcp.call("knowledge_add", content="null", **nulls)["content"] == "null"
    blanks = dict.fromkeys(("replaces", "topic", "user_id", "valid_from", "pinned"), "")
    fact = mcp.call("knowledge_add", content=FACTS[0], metadata='{"note": ""}', **blanks)
    assert (fact["user_id"], fact["topic"], fact["metadata"]) == ("ida", None, {"note": ""})
    to = {"conversation_id": mcp.call("conv_create_conversation", conversation_id="")["id"]}
    turns = [{"role": "user", "content": text, "sender": ""} for text in ('[{"a": 1}]', "")]
    mcp.call("conv_store_messages", messages=json.dumps(turns), **to)
    stored = mcp.call("conv_get_history", message_id="", **to)["messages"]
    assert [each["content"] for each in stored] == ['[{"a": 1}]', ""]


def test_a_blank_widens_no_deletion_and_no_scope(broker, mcp):
    to = {"conversation_id": broker.conversation(said("Keep this"))}
    for blank in ("", " ", "[]", [], "null"):
        assert mcp.result("conv_delete", message_ids=blank, **to).is_error
    assert len(mcp.call("conv_get_history", **to)["messages"]) == 1
    with connected(f"{broker.url}/mcp") as nobody:
        assert nobody.result("conv_search_messages", query="keep", user_id="").is_error
    with connected(f"{broker.url}/mcp", broker.with_key().http.headers) as admin:
        assert admin.result("key_create", project="").is_error
