"""Programs that were written for a release keep working, and what it stored opens whole."""

import copy
import gzip
import json

import psycopg
import pytest
from typer.testing import CliRunner

from context_broker import __version__
from context_broker.cli.main import app
from tests.support.broker import running_broker, said
from tests.support.household import inventory
from tests.support.release import RELEASES, breaks, surface

EACH_RELEASE = pytest.mark.parametrize(
    "release", sorted(RELEASES.glob("*/surface.json")), ids=lambda file: file.parent.name
)


def as_it_was(old, new):
    """`new` without the fields that have been added since."""
    if isinstance(old, dict) and isinstance(new, dict):
        return {key: as_it_was(value, new[key]) for key, value in old.items() if key in new}
    if isinstance(old, list) and isinstance(new, list) and len(old) == len(new):
        return list(map(as_it_was, old, new))
    return new


def assert_whole(broker, release):
    broker.call("upkeep_run")
    assert broker.settle()["failed"] == 0
    stored = json.loads(release.with_name("inventory.json").read_text())
    for conversation in stored["conversations"]:
        # That release kept it from a turn that was edited.
        if (release.parent.name, conversation["title"]) == ("0.1.0", "First try."):
            conversation["title"] = None
    for fact in stored["facts"]:
        if fact.get("quote") == "I am vegan.":  # Its speaker had asked for it to be forgotten.
            del fact["quote"]
    assert as_it_was(stored, inventory(broker)) == stored
    [window] = [each for each in stored["windows"] if each["participant_id"] == "reader"]
    broker.store(window["conversation_id"], said("And now?"))
    assert broker.retrieve(window["id"])["context_messages"][-1]["content"] == "And now?"


@EACH_RELEASE
def test_no_tool_route_flag_setting_or_migration_has_broken(broker, release):
    assert list(breaks(json.loads(release.read_text()), surface(broker.services))) == []


@EACH_RELEASE
def test_its_database_opens(empty_database_url, tmp_path, release):
    with psycopg.connect(empty_database_url) as connection:
        connection.execute(gzip.decompress(release.with_name("database.sql.gz").read_bytes()))
        connection.execute("ANALYZE")  # As autovacuum will have, in a database that was used.
    with running_broker(empty_database_url, tmp_path) as broker:
        assert_whole(broker, release)


@EACH_RELEASE
def test_its_bundle_imports(broker, release):
    arguments = ["import", str(release.with_name("bundle.jsonl.gz")), "--url", broker.url]
    assert CliRunner().invoke(app, arguments).exit_code == 0
    assert_whole(broker, release)


@pytest.mark.parametrize(
    ("change", "is_a_break"),
    [
        (lambda tool: tool["input"]["properties"].pop("limit"), True),
        (lambda tool: tool["input"]["required"].append("limit"), True),
        (lambda tool: tool["input"]["properties"]["limit"].update(maximum=5), True),
        (
            lambda tool: tool["output"]["properties"]["memories"]["items"]["properties"].pop("id"),
            True,
        ),
        (lambda tool: tool["output"]["properties"]["warnings"].update(type="string"), True),
        (lambda tool: tool.update(access=3), True),
        (lambda tool: tool["input"]["properties"]["limit"].update(maximum=500), False),
        (lambda tool: tool["output"]["properties"].update(more={"type": "string"}), False),
    ],
)
def test_a_break_is_told_from_an_addition(change, is_a_break):
    old = json.loads((RELEASES / __version__ / "surface.json").read_text())
    change((new := copy.deepcopy(old))["tools"]["knowledge_search"])
    assert bool(list(breaks(old, new))) == is_a_break


@pytest.mark.parametrize("stored", ["database.sql.gz", "bundle.jsonl.gz"])
def test_users_whose_ids_are_now_reserved_keep_their_memory(empty_database_url, tmp_path, stored):
    text = gzip.decompress((RELEASES / "0.2.0" / stored).read_bytes()).decode()
    for old, new in (("ana", "space:ana"), ("ben", "anonymous:ben")):
        text = text.replace(f"'{old}'", f"'{new}'").replace(f'"{old}"', f'"{new}"')
    if stored.startswith("database"):
        with psycopg.connect(empty_database_url) as connection:
            connection.execute(text)
    with running_broker(empty_database_url, tmp_path) as broker:
        if stored.startswith("bundle"):
            (file := tmp_path / "old.jsonl").write_text(text)
            assert (
                CliRunner().invoke(app, ["import", str(file), "--url", broker.url]).exit_code == 0
            )
        broker.call("space_put", name="ana", members=["*"])
        assert broker.memories(space="ana") == []
        for user in ("user:space:ana", "user:anonymous:ben"):
            renamed = broker.with_headers(x_user_id=user)
            assert renamed.memories() and renamed.call("conv_search")["conversations"]
