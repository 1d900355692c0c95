"""The audit trail's buffer. Records leave it in batches, and a broken sink harms no call."""

import hashlib
import logging
import os
import re
import sys
import threading
from dataclasses import dataclass, replace
from datetime import datetime
from pathlib import Path
from typing import Any

import orjson

from context_broker.access.settings import AccessSettings, Audit
from context_broker.core.caller import DEPLOYMENT
from context_broker.core.services import Services
from context_broker.db.database import Database, as_json, queries

log = logging.getLogger(__name__)
SQL = queries(__package__)

# Past this, what a sink would not take goes to the log instead of waiting for it.
MOST_WAITING = 20_000
SAVE_SECONDS = 1.0
OWN_SERVER = "context-broker"
PERSON_ARGUMENTS = ("user_id", "user", "sender", "recipient", "participant_id", "into")
_NAMING = re.compile(f'"(?:{"|".join(PERSON_ARGUMENTS)})":'.encode())


@dataclass(frozen=True, slots=True)
class AuditRecord:
    tenant: str
    ts: datetime
    agent_role: str
    agent: str | None
    user_id: str | None
    server: str
    tool: str
    args_hash: str | None
    success: bool
    result_size: int | None
    duration_ms: int
    # The failure's type. Its message could quote an argument.
    error: str | None
    correlation_id: str
    key_id: str | None = None


def hash_of(arguments: Any, most_bytes: int | None = None) -> str | None:
    """Without the arguments that name a person, or hashing a guess would confirm an erased one."""
    try:
        text = orjson.dumps(arguments, option=orjson.OPT_SORT_KEYS)
    except TypeError:  # Too deep, or not Unicode.
        return None
    if _NAMING.search(text):
        text = orjson.dumps(_unnamed(arguments), option=orjson.OPT_SORT_KEYS)
    return hashlib.sha256(text[:most_bytes]).hexdigest()


def _unnamed(value: Any) -> Any:
    if isinstance(value, dict):
        return {key: _unnamed(each) for key, each in value.items() if key not in PERSON_ARGUMENTS}
    return list(map(_unnamed, value)) if isinstance(value, list) else value


def _log_unsaved(records: list[AuditRecord]) -> None:
    for record in records:
        log.error("Unsaved audit record: %s", as_json(record))


class AuditTrail:
    def __init__(self, default_path: Path | None = None) -> None:
        """With no default path, as on Lambda, JSON Lines always go to the standard output."""
        self._default_path = default_path
        self._adding, self._saving = threading.Lock(), threading.Lock()
        self._new: list[AuditRecord] = []
        self._refused: dict[str, list[AuditRecord]] = {}
        self.problem: str | None = None

    def add(self, record: AuditRecord) -> None:
        with self._adding:
            self._new.append(record)

    def forget(self, tenant: str, user: str) -> None:
        """Take a user out of the records that are still waiting."""
        with self._saving, self._adding:
            for records in (self._new, *self._refused.values()):
                records[:] = [
                    replace(each, user_id=None, key_id=None, args_hash=None)
                    if (each.tenant, each.user_id) == (tenant, user)
                    else each
                    for each in records
                ]

    def save(self, services: Services, *, last: bool = False) -> None:
        """Never raises. If it may be the `last` chance, what a sink refuses goes to the log."""
        db, settings = services.db, AccessSettings.of(services).audit
        with self._saving:
            with self._adding:
                new, self._new = self._new, []
            for removed in self._refused.keys() - settings.sinks:
                _log_unsaved(self._refused.pop(removed))
                self.problem = self.problem if self._refused else None
            for sink in dict.fromkeys(settings.sinks):
                if not (records := self._refused.pop(sink, []) + new):
                    continue
                try:
                    self._write(sink, records, db, settings)
                except Exception as error:
                    self._keep(sink, records, error, last)
                else:
                    self.problem = self.problem if self._refused else None

    def _write(self, sink: str, records: list[AuditRecord], db: Database, settings: Audit) -> None:
        if sink == "database":
            with db.connect(DEPLOYMENT, timeout=SAVE_SECONDS) as session:
                session.run(SQL["add_audit"], {"rows": as_json(records)})
            return
        lines = "".join(f"{as_json(record)}\n" for record in records)
        if self._default_path is None:
            print(lines, end="", file=sys.stdout, flush=True)
            return
        path = Path(settings.path).expanduser() if settings.path else self._default_path
        path.parent.mkdir(parents=True, exist_ok=True)
        flags = os.O_WRONLY | os.O_APPEND | os.O_CREAT | os.O_NONBLOCK
        with os.fdopen(os.open(path, flags, 0o600), "ab") as file:
            file.write(lines.encode())

    def _keep(self, sink: str, records: list[AuditRecord], error: Exception, last: bool) -> None:
        problem = f"The audit sink `{sink}` is failing ({type(error).__name__})."
        if problem != self.problem:
            log.warning(problem)
        self.problem = problem
        if last or len(records) > MOST_WAITING:
            _log_unsaved(records)
        else:
            self._refused[sink] = records
