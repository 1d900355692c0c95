"""Reading messages back: a page of a conversation, or a part of one message."""

import re
from bisect import bisect_right
from typing import Annotated, Self
from uuid import UUID

from pydantic import Field, PrivateAttr, model_validator

from context_broker.conversations.records import SQL, Message, get_conversation
from context_broker.core import limits, tokens
from context_broker.core.caller import Access, Caller
from context_broker.core.errors import NotFound
from context_broker.core.fields import ConversationId, Input, Offset, Page, Query
from context_broker.core.services import Services
from context_broker.core.tool import tool
from context_broker.db.database import Session
from context_broker.protocols import wire

# A message's JSON never takes fewer tokens than this, which bounds the rows of a page.
LEAST_MESSAGE_TOKENS = 100
PAGE_TOKENS = 8_000
# The lines shown on either side of one that matches.
CONTEXT_LINES = 3
# A longer line, such as minified JSON, is searched in pieces.
LINE_CHARS = 400
SequenceNumber = Annotated[int, Field(ge=0, le=limits.INTEGER)]


class GetHistory(Input):
    conversation_id: ConversationId
    message_id: UUID | SequenceNumber | None = Field(
        None, description="Read this one message. Give its id, or its number in the conversation."
    )
    offset: Offset | None = Field(None, description="With message_id: the character to start at.")
    contains: Annotated[Query, Field(min_length=1)] | None = Field(
        None, description="With message_id: only the lines that hold this, and those around them."
    )
    limit: Annotated[int, Field(ge=1, le=limits.HISTORY_MESSAGES)] | None = Field(
        None, description="Without after_sequence, keeps the newest."
    )
    after_sequence: SequenceNumber | None = Field(None, description="Page forward. 0 is the start.")
    before_sequence: SequenceNumber | None = Field(None, description="Page backward.")

    @model_validator(mode="after")
    def _names_what_to_read(self) -> Self:
        if self.message_id is None and (self.offset is not None or self.contains):
            raise ValueError("message_id: `offset` and `contains` are for one message; name it")
        return self


class History(Page):
    listing = "messages"
    messages: list[Message]
    next_offset: int | None = Field(
        None, description="For the rest of one message, if there is more."
    )
    _backward: bool = PrivateAttr(False)

    def fitted(self, caller: Caller, *, keep_last: bool = False) -> Self:
        return super().fitted(caller, keep_last=self._backward)


@tool(access=Access.READ, toolsets=["conversations", "memory"])
def conv_get_history(request: GetHistory, caller: Caller, services: Services) -> History:
    """Read a conversation's messages whole, oldest first, or one that a window clipped or cleared.
    While has_more is true, page on."""
    if request.message_id is not None:
        return _one_message(request, caller, services)
    backward = request.after_sequence is None and bool(request.limit or request.before_sequence)
    limit = request.limit or limits.HISTORY_MESSAGES
    if caller.reply_tokens:
        limit = min(limit, caller.reply_tokens // LEAST_MESSAGE_TOKENS)
    sql = SQL["history"].format(
        columns=SQL["message_columns"], direction="DESC" if backward else "ASC"
    )
    bounds = {
        "id": request.conversation_id,
        "after": request.after_sequence or 0,
        "before": limits.INTEGER if request.before_sequence is None else request.before_sequence,
        "limit": limit + 1,
        "bytes": caller.reply_bytes,
    }
    with services.db.connect(caller.scope) as session:
        get_conversation(session, request.conversation_id)
        found = [_for(caller, each) for each in session.records(Message, sql, bounds)]
    page = History(
        messages=found[-limit:] if backward else found[:limit], has_more=len(found) > limit
    )
    page._backward = backward
    return page


def _for(caller: Caller, message: Message) -> Message:
    """A program gets it whole. A model, known by its limit in tokens, gets nothing forgotten."""
    if message.as_said and not caller.reply_tokens:
        return message.model_copy(update=message.as_said)
    return message


def _one_message(request: GetHistory, caller: Caller, services: Services) -> History:
    assert request.message_id is not None
    with services.db.connect(caller.scope) as session:
        message = _for(caller, get_message(session, request.conversation_id, request.message_id))
    text = wire.full_text(message.content, message.tool_calls)
    is_whole = request.offset is None and not request.contains
    if is_whole and not (caller.reply_tokens and tokens.count(text) > PAGE_TOKENS):
        return History(messages=[message])
    room = min(PAGE_TOKENS, caller.reply_tokens or PAGE_TOKENS)
    part, next_offset = part_of(text, request.offset or 0, request.contains, room)
    shown = message.model_copy(update={"content": part, "tool_calls": None, "original": None})
    return History(messages=[shown], has_more=next_offset is not None, next_offset=next_offset)


def get_message(session: Session, conversation_id: UUID | None, which: UUID | int) -> Message:
    conditions = [
        "m.id = %(which)s" if isinstance(which, UUID) else "m.sequence_number = %(which)s"
    ]
    conditions += ["c.id = %(id)s"] * (conversation_id is not None)
    sql = SQL["one_message"].format(columns=SQL["message_columns"], which=" AND ".join(conditions))
    if found := session.record(Message, sql, {"id": conversation_id, "which": which}):
        return found
    raise NotFound(f"message_id: {which} was not found. It may have been erased or replaced.")


def part_of(text: str, offset: int, contains: str | None, room: int) -> tuple[str, int | None]:
    """Up to `room` tokens of a text or of its matching lines, and where the rest begins."""
    text = _matching(text, contains) if contains else text
    part = tokens.head(text[offset:], room)
    end = offset + len(part)
    return part, end if end < len(text) else None


def _matching(text: str, wanted: str) -> str:
    """Each run of lines says where it starts, so that a reader can page on from there."""
    lines = [line.start() for line in re.finditer(rf".{{1,{LINE_CHARS}}}\n?|\n", text)]
    runs: list[list[int]] = []
    for hit in re.finditer(re.escape(wanted), text, re.I):
        first = max(bisect_right(lines, hit.start()) - 1 - CONTEXT_LINES, 0)
        last = bisect_right(lines, hit.end() - 1) + CONTEXT_LINES
        start, end = lines[first], lines[last] if last < len(lines) else len(text)
        if runs and start <= runs[-1][1]:
            runs[-1][1] = end
        else:
            runs.append([start, end])
    found = (f"[from character {start}]\n{text[start:end].rstrip()}" for start, end in runs)
    return "\n".join(found) or "[no line holds that text]"
