"""Finding the broker's tables and pgvector in a database that others use too."""

from typing import Any

import psycopg

# The broker's tables go here if one of its names is taken in the role's own schema.
OWN_SCHEMA = "context_broker"
_IS_INSTALLED = """
    SELECT FROM pg_attribute
    WHERE attrelid = to_regclass('schema_migrations') AND attname = 'oldest_code'
"""
# It sets nothing where nothing is needed, since RDS Proxy pins a connection that has a setting.
_SET_PATH = f"""
    SELECT set_config(
        'search_path', concat_ws(', ', own, nullif(current_setting('search_path'), ''), vectors),
        false
    )
    FROM (
        SELECT (
            SELECT nspname FROM pg_namespace n
            WHERE nspname = '{OWN_SCHEMA}' AND has_schema_privilege(oid, 'USAGE')
              AND nspname IS DISTINCT FROM current_schema() AND NOT EXISTS ({_IS_INSTALLED})
              AND (%s OR EXISTS (
                  SELECT FROM pg_class WHERE relnamespace = n.oid AND relname = 'schema_migrations'
              ))
        ) AS own, (
            SELECT quote_ident(nspname)
            FROM pg_extension JOIN pg_namespace n ON n.oid = extnamespace
            WHERE extname = 'vector' AND nspname <> ALL(current_schemas(false))
        ) AS vectors
    ) AS missing
    WHERE own IS NOT NULL OR vectors IS NOT NULL
"""


def enter(connection: psycopg.Connection[Any]) -> None:
    """Put both on the connection's search path."""
    connection.execute(_SET_PATH, [False], prepare=False)


def is_installed(connection: psycopg.Connection[Any]) -> bool:
    return bool(connection.execute(_IS_INSTALLED).fetchall())


def has_migrations(connection: psycopg.Connection[Any]) -> bool:
    """Whether anyone's table has the name of ours, as that of Rails and of other tools does."""
    return connection.execute("SELECT to_regclass('schema_migrations')").fetchone() != (None,)


def move_aside(connection: psycopg.Connection[Any]) -> None:
    """Have what the connection creates go to the broker's own schema."""
    # IF NOT EXISTS would need the right to create schemas even where this one was made for us.
    if connection.execute("SELECT to_regnamespace(%s)", [OWN_SCHEMA]).fetchone() == (None,):
        connection.execute(f"CREATE SCHEMA {OWN_SCHEMA}")
    connection.execute(_SET_PATH, [True])
