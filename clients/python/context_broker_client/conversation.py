"""The everyday case: add messages to a conversation, and get a window on it."""

import json
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any, Generic, TypeVar
from uuid import NAMESPACE_URL, UUID, uuid4, uuid5

from context_broker_client.definitions import JsonObject, ProtocolName
from context_broker_client.generated import models

if TYPE_CHECKING:
    from context_broker_client.client import AsyncClient, Client

AnyClient = TypeVar("AnyClient", "Client", "AsyncClient")

# It brings what is known of the user from their other conversations.
BUILD_TYPE = "knowledge-enriched"
PARTICIPANT = "assistant"


class _Conversation(Generic[AnyClient]):
    def __init__(self, client: AnyClient, name: str | UUID | None, fields: dict[str, Any]) -> None:
        self.client: AnyClient = client
        self.id = str(_id_of(name, client.user))
        self._fields: dict[str, Any] = fields | {"conversation_id": self.id}
        if name is not None and not _is_id(name):
            self._fields["conversation_name"] = name
        self._forget()

    def _forget(self) -> None:
        self._is_open = False
        self._windows: dict[tuple[str, int | None], str] = {}

    def _new_window(self, build_type: str, max_tokens: int | None) -> dict[str, Any]:
        view = {"participant_id": PARTICIPANT, "build_type": build_type, "max_tokens": max_tokens}
        return view | {"conversation_id": self.id}


class Conversation(_Conversation["Client"]):
    """If it is erased elsewhere, this raises NotFound, and does not make it again."""

    def open(self) -> str:
        """Make it if it is new, and give its id."""
        if not self._is_open:
            self.id = self.client.conv_create_conversation(**self._fields).id
            self._is_open = True
        return self.id

    def add(
        self,
        *messages: JsonObject | str,
        protocol: ProtocolName | None = None,
        idempotency_key: str | None = None,
    ) -> list[models.Stored]:
        """Store all of the messages or none. A string is the user's."""
        return self.client.conv_store_messages(
            conversation_id=self.open(),
            messages=_as_messages(messages),
            protocol=protocol,
            idempotency_key=idempotency_key,
        ).messages

    def window(
        self, max_tokens: int | None = None, *, build_type: str = BUILD_TYPE, **options: Any
    ) -> models.Context:
        """`options` are those of `conv_retrieve_context`, such as `query` and `protocol`."""
        if (view := (build_type, max_tokens)) not in self._windows:
            self.open()
            made = self.client.conv_create_context_window(**self._new_window(*view))
            self._windows[view] = made.id
        return self.client.conv_retrieve_context(context_window_id=self._windows[view], **options)

    def delete(self) -> models.Erased:
        """Erase it with all that came from it. Using it again starts it afresh."""
        erased = self.client.conv_delete(conversation_id=self.open())
        self._forget()
        return erased


class AsyncConversation(_Conversation["AsyncClient"]):
    """As `Conversation`."""

    async def open(self) -> str:
        if not self._is_open:
            self.id = (await self.client.conv_create_conversation(**self._fields)).id
            self._is_open = True
        return self.id

    async def add(
        self,
        *messages: JsonObject | str,
        protocol: ProtocolName | None = None,
        idempotency_key: str | None = None,
    ) -> list[models.Stored]:
        stored = await self.client.conv_store_messages(
            conversation_id=await self.open(),
            messages=_as_messages(messages),
            protocol=protocol,
            idempotency_key=idempotency_key,
        )
        return stored.messages

    async def window(
        self, max_tokens: int | None = None, *, build_type: str = BUILD_TYPE, **options: Any
    ) -> models.Context:
        if (view := (build_type, max_tokens)) not in self._windows:
            await self.open()
            made = await self.client.conv_create_context_window(**self._new_window(*view))
            self._windows[view] = made.id
        window_id = self._windows[view]
        return await self.client.conv_retrieve_context(context_window_id=window_id, **options)

    async def delete(self) -> models.Erased:
        erased = await self.client.conv_delete(conversation_id=await self.open())
        self._forget()
        return erased


def _is_id(name: str | UUID) -> bool:
    try:
        return bool(UUID(str(name)))
    except ValueError:
        return False


def _id_of(name: str | UUID | None, user: str | None) -> UUID:
    """Two users may each have a conversation of the same name. One that exists keeps its id."""
    if name is None:
        return uuid4()
    if _is_id(name):
        return UUID(str(name))
    return uuid5(NAMESPACE_URL, json.dumps(["conversation", user, name]))


def _as_messages(messages: Sequence[JsonObject | str]) -> list[JsonObject]:
    return [{"role": "user", "content": m} if isinstance(m, str) else m for m in messages]
