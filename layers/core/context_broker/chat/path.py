"""The turns that lead to a request, as they are stored."""

from collections.abc import Sequence
from datetime import UTC, datetime
from typing import NamedTuple
from uuid import UUID

from context_broker.chat.threads import Position
from context_broker.chat.tree import MOST_TURNS
from context_broker.conversations.likeness import digest
from context_broker.core.text import Json
from context_broker.db.database import Session, queries
from context_broker.protocols.turn import Turn

SQL = queries(__package__, "path.sql")

_WHOLE = {each: SQL["path"].format(columns=SQL["whole"], is_whole=each) for each in (True, False)}
_OUTLINE = SQL["path"].format(columns=SQL["outline"], is_whole=False)
_OF_THE_STORE = ("id", "sequence_number", "sender", "created_at", "token_offset")


def turns_to(
    session: Session, id_: UUID, last: UUID | None, count: int, tokens: int = -1, *, is_whole: bool
) -> list[Turn]:
    """Oldest first: the last `count`, and more until those before the last pass `tokens`.

    The way back goes through every current turn if `is_whole`, or else those that each follows.
    """
    where = {"id": id_, "last": last, "count": count, "tokens": tokens}
    return list(map(Turn._make, session.rows(_WHOLE[is_whole], where)))


def instructions_before(position: Position, turn: Turn) -> list[Json]:
    protocol = position.request.protocol.name
    rows = position.rows(SQL["instructions"], protocol=protocol, before=turn.sequence_number)
    return [item for (items,) in rows for item in items]


class _Stored(NamedTuple):
    id: str
    sequence_number: int
    role: str
    sender: str
    created_at: datetime
    token_offset: int
    digest: str | None
    # Something was erased here or later.
    is_before_erasure: bool


def numbered(
    position: Position, turns: Sequence[Turn], limit: int = MOST_TURNS
) -> list[Turn | None]:
    """The last turns of a request's history, each with the id and the number that it is stored by.

    One that the client has cut or summarised stands in for the stored turn at its place. One that
    has been erased is None, so that nothing is made from it again.
    """
    count = len(turns) - min(len(position.unstored), len(turns))
    known, waiting = turns[:count], turns[count:]
    found: list[Turn | None] = [turn if turn.id else None for turn in known]
    if known and not any(found):
        digests = list(map(digest, known))
        # The way back is walked a turn at a time, and further only if the client left some out.
        for most in sorted({min(count, limit), limit}):
            rows = position.rows(_OUTLINE, last=position.question, count=most, tokens=-1)
            stored = list(map(_Stored._make, rows))
            if len(stored) < most or [each.digest for each in stored[-count:]] == digests:
                break
        found = _aligned(known, digests, stored)
    entries, now = position.waiting[len(position.waiting) - len(waiting) :], datetime.now(UTC)
    first = position.through + len(position.waiting) - len(waiting) + 1
    return found + [
        turn._replace(id=str(entry.id), sequence_number=number, created_at=now)
        for number, (turn, entry) in enumerate(zip(waiting, entries, strict=True), first)
    ]


def _aligned(
    turns: Sequence[Turn], digests: Sequence[str], stored: Sequence[_Stored]
) -> list[Turn | None]:
    places: dict[str | None, list[int]] = {}
    for place, each in enumerate(stored):
        places.setdefault(each.digest, []).append(place)
    found: list[Turn | None] = []
    end = len(stored)
    for turn, own in zip(reversed(turns), reversed(digests), strict=True):
        same = places.get(own, [])
        while same and same[-1] >= end:
            same.pop()
        last = stored[end - 1] if end else None
        stands_in = last and last.role == turn.role and not (last.digest and last.is_before_erasure)
        if stands_in or same:
            each = stored[end := same[-1] if same else end - 1]
            found.append(turn._replace(**{name: getattr(each, name) for name in _OF_THE_STORE}))
        else:
            found.append(None)
    return found[::-1]
