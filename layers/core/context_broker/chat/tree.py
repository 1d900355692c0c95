"""A conversation's turns as a tree: each follows the one before it in its client's history.

The turns that are not discarded are one path, unless requests overlapped.
"""

import time
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from uuid import UUID

from context_broker.conversations.likeness import digest
from context_broker.db.database import Session, queries
from context_broker.protocols.turn import Turn
from context_broker.windows.exchanges import MEMORY

SQL = queries(__package__, "threads.sql")

# A history is compared with no more of a conversation than this.
MOST_TURNS = 20_000
_NODES, _SAID = (SQL[name].format(said=SQL["said"]) for name in ("nodes", "said_by"))


@dataclass(slots=True, eq=False)
class Node:
    # None for the root, which stands before the first turn.
    id: UUID | None
    sequence: int
    role: str = ""
    digest: str = ""
    # It is off the path, and then whether it is remembered all the same.
    discarded: bool = False
    aside: bool = False
    has_calls: bool = False
    interrupted: bool = False
    # A chat request stored it, and not a tool.
    by_chat: bool = False
    # It was answered here, and did not just come in a client's history.
    is_reply: bool = False
    # Its answer is on its way.
    is_awaited: bool = False
    # It was stored after this request arrived, so the client cannot have seen it.
    is_unseen: bool = False
    parent: "Node | None" = field(default=None, repr=False)
    children: list["Node"] = field(default_factory=list, repr=False)

    @property
    def next(self) -> list["Node"]:
        """The current turns that a chat put after it."""
        return [child for child in self.children if child.by_chat and not child.discarded]

    @property
    def answers(self) -> list["Node"]:
        return [c for c in self.children if c.role == "assistant" and not c.discarded]

    def upward(self) -> Iterator["Node"]:
        """Itself, and each turn before it."""
        node = self
        while node.parent:
            yield node
            node = node.parent

    def branch(self) -> list["Node"]:
        """Itself and the current turns after it. What a tool stored is unknown to the client."""
        found, waiting = [self], list(self.children)
        while waiting:
            waiting += (node := waiting.pop()).children
            if node.by_chat and not node.discarded:
                found.append(node)
        return found


class Tree:
    """The newest `limit` turns of a conversation that is locked."""

    def __init__(
        self, session: Session, id_: UUID, limit: int, received: float | None = None
    ) -> None:
        self._session = session
        waited = 0.0 if received is None else time.monotonic() - received
        where = {"id": id_, "limit": limit, "waited": waited, "memory": MEMORY}
        rows = session.rows(_NODES, where)[::-1]
        self.is_whole = len(rows) < limit
        self.root = Node(None, 0)
        self.nodes = [
            Node(message, sequence, role, stored or digest(Turn.of(*said)), *flags)
            for message, sequence, role, stored, _, said, *flags in rows
        ]
        self.by_id = {node.id: node for node in self.nodes}
        self.by_digest: defaultdict[str, list[Node]] = defaultdict(list)
        self.current = [node for node in self.nodes if not node.discarded]
        previous = by_chat = self.root
        for node, (_, _, _, stored, follows, *_) in zip(self.nodes, rows, strict=True):
            parent = self.by_id.get(follows) if follows or not stored else self.root
            if parent is None:  # It names none, or one that was erased.
                parent = by_chat if node.by_chat and by_chat.id else previous
            if node.children and node in parent.upward():
                parent = self.root
            node.parent = parent
            parent.children.append(node)
            self.by_digest[node.digest].append(node)
            if not node.discarded:
                previous, by_chat = node, node if node.by_chat else by_chat

    @property
    def end(self) -> Node:
        """What a turn follows if its client does not say: the newest that awaits no answer."""
        ends = (n for n in reversed(self.current) if not n.is_awaited and not n.next)
        answers = (n for n in reversed(self.current) if n.role == "assistant")
        return max(next(ends, self.root), next(answers, self.root), key=lambda n: n.sequence)

    def said(self, node: Node) -> Turn:
        return said_by(self._session, [node.id])[node.id]

    def overtaken(self, node: Node) -> list[Node]:
        """The question or the calls that end at `node`, if another chat's turns have come since.

        They move to the end, so that an answer is stored beside what it answers.
        """
        if not any(n.by_chat and n.sequence > node.sequence for n in self.current):
            return []
        moving: list[Node] = []
        for each in node.upward():
            if each.role != "assistant" or not moving or any(n.role == "tool" for n in moving):
                moving.insert(0, each)
            if each.role == "assistant":
                break
        is_shared = any(n.is_awaited or set(n.next) - set(moving) for n in moving)
        return [] if is_shared or not all(n.by_chat for n in moving) else moving


def said_by(session: Session, ids: Sequence[UUID | None]) -> dict[UUID | None, Turn]:
    return {id_: Turn.of(*said) for id_, said in session.rows(_SAID, {"ids": ids})}
