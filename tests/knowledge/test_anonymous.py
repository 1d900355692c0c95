import gzip

import psycopg
import pytest

from tests.support.broker import chatter, running_broker, said
from tests.support.release import RELEASES


def homes(broker, user):
    return [fact["object"] for fact in broker.memories(user_id=user)]


def test_anonymous_chats_share_facts_with_nobody(broker):
    broker.conversation(said("I live in Lyon."), user_id="user")
    chats = {
        "Oslo": broker.conversation([*said("I live in Oslo."), *chatter(99)]),
        "Riga": broker.conversation([*said("I live in Riga.", sender="User"), *chatter(99)]),
        "Bern": broker.conversation(
            [m | {"name": "ana"} for m in (*said("I live in Bern."), *chatter(99))], flow_id="chat"
        ),
    }
    broker.settle()
    assert (homes(broker, "user"), homes(broker, "ana")) == (["Lyon"], [])
    for home, chat in chats.items():
        assert homes(broker, f"anonymous:{chat}") == [home]
        text = str(broker.retrieve(broker.window(chat, "knowledge-enriched", 1_000)))
        assert [each for each in (*chats, "Lyon") if f"live in {each}" in text] == [home]
        broker.call("conv_delete", conversation_id=chat)
    assert broker.sql("SELECT user_id FROM memories") == [("user",)]


@pytest.mark.parametrize("is_a_bundle", [False, True])
def test_what_release_one_filed_under_user_is_moved_whole(broker, is_a_bundle):
    """That release took an anonymous chat for one of the user `user`, and kept no sections."""
    turns = ("I live in Oslo.", "I live in Riga.", "I live in Lyon. I am vegan.")
    oslo, riga, _ = (
        broker.conversation(said(text, created_at=f"202{n}-01-01"), user_id="user")
        for n, text in enumerate(turns)
    )
    broker.settle()
    [city] = broker.call("find_entities", properties={"name": "Oslo"})["entities"]
    link = {"source_id": city["id"], "target_id": city["id"], "relationship_type": "NEAR"}
    broker.call("create_relationship", **link)
    decision = {"intent": "Move", "action": "Book a van", "justification": "It is quick"}
    broker.with_headers(x_user_id="user").call("trace_record", **decision)
    broker.sql("UPDATE traces SET conversation_id = %s", oslo)
    broker.sql("UPDATE conversations SET user_id = NULL WHERE id IN (%s, %s)", oslo, riga)
    for table in ("statements", "facts"):
        broker.sql(f"UPDATE {table} SET section = NULL, quote = NULL")
    owner = broker
    if is_a_bundle:
        owner, page = broker.with_key(), {"next_cursor": None}
        while (page := broker.call("export_records", cursor=page["next_cursor"]))["records"]:
            assert owner.call("import_records", records=page["records"])["failures"] == []
    else:
        broker.call("upkeep_run")
    assert broker.settle()["failed"] == 0
    assert [homes(owner, f"anonymous:{chat}") for chat in (oslo, riga)] == [["Oslo"], ["Riga"]]
    assert len(owner.memories(user_id="user", include_expired=True)) == 2
    assert "): I am vegan." in owner.call("knowledge_get_context", user_id="user")["context"]
    assert [t["user_id"] for t in owner.call("trace_search")["traces"]] == [f"anonymous:{oslo}"]
    assert "NEAR" in str(owner.call("inspect_schema"))


def test_a_released_database_gets_its_profiles_when_it_is_opened(empty_database_url, tmp_path):
    with psycopg.connect(empty_database_url) as connection:
        connection.execute(gzip.decompress((RELEASES / "0.1.0/database.sql.gz").read_bytes()))
    with running_broker(empty_database_url, tmp_path) as broker:
        broker.settle()
        profile = broker.call("knowledge_get_context", user_id="ben")["context"]
    assert "): I live in Bern." in profile
