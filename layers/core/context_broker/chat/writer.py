"""Changing a locked conversation: adding turns at its end, and taking others off its path."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from datetime import UTC, datetime
from typing import Literal
from uuid import UUID

from pydantic import ValidationError

from context_broker.chat.placement import Placement
from context_broker.chat.tree import SQL, Node, said_by
from context_broker.conversations import records, store, titles
from context_broker.conversations.creation import add_conversation
from context_broker.conversations.erasure import Erasure, Excerpt
from context_broker.conversations.new_message import NewMessage
from context_broker.core import limits
from context_broker.core.caller import Caller
from context_broker.core.errors import InvalidInput, describe
from context_broker.core.fields import local
from context_broker.core.services import Services
from context_broker.core.text import Json, clean_json
from context_broker.db.database import Session, as_json
from context_broker.erasure import erase
from context_broker.protocols.turn import Turn

FLOW = "chat"
_TAKE = SQL["take"].format(columns=records.SQL["message_columns"])


@dataclass(frozen=True, slots=True)
class Entry(store.Placed):
    """A turn that is ready to be written. The system prompt has no digest, and is in no tree."""

    # How its idempotency key begins, unless it has one.
    key: str | None = None

    @property
    def turn(self) -> Turn:
        new = self.message
        said = new.role, new.speaker, new.content, new.tool_calls, new.tool_call_id
        return Turn(str(self.id), 0, *said, datetime.now(UTC), new.tokens, 0, new.original)


def checked(fields: Json, path: str) -> NewMessage:
    try:
        return NewMessage.model_validate(clean_json(fields))
    except ValidationError as error:
        raise InvalidInput(f"{path}.{describe(error)}") from None


@dataclass(slots=True)
class Writer:
    tx: Session
    services: Services
    caller: Caller
    conversation_id: UUID
    last_sequence: int

    def create(self, name: str | None = None) -> bool:
        """False if the id is taken."""
        caller, now = self.caller, datetime.now(UTC)
        owner = {"user_id": caller.user, "project": caller.project, "agent": caller.agent}
        fields = {"id": self.conversation_id, "title": None, "flow_id": FLOW, "created_at": now}
        return add_conversation(self.tx, self.services, owner | fields | {"name": name})

    def rearrange(self, placement: Placement) -> list[Entry]:
        """Make the request's history the path. Gives the stored turns that must go at its end."""
        self.discard(placement.replaced)
        self._set_aside(placement.left, aside=True)
        self._set_aside(placement.returning, aside=False)
        if first := next((each.id for each in placement.returning if each.role == "user"), None):
            asked = [(first, said_by(self.tx, [first])[first].content)]
            titles.offer(self.tx, self.services, self.conversation_id, asked, is_new=False)
        return self.take([each for each in placement.turns if isinstance(each, Node)])

    def discard(
        self, nodes: Sequence[Node], cause: Literal["replaced", "moved"] = "replaced"
    ) -> None:
        """They stay in the table, and all that was made from them goes."""
        self._set_aside([node for node in nodes if node.aside], aside=False)
        if nodes := [node for node in dict.fromkeys(nodes) if not node.discarded]:
            erase.carry_out(replace(self._leaving(nodes), cause=cause))
        for node in nodes:
            node.discarded = True

    def _set_aside(self, nodes: Sequence[Node], *, aside: bool) -> None:
        if nodes:
            erase.set_aside(self._leaving(nodes), aside=aside)
        for node in nodes:
            node.discarded = node.aside = aside

    def _leaving(self, nodes: Sequence[Node]) -> Erasure:
        # A turn that a tool or an earlier release stored has no link yet, and needs one to return.
        links = [
            {"id": n.id, "digest": n.digest, "follows": n.parent.id} for n in nodes if n.parent
        ]
        ids = [node.id for node in nodes if node.id]
        self.tx.run(SQL["link"], {"ids": ids, "links": as_json(links)})
        excerpt = Excerpt(self.conversation_id, ids, [node.sequence for node in nodes])
        return Erasure(
            self.tx, self.services, self.caller.correlation_id, [], [excerpt], cause="moved"
        )

    def take(self, nodes: Sequence[Node]) -> list[Entry]:
        """Take stored turns out, to write them at the end under the same ids.

        Search, summaries and facts each read on from a mark, and would pass over them in place.
        """
        if not nodes:
            return []
        self.discard(nodes, "moved")
        # What was erased after these turns must still lie beyond them at their new places.
        first, past = min(n.sequence for n in nodes), self.last_sequence + len(nodes) + 1
        marks = {"id": self.conversation_id, "first": first, "past": past}
        self.tx.run(SQL["move_erased_mark"], marks)
        rows = self.tx.records(dict, _TAKE, {"ids": [node.id for node in nodes]})
        by_id, entries = {row["id"]: row for row in rows}, []
        for node in nodes:
            row = by_id[node.id]
            fields = {k: v for k, v in row.items() if k in NewMessage.__pydantic_fields__}
            fields["created_at"] = local(row["created_at"], row["utc_offset"])
            kept = {name: row[name] for name in ("id", "repeat_count", "aliases", "as_said")}
            entries.append(Entry(NewMessage.model_construct(**fields), digest=node.digest, **kept))
        return entries

    def write(
        self,
        parent: UUID | None,
        entries: Sequence[Entry],
        *,
        discarded: bool = False,
        aside: bool = False,
    ) -> UUID | None:
        """Each follows the one before it. Gives the last one's id."""
        is_new, discarded, rows = not self.last_sequence, discarded or aside, []
        for each in entries:
            self.last_sequence += 1
            key = {"idempotency_key": f"{each.key}:{self.last_sequence}"} if each.key else {}
            message = each.message.model_copy(update=key)
            row = replace(each, message=message, follows=parent, discarded=discarded, aside=aside)
            rows.append(row)
            parent = each.id if each.digest else parent
        where = self.tx, self.services, self.caller, self.conversation_id
        for start in range(0, len(rows), limits.BATCH_MESSAGES):
            store.restore(*where, rows[start : start + limits.BATCH_MESSAGES])
        if not discarded:
            asked = [(e.id, e.message.content) for e in entries if e.message.role == "user"]
            titles.offer(self.tx, self.services, self.conversation_id, asked, is_new=is_new)
        return parent
