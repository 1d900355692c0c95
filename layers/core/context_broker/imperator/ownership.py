"""Whose conversation it is when the Imperator is asked, and whose words its answer may quote."""

from collections.abc import Iterator
from dataclasses import replace
from typing import Any
from uuid import NAMESPACE_URL, uuid5

from context_broker.chat.request import ChatRequest
from context_broker.conversations.names import conversation_named
from context_broker.core import limits
from context_broker.core.caller import Caller
from context_broker.core.services import Services
from context_broker.db.database import as_json, queries
from context_broker.erasure.quotes import ANYONE, about

SQL = queries(__package__)

_OWNERS = ("conversation_id", "user_id")


def key_of(caller: Caller) -> str:
    return uuid5(NAMESPACE_URL, caller.credential or "").hex


def asker(caller: Caller) -> Caller:
    """A key that only names a user asks about them, under an id of its own that goes with them."""
    if caller.user is None or caller.is_its_user:
        return caller
    return replace(caller, user=about(caller.user) + key_of(caller))


def is_anothers(services: Services, caller: Caller, request: ChatRequest) -> bool:
    """Whether the request names the conversation of a user who is not the one asking."""
    if caller.is_its_user or not (request.conversation or request.window):
        return False
    names = {"conversation": request.conversation, "window": request.window}
    ids = {kind: name and conversation_named(name, asker(caller)) for kind, name in names.items()}
    owners = services.db.rows(caller.scope, SQL["owner"], ids)
    return any(owner != asker(caller).user for (owner,) in owners)


def owners_in(arguments: Any, result: Any) -> set[str]:
    """The conversations and users that a tool's result is from. Some results do not say."""
    if not any(map(_holds_text, result.values())):
        return set()
    return {*_named([arguments, result])} or {ANYONE}


def as_listed(owners: set[str], caller: Caller) -> list[str]:
    """For an answer's metadata. A caller who is confined to a user is shown no other's text."""
    if len(as_json([*owners]).encode()) > limits.METADATA_BYTES // 2:
        owners = {ANYONE}
    return sorted(owners - {ANYONE} if caller.user else owners)


def _holds_text(value: Any) -> bool:
    return bool(value) and isinstance(value, str | list | dict)


def _named(value: Any) -> Iterator[str]:
    if isinstance(value, dict):
        yield from (value[name] for name in _OWNERS if isinstance(value.get(name), str))
        value = list(value.values())
    for each in value if isinstance(value, list) else ():
        yield from _named(each)
