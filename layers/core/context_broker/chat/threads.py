"""The first step of a turn: placing a request, and storing its new turns under the same lock."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any
from uuid import UUID, uuid4

import psycopg

from context_broker.chat import resent
from context_broker.chat.history import History
from context_broker.chat.matcher import Match, Matcher
from context_broker.chat.placement import Placement
from context_broker.chat.request import ChatRequest
from context_broker.chat.tree import SQL, Node
from context_broker.chat.writer import FLOW, Entry, Writer, checked
from context_broker.conversations import names
from context_broker.conversations.records import SUB_AGENT, missing_conversation
from context_broker.core.caller import Caller
from context_broker.core.errors import NotFound
from context_broker.core.secrets import redact
from context_broker.core.services import Services
from context_broker.core.text import clean
from context_broker.db.database import Session
from context_broker.erasure import replies
from context_broker.protocols.wire import plain_text
from context_broker.search.corpus import Vectors


@dataclass(frozen=True, slots=True)
class Position:
    """Where a request stands: its conversation, its branch, and which of its turns are new."""

    services: Services
    caller: Caller
    request: ChatRequest
    history: History
    conversation_id: UUID
    # False for a first turn until it is answered, and for a request that matches nothing.
    exists: bool = False
    # The last stored message of its history, and that one's number.
    question: UUID | None = None
    through: int = 0
    # The last message that was stored before it came, and how many of its turns follow that.
    known: UUID | None = None
    unseen: int = 0
    # The last turns, if they are not stored: they wait for their answer, or are never to be.
    waiting: Sequence[Entry] = ()
    # It is off its conversation's path, as a side request is.
    is_aside: bool = False
    # Its row among the replies that are on their way. None if it stores nothing.
    pending: UUID | None = None
    # The database could not be had, so the request is all that there is.
    is_alone: bool = False
    # A turn that is compacted searches again, and embeds its question only once.
    query_vectors: Vectors = field(default_factory=dict)

    @property
    def unstored(self) -> list[Entry]:
        """Those that wait, but for a system prompt."""
        return [each for each in self.waiting if each.digest]

    @property
    def stores(self) -> bool:
        return self.pending is not None

    def rows(self, sql: str, **where: Any) -> list[tuple[Any, ...]]:
        """Of a statement about its conversation, which is `id`."""
        return self.services.db.rows(self.caller.scope, sql, {"id": self.conversation_id} | where)


def place(services: Services, caller: Caller, request: ChatRequest, named: UUID | None) -> Position:
    """Afterwards the new turns are stored, unless they are a first turn with no id."""
    named = None if request.after else named
    nowhere = unplaced(services, caller, request, named)
    name = names.from_header(request.conversation or "") if named and not request.window else None
    # Another request may create the named conversation first. The second attempt finds it.
    for _ in range(2):
        with services.db.transaction(caller.scope) as tx:
            if stores := request.stores and not request.is_housekeeping:
                replies.hold_off_erasure(tx, caller.user)
            id_ = names.id_for(tx, caller, name, named) if name and named else named
            opening = _Opening(tx, nowhere, id_, name)
            if not stores:
                return opening.looking(None if request.is_housekeeping else opening.match())
            erased = opening.erased(found := opening.match())
            if len(request.turns) - 1 in erased:  # It wants a new answer to an erased question.
                return opening.looking(found)
            return opening.awaiting(opening.storing(found, erased))
    raise missing_conversation(named or nowhere.conversation_id)


def unplaced(
    services: Services, caller: Caller, request: ChatRequest, named: UUID | None = None
) -> Position:
    """With no look at what is stored."""
    # No request without an id can find a named conversation by its keys, nor a part of a history.
    owner = caller.user, caller.project, caller.agent, *filter(None, (named, request.after))
    history = History(repr(owner), request.turns)
    return Position(services, caller, request, history, uuid4(), unseen=len(history))


def all_waiting(start: Position) -> Position:
    return replace(start, waiting=[_entry(start, n) for n in range(len(start.history))])


def _entry(start: Position, place: int, sender: str | None = None) -> Entry:
    history, request = start.history, start.request
    turn = history.turns[place]
    fields = turn.fields() | ({"sender": sender} if turn.role == "user" else {})
    message = checked(fields, f"{request.protocol.field}[{len(request.prompts) + place}]")
    return Entry(message, digest=history.digest(place), key=history.key(place))


@dataclass(frozen=True, slots=True)
class _Opening:
    tx: Session
    # The request, as if it continued nothing.
    start: Position
    named: UUID | None
    name: str | None

    def match(self) -> Match | None:
        tx, caller, request = self.tx, self.start.caller, self.start.request
        matcher = Matcher(tx, caller, self.start.history, request, bool(self.named))
        if request.after and request.follows:
            if found := matcher.after(*request.follows):
                return found
            raise NotFound(
                f"previous_response_id: {clean(request.after[:64])} was not found. It may have "
                "been erased, or not stored. Send the history in `input`."
            )
        if self.named:
            return matcher.named(self.named)
        return matcher.unnamed() if self.start.history else None

    def erased(self, found: Match | None) -> set[int]:
        """The places in the request that would bring back what was erased."""
        start = self.start
        is_whole = not found or (found.placement.is_aside and start.request.client == "agent")
        turns = found.placement.turns if found and not is_whole else range(len(start.history))
        new = [each for each in turns if isinstance(each, int)]
        last = found.placement.last if found and new and new[0] else None
        # A turn that was found by its key has no digest.
        is_attached = last and last.id and last.digest in ("", start.history.digest(new[0] - 1))
        user = found.held.user if found else start.caller.user
        sought = partial(
            resent.in_request,
            conversation=self.named,
            is_continued=bool(start.request.after),
            adds_to=found.held.id if found and is_attached else None,
        )
        users = user, *names.former_ids(self.tx, user)
        return {place for each in users for place in sought(self.tx, each, start.history, new)}

    def looking(self, found: Match | None) -> Position:
        """For a request that stores nothing, and so cannot change what a history has left."""
        start = self.start
        if not (found and (found.placement.only_adds or start.request.after)):
            return all_waiting(start)
        held, placement = found
        waiting = [_entry(start, each) for each in placement.turns if isinstance(each, int)]
        position, last = self._within(held.id, placement), placement.last
        return replace(position, question=last.id, through=last.sequence, waiting=waiting)

    def storing(self, found: Match | None, erased: set[int]) -> Position:
        start, request = self.start, self.start.request
        id_ = found.held.id if found else self.named or start.conversation_id
        if found and found.placement.is_aside and request.client == "agent":
            # It shares only its id with that conversation, and so begins one of its own.
            found, id_ = None, start.conversation_id
        everything = Placement(Node(None, 0), [*range(len(start.history))])
        placement = found.placement if found else everything
        is_beside = self.named not in (None, id_) and not request.names_sub_agents
        # In a conversation of no user, a user's turns are known by their sender.
        speaker = None if start.caller.user else request.end_user
        sender = SUB_AGENT if request.is_sub_agent or is_beside else speaker

        last = found.held.last_sequence if found else 0
        writer = Writer(self.tx, start.services, start.caller, id_, last)
        taken = iter(writer.rearrange(placement))
        new = [
            _entry(start, each, sender) if isinstance(each, int) else next(taken)
            for each in placement.turns
            if each not in erased
        ]
        instructions = request.options.get("instructions")
        if isinstance(instructions, str) and new and not last:
            # Responses keeps no such prompt, and extraction must know if it makes turns material.
            noted = {"metadata": {"instructions": redact(clean(instructions[:300]))}}
            new[0] = replace(new[0], message=new[0].message.model_copy(update=noted))
        # The prompt of an erased chat may speak of its user too.
        if request.opening and not (last or erased):
            texts = filter(None, (plain_text(item.get("content")) for item in request.opening))
            prompt = request.protocol.turn(request.opening, "system", "\n\n".join(texts))
            new.insert(0, Entry(checked(prompt.fields(), "system"), key=FLOW))
        if not found and not (id_ == self.named or start.history.opening):
            return replace(start, waiting=new)
        if not found and not writer.create(self.name if id_ == self.named else None):
            raise psycopg.Rollback
        question = writer.write(placement.parent.id, new, aside=placement.is_aside)
        through = writer.last_sequence if new else placement.parent.sequence
        position = self._within(id_, placement)
        return replace(position, question=question, through=through, is_aside=placement.is_aside)

    def _within(self, id_: UUID, placement: Placement) -> Position:
        known, unseen = placement.last.id, sum(isinstance(each, int) for each in placement.turns)
        return replace(self.start, conversation_id=id_, exists=True, known=known, unseen=unseen)

    def awaiting(self, position: Position) -> Position:
        row = {
            "id": (pending := uuid4()),
            "user": position.caller.user,
            "conversation": position.conversation_id if position.exists else None,
            "question": position.question,
            "reads_every_user": position.request.searches and not position.caller.is_its_user,
        }
        self.tx.run(SQL["await_reply"], row)
        return replace(position, pending=pending)
