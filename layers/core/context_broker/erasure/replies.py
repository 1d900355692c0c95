"""Keeping a reply that is on its way from writing into, or bringing back, what is erased."""

from uuid import UUID

from context_broker.conversations.erasure import Erasure
from context_broker.core.services import Services
from context_broker.db.database import Session, queries
from context_broker.erasure.quotes import about
from context_broker.jobs.kinds import Job

SQL = queries(__package__, "replies.sql")


def hold_off_erasure(tx: Session, user: str | None) -> None:
    """Before any other lock. An erasure of the user then sees all that this commits."""
    if user is not None:
        tx.run(SQL["hold_off"], {"user": user})


def wait_for_chats(tx: Session, user: str) -> None:
    tx.run(SQL["wait_for_chats"], {"user": user})


def follow_merge(tx: Session, pending: UUID, quoted: list[str]) -> str | None:
    """The account that a visitor's reply has gone to, or None if an erasure has stopped it.

    What its request `quoted` was read with the visitor's rights, and so is not kept.
    """
    rows = tx.of_every_user().rows(SQL["follow_merge"], {"id": pending, "quoted": quoted})
    return rows[0][0] if rows else None


def stop(erasure: Erasure) -> None:
    """A reply may quote its own conversation, and anything else of its user's."""
    tx = erasure.tx.of_every_user()
    touched = [*erasure.conversations, *(each.conversation_id for each in erasure.excerpts)]
    owners = [owner for (owner,) in tx.rows(SQL["owners"], {"ids": touched})]
    where = {
        "ids": touched,
        "whole": list(erasure.conversations),
        "user": erasure.user,
        "about": erasure.user and about(erasure.user),
        "owners": [*owners, erasure.user],
    }
    tx.run(SQL["drop"], where)
    tx.run(SQL["outdate"], where)

    def once_more() -> None:
        """One that began before this committed could still read what has gone."""
        erasure.services.db.run(tx.scope, SQL["outdate"], where)

    tx.after_commit.append(once_more)


def sweep(job: Job, services: Services) -> bool:
    """Of requests whose process died."""
    with job.commit() as tx:
        tx.run(SQL["sweep"])
    return False
