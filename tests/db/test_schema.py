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
