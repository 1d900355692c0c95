"""What Responses leaves to the server: earlier responses, conversations and their items.

They are read from our own store. The provider's key serves every user, so no id goes on to it.
"""

import re
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from itertools import dropwhile, islice
from typing import Any, Literal
from uuid import UUID, uuid4

import orjson
from pydantic import BaseModel, Field, ValidationError

from context_broker.access.calls import call_tool, require_access
from context_broker.chat import aliases
from context_broker.chat.request import ChatRequest
from context_broker.chat.settings import ChatSettings
from context_broker.chat.writer import FLOW
from context_broker.conversations.records import get_conversation
from context_broker.core import limits
from context_broker.core.caller import Caller
from context_broker.core.errors import InvalidInput, NotFound, describe
from context_broker.core.services import Services
from context_broker.core.text import Json, clean
from context_broker.models.port import Relayed
from context_broker.protocols import PROTOCOLS, wire
from context_broker.protocols.turn import Shown, Turn

RESPONSES = PROTOCOLS["responses"]
PREFIX = "conv_"
# An item that came with no id is listed under its message's, with its place there.
_OUR_ID = re.compile(r"[a-z]+_cb([0-9a-f]{32})_(\d{1,4})")
# The request's own words, which would be stored again with every reply.
_NOT_KEPT = ("output", "instructions", "tools", "prompt")
PAGE_MESSAGES = 100


class _Page(BaseModel):
    after: str | None = None
    limit: int = Field(20, ge=1, le=limits.LISTED)
    order: Literal["asc", "desc"] = "desc"


def resolved(services: Services, caller: Caller, request: ChatRequest) -> ChatRequest:
    """The request with its references replaced, and the place where it continues."""
    options = dict(request.options)
    if options.get("background"):
        raise InvalidInput("background: the proxy does not run responses in the background.")
    after, given = options.pop("previous_response_id", None), options.pop("conversation", None)
    if after and given:
        raise InvalidInput("conversation: give it or previous_response_id, and not both.")
    if after and not (isinstance(after, str) and _aliased(services, caller, [after])):
        message = f"Previous response with id '{_named(after)}' not found."
        raise Relayed(
            message, 400, code="previous_response_not_found", param="previous_response_id"
        )
    if after or given:
        name = given.get("id") if isinstance(given, dict) else given
        request = replace(
            request,
            options=options,
            continues=True,
            client=None,
            after=after or None,
            conversation=str(Conversations(services, caller).own(name)) if given else None,
        )
    sent = [*request.prompts, *request.items]
    items = _whole(services, caller, sent)
    return request.with_history(items) if request.continues or items != sent else request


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
        reply = reply._replace(original=reply.original | {"response": told})
    ids = [id_, *(item.get("id") for item in reply.items)]
    return reply, [each for each in ids if isinstance(each, str)]


def _aliased(services: Services, caller: Caller, ids: Sequence[str]) -> dict[str, aliases.Aliased]:
    with services.db.connect(caller.scope) as session:
        return aliases.find(session, caller, ids)


def get_response(services: Services, caller: Caller, id_: str) -> Json:
    _require_reading(services, caller)
    original = _response_named(services, caller, id_).original or {}
    return dict(original["response"], output=original["items"], tools=[])


def delete_response(services: Services, caller: Caller, id_: str) -> Json:
    found = _response_named(services, caller, id_)
    asked = {"conversation_id": str(found.conversation_id), "message_ids": [str(found.message_id)]}
    call_tool(services, "conv_delete", asked, caller)
    return {"id": id_, "object": "response", "deleted": True}


def _response_named(services: Services, caller: Caller, id_: str) -> aliases.Aliased:
    """One that was sent with `store: false` is not found."""
    found = _aliased(services, caller, [id_]).get(id_)
    if not found or ((found.original or {}).get("response") or {}).get("id") != id_:
        raise NotFound(f"Response with id '{id_[: limits.NAME_CHARS]}' not found.")
    return found


def _require_reading(services: Services, caller: Caller) -> None:
    require_access(caller, services.catalog.tool("conv_get_history"), ChatSettings.of(services))


def _named(id_: object) -> str:
    return clean(str(id_)[: limits.NAME_CHARS])


def _is_reference(item: Json) -> bool:
    is_bare = item.get("type") is None and "role" not in item and "id" in item
    return is_bare or item.get("type") == "item_reference"


def _whole(services: Services, caller: Caller, items: Sequence[Json]) -> list[Json]:
    """Without references, and without the ids that we made up for a listing."""
    wanted = [str(item.get("id"))[: limits.NAME_CHARS] for item in items if _is_reference(item)]
    found = _aliased(services, caller, wanted).values() if wanted else ()
    known = {i.get("id"): i for each in found if each.original for i in each.original["items"]}
    whole = []
    for item in items:
        if _is_reference(item):
            if (id_ := _named(item.get("id"))) not in known:
                raise NotFound(f"Item with id '{id_}' not found. Send the item itself.")
            item = known[id_]
        elif _OUR_ID.fullmatch(str(item.get("id"))):
            item = {name: value for name, value in item.items() if name != "id"}
        whole.append(item)
    return whole


