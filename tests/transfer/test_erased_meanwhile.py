"""An import in flight cannot write into, or bring back, what is erased while it runs."""

import json
import threading
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from uuid import uuid4

import pytest

from context_broker.transfer import batches, history_tools
from context_broker.transfer.bundle import exported
from context_broker.transfer.files import Source
from context_broker.transfer.importer import ERASED, Importer
from tests.support.broker import chatter, eventually, said
from tests.support.exports import lines

MARKER = "Zanzibar"


def run(owner, file, erase, before, user=None):
    """Imports a file, and erases just before the first call that `before` picks."""
    pending = [erase]

    def call(tool, /, **arguments):
        if pending and before(arguments):
            pending.pop()()
        return owner.call(tool, **arguments)

    (importer := Importer(call, user)).run(Source(file))
    assert not pending and importer.report.failures == [] and importer.report.skipped[ERASED]


def holders(broker, tenant="default"):
    broker.settle()
    marked = broker.dump().items()
    return {t for t, rows in marked for r in rows if tenant in r and MARKER.lower() in r.lower()}


@pytest.fixture
def bundle(broker):
    """Ana's conversation with a fact, a trace and a rule from it, and a fact of Ben's."""
    conversation = broker.conversation([*said(f"I live in {MARKER}."), *chatter(2)], user_id="ana")
    first = broker.history(conversation)[0]["id"]
    decision = {"intent": "Move", "action": f"Sail to {MARKER}", "justification": "It is near"}
    trace = broker.call("trace_record", **decision, user_id="ana")["id"]
    broker.sql(
        "UPDATE traces SET conversation_id = %s, message_ids = %s::uuid[]", conversation, [first]
    )
    for _ in range(4):
        broker.call("trace_validate", trace_id=trace, success=True)
    broker.call("trace_consolidate", user_id="ana")
    broker.call("knowledge_add", user_id="ben", content="Ben keeps bees.")
    broker.settle()
    records = list(exported(broker.call, None))
    assert {"statement", "entity", "trace", "guidance"} <= {each["type"] for each in records}
    erasures = {
        "conversation": ("conv_delete", {"conversation_id": conversation}),
        "message": ("conv_delete", {"conversation_id": conversation, "message_ids": [first]}),
        "user": ("user_erase", {"user_id": "ana"}),
    }
    return records, erasures


@pytest.mark.parametrize("what", ["conversation", "message", "user"])
def test_an_erasure_at_any_point_of_a_bundle_leaves_nothing(
    broker, bundle, tmp_path, monkeypatch, what
):
    monkeypatch.setattr(batches, "BATCH_BYTES", 1)
    records, erasures = bundle
    tool, arguments = erasures[what]
    (file := tmp_path / "bundle").write_text(lines(*records))
    for kind in ["message"] * (what != "message") + ["entity", "statement", "trace", "guidance"]:
        owner = broker.with_key(tenant=f"before-{kind}")
        run(
            owner,
            file,
            partial(owner.call, tool, **arguments),
            lambda sent, kind=kind: any(each["type"] == kind for each in sent["records"]),
        )
        assert holders(broker, f"before-{kind}") == set(), kind
        assert len(owner.memories(user_id="ben")) == 1
        assert len(owner.call("conv_search")["conversations"]) == (what == "message")


def test_records_sent_by_hand_leave_no_orphans_and_an_import_can_restore_them(broker, bundle):
    (_, *records, _), erasures = bundle
    owner = broker.with_key(tenant="by-hand")
    derived = next(n for n, each in enumerate(records) if each["type"] == "entity")
    owner.call("import_records", records=records[:derived])
    owner.call("conv_delete", **erasures["conversation"][1])
    assert owner.call("import_records", records=records[derived:])["failures"] == []
    assert holders(broker, "by-hand") == set()
    assert owner.call("import_records", records=records, restore_erased=True)["erased"] == 0
    assert MARKER in str(owner.memories(user_id="ana"))


@pytest.mark.parametrize("what", ["conversation", "message", "user"])
def test_a_conversation_that_is_erased_between_batches_is_not_made_again(broker, tmp_path, what):
    chat = {"messages": [*chatter(1), *said(f"I live in {MARKER}."), *chatter(500, 1)]}
    (file := tmp_path / "log").write_text(lines(chat, chat))

    def erase():
        [id_] = [each["id"] for each in broker.call("conv_search")["conversations"]]
        only = [broker.history(id_)[1]["id"]] if what == "message" else None
        if what == "user":
            broker.call("user_erase", user_id="ana")
        else:
            broker.call("conv_delete", conversation_id=id_, message_ids=only)

    run(broker, file, erase, lambda sent: len(sent.get("messages", ())) == 2, "ana")
    assert holders(broker) == set()
    assert len(broker.call("conv_search")["conversations"]) == (what == "message")


def test_nothing_more_of_an_erased_user_comes_in_and_others_go_on(broker, tmp_path):
    facts = [{"memory": f"{MARKER} {n}", "user_id": "ana"} for n in range(2)]
    chat = {"messages": said(f"{MARKER} again.", name="ana")}
    bens = {"memory": "Keeps bees", "user_id": "ben"}
    (file := tmp_path / "mixed").write_text(json.dumps([*facts, chat, bens]))
    erase = partial(broker.call, "user_erase", user_id="ana")
    run(broker, file, erase, lambda sent: sent.get("content") == f"{MARKER} 1")
    assert holders(broker) == set() and len(broker.memories(user_id="ben")) == 1


def test_a_conversation_that_is_being_made_does_not_escape_its_users_erasure(broker, monkeypatch):
    made, go_on, add = threading.Event(), threading.Event(), history_tools.add_conversation

    def add_slowly(*arguments):
        is_added = add(*arguments)
        made.set()
        return go_on.wait(30) and is_added

    monkeypatch.setattr(history_tools, "add_conversation", add_slowly)
    batch = {"conversation_id": str(uuid4()), "messages": said(MARKER, idempotency_key="k")}
    with ThreadPoolExecutor() as pool:
        importing = pool.submit(broker.call, "import_messages", user_id="ana", **batch)
        assert made.wait(30)
        erasing = pool.submit(broker.call, "user_erase", user_id="ana")
        eventually(lambda: erasing.done() or broker.sql("SELECT 1 FROM pg_locks WHERE NOT granted"))
        go_on.set()
        assert importing.result() and erasing.result()["conversations"] == 1
    assert holders(broker) == set()
