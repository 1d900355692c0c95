"""The tools that erase conversations, messages and users."""

from collections import Counter
from dataclasses import replace
from typing import Literal, NamedTuple, Self
from uuid import UUID

from pydantic import Field, model_validator

from context_broker.conversations import forgetting
from context_broker.conversations.erasure import Erasure, Excerpt
from context_broker.conversations.records import missing_conversation
from context_broker.core import limits
from context_broker.core.caller import Access, Caller
from context_broker.core.errors import NotFound
from context_broker.core.fields import ConversationId, Input, Name, Output, Query
from context_broker.core.services import Services
from context_broker.core.tool import Need, tool
from context_broker.db.database import Session
from context_broker.erasure import replies
from context_broker.erasure.erase import SQL, carry_out
from context_broker.erasure.quotes import including_quotes


class Erased(Output):
    conversations: int = 0
    messages: int = 0
    summaries: int = 0
    memories: int = 0
    traces: int = 0


class DeleteConversation(Input):
    for_programs = ("quote",)
    conversation_id: ConversationId
    message_ids: list[UUID] | None = Field(
        None, min_length=1, max_length=limits.HISTORY_MESSAGES, description="Erase only these."
    )
    quote: Query | None = Field(
        None, description="Forget these sentences of one message, and others that say the same."
    )

    @model_validator(mode="after")
    def _quotes_one_message(self) -> Self:
        if self.quote is not None and not (self.quote.strip() and len(self.message_ids or ()) == 1):
            raise ValueError("quote: give some words, and their one message in message_ids")
        return self


@tool(access=Access.WRITE, toolsets=["conversations"], needs=[Need.QUEUES], destructive=True)
def conv_delete(request: DeleteConversation, caller: Caller, services: Services) -> Erased:
    """Erase a conversation, or some of its messages, with every summary and fact made from them."""
    id_, wanted = request.conversation_id, request.message_ids
    with services.db.transaction(caller.scope, long=True) as tx:
        if not tx.rows(SQL["lock_conversation"], {"id": id_}):
            raise missing_conversation(id_)
        whole, excerpts = ([], [_with_versions(tx, id_, wanted)]) if wanted else ([id_], [])
        if not (wanted and request.quote):
            erasure = Erasure(tx, services, caller.correlation_id, whole, excerpts)
            return Erased(**_for_good(erasure))
        said = forgetting.sentences_of(request.quote)
        # A claim is sought in all of its user's conversations, whatever their project.
        reach: Literal["message", "claim"] = "message" if caller.key_project else "claim"
        claims = [forgetting.Forgetting(wanted[0], reach, each, each) for each in said]
        forgetting.request(tx, services, [each for each in claims if each.sought] or claims)
    forgetting.carry_out(services, caller.tenant)
    return Erased()


class _Turn(NamedTuple):
    id: UUID
    sequence_number: int
    role: str
    follows: UUID | None
    is_linked: bool
    discarded: bool
    aside: bool


def _with_versions(tx: Session, id_: UUID, wanted: list[UUID]) -> Excerpt:
    """No history lists the turns that these replaced, so those go with them.

    With the last listed turn goes every turn that is off the path.
    """
    where = {"id": id_, "message_ids": wanted}
    turns = {row[0]: _Turn(*row) for row in tx.rows(SQL["versions"], where)}
    if unknown := next((each for each in wanted if each not in turns), None):
        raise NotFound(
            f"message_ids: {unknown} was not found in this conversation, so nothing was "
            "erased. conv_get_history lists its messages."
        )
    gone = set(wanted if tx.rows(SQL["has_others"], where) else turns)
    places = {(turns[n].follows, turns[n].role) for n in wanted if turns[n].is_linked}
    replaced = [turn for turn in turns.values() if turn.discarded and not turn.aside]
    more = {
        turn.id
        for turn in replaced
        if (turn.follows, turn.role) in places or (turn.follows in gone and turn.role != "user")
    }
    while more := more - gone:
        gone |= more
        more = {turn.id for turn in replaced if turn.follows in more}
    return Excerpt(id_, list(gone), [turns[each].sequence_number for each in gone])


def _for_good(asked: Erasure) -> Counter[str]:
    erasure = including_quotes(replace(asked, lasts=True))
    replies.stop(erasure)
    # Again, for an answer that was stored before it could be stopped.
    return carry_out(including_quotes(erasure))


class EraseUser(Input):
    user_id: Name


class ErasedUser(Erased):
    entities: int = 0
    intents: int = 0
    keys: int = Field(0, description="Their keys, which are revoked.")


@tool(access=Access.ADMIN, toolsets=["admin"], needs=[Need.QUEUES], destructive=True)
def user_erase(request: EraseUser, caller: Caller, services: Services) -> ErasedUser:
    """Erase all that a user said and all that is known of them. It cannot be undone."""
    user = caller.user_for(request.user_id)
    # A caller who is confined to a user cannot see the conversations that belong to none.
    where = {"user": user, "shared_too": caller.user is None}
    with services.db.transaction(caller.scope, long=True) as tx:
        tx.run(SQL["wait_for_imports"])
        replies.wait_for_chats(tx, request.user_id)
        locked = tx.rows(SQL["lock_of_user"], where)
        own = [id_ for id_, is_own in locked if is_own]
        shared = {"ids": [id_ for id_, is_own in locked if not is_own]}
        excerpts = list(map(Excerpt._make, tx.rows(SQL["turns_of_user"], where | shared)))
        counts = _for_good(Erasure(tx, services, caller.correlation_id, own, excerpts, user))
    return ErasedUser(**counts)
