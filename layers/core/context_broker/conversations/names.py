"""The app's own name for a conversation, which stands for its id in the proxy and in every tool.

A named conversation's id begins as a digest of its user and its name. Release 0.1.0 kept only that
digest, so such a one is given its name when it is first asked for by it.
"""

import json
from collections.abc import Collection, Iterator
from contextlib import suppress
from dataclasses import replace
from typing import Any, NamedTuple
from uuid import NAMESPACE_URL, UUID, uuid5

from context_broker.core import limits
from context_broker.core.caller import Caller
from context_broker.core.errors import InvalidInput
from context_broker.core.services import Services
from context_broker.core.text import clean
from context_broker.core.tool import Tool
from context_broker.db.database import Session, as_json, queries

SQL = queries(__package__, "names.sql")


class Named(NamedTuple):
    id: UUID
    user: str | None
    project: str | None
    collection: int


def as_id(text: str) -> UUID | None:
    with suppress(ValueError):
        return UUID(text)
    return None


def conversation_named(name: str, caller: Caller) -> UUID:
    """The id that a name is first given. Text that is a UUID is its own."""
    return as_id(name) or next(_digests(name, caller.user, caller.key_project))


def from_header(text: str) -> str | None:
    """A header is read as Latin-1, and is mostly sent as UTF-8. None if it is an id."""
    with suppress(UnicodeError):
        text = text.encode("latin-1").decode()
    return None if as_id(text) else clean(text)


def _digests(name: str, user: str | None, project: str | None) -> Iterator[UUID]:
    """The proxy's, and then the client's, which may not know the user that its key is for."""
    for text in dict.fromkeys((name, name.encode(errors="replace").decode("latin-1"))):
        if project:
            yield uuid5(NAMESPACE_URL, repr((user, text, project)))
        yield uuid5(NAMESPACE_URL, repr((user, text)))
    for each in (user, None):
        yield uuid5(NAMESPACE_URL, json.dumps(["conversation", each, name]))


def former_ids(session: Session, user: str | None) -> list[str]:
    return [id_ for (id_,) in session.rows(SQL["former_ids"], {"user": user})] if user else []


def find(session: Session, names: Collection[str]) -> list[Named]:
    """Every one in the session's scope that has one of the names, the latest first."""
    owners = session.rows(SQL["owners_of_unnamed"]) if names else ()
    if digests := {str(id_): n for n in names for owner in owners for id_ in _digests(n, *owner)}:
        for (id_,) in session.rows(SQL["unnamed"], {"ids": as_json([*digests])}):
            session.run(SQL["name"], {"id": id_, "name": digests[str(id_)]})
    return session.records(Named, SQL["named"], {"names": [*names]}) if names else []


def id_for(session: Session, caller: Caller, name: str, first: UUID) -> UUID:
    """Of the caller's conversation of that name, or else the id to make it with.

    `first` is the one that its way in has always given that name.
    """
    if session.rows(SQL["has_name"], {"id": first, "name": name}):
        return first
    found = find(session.within(caller.own_scope), [name])
    for each in sorted(found, key=lambda each: each.id != first):
        if each.id == first or each.project in (None, caller.project):
            return each.id
    if session.rows(SQL["taken"], {"id": first}):
        return first
    # It may have gone to another user in a merge.
    while session.of_every_user().rows(SQL["taken"], {"id": first}):
        first = uuid5(first, name)
    return first


def stands_for(services: Services, caller: Caller, header: str, id_: UUID) -> bool:
    """Whether a header's name or id means that conversation, wherever it was made."""
    first, name = conversation_named(header, caller), from_header(header)
    if first == id_ or name is None:
        return first == id_
    with services.db.connect(caller.scope) as session:
        return id_for(session, caller, name, first) == id_


def resolved(tool: Tool, arguments: dict[str, Any], caller: Caller, services: Services) -> Any:
    """A tool's arguments, with an id in place of a name. One that is not in use finds nothing."""
    given, user = arguments.get("conversation_id"), arguments.get("user_id")
    fields = tool.input.__pydantic_fields__
    takes_name, id_ = "conversation_name" in fields, as_id(str(given))
    field = "conversation_name" if id_ or given is None else "conversation_id"
    if not isinstance(name := arguments.get(field), str) or (given is None and tool.read_only):
        return arguments
    if not 0 < len(name) <= limits.NAME_CHARS:
        raise InvalidInput(f"{field}: a name has 1 to {limits.NAME_CHARS} characters.")
    named = arguments | {"conversation_name": name} if takes_name else arguments
    if takes_name and tool.read_only:  # It lists all that have the name.
        return named | {"conversation_id": id_}
    caller = replace(caller, user=caller.user_for(user if isinstance(user, str) else None))
    with services.db.connect(caller.scope) as session:
        id_ = id_for(session, caller, name, id_ or conversation_named(name, caller))
        if not takes_name and not session.rows(SQL["taken"], {"id": id_}):
            # Only to read does a caller who names no user reach a user's conversation by its name.
            others = find(session if tool.read_only else session.within(caller.own_scope), [name])
            if len(others) > 1:
                raise InvalidInput(
                    f"conversation_id: {len(others)} conversations are named '{name}'. Name the "
                    "user or the project, or give an id. conv_search lists them."
                )
            id_ = others[0].id if others else id_
    return named | {"conversation_id": str(id_)}
