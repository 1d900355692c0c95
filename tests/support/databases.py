from contextlib import contextmanager
from uuid import uuid4

import psycopg
from psycopg.conninfo import conninfo_to_dict, make_conninfo


@contextmanager
def new_database(postgres, template):
    name = f"test_{uuid4().hex}"
    with psycopg.connect(postgres.url, autocommit=True) as admin:
        admin.execute(f"CREATE DATABASE {name} TEMPLATE {template} STRATEGY file_copy")
        yield make_conninfo(postgres.url, dbname=name)
        admin.execute(f"DROP DATABASE {name} WITH (FORCE)")


@contextmanager
def failing(database_url, fault="down"):
    """Inside, the database is `down`, or `read-only` as a full or a failed-over one is."""
    name = conninfo_to_dict(database_url)["dbname"]
    begin, end = {
        "down": ("ALLOW_CONNECTIONS false", "ALLOW_CONNECTIONS true"),
        "read-only": ("SET default_transaction_read_only = on", "RESET ALL"),
    }[fault]
    with psycopg.connect(make_conninfo(database_url, dbname="postgres"), autocommit=True) as admin:

        def alter(change):
            admin.execute(f"ALTER DATABASE {name} {change}")
            admin.execute(
                "SELECT pg_terminate_backend(pid, 5000) FROM pg_stat_activity WHERE datname = %s",
                [name],
            )

        alter(begin)
        try:
            yield
        finally:
            alter(end)
