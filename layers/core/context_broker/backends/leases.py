"""Locks as lease rows in PostgreSQL."""

from uuid import uuid4

from context_broker.core.caller import EVERY, Scope
from context_broker.db.database import Database, queries

SQL = queries(__package__, "leases.sql")


class PostgresLocks:
    def __init__(self, db: Database) -> None:
        self._db = db

    def acquire(self, tenant: str, name: str, seconds: float) -> str | None:
        token = uuid4().hex
        lease = {"name": name, "token": token, "seconds": seconds}
        with self._db.connect(Scope(tenant, EVERY)) as session:
            return token if session.run(SQL["acquire"], lease) else None

    def renew(self, tenant: str, name: str, token: str, seconds: float) -> bool:
        lease = {"name": name, "token": token, "seconds": seconds}
        with self._db.connect(Scope(tenant, EVERY)) as session:
            return bool(session.run(SQL["renew"], lease))

    def release(self, tenant: str, name: str, token: str) -> None:
        with self._db.connect(Scope(tenant, EVERY)) as session:
            session.run(SQL["release"], {"name": name, "token": token})
