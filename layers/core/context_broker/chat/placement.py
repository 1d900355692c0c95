"""Where a request's turns belong in one conversation, and what they replace. Nothing here writes.

A wrong guess must not destroy. Turns that a request leaves go off the path, and stay in memory
unless the user plainly replaced them: by rewording a question, by asking for a new answer, or by
editing a chat that only they write in.
"""

from dataclasses import dataclass, field
from itertools import takewhile

from context_broker.chat.history import History
from context_broker.chat.housekeeping import is_summary
from context_broker.chat.request import ChatRequest
from context_broker.chat.tree import Node, Tree
from context_broker.conversations.likeness import is_cut_from, quotes, rewords
from context_broker.protocols.turn import Turn

# Of equal answers, such as "OK", only the newest are tried as the one that a request ends with.
CANDIDATES = 16


@dataclass(slots=True)
class Placement:
    # What the first of `turns` follows, and with no turns, what the reply follows.
    parent: Node
    # To go at the end, in order: stored turns that return or move, and places in the request.
    turns: list[Node | int] = field(default_factory=list)
    # Turns that leave memory, turns that only leave the path, and turns that come back to it.
    replaced: list[Node] = field(default_factory=list)
    left: list[Node] = field(default_factory=list)
    returning: list[Node] = field(default_factory=list)
    # The newest answer of the request's that is stored, and how many turns match up to it.
    anchor: Node | None = None
    run: int = 0
    # How many of the request's turns are accounted for by stored ones.
    known: int = 0
    # The request holds every turn from the conversation's first up to its place.
    is_from_start: bool = False
    # It leaves current turns beside its own, or passes over some.
    shares: bool = False
    # It is a first turn beside a chat that has its own, and changes nothing of that.
    is_aside: bool = False

    @property
    def only_adds(self) -> bool:
        changes = self.replaced or self.left or self.returning or self.is_aside
        return not changes and all(isinstance(turn, int) for turn in self.turns)

    @property
    def continues(self) -> bool:
        return self.only_adds and not self.shares

    @property
    def last(self) -> Node:
        """The last turn of the request that is stored already."""
        return [self.parent, *(turn for turn in self.turns if isinstance(turn, Node))][-1]


