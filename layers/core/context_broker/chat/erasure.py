"""Dropping what the proxy added to requests, when something that it quotes goes."""

from collections.abc import Sequence
from functools import partial

from context_broker.chat import resent
from context_broker.conversations.erasure import Erasure, Excerpt
from context_broker.conversations.tombstones import of_part
from context_broker.core.services import Services
from context_broker.db.database import Session, as_json, queries
from context_broker.events.outbox import Change

SQL = queries(__package__, "records.sql")

# After these, a record's text is no longer to be shown.
_ENDINGS = ("memory.deleted", "trace.deleted", "guidance.deleted", "guidance.updated")


def erase(erasure: Erasure) -> dict[str, int]:
    if erasure.cause == "moved":
        return {}
    if erasure.lasts:
        resent.remember(erasure)
    tx, excerpts = erasure.tx, erasure.excerpts
    gone = [str(id_) for each in excerpts for id_ in each.message_ids]
    gone += [*map(str, erasure.conversations), *(of_part(e.conversation_id) for e in excerpts)]
    _drop(tx, gone, excerpts)
    if erasure.cause == "erased":
        tx.run_many(SQL["drop_requests"], [each._asdict() for each in excerpts])
    if erasure.cause != "replaced":
        tx.after_commit.append(partial(_again, erasure.services, tx, gone, excerpts))
    return {}


def after_change(change: Change) -> None:
    ended = [id_ for type_, _, id_ in change.events if type_ in _ENDINGS]
    if gone := list(map(str, [*ended, *change.retracted])):
        _drop(tx := change.tx.of_every_user(), gone, ())
        tx.after_commit.append(partial(_again, change.services, tx, gone, ()))


def _drop(
    session: Session, gone: list[str], excerpts: Sequence[Excerpt], *, waits: bool = False
) -> None:
    """Replies that are on their way are told first, so each either hears or has committed."""
    session.run(SQL["tell_pending"].format(wait="" if waits else "SKIP LOCKED"), {"gone": gone})
    firsts = [[each.conversation_id, min(each.sequence_numbers)] for each in excerpts]
    session.run(SQL["drop_records"], {"gone": gone, "firsts": as_json(firsts)})


def _again(services: Services, tx: Session, gone: list[str], excerpts: Sequence[Excerpt]) -> None:
    """For a request that began, or ended, while the change had yet to commit."""
    with services.db.connect(tx.scope) as session:
        _drop(session, gone, excerpts, waits=True)
