import threading

import pytest

from context_broker.erasure import merge
from context_broker.knowledge import extraction
from tests.support.arguments import MARKER, plant
from tests.support.broker import said
from tests.support.proxy import App, proxy_to

MERGE = {"user_id": "guest-7", "into": "ana"}


def test_no_table_keeps_a_row_of_the_visitors_but_those_that_never_move(broker):
    guest, admin = broker.with_key(user_id="guest-7"), broker.with_key()
    values = plant(guest)
    admin.call("space_put", name="team", members=["guest-7"])
    admin.call("doc_put", user_id="ana", name="route.md", content="By sea.")
    for user in ("guest-7", "ana"):
        admin.call("project_claim", user_id=user, name="shop", marks=["remote"])
    facts = {each["id"] for each in guest.memories()}
    assert guest.refusal("user_merge", **MERGE)[0] == 403
    moved = admin.call("user_merge", **MERGE)
    assert moved["renamed"] == {values["document_id"]: "route (2).md"}
    assert admin.settle()["failures"] == []

    owned = broker.sql(
        "SELECT table_name FROM information_schema.columns WHERE column_name = 'user_id'"
    )
    left = {t for (t,) in owned if broker.sql(f"SELECT 1 FROM {t} WHERE user_id = 'guest-7'")}
    assert {"keys"} <= left <= {"keys", "events", "broker_audit_log"}
    handled = {*merge.STAYING, *merge.DROPPED, *merge.REMADE}
    assert {t for (t,) in owned} == handled | {*merge.MOVED}
    unique = broker.sql("SELECT tablename FROM pg_indexes WHERE indexdef ~ 'UNIQUE.*user_id'")
    assert {t for (t,) in unique} <= handled | {*merge.ONE_EACH}, "two users' rows could clash"

    ana = broker.with_key(user_id="ana")
    assert {each["id"] for each in ana.memories()} == facts and ana.search(MARKER)
    assert MARKER in str(ana.call("doc_search", query=MARKER))
    assert MARKER in str(ana.call("load_skill", name="shipping"))
    assert ana.call("space_list")["spaces"] == []
    assert admin.call("user_merge", **MERGE)["conversations"] == 0
    admin.call("user_erase", user_id="ana")
    assert broker.sql("SELECT 1 FROM former_ids") == [] and admin.search(MARKER) == []


def test_the_facts_of_both_are_put_in_order_of_time(broker):
    for user, year, text in [
        ("guest-7", 2020, "I live in Oslo. I love tea."),
        ("ana", 2021, "I live in Rome. I love tea."),
        ("guest-7", 2022, "I live in Lima. I am vegan."),
        ("guest-7", 2023, "Please forget that I am vegan."),
    ]:
        broker.conversation(said(text, created_at=f"{year}-01-01"), user_id=user)
        broker.settle()
    tea = broker.call("find_entities", user_id="guest-7", properties={"name": "tea"})["entities"]
    pot = broker.call("create_entity", label="Pot", properties={}, user_id="guest-7")["id"]
    edge = {"source_id": pot, "target_id": tea[0]["id"], "relationship_type": "HOLDS"}
    broker.call("create_relationship", **edge)
    broker.call("user_merge", **MERGE)
    now = broker.memories(user_id="ana")
    assert sorted((m["subject"], m["object"]) for m in now) == [("ana", "Lima"), ("ana", "tea")]
    ends = {
        m["object"]: m["invalid_at"] for m in broker.memories(user_id="ana", include_expired=True)
    }
    assert (ends["Oslo"][:4], ends["Rome"][:4]) == ("2021", "2022")
    assert broker.sql("SELECT count(*) FROM relationships") == [(1,)]
    assert "guest-7" not in str(broker.call("find_entities", user_id="ana"))


@pytest.mark.parametrize("name", [None, "main"])
def test_an_open_chat_goes_on_and_what_was_erased_from_it_stays_out(broker, provider, name):
    proxy_to(broker, provider, "deepseek")
    guest = {"X-User-Id": "guest-7"} | ({"X-Conversation-Id": name} if name else {})
    app = App(broker, "chat", guest)
    for text in ("Name a river.", "How long is it?", "My locker code is walrus."):
        app.say(text)
    thread = app.thread
    gone = [each["id"] for each in broker.history(thread)[4:]]
    broker.call("conv_delete", conversation_id=thread, message_ids=gone)
    broker.call("user_merge", **MERGE)
    app.headers["X-User-Id"] = "ana"
    app.say("Thanks.")
    assert app.thread == thread and len(broker.history(thread)) == 6
    fork = App(broker, "chat", {"X-Conversation-Id": "fork"})
    fork.say("And now?", after=app.history)
    assert broker.search("walrus") == []
    (again := App(broker, "chat", guest)).say("Name a lake.")
    assert again.thread not in (None, thread)


@pytest.mark.parametrize("name", [None, "main"])
def test_a_reply_on_its_way_goes_to_the_account_with_its_usage(broker, provider, name):
    proxy_to(broker, provider, "deepseek")
    broker.call("space_put", name="team", members=["guest-7"])
    broker.call("doc_put", space="team", name="gate.md", content="The gate code is walrus.")
    broker.settle()
    answer, admin = provider.routes["/chat/completions"], broker.with_headers()

    def signing_in(body):
        admin.call("user_merge", **MERGE)
        return answer(body)

    provider.routes["/chat/completions"] = signing_in
    guest = {"X-User-Id": "guest-7"} | ({"X-Conversation-Id": name} if name else {})
    app = App(broker, "chat", guest | {"X-Correlation-Id": "turn-1"})
    app.say("What is the gate code?")
    thread, provider.routes["/chat/completions"] = app.thread, answer
    assert len(broker.with_headers(x_user_id="ana").history(thread)) == 2
    assert broker.sql("SELECT 1 FROM pending_replies") == []
    assert broker.sql("SELECT correlation_id FROM chat_requests") == [("turn-1",)]

    app.headers = app.headers | {"X-User-Id": "ana"}
    app.say("Thanks.")
    assert app.thread == thread and len(broker.history(thread)) == 4
    visitors, accounts = map(str, provider.bodies("/chat/completions"))
    assert "walrus" in visitors and "walrus" not in accounts
    App(broker, "chat", guest).say("I am someone else.")
    spent = broker.call("usage_get", group_by=["user", "purpose"])["rows"]
    chats = {row["user_id"]: row["requests"] for row in spent if row["purpose"] == "chat"}
    assert chats == {"ana": 2, "guest-7": 1}


def test_a_worker_that_had_read_the_visitors_turn_files_it_under_the_account(broker, monkeypatch):
    reading, merged, read = threading.Event(), threading.Event(), extraction.stated_in

    def slowly(*arguments):
        reading.set()
        assert merged.wait(30)
        return read(*arguments)

    monkeypatch.setattr(extraction, "stated_in", slowly)
    broker.conversation(said("I live in Oslo."), user_id="guest-7")
    assert reading.wait(30)
    broker.call("user_merge", **MERGE)
    merged.set()
    broker.settle()
    assert broker.sql("SELECT user_id, object FROM facts") == [("ana", "Oslo")]


def test_an_older_export_does_not_bring_back_a_visitor_whose_account_was_erased(broker):
    broker.call("knowledge_add", user_id="guest", content="Keeps bees.")
    records = broker.call("export_records")["records"]
    broker.call("user_merge", user_id="guest", into="ana")
    broker.call("user_erase", user_id="ana")
    assert broker.call("import_records", records=records)["erased"] == 1
    assert broker.memories(user_id="guest") == []