@dataclass(frozen=True, slots=True)
class Conversations:
    """OpenAI's Conversations API. Each method is one of its routes, and works through the tools."""

    services: Services
    caller: Caller

    def own(self, name: Any) -> UUID:
        with suppress(ValueError, NotFound), self.services.db.connect(self.caller.own_scope) as db:
            return get_conversation(db, UUID(str(name).removeprefix(PREFIX))).id
        raise NotFound(f"Conversation with id '{_named(name)}' not found.")

    def create(self, body: Json) -> Json:
        items = self._checked(body.get("items") or [])
        id_ = uuid4()
        self._call("conv_create_conversation", id_, flow_id=FLOW, metadata=body.get("metadata"))
        try:
            self._store(id_, items)
        except InvalidInput:
            self._call("conv_delete", id_)
            raise
        return self._record(id_)

    def get(self, name: str) -> Json:
        _require_reading(self.services, self.caller)
        return self._record(self.own(name))

    def update(self, name: str, body: Json) -> Json:
        self._call("conv_update", id_ := self.own(name), metadata=body.get("metadata") or {})
        return self._record(id_)

    def delete(self, name: str) -> Json:
        self._call("conv_delete", self.own(name))
        return {"id": name, "object": "conversation.deleted", "deleted": True}

    def add_items(self, name: str, body: Json) -> Json:
        stored = self._store(id_ := self.own(name), self._checked(body.get("items")))
        first = min((each["sequence_number"] for each in stored), default=1)
        ids = {each["id"] for each in stored}
        added = self._items(id_, "asc", after=first - 1) if stored else ()
        return _listing([item for message_id, item in added if message_id in ids], False)

    def list_items(self, name: str, query: Mapping[str, str]) -> Json:
        try:
            page = _Page.model_validate(dict(query))
        except ValidationError as error:
            raise InvalidInput(describe(error)) from None
        items: Iterator[Json] = (item for _, item in self._items(self.own(name), page.order))
        if page.after and not next(items := dropwhile(lambda i: i["id"] != page.after, items), 0):
            raise _no_item(page.after)
        found = [*islice(items, page.limit + 1)]
        return _listing(found[: page.limit], len(found) > page.limit)

    def get_item(self, name: str, item: str) -> Json:
        return self._find(self.own(name), item)[1]

    def delete_item(self, name: str, item: str) -> Json:
        """With the other items of its turn: reasoning and the calls that it made go together."""
        message_id, _ = self._find(id_ := self.own(name), item)
        self._call("conv_delete", id_, message_ids=[message_id])
        return self._record(id_)

    def _find(self, id_: UUID, item_id: str) -> tuple[str, Json]:
        for message_id, item in self._items(id_, "desc"):
            if item["id"] == item_id:
                return message_id, item
        raise _no_item(item_id)

    def _items(self, id_: UUID, order: str, after: int = 0) -> Iterator[tuple[str, Json]]:
        """Each with its message's id."""
        step = 1 if order == "asc" else -1
        bound = {"after_sequence": after} if order == "asc" else {}
        while True:
            page = self._call("conv_get_history", id_, limit=PAGE_MESSAGES, **bound)
            for message in (messages := page["messages"][::step]):
                yield from ((message["id"], item) for item in _listed(message)[::step])
            if not (messages and page["has_more"]):
                return
            edge = "after_sequence" if order == "asc" else "before_sequence"
            bound = {edge: messages[-1]["sequence_number"]}

    def _checked(self, items: Any) -> list[Json]:
        if not isinstance(items, list):
            raise InvalidInput("items: send a list of items.")
        RESPONSES.turns(items)
        return _whole(self.services, self.caller, items)

    def _store(self, id_: UUID, items: list[Json]) -> list[Json]:
        if not items:
            return []
        # With a key of its own, an item that says what the last one said is not taken for a retry.
        fields = {"protocol": "responses", "messages": items, "idempotency_key": uuid4().hex}
        return list(self._call("conv_store_messages", id_, **fields)["messages"])

    def _record(self, id_: UUID) -> Json:
        with self.services.db.connect(self.caller.own_scope) as session:
            record = get_conversation(session, id_)
        return {
            "id": PREFIX + id_.hex,
            "object": "conversation",
            "created_at": int(record.created_at.timestamp()),
            "metadata": record.metadata,
        }

    def _call(self, tool: str, id_: UUID, **arguments: Any) -> Json:
        given = {"conversation_id": str(id_)} | arguments
        return dict(orjson.loads(call_tool(self.services, tool, given, self.caller)))


def _listed(message: Json) -> list[Json]:
    """As the API lists items: each has an id and a type, and a message's content is parts."""
    said = (message[name] for name in ("role", "sender", "content", "tool_calls", "tool_call_id"))
    listed = []
    for place, item in enumerate(
        RESPONSES.items_for(Shown(wire.render(*said), message["original"]))
    ):
        kind = item.get("type") or "message"
        id_ = f"{'msg' if kind == 'message' else 'item'}_cb{UUID(message['id']).hex}_{place}"
        if kind == "message":
            if isinstance(text := item.get("content"), str):
                written = {"type": "output_text", "text": text, "annotations": []}
                is_reply = item["role"] == "assistant"
                item = item | {"content": [written] if is_reply else RESPONSES.parts(text)}
            item = {"status": "completed"} | item
        listed.append(item | {"id": item.get("id") or id_, "type": kind})
    return listed


def _listing(items: list[Json], has_more: bool) -> Json:
    first, last = (items[place]["id"] if items else None for place in (0, -1))
    return {
        "object": "list",
        "data": items,
        "first_id": first,
        "last_id": last,
        "has_more": has_more,
    }


def _no_item(item_id: str) -> NotFound:
    return NotFound(f"Item with id '{item_id[: limits.NAME_CHARS]}' not found.")
