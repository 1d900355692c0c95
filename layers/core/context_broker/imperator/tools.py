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
from context_broker.core.fields import Input, Output, Query
from context_broker.core.services import Services
from context_broker.core.threads import outside_the_pool
from context_broker.core.tool import Need, tool
from context_broker.db.database import queries
from context_broker.imperator.completions import IMPERATOR, summon
from context_broker.models.port import Hangup, Relayed
from context_broker.models.reply import joined

SQL = queries(__package__)

FLOW = "imperator"
NEEDS = frozenset({Need.QUEUES, Need.MODELS, Need.GRAPH, Need.SETTINGS})
# Each has a thread of its own while it waits for the model, so there must be a most.
ASKED_AT_ONCE = 200
_places = threading.BoundedSemaphore(ASKED_AT_ONCE)


class AskImperator(Input):
    message: Query = Field(min_length=1)
    conversation_id: UUID | None = Field(None, description="Default: this user's standing one.")


class ImperatorReply(Output):
    response: str
    conversation_id: UUID | None = Field(description="Null if this key may not store messages.")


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
    named = request.conversation_id
    with services.db.connect(caller.scope) as session:
        if named:
            get_conversation(session, named)
        elif standing := session.rows(SQL["of_flow"], {"user": caller.user, "flow_id": FLOW}):
            [(named,)] = standing
    if named is None and may_store(services, caller):
        named = start_conversation(services, caller, uuid4(), title="Imperator", flow_id=FLOW).id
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
