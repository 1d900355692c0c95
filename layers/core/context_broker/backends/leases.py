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
        return token if self._db.run(Scope(tenant, EVERY), SQL["acquire"], lease) else None

    def renew(self, tenant: str, name: str, token: str, seconds: float) -> bool:
        lease = {"name": name, "token": token, "seconds": seconds}
        return bool(self._db.run(Scope(tenant, EVERY), SQL["renew"], lease))

    def release(self, tenant: str, name: str, token: str) -> None:
        self._db.run(Scope(tenant, EVERY), SQL["release"], {"name": name, "token": token})
