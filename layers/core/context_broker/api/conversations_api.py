"""OpenAI's Conversations API, and reading and deleting responses, served from our own store."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from itertools import dropwhile, islice
from typing import Any, Literal
from uuid import UUID, uuid4

import orjson
from pydantic import BaseModel, Field, ValidationError

from context_broker.access.calls import call_tool, require_access
from context_broker.chat.settings import ChatSettings
from context_broker.chat.stored import PREFIX, RESPONSES, Aliased, aliased, own_conversation, whole
from context_broker.chat.writer import FLOW
from context_broker.conversations.records import get_conversation
from context_broker.core import limits
from context_broker.core.caller import Caller
from context_broker.core.errors import InvalidInput, NotFound, describe
from context_broker.core.services import Services
from context_broker.core.text import Json
from context_broker.protocols import wire
from context_broker.protocols.turn import Shown

PAGE_MESSAGES = 100


class _Page(BaseModel):
    after: str | None = None
    limit: int = Field(20, ge=1, le=limits.LISTED)
    order: Literal["asc", "desc"] = "desc"


def get_response(services: Services, caller: Caller, id_: str) -> Json:
    _require_reading(services, caller)
    original = _response_named(services, caller, id_).original or {}
    return dict(original["response"], output=original["items"], tools=[])


def delete_response(services: Services, caller: Caller, id_: str) -> Json:
    found = _response_named(services, caller, id_)
    asked = {"conversation_id": str(found.conversation_id), "message_ids": [str(found.message_id)]}
    call_tool(services, "conv_delete", asked, caller)
    return {"id": id_, "object": "response", "deleted": True}


def _response_named(services: Services, caller: Caller, id_: str) -> Aliased:
    """One that was sent with `store: false` is not found."""
    found = aliased(services, caller, [id_], or_named=True).get(id_)
    if not found or ((found.original or {}).get("response") or {}).get("id") != id_:
        raise NotFound(f"Response with id '{id_[: limits.NAME_CHARS]}' not found.")
    return found


def _require_reading(services: Services, caller: Caller) -> None:
    require_access(caller, services.catalog.tool("conv_get_history"), ChatSettings.of(services))


@dataclass(frozen=True, slots=True)
class Conversations:
    """OpenAI's Conversations API. Each method is one of its routes, and works through the tools."""

    services: Services
    caller: Caller

    def own(self, name: Any) -> UUID:
        return own_conversation(self.services, self.caller, name)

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
        return whole(self.services, self.caller, items)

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
