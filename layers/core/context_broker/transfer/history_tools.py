"""The tools behind importing another product's history, and behind a coding agent's hooks."""

from collections import Counter
from contextlib import suppress
from dataclasses import replace
from datetime import UTC, datetime
from typing import Any, Literal
from uuid import UUID

import psycopg
from pydantic import Field

from context_broker.chat import resent
from context_broker.conversations import store, tombstones
from context_broker.conversations.creation import add_conversation
from context_broker.conversations.documents import title_from
from context_broker.conversations.new_message import NewMessage, in_turns
from context_broker.conversations.records import SQL, get_conversation
from context_broker.conversations.tools import CreateConversation
from context_broker.core import limits
from context_broker.core.caller import Access, Caller, narrow
from context_broker.core.errors import InvalidInput, NotFound
from context_broker.core.fields import ConversationId, Input, Name, Output
from context_broker.core.services import Services
from context_broker.core.tool import Need, tool
from context_broker.events.outbox import change_by
from context_broker.knowledge import ledger
from context_broker.knowledge.additions import AddMemory
from context_broker.protocols import wire
from context_broker.protocols.turn import UNDATED
from context_broker.transfer import repeats
from context_broker.transfer.batches import prepared
from context_broker.transfer.fence import Fenced, hold_off_user_erasure
from context_broker.transfer.sessions import READERS, ClaudeCode


class Receipt(Output):
    added: int = 0
    already_there: int = 0
    erased: Literal["user", "conversation"] | None = Field(
        None, description="What was erased. Nothing was stored."
    )
    left_out: int = Field(0, description="How many were not stored, because they were erased.")
    since: int = Field(description="Send it with the rest of this import.")


class ForUser(Input):
    user_id: Name | None = Field(None, description="The end user whose memory it is.")
    default_user_id: Name | None = Field(None, description="If no user_id or key names one.")

    def user(self, caller: Caller) -> str | None:
        return caller.user_for(self.user_id) or caller.user_for(self.default_user_id)


class ImportMessages(Fenced, ForUser, CreateConversation):
    conversation_id: ConversationId = Field(
        description="It is made, with the fields here, if it is new."
    )
    project: Name | None = None
    forked_from: list[UUID] = Field(
        default_factory=list,
        max_length=limits.LISTED,
        description="Conversations whose messages it may repeat. The copies are not stored.",
    )
    messages: list[dict[str, Any]] = Field(
        max_length=limits.BATCH_MESSAGES,
        description="Each has an idempotency_key, and is a message or a `protocol` with `items`.",
    )


class MessagesReceipt(Receipt):
    user_id: str | None
    is_new: bool = Field(False, description="The conversation had no messages before.")
    skipped: Counter[str] = Field(default_factory=Counter)
    failures: list[str] = Field(default_factory=list)


@tool(access=Access.WRITE, toolsets=["programs"], needs=[Need.QUEUES])
def import_messages(request: ImportMessages, caller: Caller, services: Services) -> MessagesReceipt:
    """Store a batch of an imported conversation, less whatever of it was erased."""
    receipt = MessagesReceipt(since=request.since or 0, user_id=request.user(caller))
    messages = _checked(request.messages, receipt)
    kept = _open(request, messages, caller, services, receipt)
    receipt.left_out = len(messages) - len(kept) - receipt.already_there
    if not kept:
        return receipt
    try:
        stored = store.append(services, caller, request.conversation_id, kept)
    except NotFound:
        return receipt.model_copy(update={"erased": "conversation", "left_out": len(messages)})
    receipt.added = sum(not each.was_collapsed for each in stored)
    receipt.already_there += len(stored) - receipt.added
    return receipt


def _checked(given: list[dict[str, Any]], receipt: MessagesReceipt) -> list[NewMessage]:
    """A bad one costs only itself: a hook would otherwise never get past it."""
    messages = []
    for each in given:
        try:
            if not (key := each.get("idempotency_key")):
                raise InvalidInput("it has no idempotency_key")
            for ready in list(prepared([each], receipt.skipped, has_ids=True)):
                messages += in_turns(NewMessage.model_validate(ready))
        except InvalidInput as error:
            receipt.failures.append(f"{str(key)[:64]}: {error.message.removeprefix('message 1: ')}")
    return messages


