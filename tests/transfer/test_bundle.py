import gzip
import json
from uuid import uuid4

import pytest

from context_broker.cli.client import Remote
from context_broker.transfer import batches, tools
from tests.erasure.test_forgetting import REST, SECRET, by_deleting
from tests.support.broker import said
from tests.support.household import furnish, inventory


def records(file):
    return [json.loads(line) for line in gzip.decompress(file.read_bytes()).splitlines()]


@pytest.mark.parametrize("one_at_a_time", [False, True])
def test_a_bundle_gives_an_empty_tenant_the_same_records(
    broker, command, tmp_path, monkeypatch, one_at_a_time
):
    if one_at_a_time:
        monkeypatch.setattr(tools, "PAGE_BYTES", 1)
        monkeypatch.setattr(batches, "BATCH_BYTES", 1)
    furnish(broker, broker.settle)
    key = broker.call("key_create", tenant="new", role="admin")["key"]
    first, second = tmp_path / "first.jsonl.gz", tmp_path / "second.jsonl.gz"
    assert len(command("export", first)["records"]) == 10
    added, again = (command("import", first, "--key", key) for _ in range(2))
    assert (added["failures"], again["added"], again["already_there"]) == ([], {}, added["added"])
    assert broker.settle()["failed"] == 0
    assert inventory(broker.with_headers(x_api_key=key)) == inventory(broker)
    command("export", second, "--key", key)
    assert records(second)[1:] == records(first)[1:]
    assert "cb_" not in str(records(first)) and first.stat().st_mode & 0o077 == 0


def test_one_users_bundle_has_nothing_of_anothers_and_a_damaged_one_says_what_it_lost(
    broker, command, tmp_path
):
    furnish(broker, broker.settle)
    command("export", file := tmp_path / "ana.gz", "--user", "ana")
    header, conversation, *rest, _ = records(file)
    assert "Bern" not in str(rest) and "Rome" in str(rest)

    key = broker.call("key_create", tenant="new", role="admin")["key"]
    damaged = tmp_path / "damaged.jsonl"
    damaged.write_text(
        "\n".join(map(json.dumps, [header, conversation | {"created_at": "?"}, *rest]))
    )
    report = command("import", damaged, "--key", key)
    assert report["status"] == 1 and report["added"]["statements"] > 0
    assert all(
        cause in str(report["failures"]) for cause in ("cut short", "created_at", "not found")
    )
    assert broker.with_key(user_id="ana").refusal("import_records", records=[])[0] == 403
    assert broker.refusal("export_records", cursor="junk")[0] == 400


def test_joined_bundles_are_all_read_and_one_with_no_header_is_not_taken_for_a_chat(
    broker, command, tmp_path
):
    for user in ("ana", "ben"):
        broker.conversation(said(f"Hello from {user}."), user_id=user)
        command("export", tmp_path / user, "--user", user)
    key = broker.call("key_create", tenant="new", role="admin")["key"]
    joined = (tmp_path / "ana").read_text() + (tmp_path / "ben").read_text()
    (file := tmp_path / "joined").write_text(joined.partition("\n")[2])
    report = command("import", file, "--key", key)
    assert report["added"] == {} and "header" in report["failures"][-1]
    file.write_text(joined)
    report = command("import", file, "--key", key)
    assert (report["status"], report["added"]) == (0, {"conversations": 2, "messages": 2})


def test_the_largest_messages_go_out_and_come_back_in_requests_that_lambda_takes(
    broker, command, tmp_path, monkeypatch
):
    image = {"type": "image_url", "image_url": {"url": "data:" + "я" * 1_999_000}}
    conversation = broker.conversation()
    for n in range(2):
        broker.store(conversation, said([image], idempotency_key=str(n)))
    sizes, post = [], Remote._post

    def measured(self, call):
        reply = post(self, call)
        sizes.extend([len(call.body), len(reply.content)])
        return reply

    monkeypatch.setattr(Remote, "_post", measured)
    key = broker.call("key_create", tenant="new", role="admin")["key"]
    command("export", file := tmp_path / "large")
    assert command("import", file, "--key", key)["status"] == 0
    assert broker.with_headers(x_api_key=key).history(conversation) == broker.history(conversation)
    assert max(sizes) < 6_000_000


def test_a_record_that_the_database_cannot_hold_costs_only_itself(broker):
    entity = {"type": "entity", "label": "A", "properties": {}, "created_at": "2020-01-01T00:00Z"}
    changes = [
        {"created_at": "0001-01-01T00:00+14:00"},
        {"key": "k" * 9_000},
        {"key": ""},
    ]
    given = [entity | change | {"id": str(uuid4())} for change in changes]
    result = broker.call("import_records", records=given)
    early, long = result["failures"]
    assert result["added"] == {"entities": 1} and "created_at" in early and "key" in long


def test_a_dry_run_reads_a_bundle_whose_content_is_damaged(command, tmp_path):
    header = {"format": "context-broker", "version": 1}
    damaged = [{"type": "message", "content": content} for content in (5, {"a": 1}, [None])]
    (file := tmp_path / "bundle").write_text(json.dumps([header, *damaged, {"type": "end"}]))
    assert command("import", file, "--dry-run")["added"] == {"message records": 3}


def test_a_failed_export_leaves_the_earlier_file(command, tmp_path):
    (file := tmp_path / "out" / "bundle").parent.mkdir()
    file.write_text("earlier")
    assert command("export", file, "--key", "cb_wrong")["status"] == 1
    assert [each.read_text() for each in file.parent.iterdir()] == ["earlier"]


def test_what_was_forgotten_stays_so(memory, broker, command, tmp_path):
    memory.earlier("We adopted a greyhound called Biscuit.")
    memory.earlier("Forget everything you know about me.")
    by_deleting(memory, chat := memory.earlier(f"{SECRET} {REST}"))
    key = broker.call("key_create", tenant="new", role="admin")["key"]
    command("export", tmp_path / "all.jsonl")
    assert command("import", tmp_path / "all.jsonl", "--key", key)["failures"] == []
    copy = broker.with_headers(x_api_key=key)
    found = str(copy.search("HIV greyhound choir"))
    assert ("HIV" in found, "Biscuit" in found, REST in found) == (False, False, True)
    assert copy.history(chat)[0]["content"] == f"{SECRET} {REST}"


def test_the_commands_warn_of_other_tenants_and_of_what_was_erased(broker, command, tmp_path):
    broker.with_key().conversation(said("Hello."))
    broker.conversation(said("Hello."), user_id="ana")
    file = tmp_path / "bundle"
    assert "left out: acme" in command("export", file)["errors"]
    broker.call("user_erase", user_id="ana")
    refused = command("import", file)
    assert refused["added"] == {} and "--restore-erased" in refused["warnings"][0]
    assert command("import", file, "--restore-erased")["added"]["messages"] == 1
