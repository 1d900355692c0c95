"""A backup restores whole, and what was erased since stays erased."""

import gzip
import json
import os
import shutil
import subprocess
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from itertools import count, pairwise
from threading import Event

from typer.testing import CliRunner

from benchmarks.serving import COMMAND
from context_broker.cli.main import app
from context_broker.runtime.local import embedded
from tests.compatibility.test_releases import EACH_RELEASE, assert_whole
from tests.support.broker import eventually, running_broker, said
from tests.support.household import furnish, inventory
from tests.support.release import RELEASES
from tests.test_docs import blocks

DUMP = RELEASES / "0.2.0/database.sql.gz"


@contextmanager
def serving(data_dir):
    with embedded(data_dir) as postgres, running_broker(postgres.url, data_dir) as broker:
        yield broker


def run(*arguments):
    result = CliRunner().invoke(app, [*map(str, arguments), "--json"], catch_exceptions=False)
    assert result.exit_code == 0, result.output
    return json.loads(result.stdout)


def refusal(*arguments):
    result = CliRunner().invoke(app, list(map(str, arguments)), catch_exceptions=False)
    assert result.exit_code == 1, result.output
    return result.stderr


def test_the_manuals_backup_under_writes_restores_all_that_was_acknowledged(tmp_path):
    [example] = [b for b in blocks("docs/guides/operations.md", "sh") if " backup " in b]
    acknowledged, done = [], Event()
    with serving(tmp_path / "memory") as broker, ThreadPoolExecutor() as pool:
        key = broker.call("key_create", tenant="acme", role="admin")["key"]
        callers = [{}, {"authorization": f"Bearer {key}"}]

        def write(headers):
            writer = broker.with_headers(**headers)
            conversation = writer.conversation()
            for n in count():
                writer.store(conversation, said(text := f"Parcel {n} has left."))
                acknowledged.append((headers, conversation, text))
                if done.wait(0.02):
                    return

        writers = [pool.submit(write, headers) for headers in callers]
        try:
            eventually(lambda: len(acknowledged) > 40)
            before = acknowledged.copy()
            path = {"PATH": f"{COMMAND.parent}{os.pathsep}{os.environ['PATH']}"}
            subprocess.run(
                ["bash", "-ec", example], cwd=tmp_path, env=os.environ | path, check=True
            )
        finally:
            done.set()
        assert [each.result() for each in writers] and len(acknowledged) > len(before)

    for private in ("monday.zip", "restored/operator.key"):
        assert (tmp_path / private).stat().st_mode & 0o077 == 0
    assert len({file.read_text() for file in tmp_path.glob("*/operator.key")}) == 1
    with serving(tmp_path / "restored") as broker:
        for headers in callers:
            reader = broker.with_headers(**headers)
            [conversation] = {id_ for by, id_, _ in before if by == headers}
            held = {each["content"] for each in reader.history(conversation, limit=1000)}
            assert {text for by, _, text in before if by == headers} <= held
            reader.store(conversation, said("A zeppelin came."))
            reader.conversation(said("I live in Graz."), user_id="new")
            assert broker.settle()["failed"] == 0
            assert reader.search("zeppelin") == ["A zeppelin came."]


def test_what_was_erased_since_is_erased_again_and_nothing_else(tmp_path):
    old, file = tmp_path / "old", tmp_path / "backup.zip"
    with serving(old) as broker:
        furnish(broker, broker.settle)
        key = broker.call("key_create", tenant="acme", role="admin")
        acme = broker.with_key()
        for user in ("ben", "cy", "dee"):
            acme.conversation(said(f"{user} plays the oboe."), user_id=user)
        acme.call("user_erase", user_id="dee")
        acme.conversation(said("dee came back to the oboe."), user_id="dee")
        broker.with_key("gone").conversation(said("Quokka zero."))
        whole = broker.conversation(said("Quokka one."), user_id="eve")
        part = broker.conversation(
            said("Quokka two.", "I live in Lund. I love jazz."), user_id="eve"
        )
        broker.call("space_put", name="team", members=["*"])
        broker.call("doc_put", name="a", content="Quokka three.", space="team")
        document = broker.call("doc_put", name="b", content="Quokka four.", user_id="eve")
        fact = broker.call("knowledge_add", content="Owns a quokka.", user_id="eve")
        broker.settle()
        run("backup", file, "--data-dir", old)

        broker.call("tenant_erase", tenant="gone", confirm="gone")
        broker.call("user_erase", user_id="ben")
        broker.call("conv_delete", conversation_id=whole)
        broker.call(
            "conv_delete", conversation_id=part, message_ids=[broker.history(part)[0]["id"]]
        )
        broker.call("space_delete", name="team")
        broker.call("doc_delete", document_id=document["id"])
        for each in (fact, *broker.memories(user_id="eve", contains="Lund")):
            broker.call("knowledge_delete", memory_id=each["id"])
        broker.call("trace_delete", trace_id=broker.call("trace_search")["traces"][0]["id"])
        broker.call("guidance_delete", kind="skill", name="packing")
        broker.call("key_revoke", key_id=key["id"])
        broker.settle()
        expected, texts = inventory(broker), "SELECT content FROM messages WHERE tenant = 'default'"
        remembered = sorted(broker.sql(texts), key=str)

    run("backup", later := tmp_path / "later.zip", "--data-dir", old)
    told = ["--erasures-from", later, "--erase-user", "acme/cy", "--erase-user", "nobody"]
    [warning] = run("restore", file, "--data-dir", tmp_path / "new", *told)["warnings"]
    assert "nobody" in warning
    with serving(tmp_path / "new") as broker:
        assert broker.settle()["failed"] == 0
        assert "quokka" not in str(broker.dump()).lower()
        assert sorted(broker.sql(texts), key=str) == remembered
        found = inventory(broker)
        for kind in ("messages", "facts", "skills"):
            assert sorted(map(str, found[kind])) == sorted(map(str, expected[kind]))
        assert {t["id"] for t in found["traces"]} == {t["id"] for t in expected["traces"]}
        assert ["jazz" in each["content"] for each in broker.memories(user_id="eve")] == [True]
        oboists = broker.sql("SELECT user_id FROM conversations WHERE tenant = 'acme' ORDER BY 1")
        assert oboists == [("ben",), ("dee",)]
        revoked = broker.with_headers(authorization=f"Bearer {key['key']}")
        assert revoked.refusal("conv_search")[0] == 401


