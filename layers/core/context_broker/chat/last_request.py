"""Showing what a provider got for a proxied turn, from the records that it was made from."""

import re
from collections.abc import Iterator
from dataclasses import replace
from datetime import datetime
from typing import Any
from uuid import UUID

from pydantic import Field, SkipValidation

from context_broker.access.settings import oversees
from context_broker.chat import recall
from context_broker.chat.erasure import SQL
from context_broker.chat.path import turns_to
from context_broker.chat.records import Earlier, holds
from context_broker.conversations.records import get_conversation
from context_broker.core import limits
from context_broker.core.caller import Access, Caller
from context_broker.core.errors import InvalidInput
from context_broker.core.fields import ConversationId, Input, Name, Output
from context_broker.core.services import Services
from context_broker.core.tool import tool
from context_broker.db.database import queries
from context_broker.protocols import PROTOCOLS, wire
from context_broker.protocols.plan import Checkpoint, Insertion, Plan
from context_broker.protocols.turn import ProtocolName, Turn
from context_broker.spaces import membership
from context_broker.windows import seals
from context_broker.windows.exchanges import written

_SHOWING = queries(__package__, "last_request.sql")
# A record's id, which a passage's number may follow.
_QUOTED = re.compile(r"([0-9a-f]{8}(?:-[0-9a-f]{4}){3}-[0-9a-f]{12})(?:#(\d+))?")


class ShowRequest(Input):
    conversation_id: ConversationId | None = None
    correlation_id: Name | None = Field(None, description="A reply's X-Correlation-Id.")
    message_id: UUID | None = Field(None, description="A reply, or its question.")
    turn: int | None = Field(None, ge=1, lt=2**31, description="Its place in the conversation.")


class MemoryLine(Output):
    id: UUID
    kind: str = Field(description="message, fact, document, decision, or a kind of guidance.")
    text: str
    is_new: bool = Field(description="Whether it goes with the user's newest words.")
    name: str | None = Field(None, description="Of its speaker, its document or its lesson.")
    passage: int | None
    user_id: str | None
    space: str | None
    conversation_id: UUID | None = None
    message_id: UUID | None = None
    said_at: datetime | None = None
    forget_tool: str | None
    forget_arguments: dict[str, Any]


class SentRequest(Output):
    conversation_id: UUID
    correlation_id: str | None
    message_id: UUID | None = Field(description="Its reply, if that was stored.")
    question_id: UUID | None = Field(description="The last message that it sent.")
    turn: int
    turns: int = Field(description="How many the conversation has on record.")
    sent_at: datetime
    protocol: ProtocolName
    build_type: str
    tokens: int = Field(description="Of the request as it was sent, with its prompt and tools.")
    is_same: bool = Field(description="Whether its prompt, tools and history are those sent.")
    memory_ids: list[str] = Field(description="The facts and other records that it quoted.")
    memory: list[MemoryLine] = Field(description="What it quoted, and where each line is from.")
    system_prompt: str
    body: SkipValidation[dict[str, Any]] = Field(description="Without the client's options.")
    messages: SkipValidation[list[dict[str, Any]]] = Field(
        description="Its history, as plain chat."
    )


class LastRequest(Output):
    request: SentRequest | None = Field(description="Null if no such turn is on record.")


