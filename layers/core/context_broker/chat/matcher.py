"""Finding the conversation that a request continues, and locking it."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple
from uuid import UUID

from context_broker.chat.history import History
from context_broker.chat.placement import Placement, Placer
from context_broker.chat.request import ChatRequest
from context_broker.chat.tree import MOST_TURNS, SQL, Node, Tree
from context_broker.core import limits
from context_broker.core.caller import Caller
from context_broker.db.database import Session, as_json

# Nearly every request continues or edits one of its last few turns, so those are tried first.
NEAR_TURNS = 16
# Of conversations that match alike, this many are compared.
RIVALS = 4
# An answer this long was hardly said twice by chance.
DISTINCTIVE_CHARS = 50


class Held(NamedTuple):
    """A conversation as it stands under its lock."""

    id: UUID
    last_sequence: int
    erased_through: int
    # Its newest message and that one's key, if a chat stored it and it is current.
    newest: UUID | None
    newest_key: str | None
    is_awaited: bool
    user: str | None


class Match(NamedTuple):
    held: Held
    placement: Placement


def hold(tx: Session, ids: Sequence[UUID]) -> list[Held]:
    """In the order given. They are read after the wait for their locks."""
    if not ids or not (locked := [id_ for (id_,) in tx.rows(SQL["lock"], {"ids": ids})]):
        return []
    found = {row[0]: Held(*row) for row in tx.rows(SQL["held"], {"ids": locked})}
    return [found[id_] for id_ in ids if id_ in found]


@dataclass(frozen=True, slots=True)
class Matcher:
    tx: Session
    caller: Caller
    history: History
    request: ChatRequest
    is_named: bool

    def named(self, id_: UUID) -> Match | None:
        """Sub-agents may share an agent's id. Each has a conversation, which its turns tell."""
        if self.request.client == "agent" and self.history.opening:
            id_ = next((found for found, _ in self._by_key()), id_)
        return next((Match(held, self.within(held)) for held in hold(self.tx, [id_])), None)

    def within(self, held: Held) -> Placement:
        if plan := self._at_the_end(held):
            return plan
        history = self.history
        placer = self._placer(held, 2 * len(history) + 4 * NEAR_TURNS)
        plan = placer.plan()
        is_plain = plan.continues and plan.run >= history.answered > 0
        is_new_turn = len(history) < 2 and not self.request.client
        if placer.tree.is_whole or is_plain or is_new_turn:
            return plan
        return self._placer(held, MOST_TURNS).plan()

    def after(self, conversation: UUID, message: UUID) -> Match | None:
        for held in hold(self.tx, [conversation]):
            if message == held.newest:
                new = range(len(self.history))
                return Match(held, Placement(Node(message, held.last_sequence), [*new]))
            placer = self._placer(held, limits.INTEGER)
            if node := placer.tree.by_id.get(message):
                return Match(held, placer.after(node))
        return None

    def unnamed(self) -> Match | None:
        """Gives nothing if a new conversation is the only choice that can harm no other chat."""
        history = self.history
        if not history.opening:
            return self._broken_first_answer(len(history))
        depths = dict(self._by_key())
        ids = [id_ for id_, depth in depths.items() if depth >= history.answered]
        if not ids and self.caller.user is not None:
            said, tip = history.digest(history.answered - 1), history.tip(history.answered)
            ids = [id_ for (id_,) in self._search("by_answer", digest=said, tip=tip)]
        is_exact = any(id_ in depths for id_ in ids)
        matches = [Match(held, self.within(held)) for held in hold(self.tx, ids or [*depths])]
        if not matches:
            return self._broken_first_answer(history.opening - 1)
        ends = [m for m in matches if m.placement.continues and self._is_sure(m.placement)]
        if ends and (is_exact or len(ends) == 1):
            return max(
                ends, key=lambda each: (not each.placement.parent.is_awaited, each.placement.known)
            )
        best = max((each.placement.known, each.placement.run) for each in matches)
        only, *rivals = (m for m in matches if (m.placement.known, m.placement.run) == best)
        is_sure = not rivals and (is_exact or self._is_sure(only.placement))
        return only if is_sure and self._may_change(only.placement) else None

    def _is_sure(self, plan: Placement) -> bool:
        if plan.is_from_start or self.caller.user is None:
            return plan.is_from_start
        history = self.history
        is_distinctive = len(history.identities[history.answered - 1]) >= DISTINCTIVE_CHARS
        return plan.known >= history.answered and (plan.run > 1 or is_distinctive)

    def _may_change(self, plan: Placement) -> bool:
        """Many chats begin with the same example turns, whose answers were not given here."""
        if plan.anchor is None or not plan.anchor.is_reply:
            return not plan.shares and all(
                node.interrupted for node in (*plan.replaced, *plan.left)
            )
        # Overlapping turns with no id may be two chats'. A summary or a retry is this one's own.
        is_summary = plan.parent is not plan.anchor and self.caller.user is not None
        return not plan.shares or is_summary or not plan.turns

    def _at_the_end(self, held: Held) -> Placement | None:
        history = self.history
        start = max(history.answered - 1, 0)
        if not history.answered or held.newest_key not in (keys := history.keys(start)):
            return None
        known = start + keys.index(held.newest_key) + 1
        newest = Node(held.newest, held.last_sequence, is_awaited=held.is_awaited)
        new = range(known, len(history))
        return Placement(newest, [*new], run=history.answered, known=known, is_from_start=True)

    def _placer(self, held: Held, limit: int) -> Placer:
        request = self.request
        tree = Tree(self.tx, held.id, limit, request.received)
        # An agent may have sub-agents, which write under its id.
        is_one_persons = self.is_named and not request.is_an_agents
        if request.client == "ui":
            is_one_persons = self.history.roles[-1:] == ["user"]
        resends = bool(request.client)
        return Placer(tree, self.history, request, resends, is_one_persons, held.erased_through)

    def _search(self, query: str, **sought: object) -> list[tuple[Any, ...]]:
        """Among the caller's conversations."""
        caller = self.caller
        whose = {"user": caller.user, "project": caller.project, "agent": caller.agent}
        return self.tx.rows(SQL[query], whose | sought | {"limit": RIVALS})

    def _by_key(self) -> list[tuple[UUID, int]]:
        """Conversations that hold the request's first turns, and how many of them."""
        history = self.history
        least = history.opening - 1
        near = max(min(len(history) - NEAR_TURNS, history.answered - 1), least)
        for start in dict.fromkeys((near, least)):
            keys = as_json(history.keys(start))
            if rows := self._search("by_keys", keys=keys, answered=history.answered - start):
                return [(id_, start + turns) for id_, turns in rows]
        return []

    def _broken_first_answer(self, asked: int) -> Match | None:
        """After a first answer broke off, a client asks again, or goes on with what it got."""
        if self.history.opening != self.history.answered:
            return None
        rivals = self._search("by_tip", tip=self.history.tip(asked))
        for held in hold(self.tx, [id_ for (id_,) in rivals]):
            tree = Tree(self.tx, held.id, MOST_TURNS)
            plan = Placer(tree, self.history, self.request, True, False, held.erased_through).plan()
            broken = [*plan.replaced, *plan.left]
            if plan.known == asked and broken and all(node.interrupted for node in broken):
                return Match(held, plan)
        return None
