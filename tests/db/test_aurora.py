"""Connecting as a function does: over verified TLS, with IAM tokens, and after a rest."""

import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from datetime import UTC, datetime, timedelta

import psycopg
import pytest
import trustme

from context_broker.core.caller import DEPLOYMENT
from context_broker.core.errors import InvalidSettings
from context_broker.db import pool, schema
from context_broker.db.database import Database, DatabaseDown
from context_broker.runtime.aws import migrate
from context_broker.runtime.aws.environment import Wiring
from context_broker.runtime.aws.instance import database_url as url_for
from tests.support.broker import eventually
from tests.support.database_gateway import running_gateway

IMPATIENT = pool.DatabaseSettings(pool_min_size=0, pool_max_size=2, pool_timeout_seconds=0.2)


@pytest.fixture
def gateway(database_url, tmp_path):
    with running_gateway(database_url, tmp_path) as running:
        yield running


def wired(gateway, **changes):
    return Wiring(
        settings_parameter="unused",
        database_user=gateway.database["user"],
        database_host="127.0.0.1",
        database_port=str(gateway.port),
        database_name=gateway.database["dbname"],
        database_roots=str(gateway.roots),
    ).model_copy(update=changes)


@pytest.fixture
def db(gateway):
    with closing(Database(url_for(wired(gateway)), IMPATIENT, wake_seconds=60)) as db:
        yield db


def backend(db):
    with db.connect(DEPLOYMENT) as session:
        [(process,)] = session.rows("SELECT pg_backend_pid()")
        return process


def test_once_a_token_has_expired_the_next_connection_has_a_new_one(gateway, db, monkeypatch):
    first, old = backend(db), url_for(wired(gateway))()
    later = datetime.now(UTC) + timedelta(minutes=16)
    gateway.now = later.timestamp
    monkeypatch.setattr("botocore.auth.get_current_datetime", lambda: later)
    with pytest.raises(psycopg.OperationalError, match="PAM authentication failed"):
        psycopg.connect(old)
    with db.connect(DEPLOYMENT) as session:
        session.connection.close()
    assert backend(db) != first


def test_no_token_is_sent_to_a_server_whose_authority_is_unknown(gateway, tmp_path):
    trustme.CA().cert_pem.write_to_path(others := tmp_path / "others.pem")
    with pytest.raises(psycopg.OperationalError, match="certificate verify failed"):
        psycopg.connect(url_for(wired(gateway, database_roots=str(others)))())
    assert gateway.tokens == []


def test_no_token_is_sent_to_a_server_with_anothers_certificate(database_url, tmp_path):
    with running_gateway(database_url, tmp_path, "another.example") as gateway:
        with pytest.raises(psycopg.OperationalError, match="does not match host name"):
            psycopg.connect(url_for(wired(gateway))())
        assert gateway.tokens == []


def test_a_deploy_migrates_with_a_token_and_lets_the_cluster_pause(empty_database_url, tmp_path):
    with running_gateway(empty_database_url, tmp_path) as gateway:
        migrate.on_event(wired(gateway, database_wake_seconds=40), {"RequestType": "Create"})
    with psycopg.connect(empty_database_url) as connection:
        assert connection.execute("SELECT count(*) FROM messages").fetchone() == (0,)
        assert connection.execute("SHOW idle_session_timeout").fetchone() == ("1min",)


def test_a_pgvector_that_is_too_old_is_refused_by_name(empty_database_url, monkeypatch):
    monkeypatch.setattr(schema, "OLDEST_PGVECTOR", [99, 0])
    with pytest.raises(InvalidSettings, match="has pgvector 0"):
        schema.migrate(empty_database_url)


def test_a_request_waits_for_a_paused_cluster_through_attempts_that_time_out(gateway):
    gateway.is_paused, url = True, url_for(wired(gateway))
    with (
        closing(Database(lambda: f"{url()} connect_timeout=2", IMPATIENT, wake_seconds=60)) as db,
        ThreadPoolExecutor(1) as thread,
    ):
        waiting = thread.submit(backend, db)
        eventually(lambda: gateway.arrivals > 1)
        gateway.is_paused = False
        assert waiting.result()


def test_where_nothing_pauses_a_request_does_not_wait(gateway):
    gateway.is_paused = True
    with closing(Database(url_for(wired(gateway)), IMPATIENT)) as db:
        with pytest.raises(DatabaseDown):
            backend(db)
        gateway.is_paused = False


def test_after_a_freeze_a_live_connection_is_kept_and_dead_ones_are_replaced(
    gateway, db, monkeypatch
):
    def both():
        with db.connect(DEPLOYMENT) as held:
            return {held.rows("SELECT pg_backend_pid()")[0][0], backend(db)}

    before, now = both(), time.time
    assert len(before) == 2
    monkeypatch.setattr(time, "time", lambda: now() + 60)
    assert both() == before
    gateway.drop_silently()
    monkeypatch.setattr(time, "time", lambda: now() + 120)
    assert not both() & before
