"""Making keys, and turning one back into a caller."""

import hashlib
import hmac
import secrets
import time
from collections.abc import Collection
from contextlib import suppress
from dataclasses import replace
from datetime import UTC, datetime
from typing import NamedTuple
from weakref import WeakKeyDictionary, WeakSet

from context_broker.core.caller import DEFAULT_TENANT, DEPLOYMENT, OPERATOR, Caller
from context_broker.core.errors import Unauthenticated, Unavailable
from context_broker.db.database import Database, Faults, queries

SQL = queries(__package__)

PREFIX = "cb_"
# For so long after it was last checked, a key works while the database is away.
TRUSTED_SECONDS = 300
UNKNOWN = "The key is unknown or revoked. An admin can make one with key_create."
EXPIRED = "The key has expired. An admin can make another with key_create."


class KeyEnded(Unauthenticated):
    """The key was revoked or has expired, so it is known whose it was."""

    def __init__(self, message: str, caller: Caller, outcome: str) -> None:
        super().__init__(message)
        self.caller, self.outcome = caller, outcome


def generate() -> str:
    return PREFIX + secrets.token_urlsafe(32)


def digest(key: str) -> bytes:
    return hashlib.sha256(key.encode()).digest()


def is_ours(key: str, operator_key: str | None) -> bool:
    """Whether it is meant as one of this broker's keys, valid or not."""
    return key.startswith(PREFIX) or is_same(key, operator_key)


def is_same(key: str, other: str | None) -> bool:
    return bool(other and hmac.compare_digest(digest(key), digest(other)))


class _Verified(NamedTuple):
    caller: Caller
    expires_at: datetime | None
    at: float


# By the digest of the key. A database and its hasty view share their `faults`.
_verified: WeakKeyDictionary[Faults, dict[bytes, _Verified]] = WeakKeyDictionary()
_with_keys: WeakSet[Faults] = WeakSet()


def note_one(db: Database) -> None:
    _with_keys.add(db.faults)


def any_made(db: Database) -> bool:
    """Whether there has ever been a key. While the database is away, its last answer stands."""
    with suppress(Unavailable):
        if db.faults not in _with_keys and db.rows(DEPLOYMENT, SQL["any_key"]):
            note_one(db)
    return db.faults in _with_keys


def identify(db: Database, key: str, operator_key: str | None) -> Caller:
    """It is looked up on every request, so that revoking it takes effect at once.

    Only while the database cannot say does a key that it lately knew go on working.
    """
    if is_same(key, operator_key):
        return Caller(DEFAULT_TENANT, OPERATOR, credential=OPERATOR)
    if not key.startswith(PREFIX):
        raise Unauthenticated(UNKNOWN)
    known, name = _verified.setdefault(db.faults, {}), digest(key)
    try:
        rows = db.rows(DEPLOYMENT, SQL["find_key"], {"digest": name})
    except Unavailable:
        if not (found := known.get(name)) or time.time() - found.at > TRUSTED_SECONDS:
            raise
    else:
        if not rows:
            known.pop(name, None)
            raise Unauthenticated(UNKNOWN)
        [(tenant, role, user, agent, project, id_, expires_at, revoked_at)] = rows
        caller = Caller(
            tenant, role, user, agent, project, credential=id_, key_id=id_, key_project=project
        )
        if revoked_at:
            known.pop(name, None)
            raise KeyEnded(UNKNOWN, caller, "key_revoked")
        note_one(db)
        found = known[name] = _Verified(caller, expires_at, time.time())
    if found.expires_at and found.expires_at <= datetime.now(UTC):
        raise KeyEnded(EXPIRED, found.caller, "key_expired")
    return replace(found.caller, is_its_user=found.caller.user is not None)


def forget(db: Database, key_ids: Collection[str]) -> None:
    """Keys that have been revoked."""
    known = _verified.get(db.faults, {})
    for name in [name for name, each in list(known.items()) if each.caller.key_id in key_ids]:
        known.pop(name, None)
