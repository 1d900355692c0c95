"""The Imperator as a tool."""

import threading
from uuid import UUID, uuid4

from pydantic import Field

from context_broker.chat.completions import may_store
from context_broker.chat.request import CHAT, ChatRequest
from context_broker.conversations.creation import start_conversation
from context_broker.conversations.records import get_conversation
from context_broker.core.caller import Access, Caller
from context_broker.core.errors import ProviderFailed, Unavailable
from context_broker.core.fields import ConversationId, Input, Output, Query
from context_broker.core.services import Services
from context_broker.core.threads import outside_the_pool
from context_broker.core.tool import Need, tool
from context_broker.db.database import as_json
from context_broker.imperator.completions import IMPERATOR, summon
from context_broker.imperator.ownership import SQL, asker, key_of
from context_broker.models.port import Hangup, Relayed
from context_broker.models.reply import joined

FLOW = "imperator"
NEEDS = frozenset({Need.QUEUES, Need.MODELS, Need.GRAPH, Need.SETTINGS})
# Each has a thread of its own while it waits for the model, so there must be a most.
ASKED_AT_ONCE = 200
_places = threading.BoundedSemaphore(ASKED_AT_ONCE)


class AskImperator(Input):
    message: Query = Field(min_length=1)
    conversation_id: ConversationId | None = Field(None, description="Default: your standing one.")


class ImperatorReply(Output):
    response: str
    conversation_id: UUID | None = Field(description="Null if nothing was stored.")


@tool(access=Access.READ, toolsets=["chat"], needs=NEEDS, read_only=False)
def imperator_chat(request: AskImperator, caller: Caller, services: Services) -> ImperatorReply:
    """Ask the broker's own agent about what is remembered. It looks things up, and changes none."""
    if not _places.acquire(blocking=False):
        raise Unavailable(f"The Imperator is answering {ASKED_AT_ONCE} others. Try again shortly.")
    try:
        with outside_the_pool():
            return _answer(request, caller, services)
    finally:
        _places.release()


def _answer(request: AskImperator, caller: Caller, services: Services) -> ImperatorReply:
    owner = asker(caller)
    named = request.conversation_id or _standing(services, owner)
    if request.conversation_id:
        with services.db.connect(caller.scope) as session:
            its_own = session.within(owner.scope)
            is_its_own = its_own.rows(SQL["owner"], {"conversation": named, "window": None})
            get_conversation(its_own if is_its_own else session, request.conversation_id)
    turns = [{"role": "user", "content": request.message}]
    chat = ChatRequest(CHAT, IMPERATOR, conversation=str(named) if named else None).with_history(
        turns
    )
    imperator = summon(services, caller, chat, Hangup())
    try:
        response = joined(imperator.answer())
    except Relayed as error:
        wait = int(error.wait) if error.wait and error.wait.isdecimal() else None
        raise ProviderFailed(error.message, retry_after=wait) from None
    return ImperatorReply(
        response=response, conversation_id=named if imperator.position.stores else None
    )


def _standing(services: Services, owner: Caller) -> UUID | None:
    """Each key has its own, but a user's own keys share one."""
    metadata = {} if owner.is_its_user else {"key": key_of(owner)}
    where = {"user": owner.user, "flow_id": FLOW, "metadata": as_json(metadata)}
    where["project"] = owner.project
    if standing := services.db.rows(owner.scope, SQL["standing"], where):
        return UUID(str(standing[0][0]))
    if not may_store(services, owner):
        return None
    return start_conversation(
        services, owner, uuid4(), title="Imperator", flow_id=FLOW, metadata=metadata
    ).id
