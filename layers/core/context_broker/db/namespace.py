"""Finding the broker's tables and pgvector in a database that others use too."""

from collections.abc import Sequence
from typing import Any

import psycopg

# The broker's tables go here if their names are taken in the role's own schema.
OWN_SCHEMA = "context_broker"
_IS_TAKEN = """
    SELECT FROM pg_tables
    WHERE schemaname = current_schema() AND tablename = ANY(%s) AND NOT EXISTS (
        SELECT FROM pg_attribute
        WHERE attrelid = to_regclass('schema_migrations') AND attname = 'oldest_code'
    )
"""
# It sets nothing where nothing is needed, since RDS Proxy pins a connection that has a setting.
_WANTED_PATH = f"""
    SELECT concat_ws(', ', own, current_setting('search_path'), vectors)
    FROM (
        SELECT (
            SELECT nspname FROM pg_namespace
            WHERE nspname = '{OWN_SCHEMA}' AND nspname <> ALL(current_schemas(false))
              AND has_schema_privilege(oid, 'USAGE')
              AND (%s OR to_regclass('{OWN_SCHEMA}.schema_migrations') IS NOT NULL)
        ) AS own, (
            SELECT quote_ident(nspname)
            FROM pg_extension JOIN pg_namespace n ON n.oid = extnamespace
            WHERE extname = 'vector' AND nspname <> ALL(current_schemas(false))
        ) AS vectors
    ) AS missing
    WHERE own IS NOT NULL OR vectors IS NOT NULL
"""


def enter(connection: psycopg.Connection[Any], claiming: Sequence[str] = ()) -> None:
    """Put both on the connection's search path. A migration is `claiming` these table names."""
    names = [*claiming, "schema_migrations"]
    is_taken = bool(claiming and connection.execute(_IS_TAKEN, [names]).fetchall())
    if (
        is_taken
        and not connection.execute("SELECT to_regnamespace(%s)", [OWN_SCHEMA]).fetchall()[0][0]
    ):
        connection.execute(f"CREATE SCHEMA {OWN_SCHEMA}")
    for (path,) in connection.execute(_WANTED_PATH, [is_taken], prepare=False).fetchall():
        connection.execute("SELECT set_config('search_path', %s, false)", [path])
