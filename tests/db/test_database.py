import re
from contextlib import closing, suppress
from importlib.resources import files
from pathlib import Path

import psycopg
import pytest
from psycopg.conninfo import conninfo_to_dict, make_conninfo

from context_broker.core.caller import DEPLOYMENT
from context_broker.core.errors import Unavailable
from context_broker.db.database import Database, DatabaseDown, queries
from context_broker.db.migrations import Migration, shipped
from context_broker.db.pool import DatabaseSettings
from context_broker.db.schema import migrate
from tests.support.broker import chatter

ONE_CONNECTION = DatabaseSettings(pool_min_size=1, pool_max_size=1)
SLOW = "SELECT pg_sleep(0.7)"
# From AWS's list of what pins a PostgreSQL connection to one client of RDS Proxy.
PINS = re.compile(
    r"\b(nextval|setval|set_config|pg_(try_)?advisory_lock)\s*\("
    r"|\A(SET|RESET|PREPARE|DISCARD|DEALLOCATE|DECLARE|LISTEN|LOAD|CREATE TEMP\w*)\b",
    re.I,
)


@pytest.fixture
def db(database_url):
    with closing(Database(database_url, ONE_CONNECTION)) as db:
        yield db


@pytest.fixture
def hurried_url(database_url):
    """A database in which the role has a statement timeout, as on AWS."""
    name = conninfo_to_dict(database_url)["dbname"]
    with psycopg.connect(database_url) as admin:
        admin.execute(f"ALTER ROLE CURRENT_USER IN DATABASE {name} SET statement_timeout = 500")
    return database_url


@pytest.mark.parametrize(
    "way", [lambda db: db.transaction(DEPLOYMENT, long=True), Database.maintenance]
)
def test_long_work_is_free_of_the_statement_timeout_and_what_follows_is_not(hurried_url, way):
    with closing(Database(hurried_url, ONE_CONNECTION)) as db:
        with way(db) as session:
            session.run(SLOW)
        with (
            pytest.raises(Unavailable, match="too long") as stopped,
            db.transaction(DEPLOYMENT) as tx,
        ):
            tx.run("SELECT pg_sleep(60)")
    assert not isinstance(stopped.value, DatabaseDown)


def test_the_connection_that_came_back_last_is_lent_first(database_url):
    def process(session):
        return session.connection.info.backend_pid

    with closing(Database(database_url, DatabaseSettings(pool_min_size=2, pool_max_size=2))) as db:
        with db.connect(DEPLOYMENT) as last, db.connect(DEPLOYMENT) as first:
            assert process(first) != process(last)
        for _ in range(3):
            with db.connect(DEPLOYMENT) as session:
                assert process(session) == process(last)


def test_maintenance_warns_of_nothing(database_url, caplog):
    with closing(Database(database_url, ONE_CONNECTION)) as db, db.maintenance() as session:
        session.run("VACUUM jobs")
    assert caplog.messages == []


def test_a_migration_is_free_of_the_statement_timeout(hurried_url):
    migrate(hurried_url, [*shipped(), Migration("0999_slow.sql", SLOW)])
    with psycopg.connect(hurried_url) as connection:
        assert connection.execute("SELECT max(version) FROM schema_migrations").fetchone() == (999,)


def test_a_connection_has_network_limits_unless_its_url_sets_others(database_url):
    url = make_conninfo(database_url, keepalives_idle=77)
    with closing(Database(url, ONE_CONNECTION)) as db, db.connect(DEPLOYMENT) as session:
        given = session.connection.info.get_parameters()
    assert (given["tcp_user_timeout"], given["keepalives_idle"]) == ("10000", "77")


@pytest.mark.parametrize("statement", ["SELECT 1 / 0", "SELECT 1"])
def test_a_rollback_undoes_everything_and_deallocates_nothing(db, statement):
    announced = []
    with db.connect(DEPLOYMENT) as session:
        for _ in range(2):
            session.rows("SELECT 'prepared'")
    with suppress(psycopg.errors.DivisionByZero), db.transaction(DEPLOYMENT) as tx:
        tx.run("INSERT INTO tenants VALUES ('undone')")
        tx.after_commit.append(lambda: announced.append("undone"))
        tx.run(statement)
        raise psycopg.Rollback
    with db.connect(DEPLOYMENT) as session:
        assert ("SELECT 'prepared'",) in session.rows(
            "SELECT statement FROM pg_prepared_statements"
        )
        assert session.rows("SELECT tenant FROM tenants") == [("default",)]
    assert announced == []


def test_a_connection_lost_in_a_transaction_is_an_outage_that_the_next_survives(db):
    with pytest.raises(DatabaseDown), db.transaction(DEPLOYMENT) as tx:
        tx.run("SELECT pg_terminate_backend(pg_backend_pid())")
    with db.transaction(DEPLOYMENT) as tx:
        assert tx.rows("SELECT 1") == [(1,)]


def test_no_named_query_would_pin_a_connection_of_rds_proxy():
    root = Path(str(files("context_broker")))
    named = {
        f"{file.relative_to(root)}: {name}": sql
        for file in root.rglob("*.sql")
        for name, sql in queries("context_broker", str(file.relative_to(root))).items()
    }
    assert "jobs/queries.sql: claim" in named
    pinning = {name for name, sql in named.items() if PINS.search(sql) or len(sql) > 16_000}
    assert not pinning, "call it from an SQL function, as next_job_epoch does"


def test_an_export_opens_no_named_cursor_which_would_pin_one_too(broker, monkeypatch):
    broker.conversation(chatter(30))
    monkeypatch.setattr(psycopg.ServerCursor, "__init__", None)
    cursor = broker.call("export_records")["next_cursor"]
    assert len(broker.call("export_records", cursor=cursor)["records"]) == 30
