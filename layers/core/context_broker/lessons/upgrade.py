"""Bringing up to date the lessons that earlier releases stored, or that their bundles hold."""

from context_broker.conversations.owners import MISFILED
from context_broker.core.caller import ANONYMOUS
from context_broker.core.services import Services
from context_broker.db.database import Session, queries
from context_broker.events.outbox import changing
from context_broker.jobs.kinds import Job

SQL = queries(__package__, "upgrade.sql")


def separate_anonymous(tx: Session) -> None:
    """Release 0.1.0 filed the traces of all anonymous conversations under one user.

    It also shared rules that no admin had approved.
    """
    for name in ("separate_traces", "separate_rules"):
        tx.run(SQL[name].format(misfiled=MISFILED), {"prefix": ANONYMOUS})


def tend(job: Job, services: Services) -> bool:
    with job.commit() as tx, changing(tx, services):
        separate_anonymous(tx)
    return False
