from concurrent.futures import ThreadPoolExecutor

import psycopg
import pytest

from context_broker.core.errors import InvalidSettings
from context_broker.db.migrations import Migration, shipped
from context_broker.db.ownership import OF_DEPLOYMENT, OF_TENANTS, InProject
from context_broker.db.schema import migrate


def versions(url):
    with psycopg.connect(url) as connection:
        return [
            v for (v,) in connection.execute("SELECT version FROM schema_migrations ORDER BY 1")
        ]


def test_processes_that_start_together_apply_each_migration_once(empty_database_url):
    with ThreadPoolExecutor(6) as pool:
        list(pool.map(migrate, [empty_database_url] * 6))
    assert versions(empty_database_url) == list(range(1, len(shipped()) + 1))


def test_a_failed_migration_changes_nothing(database_url):
    later = [Migration("0998_good.sql", "CREATE TABLE a ()"), Migration("0999_bad.sql", "nonsense")]
    with pytest.raises(InvalidSettings):
        migrate(database_url, [*shipped(), *later])
    assert 998 not in versions(database_url)


def test_older_code_runs_on_a_newer_database_unless_that_says_otherwise(database_url):
    adding = Migration("0998_add.sql", "CREATE TABLE a ()")
    migrate(database_url, [*shipped(), adding])
    migrate(database_url)
    breaking = Migration("0999_break.sql", "-- oldest code: 999\nDROP TABLE a")
    migrate(database_url, [*shipped(), adding, breaking])
    with pytest.raises(InvalidSettings, match="Upgrade context-broker"):
        migrate(database_url)


def test_a_database_whose_text_was_sampled_opens_with_its_triggers(broker, provider, database_url):
    broker.configure(embeddings=provider.settings())
    broker.call("knowledge_add", user_id="ana", content="I live in Porto.")
    broker.settle()
    broker.sql("ALTER TABLE facts ALTER user_id SET STATISTICS -1")
    broker.sql("ALTER TABLE passages ALTER embedding SET STATISTICS -1")
    broker.sql("CREATE INDEX hnsw_9 ON passages (vector_dims(embedding))")
    broker.sql("ANALYZE facts, passages")
    sampled = (
        "SELECT attname FROM pg_stats"
        " WHERE (tablename, attname) IN (('facts', 'user_id'), ('passages', 'embedding'))"
    )
    triggers = "SELECT pg_get_triggerdef(oid) FROM pg_trigger WHERE NOT tgisinternal ORDER BY 1"
    before = broker.sql(triggers)
    assert len(broker.sql(sampled)) == 2
    migrate(database_url)
    assert (broker.sql(sampled), broker.sql(triggers)) == ([], before)
    assert broker.sql("SELECT to_regclass('hnsw_9')") == [(None,)]


def test_each_table_is_declared_as_its_columns_say_it_is_owned(database_url):
    with psycopg.connect(database_url) as connection:
        columns = dict(
            connection.execute(
                "SELECT table_name, array_agg(column_name::text) FROM information_schema.columns"
                " WHERE table_schema = 'public' GROUP BY 1"
            ).fetchall()
        )
    assert columns.keys() - {"schema_migrations"} == {*OF_TENANTS, *OF_DEPLOYMENT}
    for table, owned in OF_TENANTS.items():
        has = {"tenant", "user_id", "project"} & {*columns[table]}
        declared = {
            "tenant": 1,
            "user_id": owned.by_user,
            "project": owned.in_project is InProject.OWN,
        }
        assert has == {name for name, is_there in declared.items() if is_there}, table
