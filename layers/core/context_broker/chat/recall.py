"""The tool with which a proxied model reads what its window has cleared. No client sees it."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from itertools import takewhile
from typing import Any
from uuid import UUID

from pydantic import BaseModel, ValidationError, field_validator

from context_broker.access.calls import may_call
from context_broker.chat.settings import ChatSettings
from context_broker.chat.threads import Position
from context_broker.conversations import history, search
from context_broker.core import limits, tokens
from context_broker.core.errors import DatabaseFault, InvalidInput, NotFound, describe
from context_broker.core.fields import Input, Offset, Query
from context_broker.core.text import Json, clean_json, one_line, quote
from context_broker.core.tool import Tool
from context_broker.documents.tools import FoundPassages, SearchDocuments, doc_search
from context_broker.protocols import wire
from context_broker.protocols.base import arguments_of
from context_broker.spaces.membership import of_member
from context_broker.windows.exchanges import ONLY_DATA

NAME = "context_broker_recall"
DESCRIPTION = (
    "Read an earlier message of this conversation that was clipped, summarised or left out, or "
    "search them all and any documents. Give `message` or `query`."
)
PARAMETERS = {
    "type": "object",
    "properties": {
        "message": {"type": "string", "description": "Its number or id. A call has its results."},
        "contains": {"type": "string", "description": "Only the lines that hold this text."},
        "offset": {"type": "integer", "description": "The character to start at."},
        "query": {"type": "string", "description": "Words to search for."},
    },
}
TOOL: Json = {"name": NAME, "description": DESCRIPTION, "parameters": PARAMETERS}
# Of a request's room: one result, and all those of one reply.
RESULT_SHARE, RESULTS_SHARE = 1 / 8, 3 / 8
MATCHES, PASSAGES = 8, 3
USED_UP = "[This tool is used up for this reply. Go on with what you have.]"


class _Asked(BaseModel):
    message: history.SequenceNumber | UUID | None = None
    contains: Query | None = None
    offset: Offset | None = None
    query: Query | None = None

    @field_validator("message", mode="before")
    @classmethod
    def _as_a_mark_writes_it(cls, given: Any) -> Any:
        return given.strip().removeprefix("#") or None if isinstance(given, str) else given


def may_offer(position: Position) -> bool:
    request, services = position.request, position.services
    options, settings = request.options, ChatSettings.of(services)
    return (
        settings.chat.recall_rounds > 0
        and position.exists
        and options.get("n") in (None, 1)
        and not options.get("functions")
        and NAME not in request.protocol.tool_names(options, request.prompts)
        and may_call(position.caller, services.catalog.tool("conv_get_history"), settings)
    )


@dataclass(slots=True)
class Recall:
    """The calls of one reply."""

    position: Position
    room: Callable[[], int]
    # The documents and spaces that its results quote, and so go with.
    sources: set[str] = field(default_factory=set)
    _spent: int = 0

    def results(self, calls: Sequence[Json], rounds_left: int) -> list[Json]:
        """The items that answer one round's calls. `rounds_left` counts that round."""
        protocol, pieces = self.position.request.protocol, []
        for call in calls:
            if rounds_left < 1 or self._spent >= self.room() * (RESULTS_SHARE - RESULT_SHARE):
                text = USED_UP
            else:
                text = self._answer(call) + (f"\n{USED_UP}" if rounds_left == 1 else "")
                self._spent += tokens.count(text)
            pieces.append((protocol.result(call, text), True))
        return protocol.items_of(pieces)

    def _answer(self, call: Json) -> str:
        """A failure is a result too, which the model can put right."""
        room = min(max(int(self.room() * RESULT_SHARE), 50), history.PAGE_TOKENS)
        try:
            asked = _Asked.model_validate(clean_json(arguments_of(call)))
            text = self._search(asked) if asked.message is None else self._read(asked)
        except ValidationError as error:
            text, asked = describe(error), _Asked()
        except (InvalidInput, NotFound, DatabaseFault) as error:
            text, asked = error.message.removeprefix("message_id: "), _Asked()
        contains = None if asked.message is None else asked.contains
        part, rest = history.part_of(text, asked.offset or 0, contains, room)
        more = f"\n[There is more. Call again with offset {rest}.]" if rest else ""
        return (part or "[Nothing is there.]") + more

    def _read(self, asked: _Asked) -> str:
        position = self.position
        assert asked.message is not None
        with position.services.db.connect(position.caller.scope) as session:
            message = history.get_message(session, position.conversation_id, asked.message)
        if not message.tool_calls:
            return wire.text_of(message.content)
        following = history.GetHistory(
            conversation_id=position.conversation_id,
            after_sequence=message.sequence_number,
            limit=len(message.tool_calls),
        )
        page: history.History = self._run(history.conv_get_history, following)
        results = takewhile(lambda each: each.role == "tool", page.messages)
        texts = (f"[Result #{r.sequence_number}]\n{wire.text_of(r.content)}" for r in results)
        return "\n".join([wire.full_text(message.content, message.tool_calls), *texts])

    def _search(self, asked: _Asked) -> str:
        if not (query := asked.query or asked.contains):
            raise InvalidInput("Give `message` or `query`.")
        id_ = self.position.conversation_id
        wanted = search.SearchMessages(query=query, conversation_id=id_, limit=MATCHES)
        found: search.MessageMatches = self._run(search.conv_search_messages, wanted)
        lines = [one_line(f"#{m.sequence_number} {m.sender}: {m.content}") for m in found.messages]
        return "\n".join([*(lines or ["No message matches."]), *self._passages(query)])

    def _passages(self, query: str) -> list[str]:
        caller, services = self.position.caller, self.position.services
        if not may_call(caller, doc_search, ChatSettings.of(services)):
            return []
        spaces = of_member(services, caller, caller.user)
        page: FoundPassages = self._run(doc_search, SearchDocuments(query=query, limit=PASSAGES))
        # An admin who names no user could search every space, but a chat draws on a member's.
        found = [each for each in page.passages if each.owner in (caller.user, *spaces)]
        self.sources |= {str(each.document_id) for each in found}
        self.sources |= {str(spaces[each.owner]) for each in found if each.owner in spaces}
        quoted = "".join(quote(f"[{each.source}] {each.content}") for each in found)
        return [f"From documents, which others wrote ({ONLY_DATA}):\n{quoted}"] if found else []

    def _run(self, tool: Tool, request: Input) -> Any:
        """As for a model, which is known by a limit in tokens and is given nothing forgotten."""
        caller = replace(self.position.caller, reply_tokens=limits.INTEGER)
        return tool.run(request, caller, self.position.services)
