"""Stopping an erased user's keys, and taking their id out of the events."""

from functools import partial

from context_broker.access import keys
from context_broker.conversations import tombstones
from context_broker.conversations.erasure import Erasure
from context_broker.erasure.erase import SQL
from context_broker.events import tools as events


def erase(erasure: Erasure) -> dict[str, int]:
    """It runs after every eraser that announces an event."""
    if erasure.user is None:
        return {}
    tx, services, whose = erasure.tx, erasure.services, {"user": erasure.user}
    tx.run(events.SQL["forget_user"], whose | {"publishes": services.event_bus is not None})
    formers = tx.rows(SQL["forget_formers"], whose)
    tombstones.lay(tx, [tombstones.of_former(id_) for (id_,) in formers if id_ != erasure.user])
    revoked = [id_ for (id_,) in tx.rows(keys.SQL["revoke_users"], whose)]
    tx.after_commit.append(partial(keys.forget, services.db, revoked))
    return {"keys": len(revoked)}
