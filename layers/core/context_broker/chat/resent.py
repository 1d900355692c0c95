"""Telling an erased turn that comes again as a copy from the same words said anew.

An erased turn leaves tombstones of its digest alone, and of its digest in its place: after the two
turns before it, and under its idempotency key. The same words in another place are a new turn.
"""

from collections.abc import Collection, Iterator, Sequence
from itertools import chain, islice
from typing import NamedTuple
from uuid import UUID

from context_broker.chat.history import KEY_PREFIX, History
from context_broker.chat.tree import SQL, said_by
from context_broker.conversations import tombstones
from context_broker.conversations.erasure import Erasure
from context_broker.conversations.likeness import digest
from context_broker.conversations.new_message import NewMessage
from context_broker.db.database import Session
from context_broker.protocols.turn import Turn

# A turn's place is told by this many turns before it.
CONTEXT = 2
READ_AT_ONCE = 100


class _Names(NamedTuple):
    """The tombstones of one user's turns, or of those of no user."""

    user: str | None

    def anywhere(self, said: str) -> str:
        return repr((self.user, said))

    def after(self, digests: Sequence[str]) -> str:
        return repr((self.user, "after", *digests))

    def under(self, key: str, said: str) -> str:
        return repr((self.user, "under", key, said))

    def opening(self, chat: object, said: str) -> str:
        """`chat` is a conversation's id, or the key of the turn, which tells of one with no id."""
        return repr((self.user, "opening", str(chat), said))


def remember(erasure: Erasure) -> None:
    """Before the messages go."""
    tx = erasure.tx
    parts = {each.conversation_id: set(each.message_ids) for each in erasure.excerpts}
    for id_, user in tx.rows(SQL["owners"], {"ids": [*erasure.conversations, *parts]}):
        tombstones.lay(tx, _names_of(tx, _Names(user), id_, parts.get(id_)))


def _names_of(tx: Session, names: _Names, id_: UUID, only: set[UUID] | None) -> Iterator[str]:
    parents: dict[UUID | None, UUID | None] = {}
    stored, keys, previous = {}, {}, None
    for turn, said, follows, key, discarded in tx.rows(SQL["outline"], {"id": id_}):
        parents[turn], stored[turn], keys[turn] = follows if said else previous, said, key or ""
        previous = previous if discarded else turn
    runs = [[each] for each in parents if only is None or each in only]
    for run in runs:
        while len(run) <= CONTEXT and (parent := parents[run[0]]) in parents:
            run.insert(0, parent)
    digests = {each: stored[each] for run in runs for each in run}
    unknown = iter([each for each, known in digests.items() if not known])
    while ids := list(islice(unknown, READ_AT_ONCE)):
        digests |= {each: digest(turn) for each, turn in said_by(tx, ids).items()}
    for run in runs:
        said, key = digests[run[-1]], keys[run[-1]]
        key = key.rpartition(":")[0] if key.startswith(KEY_PREFIX) else key
        yield from (names.anywhere(said), names.under(key, said))
        if len(run) > 1:
            yield names.after([digests[each] for each in run])
        elif parents[run[0]] is None:
            yield from (names.opening(id_, said), names.opening(key, said))


def in_request(
    tx: Session,
    user: str | None,
    history: History,
    new: Collection[int],
    *,
    conversation: UUID | None,
    is_continued: bool,
    adds_to: UUID | None,
) -> set[int]:
    """Of the places that are `new` to a conversation, those that are erased or answer one that is.

    `is_continued` if the request names the reply that its first turn follows. `adds_to` is the
    conversation that holds the turn before its new ones.
    """
    names, sought = _Names(user), {}
    before: dict[int, str] = {}
    missed = [place for place in new if place < history.answered]
    is_attached = adds_to and history.answered and not missed
    # Without one of these, the turns that a conversation missed are its own, whatever their words.
    signs = [tombstones.of_part(adds_to)] if adds_to and missed else []
    for place in new:
        said = history.digest(place)
        run = list(map(history.digest, range(max(place - CONTEXT, 0), place + 1)))
        if signs:
            signs.append(names.after(run))
        if place < history.answered:
            sought[place] = [names.anywhere(said)]
        elif place or is_continued:
            sought[place] = [names.under(history.key(place), said), names.after(run)]
            before |= {place: names.anywhere(run[0])} if is_attached and place else {}
        else:
            sought[place] = [names.opening(each, said) for each in (conversation, history.key(0))]
    found = tombstones.find(tx, chain(signs, before.values(), *sought.values()))
    if signs and found.keys().isdisjoint(signs):
        sought |= {place: [] for place in missed}
    for place, name in before.items():
        if name in found:  # What led to it was erased too, and is stored, so it was said anew.
            sought[place].pop()
    erased: set[int] = set()
    is_answer = False
    for place in sorted(new):
        is_erased = any(name in found for name in sought[place])
        is_answer = is_erased if history.roles[place] == "user" else is_answer
        if is_erased or is_answer:
            erased.add(place)
    return erased


def in_import(
    tx: Session, user: str | None, messages: Sequence[NewMessage], after: int
) -> set[str | None]:
    """The idempotency keys of a batch's copies of turns that were erased after that event."""
    names = _Names(user)
    sent = (Turn.of(m.role, m.content, m.tool_calls, m.tool_call_id, m.original) for m in messages)
    said = list(map(digest, sent))
    turns = [n for n, each in enumerate(messages) if each.role != "system"]
    runs = [turns[max(n - CONTEXT, 0) : n + 1] for n in range(1, len(turns))]
    in_place = [(names.after([said[n] for n in run]), run) for run in runs]
    in_place += [(names.under(messages[n].idempotency_key or "", said[n]), [n]) for n in turns]
    found = tombstones.find(tx, [*dict(in_place), *map(names.anywhere, said)], after)
    copied = {n for name, run in in_place if name in found for n in run}
    return {messages[n].idempotency_key for n in copied if names.anywhere(said[n]) in found}
