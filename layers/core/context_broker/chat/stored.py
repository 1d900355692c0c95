"""What Responses leaves to the server: earlier responses, conversations and their items.

They are read from our own store. The provider's key serves every user, so no id goes on to it.
"""

import re
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from typing import NamedTuple
from uuid import UUID

from context_broker.chat.request import ChatRequest, items_of
from context_broker.chat.tree import SQL
from context_broker.conversations.records import get_conversation
from context_broker.core import limits
from context_broker.core.caller import Caller
from context_broker.core.errors import DatabaseFault, InvalidInput, NotFound
from context_broker.core.services import Services
from context_broker.core.text import Json, clean
from context_broker.models.port import Relayed
from context_broker.protocols import PROTOCOLS
from context_broker.protocols.turn import Turn
from context_broker.windows.retrieval import open_window

RESPONSES = PROTOCOLS["responses"]
PREFIX = "conv_"
# An item that came with no id is listed under its message's, with its place there.
_OUR_ID = re.compile(r"[a-z]+_cb([0-9a-f]{32})_(\d{1,4})")
# The request's own words, which would be stored again with every reply.
_NOT_KEPT = ("output", "instructions", "tools", "prompt")


class Aliased(NamedTuple):
    conversation_id: UUID
    message_id: UUID
    original: Json | None


def resolved(services: Services, caller: Caller, request: ChatRequest) -> ChatRequest:
    """The request with its references replaced, and the place where it continues."""
    options = dict(request.options)
    if options.get("background"):
        raise InvalidInput("background: the proxy does not run responses in the background.")
    after, given = options.pop("previous_response_id", None), options.pop("conversation", None)
    if after and given:
        raise InvalidInput("conversation: give it or previous_response_id, and not both.")
    found = aliased(services, caller, [after]) if after and isinstance(after, str) else {}
    if after and not found:
        message = f"Previous response with id '{_named(after)}' not found."
        raise Relayed(
            message, 400, code="previous_response_not_found", param="previous_response_id"
        )
    if after or given:
        request = replace(
            request,
            options=options,
            continues=True,
            client=None,
            after=after or None,
            follows=(found[after].conversation_id, found[after].message_id) if after else None,
            conversation=str(own_conversation(services, caller, _id(given))) if given else None,
        )
    sent = [*request.prompts, *items_of(request.turns)]
    items = whole(services, caller, sent)
    return request.with_history(items) if request.continues or items != sent else request


def continues_own(services: Services, caller: Caller, request: ChatRequest) -> bool:
    """Whether it gives the id of a response or a conversation whose user is just this caller's."""
    with suppress(ValueError, NotFound, DatabaseFault):
        if isinstance(after := request.options.get("previous_response_id"), str):
            return bool(aliased(services, caller, [after]))
        name = _id(request.options.get("conversation")) or request.conversation
        if request.window:
            name = open_window(services, caller, UUID(request.window)).conversation_id
        return bool(own_conversation(services, caller, name))
    return False


def _id(conversation: object) -> object:
    return conversation.get("id") if isinstance(conversation, dict) else conversation


def as_asked(request: ChatRequest, own_tool: str | None) -> Json:
    """A response repeats its request. These are the fields that we changed, as they were sent."""
    asked = {"tool_choice": request.options.get("tool_choice") or "auto"} if own_tool else {}
    if request.after:
        asked["previous_response_id"] = request.after
    elif request.continues:
        asked["conversation"] = {"id": PREFIX + UUID(request.conversation).hex}
    return asked


def findable(
    reply: Turn, request: ChatRequest, last: Json | None, id_: str | None
) -> tuple[Turn, list[str]]:
    """With what a client would be told of it, from its `last` part, and the ids to ask by."""
    if request.protocol is not RESPONSES or last is None or reply.original is None:
        return reply, []
    if request.options.get("store") is not False:
        response = last.get("response", last) | {"id": id_}
        told = {name: value for name, value in response.items() if name not in _NOT_KEPT}
        if request.options.get("safety_identifier"):  # Not every provider repeats it.
            told["safety_identifier"] = request.end_user
        reply = reply._replace(original=reply.original | {"response": told})
    ids = [id_, *(item.get("id") for item in reply.items)]
    return reply, [each for each in ids if isinstance(each, str)]


def aliased(
    services: Services, caller: Caller, ids: Sequence[str], *, or_named: bool = False
) -> dict[str, Aliased]:
    """Among this user's replies, by an id that the provider gave one, or one of its items.

    `or_named` adds those that name their own user, for a request that has no field to name one.
    """
    where = {"aliases": [*map(clean, ids)], "user": caller.user, "or_named": or_named}
    rows = services.db.rows(caller.scope, SQL["by_aliases"], where)
    return {name: Aliased(*row) for names, *row in rows for name in names if name in ids}


def _named(id_: object) -> str:
    return clean(str(id_)[: limits.NAME_CHARS])


def _is_reference(item: Json) -> bool:
    is_bare = item.get("type") is None and "role" not in item and "id" in item
    return is_bare or item.get("type") == "item_reference"


def whole(services: Services, caller: Caller, items: Sequence[Json]) -> list[Json]:
    """Without references, and without the ids that we made up for a listing."""
    wanted = [str(item.get("id"))[: limits.NAME_CHARS] for item in items if _is_reference(item)]
    found = aliased(services, caller, wanted).values() if wanted else ()
    known = {i.get("id"): i for each in found if each.original for i in each.original["items"]}
    kept = []
    for item in items:
        if _is_reference(item):
            if (id_ := _named(item.get("id"))) not in known:
                raise NotFound(f"Item with id '{id_}' not found. Send the item itself.")
            item = known[id_]
        elif _OUR_ID.fullmatch(str(item.get("id"))):
            item = {name: value for name, value in item.items() if name != "id"}
        kept.append(item)
    return kept


def own_conversation(services: Services, caller: Caller, name: object) -> UUID:
    with suppress(ValueError, NotFound):
        id_ = UUID(str(name).removeprefix(PREFIX))
        with services.db.connect(caller.own_scope) as session:
            return get_conversation(session, id_).id
    raise NotFound(f"Conversation with id '{_named(name)}' not found.")
