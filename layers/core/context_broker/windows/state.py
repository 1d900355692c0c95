"""What a window keeps between reads. It quotes stored text, so any deletion takes it away."""

from collections.abc import Mapping
from typing import TYPE_CHECKING, Any

from context_broker.conversations.erasure import Erasure
from context_broker.core.caller import SPACE
from context_broker.core.services import Services
from context_broker.db.database import Session, as_json
from context_broker.jobs.kinds import Job
from context_broker.windows.records import SQL, OpenWindow
from context_broker.windows.settings import WindowSettings

if TYPE_CHECKING:
    from context_broker.events.outbox import Change

_ERASURES = ("user.erased", "conversation.deleted", "messages.deleted")


def save(session: Session, window: OpenWindow, states: Mapping[str, Any]) -> None:
    if window.deletions is None:
        session.run(SQL["count_deletions"], {"more": 0})
    owner = {"id": window.id, "conversation_id": window.conversation_id, "user_id": window.user_id}
    session.run(
        SQL["save_states"], owner | {"deletions": window.deletions or 0, "states": as_json(states)}
    )


def drop_after_deletion(change: "Change") -> None:
    gone = [event for event in change.events if event[0].endswith((".deleted", ".erased"))]
    gone += [("", None, record) for record in change.retracted]
    if gone:
        is_erasure = any(type_ in _ERASURES for type_, _, _ in gone)
        records = [str(record) for _, _, record in gone]
        _drop_layers(change.tx, {user for _, user, _ in gone}, records, is_erasure)


def drop_for(erasure: Erasure) -> None:
    """What stood for a conversation's own history, and whatever quotes a turn that is replaced."""
    if not (ids := [each.conversation_id for each in erasure.excerpts]):
        return
    if erasure.cause in ("replaced", "forgotten"):
        owners = {owner for (owner,) in erasure.tx.rows(SQL["owners"], {"ids": ids})}
        replaced = [str(id_) for each in erasure.excerpts for id_ in each.message_ids]
        _drop_layers(erasure.tx, owners, replaced if owners else [], False)
    erasure.tx.run(SQL["drop_own_states"], {"ids": ids})


def _drop_layers(tx: Session, users: set[str | None], records: list[str], is_erasure: bool) -> None:
    tx = tx.of_every_user()
    tx.run(SQL["count_deletions"], {"more": 1})
    if records:
        whose = {
            "users": list(users - {None}),
            "shared": any(not u or u.startswith(SPACE) for u in users),
        }
        tx.run(SQL["drop_states"], whose | {"records": records, "is_erasure": is_erasure})


def drop_idle(job: Job, services: Services) -> bool:
    with job.commit() as tx:
        tx.run(
            SQL["drop_idle_states"],
            {"days": float(WindowSettings.of(services).tuning.idle_window_days)},
        )
    return False
