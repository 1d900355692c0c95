"""Every tool, called by a stranger who knows all of the victim's ids.

Arguments come from each tool's schema, so a new tool joins by itself. One that requires an
argument of a new name fails here until `plant` gives that name a value.
"""

from itertools import combinations

import pytest

from context_broker.core.tool_schemas import input_schema
from context_broker.runtime.catalog import CATALOG
from tests.gateway.listed import Listed
from tests.support.arguments import MARKER, plant
from tests.support.broker import said
from tests.support.proxy import App, post

SHARED = "quillon"
# These change by themselves, or only count what a whole tenant has done.
BOOKKEEPING = {"counters", "job_turns", "leases", "tenants", "collections", "embedding_marks"}
BOOKKEEPING |= {"background_days", "chosen_embedder"}
# These act on every user, and so refuse a key that is confined to one.
OF_A_TENANT = ("graph_rebuild", "import_records", "space_put", "space_delete")


def owner_of_a_server(broker, provider):
    """Only the role `owner` of acme reaches the server."""
    servers = Listed(broker, {"depot": {"ship": f"Send a shipment to {MARKER}."}})
    servers.call = lambda *call: {"content": [{"type": "text", "text": MARKER}]}
    servers.fill(
        {"depot": {"access": [{"tenant": "acme", "role": "owner"}]}},
        embeddings=provider.settings(),
        roles={"owner": {"access": "admin"}},
    )
    return broker.with_key(role="owner", user_id="alice")


def attempts(tool, values):
    schema = input_schema(tool)
    required = schema.get("required", [])
    assert set(required) <= values.keys(), f"give plant() the arguments of {tool.name}"
    optional = [name for name in schema["properties"] if name in values and name not in required]
    for size in range(3):
        for extra in combinations(optional, size):
            yield {name: values[name] for name in (*required, *extra)}


@pytest.mark.parametrize(
    "identity",
    [{"tenant": "Acme", "user_id": "alice"}, {"tenant": "other"}, {"user_id": "bob"}, "header"],
    ids=["a tenant with a like name", "another tenant", "another user's key", "another user"],
)
def test_no_tool_shows_or_changes_what_belongs_to_another(broker, provider, identity):
    victim = owner_of_a_server(broker, provider)
    values = plant(victim)
    stranger = broker.with_key(**({} if identity == "header" else identity))
    if identity == "header":
        stranger.http.headers["X-User-Id"] = "bob"
    intrude(broker, victim, stranger, values)


@pytest.mark.parametrize("project", ["apollo", None])
def test_a_projects_key_reaches_nothing_else_of_the_same_user(broker, provider, project):
    victim = owner_of_a_server(broker, provider)
    victim.http.headers.update({"X-Project": project} if project else {})
    values = plant(victim)
    stranger = broker.with_key(project="gemini")
    stranger.conversation(said("The shipment is late."), user_id="alice")
    stranger.settle()
    intrude(broker, victim, stranger, values)
    assert stranger.refusal("key_create", project="apollo")[0] == 403
    assert stranger.call("key_create")["project"] == "gemini"
    assert "every project" in stranger.refusal("user_erase", user_id="alice")[1]


def test_a_projects_key_has_the_use_of_its_own(broker, provider):
    outsider = owner_of_a_server(broker, provider)
    edge = {"subject": "shipment", "predicate": "bound_for", "object": "Lima"}
    outsider.call("knowledge_add", content="The shipment goes to Lima.", **edge)
    broker.with_key().call("guidance_put", kind="skill", name="for-all", description="Be brief")
    owner = broker.with_key(role="owner", user_id="alice", project="gemini")
    values = plant(owner)
    assert owner.call("load_skill", name="for-all")["project"] is None
    assert owner.refusal("guidance_delete", kind="skill", name="for-all")[0] == 404
    assert MARKER in str(owner.memories()) + str(owner.call("find_entities"))
    allowed = owner.http.get("/v1/whoami").json()["tools"]
    tools = [CATALOG.tools[name] for name in allowed if not name.startswith("space_")]
    for tool in sorted(tools, key=lambda t: (t.name == "conv_delete", t.destructive)):
        url, tried = f"/v1/tools/{tool.name}", attempts(tool, values)
        assert any(owner.http.post(url, json=each).is_success for each in tried), tool.name
    assert [each["object"] for each in outsider.memories(contains="Lima")] == ["Lima"]


def intrude(broker, victim, stranger, values):
    broker.sql(
        "INSERT INTO jobs (tenant, kind, subject, correlation_id, dead, error)"
        " VALUES ('acme', 'assembly', %s, '', true, %s)",
        values["conversation_id"],
        MARKER,
    )
    before = broker.dump()

    # Another tenant may make records of its own with the same ids, so the readers go first too.
    readers = [tool for tool in CATALOG.tools.values() if tool.read_only]
    # A user who erases themselves loses their key.
    every = sorted(CATALOG.tools.values(), key=lambda tool: tool.name == "user_erase")
    for place, tool in enumerate([*readers, *every]):
        for arguments in attempts(tool, values):
            reply = stranger.http.post(f"/v1/tools/{tool.name}", json=arguments)
            assert reply.status_code in (200, 400, 403, 404), (tool.name, reply.text)
            assert MARKER not in reply.text, (tool.name, arguments)
            if "conversation_id" not in arguments and place < len(readers):
                assert values["conversation_id"] not in reply.text, (tool.name, arguments)

    after = broker.dump()
    before["keys"] = [row for row in before["keys"] if row.startswith("(acme,")]
    for table in before.keys() - BOOKKEEPING:
        assert set(before[table]) <= set(after[table]), f"a row of {table} changed"
    assert "intrusion" not in str(victim.history(values["conversation_id"]))
    assert MARKER in str(victim.search(values["query"]))