def test_a_visitor_who_was_merged_since_shares_the_fate_of_the_account(tmp_path):
    old, file = tmp_path / "old", tmp_path / "backup.zip"
    with serving(old) as broker:

        def visit(user, word):
            broker.conversation(said(f"A {word}."), user_id=user)
            broker.call("knowledge_add", content=f"Owns a {word}.", user_id=user)
            broker.call("doc_put", name=word, content=f"My {word}.", user_id=user)

        def merge(*users):
            for user, into in pairwise(users):
                broker.call("user_merge", user_id=user, into=into)

        def held(broker):
            tables = {"conversations": "id::text", "facts": "content", "documents": "name"}
            return [sorted(broker.sql(f"SELECT user_id, {c} FROM {t}")) for t, c in tables.items()]

        merge("kiosk", "ana")
        words = {"guest": "quokka", "kiosk": "kite", "tidied": "tuba", "one": "oar", "two": "tent"}
        for user, word in words.items():
            visit(user, word)
        broker.settle()
        run("backup", file, "--data-dir", old)

        merge("guest", "between", "ana")
        merge("tidied", "ben")
        merge("one", "cy")
        merge("two", "one")
        for user in ("ana", "tidied"):
            broker.call("user_erase", user_id=user)
        broker.settle()
        expected = held(broker)

    run("restore", file, "--data-dir", tmp_path / "new", "--erasures-from", old)
    with serving(tmp_path / "new") as broker:
        assert broker.settle()["failed"] == 0
        assert "quokka" not in str(broker.dump()).lower()
        assert held(broker) == expected
        assert [user for user, _ in expected[0]] == ["ben", "cy", "kiosk", "one"]


@EACH_RELEASE
def test_a_releases_dump_restores(tmp_path, release):
    run("restore", release.with_name("database.sql.gz"), "--data-dir", tmp_path)
    with serving(tmp_path) as broker:
        assert_whole(broker, release)


def test_a_copied_directory_restores_and_tells_an_older_release_of_erasures(tmp_path):
    run("restore", DUMP, "--data-dir", tmp_path / "old", "--erase-user", "ben")
    shutil.copytree(tmp_path / "old", copy := tmp_path / "copy", copy_function=shutil.copyfile)
    held = run("restore", copy, "--check")
    report = run("restore", DUMP, "--check", "--erasures-from", copy)
    assert report == held | {"erased": {"users": 1}}
    other = RELEASES / "0.1.0/database.sql.gz"
    assert "another broker" in refusal("restore", other, "--check", "--erasures-from", copy)


def test_nothing_is_overwritten_and_no_damaged_file_is_restored(tmp_path, monkeypatch):
    data, file, new = tmp_path / "data", tmp_path / "backup.zip", tmp_path / "new"
    assert "no database" in refusal("backup", file, "--data-dir", data)
    run("restore", DUMP, "--data-dir", data)
    run("backup", file, "--data-dir", data)
    assert "exists already" in refusal("backup", file, "--data-dir", data)
    assert "database already" in refusal("restore", file, "--data-dir", data)
    whole, sql = file.read_bytes(), gzip.decompress(DUMP.read_bytes())
    for content, reason in (
        (whole[:-30], "damaged"),
        (whole[:999] + bytes([whole[999] ^ 1]) + whole[1000:], "damaged"),
        (DUMP.read_bytes()[:-4], "damaged"),
        (sql[: sql.rindex(b"ALTER TABLE")], "cut short"),
        (sql.replace(b"CREATE TABLE public.keys", b"CREATE TABEL public.keys"), "does not load"),
        (DUMP.with_name("bundle.jsonl.gz").read_bytes(), "context-broker import"),
        (b"", "neither"),
    ):
        file.write_bytes(content)
        assert reason in refusal("restore", file, "--data-dir", new)
        assert {each.name for each in new.glob("*")} <= {"serve.lock"}
    monkeypatch.setenv("DATABASE_URL", "postgresql:///elsewhere")
    assert "pg_dump" in refusal("backup", tmp_path / "other.zip", "--data-dir", data)
