"""Conversations and messages in a bundle."""

from collections.abc import Sequence
from itertools import groupby
from typing import Annotated, Any
from uuid import UUID

from pydantic import ConfigDict, Field

from context_broker.conversations import store, titles, tombstones
from context_broker.conversations.creation import add_conversation
from context_broker.conversations.erasure import Excerpt
from context_broker.conversations.new_message import NewMessage
from context_broker.conversations.records import hold_conversation
from context_broker.conversations.store import Placed
from context_broker.core.caller import SPACE
from context_broker.core.errors import InvalidInput
from context_broker.core.fields import Input, Metadata, Name, local
from context_broker.db.database import queries
from context_broker.db.portable import Minutes, Number, Owned, Portable, Record, Target, Text, Time
from context_broker.protocols import wire
from context_broker.search import index

SQL = queries(__package__, "portable.sql")


class ConversationRecord(Owned):
    name: Name | None = None
    flow_id: Name | None = None
    title: Text | None = None
    updated_at: Time
    metadata: Metadata | None = None
    extracted_through: Number = 0
    observed_through: Number = 0
    pretending_at: Time | None = None
    erased_through: Number = 0
    forgotten_through: Number = 0
    title_source: UUID | None = None

    def tombstones(self) -> list[str]:
        return [tombstones.of_conversation(self.id)]


class Within(Record):
    conversation_id: UUID

    def tombstones(self) -> list[str]:
        return [tombstones.of_conversation(self.conversation_id), tombstones.of_message(self.id)]


class AsSaid(Input):
    content: wire.Content
    tool_calls: wire.Parts | None = None
    original: dict[str, Any] | None = None


class MessageRecord(NewMessage, Within):
    model_config = ConfigDict(extra="ignore")
    sequence_number: Annotated[Number, Field(ge=1)]
    repeat_count: Number = 1
    discarded: bool = False
    aside: bool = False
    digest: Name | None = None
    follows: UUID | None = None
    aliases: list[Name] | None = None
    as_said: AsSaid | None = None
    utc_offset: Minutes = 0

    def placed(self) -> Placed:
        said_at = self.created_at and local(self.created_at, self.utc_offset)
        place = self.digest, self.follows, self.aliases, self.discarded or self.aside, self.aside
        message = self.model_copy(update={"created_at": said_at})
        as_said = vars(self.as_said) if self.as_said else None
        return Placed(message, self.id, self.repeat_count, *place, as_said)


def _conversations(target: Target, given: Sequence[ConversationRecord]) -> None:
    tx, services = target[:2]
    for each in given:
        if (each.user_id or "").startswith(SPACE):
            raise InvalidInput("a space has no conversations")
        if not add_conversation(tx, services, vars(each)):
            raise InvalidInput("it is in the bundle twice")
        tx.run(SQL["settle_conversation"], vars(each))


def _messages(target: Target, given: Sequence[MessageRecord]) -> None:
    tx, services, caller, _ = target
    for conversation_id, its_own in groupby(given, lambda each: each.conversation_id):
        hold_conversation(tx, conversation_id)
        where = {"id": conversation_id}
        [(updated_at, collection, forgotten)] = tx.rows(SQL["updated_at"], where)
        # Erasure leaves gaps in the numbers, and a run stops at each.
        for _, numbered in groupby(enumerate(its_own), lambda at: at[1].sequence_number - at[0]):
            run = [message for _, message in numbered]
            if not tx.run(SQL["skip_to"], where | {"sequence": run[0].sequence_number}):
                raise InvalidInput(
                    "its conversation here has gone past its place. To get it back, delete that "
                    "conversation and import again"
                )
            store.restore(tx, services, caller, conversation_id, [m.placed() for m in run])
            if run[0].sequence_number <= forgotten:
                index.remove(tx, collection, range(min(forgotten, run[-1].sequence_number) + 1))
            if replaced := [m for m in run if m.discarded and not m.aside]:
                ids, numbers = [m.id for m in replaced], [m.sequence_number for m in replaced]
                titles.withdraw(tx, services, Excerpt(conversation_id, ids, numbers))
        tx.run(SQL["keep_updated_at"], where | {"updated_at": updated_at})


CONVERSATIONS = Portable(
    "conversations", "conversations", ConversationRecord, SQL["conversation"], _conversations
)
MESSAGES = Portable("messages", "messages", MessageRecord, SQL["message"], _messages)
