"""A first start on a machine, or in a database, that was not set up for the broker."""

import os
import subprocess

import psycopg
import pytest
from psycopg.conninfo import make_conninfo

from benchmarks.serving import COMMAND, Server
from context_broker.core.errors import InvalidSettings
from context_broker.db.schema import migrate
from tests.support.broker import running_broker, said
from tests.support.databases import new_database
from tests.support.household import furnish

# Nothing listens there.
PROXIES = {"http_proxy": "http://127.0.0.1:9", "ALL_PROXY": "socks://127.0.0.1:9", "no_proxy": ""}


def run(url, *statements):
    with psycopg.connect(url, autocommit=True) as connection:
        for statement in statements:
            cursor = connection.execute(statement)
        return cursor.fetchall() if cursor.description else None


def test_it_serves_under_a_missing_locale_and_behind_proxy_variables(tmp_path):
    environment = PROXIES | dict.fromkeys(("LANG", "LC_ALL"), "xx_XX.UTF-8")
    environment["CONTEXT_BROKER__EMBEDDINGS__PROVIDER"] = "none"
    server = Server(tmp_path / "data", environment=environment)
    try:
        server.client.call("knowledge_add", user_id="ana", content="Ana lives in ÉVORA, ΕΛΛΆΔΑ.")
        found = server.client.call("knowledge_list", user_id="ana", contains="évora, ελλάδα")
        assert len(found["memories"]) == 1
        environment["CONTEXT_BROKER_DATA_DIR"] = str(tmp_path / "data")
        subprocess.run([COMMAND, "jobs"], env=os.environ | environment, check=True, cwd=tmp_path)
    finally:
        server.stop()


@pytest.mark.parametrize(
    ("theirs", "schema"),
    [
        ("CREATE SCHEMA extensions; CREATE EXTENSION vector SCHEMA extensions", "public"),
        ("CREATE TABLE schema_migrations AS SELECT '20240101' AS version", "context_broker"),
        ("CREATE VIEW messages AS SELECT 1; CREATE EXTENSION vector", "context_broker"),
        (
            'CREATE SCHEMA "Ext"; CREATE EXTENSION vector SCHEMA "Ext"; CREATE TABLE messages ()',
            "context_broker",
        ),
    ],
)
def test_it_shares_a_database_with_another_app(empty_database_url, tmp_path, theirs, schema):
    run(empty_database_url, theirs)
    with running_broker(empty_database_url, tmp_path) as broker:
        furnish(broker, broker.settle)
        broker.conversation(said("The heron nests by the weir."))
    with running_broker(empty_database_url, tmp_path) as broker:
        assert broker.search("heron") == ["The heron nests by the weir."]
        assert broker.health()["status"] == "healthy"
    place = "SELECT schemaname FROM pg_tables WHERE tablename = 'passages'"
    assert run(empty_database_url, place) == [(schema,)]


def test_a_role_that_may_not_make_a_schema_is_told_what_to_ask_for(postgres):
    run(postgres.url, "CREATE ROLE lodger LOGIN")
    with new_database(postgres, "template0") as url:
        theirs = "CREATE TABLE schema_migrations (version bigint)"
        run(url, theirs, "CREATE EXTENSION vector", "GRANT CREATE ON SCHEMA public TO lodger")
        with pytest.raises(InvalidSettings, match="CREATE SCHEMA context_broker"):
            migrate(make_conninfo(url, user="lodger"))
        run(url, "CREATE SCHEMA context_broker AUTHORIZATION lodger")
        migrate(make_conninfo(url, user="lodger"))
        assert run(url, "SELECT count(*) FROM context_broker.messages") == [(0,)]
        assert run(url, "SELECT count(*) FROM schema_migrations") == [(0,)]
    run(postgres.url, "DROP ROLE lodger")
