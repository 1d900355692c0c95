import os
import tempfile
from pathlib import Path

import psycopg
import pytest
from psycopg.conninfo import make_conninfo

from context_broker.backends.embedded_postgres import EmbeddedPostgres
from context_broker.db.schema import migrate
from tests.support.broker import running_broker
from tests.support.databases import new_database
from tests.support.provider import running_provider
from tests.support.proxy import Memory

for name in list(os.environ):
    if name.startswith(("CONTEXT_BROKER", "OPENAI_", "DATABASE_URL")) and "_TEST_" not in name:
        del os.environ[name]
os.environ.update(
    AWS_ACCESS_KEY_ID="testing",
    AWS_SECRET_ACCESS_KEY="testing",
    AWS_DEFAULT_REGION="us-east-1",
    AWS_EC2_METADATA_DISABLED="true",
    HF_HUB_DISABLE_TELEMETRY="1",
    ORT_DISABLE_TELEMETRY="1",
)


# Their tests share what is slow to make, so each of these folders stays in one process.
TOGETHER = ("aws", "infra", "inspector")


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(items):
    for item in items:
        folder = item.path.parent.name
        item.add_marker(pytest.mark.xdist_group(folder if folder in TOGETHER else item.path.stem))


@pytest.fixture(scope="session")
def postgres():
    with tempfile.TemporaryDirectory() as directory:
        server = EmbeddedPostgres(Path(directory) / "postgres")
        with psycopg.connect(server.url, autocommit=True) as admin:
            # Most tests make a database and drop it. None of them cuts the machine's power.
            admin.execute("ALTER SYSTEM SET fsync = off")
            admin.execute("SELECT pg_reload_conf()")
            admin.execute("CREATE DATABASE migrated")
        migrate(make_conninfo(server.url, dbname="migrated"))
        yield server
        server.stop()


@pytest.fixture
def database_url(postgres):
    with new_database(postgres, "migrated") as url:
        yield url


@pytest.fixture
def empty_database_url(postgres):
    with new_database(postgres, "template0") as url:
        yield url


@pytest.fixture
def broker(database_url, tmp_path):
    """A whole broker behind real HTTP. It searches by keyword until a test gives it an embedder."""
    with running_broker(database_url, tmp_path) as running:
        yield running


@pytest.fixture
def provider():
    with running_provider() as running:
        yield running


@pytest.fixture
def memory(broker, provider):
    return Memory(broker, provider)