@dataclass(frozen=True, slots=True)
class Placer:
    tree: Tree
    history: History
    request: ChatRequest
    # The client sends the whole history each time.
    resends: bool
    # One person writes in the conversation, so that whatever they leave is replaced.
    is_one_persons: bool
    erased_through: int

    def plan(self) -> Placement:
        tree, history = self.tree, self.history
        if found := self._anchor():
            anchor, place, run = found
            plan = Placement(anchor, anchor=anchor, run=run, known=place + 1)
            lineage = [*anchor.upward()][::-1] if tree.is_whole else []
            plan.is_from_start = len(lineage) == plan.known and all(
                node.role == role and (role != "assistant" or node.digest == digest)
                for node, role, digest in zip(lineage, history.roles, history.digests, strict=False)
            )
            if plan.is_from_start:
                self._substitute(plan, lineage)
        elif self.resends or history.answered:
            plan = Placement(tree.root, is_from_start=tree.is_whole)
        else:
            return self._only_new()
        self._advance(plan)
        if self._is_beside(plan):
            plan.turns, plan.is_aside = [*range(plan.known, len(history))], True
        else:
            self._continue(plan)
        return plan

    def after(self, node: Node) -> Placement:
        """For a request that names the turn that it follows."""
        plan = Placement(node, anchor=node)
        self._advance(plan)
        self._restore(plan)
        is_retry = plan.known == len(self.history)
        self._leave(plan, plan.parent.answers if is_retry else plan.parent.next, None)
        self._add(plan)
        return plan

    def _is_beside(self, plan: Placement) -> bool:
        """A request for a title looks just like an edit of the first turn, so that changes nothing.

        If the user goes on from it, it was an edit.
        """
        history = self.history
        if history.answered or any(map(is_summary, history.turns)):
            return False
        if plan.parent.aside or plan.known == len(history):
            return plan.parent.aside
        if not any(n.role == "assistant" or n.is_awaited for n in self.tree.current):
            return False
        rivals = plan.parent.next if self.request.client != "agent" else []
        new, olds = history.turns[plan.known], map(self.tree.said, rivals)
        return not any(rewords(new, old) and not quotes(new, old) for old in olds)

    def _path(self, node: Node, place: int) -> list[Node]:
        """The stored turns after `node` that the request repeats from `place` on."""
        path = []
        for digest in self.history.digests[place:]:
            if not (same := [child for child in node.children if child.digest == digest]):
                break
            path.append(node := max(same, key=lambda n: (not n.discarded, n.sequence)))
        return path

    def _advance(self, plan: Placement) -> None:
        if plan.parent.id or self.tree.is_whole:
            path = self._path(plan.parent, plan.known)
            plan.parent, plan.known = path[-1] if path else plan.parent, plan.known + len(path)

    def _anchor(self) -> tuple[Node, int, int] | None:
        """A client may trim or rewrite anything older, but resends its last answer as it got it."""
        tree, history = self.tree, self.history
        opening = self._path(tree.root, 0) if tree.is_whole else []
        taken = set(opening)
        for place in reversed(range(history.answered)):
            if history.roles[place] != "assistant":
                continue
            own = opening[place : place + 1]
            same = tree.by_digest.get(history.digests[place], [])[-CANDIDATES:]
            ranked = []
            for node in [*own, *(n for n in same if n not in taken)]:
                run = self._run(node, place)
                # A summary's "Understood." proves nothing.
                if run > 1 or node in own or node.is_reply or not node.next:
                    is_end = not node.discarded and not node.next
                    rank = run, self.resends and node in own, is_end, not node.discarded
                    ranked.append(((*rank, node.sequence), node, run))
            if ranked:
                _, node, run = max(ranked, key=lambda each: each[0])
                return node, place, run
        return None

    def _run(self, node: Node, place: int) -> int:
        pairs = zip(node.upward(), self.history.digests[place::-1], strict=False)
        return len([*takewhile(lambda pair: pair[0].digest == pair[1], pairs)])

    def _substitute(self, plan: Placement, lineage: list[Node]) -> None:
        """An earlier question was edited, and the turns after it were kept."""
        history = self.history
        for place, node in enumerate(lineage):
            digest = history.digests[place]
            if (
                node.role == "user"
                and node.by_chat
                and node.digest != digest
                and not is_summary(history.turns[place])
                and not is_cut_from(history.turns[place], self.tree.said(node))
            ):
                assert node.parent
                before = (n for n in node.parent.children if n.discarded and n.digest == digest)
                plan.turns.append(next(before, place))
                plan.replaced.append(node)
            elif plan.turns:
                plan.turns.append(node)

    def _continue(self, plan: Placement) -> None:
        history = self.history
        was_erased = plan.known < history.answered and self.erased_through > plan.parent.sequence
        plan.known = history.answered if was_erased else plan.known
        if plan.known < len(history) and (asked := self._repeated(plan.parent)):
            plan.parent, plan.known, plan.is_from_start = asked, len(history), False
        self._restore(plan)
        rivals, kept = plan.parent.next, set[int]()
        if plan.known == len(history):
            self._leave(plan, plan.parent.answers, None)
        elif rivals and not was_erased and self._stands_for(plan, rivals[0]):
            self._leave(plan, rivals, history.turns[plan.known])
        elif rivals or (self.tree.current and not plan.parent.id):
            # The client has dropped or summarised turns, which is what the broker is there for.
            plan.shares, kept = True, self._kept_by_summary(plan.known)
            if not plan.turns:
                plan.parent = self.tree.end
        self._add(plan, but=kept)

    def _only_new(self) -> Placement:
        tree, history = self.tree, self.history
        if history and (asked := self._repeated(None)):
            return Placement(asked, replaced=asked.answers, known=len(history))
        plan = Placement(tree.end)
        if len(history) < 2:
            self._add(plan)
        elif (tree.is_whole and self._path(tree.root, 0)) or is_summary(history.turns[-1]):
            self._add(plan, but=self._kept_by_summary(0))
        else:
            # After a failure, a client sends its unanswered turns again, with more.
            last = next((n for n in plan.parent.upward() if n.role == "assistant"), tree.root)
            if (path := self._path(last, 0))[-1:] == [plan.parent]:
                plan.known = len(path)
            self._add(plan)
        return plan

    def _repeated(self, below: Node | None) -> Node | None:
        """The question that the request asks again, without all the turns that led to it."""
        history = self.history
        for node in reversed(self.tree.by_digest.get(history.digests[-1], [])):
            if node.discarded or node.role == "assistant":
                continue
            is_open = all(n.interrupted and not n.next for n in node.children if not n.discarded)
            if below is None:
                if is_open and self._run(node, len(history) - 1) == len(history):
                    return node
            elif (is_open or self.tree.end in node.answers) and (
                below.id is None or below in [*node.upward()][1:]
            ):
                return node
        return None

    def _stands_for(self, plan: Placement, stored: Node) -> bool:
        """Whether the request's first unknown turn takes the place of `stored`."""
        history, role = self.history, self.history.roles[plan.known]
        if role != stored.role or is_summary(history.turns[plan.known]):
            return False
        if role == "assistant":  # It was stopped early, or rewritten.
            return all(node.role == "assistant" for node in stored.branch())
        # A client may open every request with the same example turns, and then a new question.
        follows_an_example = plan.anchor and not plan.anchor.is_reply and not self.resends
        was_answered = any(node.is_reply for node in stored.next[:1])
        if plan.known < history.answered or (follows_an_example and was_answered):
            return False
        asked = [stored]
        while (rest := asked[-1].next) and rest[0].role != "assistant":
            asked.append(rest[0])
        is_weak = plan.run < 2 and not plan.is_from_start
        if is_weak and len(stored.branch()) > len(asked) + 1:
            return False
        return role == "tool" or len(history) - plan.known <= len(asked)

    def _leave(self, plan: Placement, rivals: list[Node], instead: Turn | None) -> None:
        """Not turns that are still being worked on, and not one of several that overlapped."""
        if len(rivals) != 1 or (self.request.client != "ui" and self._is_at_work(rivals[0])):
            plan.shares = plan.shares or bool(rivals)
            return
        [rival] = rivals
        branch = rival.branch()
        if self.request.after:
            replaced = [node for node in branch if node.interrupted]
        elif self.is_one_persons:
            replaced = branch
        elif rival.role != "user":
            replaced = [rival]
        else:
            is_reworded = instead and rewords(instead, self.tree.said(rival))
            replaced = [rival, *rival.answers] if is_reworded else []
        plan.replaced += replaced
        plan.left += sorted(set(branch) - set(replaced), key=lambda node: node.sequence)

    def _is_at_work(self, rival: Node) -> bool:
        """Whether its client had no answer to it yet, or is an agent in the middle of a run."""
        node, is_answered = rival, False
        while node.next:
            if (node.is_awaited or node.is_unseen) and not is_answered:
                return True
            node, is_answered = node.next[0], is_answered or node.role == "assistant"
        if not is_answered and (node.is_awaited or node.is_unseen):
            return True
        is_in_a_step = node.has_calls or (node.role == "tool" and node.is_awaited)
        return is_in_a_step and node is not rival and not self.is_one_persons

    def _restore(self, plan: Placement) -> None:
        """The client is back on a branch that it had left, or has edited a turn of this one."""
        lineage = [*plan.parent.upward()][::-1]
        if plan.turns and plan.anchor:
            first = lineage.index(plan.anchor) + 1 - len(plan.turns)
            plan.turns += lineage[first + len(plan.turns) :]
        else:
            first = len(lineage)
        left = next((n for n, node in enumerate(lineage[:first]) if node.discarded), first)
        back = lineage[left:first]
        if not plan.turns and all(node.aside or not node.discarded for node in back):
            plan.returning = back  # They never left memory, and so keep their places.
        else:
            plan.turns[:0] = back
        if left < len(lineage) and (node := lineage[left]).discarded and node.parent:
            self._leave(plan, node.parent.next, self.tree.said(node))

    def _kept_by_summary(self, start: int) -> set[int]:
        """A client that compacts its history keeps some of its old questions."""
        kept, reached = set(), 0
        for place in range(start, len(self.history) - 1):
            same = self.tree.by_digest.get(self.history.digests[place], [])
            later = (n for n in same if n.role == "user" and not n.discarded)
            if node := next((n for n in later if n.sequence > reached), None):
                kept.add(place)
                reached = node.sequence
        return kept

    def _add(self, plan: Placement, but: set[int] | frozenset[int] = frozenset()) -> None:
        history = self.history
        new = [place for place in range(plan.known, len(history)) if place not in but]
        if new and history.roles[new[0]] == "tool" and plan.only_adds and not plan.turns:
            plan.turns += self.tree.overtaken(plan.parent)
        if plan.turns:  # They are the end of the lineage, and go after what comes before them.
            plan.parent = [*plan.parent.upward(), self.tree.root][len(plan.turns)]
        plan.turns += new