def _open(
    request: ImportMessages,
    messages: list[NewMessage],
    caller: Caller,
    services: Services,
    receipt: MessagesReceipt,
) -> list[NewMessage]:
    """Gives the messages to store, and makes their conversation if it is new."""
    id_, user = request.conversation_id, receipt.user_id
    with services.db.transaction(caller.scope_for(user)) as tx:
        hold_off_user_erasure(tx)
        fence, found = request.fence(tx), None
        with suppress(NotFound):
            found = get_conversation(tx, id_)
        receipt.since, receipt.is_new = fence.since, not (found and found.total_messages)
        # In a conversation of no user, a user's turns are known by their sender.
        owners = [user] if user else [each.speaker for each in messages if each.role == "user"]
        users, its_own = list(map(tombstones.of_user, owners)), tombstones.of_conversation(id_)
        erased = fence.erased(tx, [its_own, *users])
        began = None if found else request.created_at
        if any(fence.covers(erased.get(each), began) for each in users):
            receipt.erased = "user"
        elif its_own in erased:
            receipt.erased = "conversation"
        if receipt.erased:
            return []
        given, parents = len(messages), request.forked_from
        if request.flow_id == ClaudeCode.tool and messages:
            time = messages[0].created_at
            if not found or (time and time < found.created_at):
                parents = parents + repeats.sharing_its_opening(tx, id_, user, messages[0])
        messages = repeats.without_copies(tx, parents, messages) if parents else messages
        if found and request.flow_id in READERS:
            messages = repeats.with_replies_once(tx, id_, messages)
        receipt.already_there = given - len(messages)
        if copies := resent.in_import(tx, found.user_id if found else user, messages, fence.after):
            # Those that were restored on purpose are simply there.
            there = {key for key, *_ in tx.rows(SQL["by_keys"], {"id": id_, "keys": [*copies]})}
            messages = [each for each in messages if each.idempotency_key not in copies - there]
        if fence.restores and messages:
            tombstones.lift(tx, [its_own])
        if found or not messages:
            return messages
        asked = [each for each in messages if each.role == "user"]
        fields = vars(request) | {
            "id": id_,
            "name": request.conversation_name,
            "title": request.title or title_from(wire.text_of(asked[0].content) if asked else ""),
            "user_id": receipt.user_id,
            "project": narrow("project", caller.project, request.project),
            "agent": caller.agent,
            "created_at": request.created_at or messages[0].created_at or datetime.now(UTC),
        }
        if not add_conversation(tx, services, fields):
            get_conversation(tx, id_)  # It was made just now, or is not this caller's to see.
            raise psycopg.Rollback
    return messages


class ImportFact(Fenced, AddMemory):
    pass


@tool(access=Access.WRITE, toolsets=["programs"], needs=[Need.QUEUES, Need.MODELS])
def import_fact(request: ImportFact, caller: Caller, services: Services) -> Receipt:
    """Add an imported fact as knowledge_add would, unless its user has been erased since."""
    if request.replaces:
        raise InvalidInput("replaces: an import ends no memory by its id. Use knowledge_add.")
    statement = request.statement(caller, services)
    with change_by(replace(caller, user=statement.user), services) as change:
        fence, name = request.fence(change.tx), tombstones.of_user(statement.user)
        if ledger.made_by(change, statement):
            return Receipt(already_there=1, since=fence.since)
        # One with no date may be of any age.
        if fence.covers(
            fence.erased(change.tx, [name]).get(name),
            statement.valid_from if request.valid_from else UNDATED,
        ):
            return Receipt(erased="user", left_out=1, since=fence.since)
        ledger.record(change, [statement])
    return Receipt(added=1, since=fence.since)
