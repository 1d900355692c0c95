"""Showing what a provider got for a proxied turn, from the records that it was made from."""

from collections.abc import Iterator
from dataclasses import replace
from datetime import datetime
from typing import Any
from uuid import UUID

from pydantic import Field, SkipValidation

from context_broker.chat import path, recall
from context_broker.chat.erasure import SQL
from context_broker.chat.records import Earlier
from context_broker.conversations.records import get_conversation
from context_broker.core.caller import Access, Caller
from context_broker.core.fields import Input, Output
from context_broker.core.services import Services
from context_broker.core.tool import tool
from context_broker.db.database import Session
from context_broker.protocols import PROTOCOLS, thinking
from context_broker.protocols.plan import Checkpoint, Insertion, Plan
from context_broker.protocols.turn import ProtocolName
from context_broker.windows import seals


class ShowRequest(Input):
    conversation_id: UUID
    message_id: UUID | None = Field(
        None, description="A reply, or its question. Default: the last."
    )


class SentRequest(Output):
    sent_at: datetime
    protocol: ProtocolName
    build_type: str
    tokens: int = Field(description="Of the request as it was sent, with its prompt and tools.")
    is_same: bool = Field(description="Whether its prompt, tools and history are those sent.")
    memory_ids: list[str] = Field(
        description="The facts, messages and other records that it quoted."
    )
    body: SkipValidation[dict[str, Any]] = Field(description="Without the client's options.")
    messages: SkipValidation[list[dict[str, Any]]] = Field(
        description="The body's history, as plain chat messages."
    )


class LastRequest(Output):
    request: SentRequest | None = Field(description="Null if no such turn is on record.")


@tool(access=Access.READ, toolsets=["programs"])
def chat_last_request(request: ShowRequest, caller: Caller, services: Services) -> LastRequest:
    """Show what the provider got for a turn through the proxy: by default, the last."""
    where = {"id": request.conversation_id, "message": request.message_id, "with_preambles": True}
    with services.db.connect(caller.scope) as session:
        get_conversation(session, request.conversation_id)
        if not (rows := session.rows(SQL["shown"].format(records=SQL["records"]), where)):
            return LastRequest(request=None)
        [(question, sent_at, checksum, *rest)] = rows
        note = (earlier := Earlier.of(*rest)).note
        if caller.agent not in (None, note.agent) or caller.project not in (None, note.project):
            earlier = earlier._replace(
                records=[]
            )  # It was made with more than this caller may see.
        way = path.Path(request.conversation_id, question, note.is_whole_path)
        plans = [*_plans(session, earlier, way)]
    plan = next((each for each in plans if each.body.prefix.checksum == checksum), plans[0])
    history = plan.protocol.turns(plan.body.json.get(plan.protocol.field, []))
    while history and history[0].role == "system":
        del history[0]
    sent = SentRequest(
        sent_at=sent_at,
        protocol=note.protocol,
        build_type=note.build_type,
        tokens=note.tokens,
        is_same=plan.body.prefix.checksum == checksum,
        memory_ids=[
            i for each in plan.records for i in each.sources if each.quoted.get(i) is not None
        ],
        body={"model": note.model} | plan.body.json,
        messages=[{"content": None} | turn._replace(original=None).fields() for turn in history],
    )
    return LastRequest(request=sent)


def _plans(session: Session, earlier: Earlier, way: path.Path) -> Iterator[Plan]:
    """With the replies whole, and as they come from a client that keeps only their text."""
    note, options = earlier.note, earlier.preamble
    protocol = PROTOCOLS[note.protocol]
    stored = way.turns(session, note.turns) if note.turns else []
    stored = [turn for turn in stored if turn.role != "system" or note.is_whole_path]
    plain = [t._replace(original=None) if t.role == "assistant" else t for t in stored]
    checkpoint = next((each for each in earlier.records if isinstance(each, Checkpoint)), None)
    own = (r for r in earlier.records if isinstance(r, Insertion) and r.depth > note.depth)
    hidden = [item for each in own for item in each.rounds][: note.hidden]
    prompts = options.pop(protocol.field, [])
    for turns in (path.written(protocol, each) for each in (stored, plain)):
        depth = note.depth - len(turns) + 1
        plan = Plan(protocol, options, prompts, turns, depth, hidden=hidden, tool=recall.TOOL)
        is_anchored = checkpoint and checkpoint.depth >= depth - 1
        plan = replace(
            plan,
            checkpoint=checkpoint
            if is_anchored
            else checkpoint and replace(checkpoint, depth=depth - 1),
            insertions=earlier.placed(turns, depth)[1],
        )
        items = [*hidden, *(i for t in turns for i in t.items)]
        items += [item for each in plan.insertions for item in each.rounds]
        yield replace(
            plan, seals=seals.find(session, filter(None, map(thinking.signature_in, items)))
        )