@tool(access=Access.READ, toolsets=["programs"])
def chat_last_request(request: ShowRequest, caller: Caller, services: Services) -> LastRequest:
    """Show what the provider got for a turn through the proxy: by default, the last."""
    where = vars(request) | {"with_preambles": True}
    if not (ids := [f"{n} = %({n})s" for n in ("conversation_id", "correlation_id") if where[n]]):
        raise InvalidInput("conversation_id: give it, or give correlation_id.")
    sql = _SHOWING["shown"].format(records=SQL["records"], which=" AND ".join(ids))
    with services.db.connect(caller.scope) as session:
        if not (row := session.record(dict, sql, where)):
            if request.conversation_id:
                get_conversation(session, request.conversation_id)
            return LastRequest(request=None)
        note = (earlier := Earlier.of(row["note"], row["named"], row["kept"])).note
        end, count = (row["conversation_id"], row["question_id"]), note.turns
        stored = turns_to(session, *end, count, is_whole=note.is_whole_path) if count else []
    is_other = caller.agent not in (None, note.agent) or caller.project not in (None, note.project)
    if is_other or ({*note.groups} - {*caller.groups} and not oversees(services, caller)):
        earlier = earlier._replace(records=[])  # They may quote what this caller cannot see.
    # Many clients send only the text of a reply again.
    plain = [turn._replace(original=None) if turn.role == "assistant" else turn for turn in stored]
    plans = [_plan(earlier, turns) for turns in (stored, plain)]
    found = seals.find(services.db, caller.scope, plans[0].signatures)
    plans = [replace(each, seals=found) for each in plans]
    same = next((each for each in plans if each.body.prefix.checksum == row["checksum"]), None)
    plan = same or plans[0]
    history = plan.protocol.turns(plan.body.json.get(plan.protocol.field, []))
    prompts = [wire.text_of(plan.body.json.get(plan.protocol.prompt_field or ""))]
    while history and history[0].role == "system":
        prompts.append(history.pop(0).text)
    sent = SentRequest(
        **row,
        protocol=note.protocol,
        build_type=note.build_type,
        tokens=note.tokens,
        is_same=same is not None,
        memory_ids=[
            i for each in plan.records for i in each.sources if each.quoted.get(i) is not None
        ],
        memory=list(_memory(plan, row["sent_at"], caller, services)),
        system_prompt="\n\n".join(filter(None, prompts)),
        body={"model": note.model} | plan.body.json,
        messages=[{"content": None} | turn._replace(original=None).fields() for turn in history],
    )
    return LastRequest(request=sent)


def _memory(
    plan: Plan, sent_at: datetime, caller: Caller, services: Services
) -> Iterator[MemoryLine]:
    asked = plan.depth + max((n for n, t in enumerate(plan.turns) if t.role == "user"), default=0)
    quoted = [
        (*found.groups(), text, isinstance(record, Insertion) and record.depth >= asked)
        for record in plan.records
        for name, text in record.quoted.items()
        if text is not None and (found := _QUOTED.fullmatch(name))
    ]
    spaces = membership.of_member(services, caller, caller.user) if caller.user else ()
    where = {"ids": [id_ for id_, *_ in quoted], "sent_at": sent_at}
    rows = services.db.rows(replace(caller.scope, spaces=(*spaces,)), _SHOWING["origins"], where)
    origins = {origin["id"]: origin for (origin,) in rows}
    for id_, passage, text, is_new in quoted:
        # What has no text here stands for the chat's own history, as a summary or a work log does.
        if (origin := origins.get(id_)) and (text := text or origin.get("text")):
            space = membership.space_of(origin["owner"] or "")
            whose = {"space": space, "user_id": None if space else origin["owner"]}
            if origin["kind"] == "message":
                origin["forget_arguments"]["quote"] = str(text)[: limits.QUERY_CHARS]
            line = {"text": text, "passage": passage, "is_new": is_new}
            yield MemoryLine.model_validate(origin | whose | line)


def _plan(earlier: Earlier, stored: list[Turn]) -> Plan:
    note, parts = earlier.note, filter(None, earlier.preambles.values())
    options = {name: value for part in parts for name, value in part.items()}
    protocol = PROTOCOLS[note.protocol]
    turns = written(protocol, [t for t in stored if t.role != "system" or note.is_whole_path])
    depth, prompts = note.depth - len(turns) + 1, options.pop(protocol.field, [])
    checkpoints = (
        replace(r, depth=depth - 1) for r in earlier.records if isinstance(r, Checkpoint)
    )
    insertions = [r for r in earlier.records if isinstance(r, Insertion)]
    own = [item for each in insertions if each.depth > note.depth for item in each.rounds]
    held = [each for each in insertions if holds(each, turns, depth)]
    records = next(checkpoints, None), held, own[: note.hidden]
    return Plan(protocol, options, prompts, turns, depth, *records, tool=recall.TOOL)