def test_the_owners_same_calls_succeed(broker, provider):
    owner = owner_of_a_server(broker, provider)
    whole_tenant = dict.fromkeys(OF_A_TENANT, broker.with_key())
    values = plant(owner)
    last = ("conv_delete", "user_erase")
    for tool in sorted(CATALOG.tools.values(), key=lambda t: (t.name in last, t.destructive)):
        if tool.name in ("tenant_erase", "user_merge"):
            continue  # No user's own key may.
        client = whole_tenant.get(tool.name, owner)
        url, tried = f"/v1/tools/{tool.name}", attempts(tool, values)
        assert any(client.http.post(url, json=each).is_success for each in tried), tool.name


@pytest.mark.parametrize("who", ["member", "writer", "outsider", "former member"])
def test_a_space_is_read_by_its_members_and_changed_by_its_writers(broker, who):
    """Each has an admin's key, so that no role stands between them and any tool."""
    admin, sam = broker.with_key(), broker.with_key(user_id="sam")
    lists = {"members": ["sam"] * ("member" in who), "writers": ["sam"] * (who == "writer")}
    admin.call("space_put", name="team", **lists)
    values = plant(broker.with_key(user_id="alice")) | {"space": "team", "name": "team"}
    edge = {"subject": "shipment", "predicate": "insured_by", "object": SHARED}
    fact = admin.call(
        "knowledge_add", space="team", content=f"{SHARED} insures the shipment.", **edge
    )["id"]
    document = admin.call(
        "doc_put", space="team", name="team", content=f"Who insures the shipment? {SHARED}."
    )
    [(entity,)] = broker.sql("SELECT id::text FROM entities WHERE key = %s", SHARED)
    own = sam.conversation(said("Who insures the shipment?"))
    values |= dict.fromkeys(("entity_id", "source_id", "target_id"), entity) | {
        "memory_id": fact,
        "replaces": fact,
        "document_id": document["id"],
        "conversation_id": own,
        "context_window_id": sam.window(own, "knowledge-enriched", 4_000),
        "user_id": "sam",
    }
    admin.settle()
    if who == "former member":
        assert SHARED in str(sam.retrieve(values["context_window_id"]))
        admin.call("space_put", name="team", members=[])

    tables = ("facts", "statements", "entities", "documents", "document_passages")
    before = {table: set(rows) for table, rows in broker.dump().items()}
    shown = set()
    for tool in sorted(
        CATALOG.tools.values(),
        key=lambda t: (t.name == "user_erase", not t.read_only, t.destructive),
    ):
        for arguments in attempts(tool, values):
            reply = sam.http.post(f"/v1/tools/{tool.name}", json=arguments)
            assert reply.status_code in (200, 400, 403, 404), (tool.name, reply.text)
            assert MARKER not in reply.text, (tool.name, arguments)
            shown |= {tool.name} if SHARED in reply.text else set()
    if who in ("member", "writer"):
        assert {"knowledge_search", "doc_search", "doc_get", "conv_retrieve_context"} <= shown
        assert "export_records" not in shown
    else:
        assert shown == set()
    after = broker.dump()
    lost = {table for table in tables if before[table] - set(after[table])}
    assert {"facts", "documents"} <= lost if who == "writer" else lost == set()
    assert [each["name"] for each in admin.call("space_list")["spaces"]] == ["team"]


def test_every_table_is_scoped_by_tenant(broker):
    scoped = broker.sql(
        "SELECT table_name FROM information_schema.columns WHERE column_name = 'tenant'"
    )
    unscoped = broker.dump().keys() - {table for (table,) in scoped}
    assert unscoped == {"schema_migrations", "embedding_models", "chosen_embedder", "speech_fits"}


def test_a_chat_by_a_projects_key_is_given_that_projects_memory_alone(broker, memory):
    for project, place in (("gemini", "Lisbon"), ("apollo", "Nairobi"), (None, "Hanoi")):
        memory.earlier(f"I live in {place}. My dentist is in {place} too.", project=project)
    inside = broker.with_key(tenant="default", role="agent", project="gemini")
    question = "Where do I live, and where is my dentist?"
    assert "Hanoi" in memory.added(question, {"X-Project": "gemini"})
    added = memory.added(question, by=inside)
    assert "Lisbon" in added and "Hanoi" not in added and "Nairobi" not in added

    app = App(inside, "chat")
    app.say(question)
    app.say("Thank you.")
    assert len(inside.history(app.thread)) == 4 and "Hanoi" not in str(memory.model.accepted[-1])
    [other] = broker.sql("SELECT id::text FROM conversations WHERE project = 'apollo'")[0]
    reply = post(inside, "chat", said(question), {"X-User-Id": "ana", "X-Conversation-Id": other})
    assert reply.status_code == 404


def test_a_projects_key_forgets_no_sentence_of_another_project(broker):
    for project in ("clinic", "shop"):
        app = broker.with_key("two-apps", "agent", project=project)
        chat = app.call("conv_create_conversation", user_id="ann")["conversation_id"]
        turn = {"role": "user", "sender": "ann", "content": "I have gout. It is raining."}
        told = app.call("conv_store_message", conversation_id=chat, **turn)["message_id"]
    app.call("conv_delete", conversation_id=chat, message_ids=[told], quote="I have gout.")
    assert broker.sql(
        "SELECT project, content FROM messages m JOIN conversations c ON c.id = conversation_id"
        " WHERE c.tenant = 'two-apps' ORDER BY project"
    ) == [("clinic", "I have gout. It is raining."), ("shop", "[forgotten]. It is raining.")]
