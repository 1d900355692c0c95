"""Requesting jobs in the same commit as the write that needs them."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass
from typing import Any

from context_broker.core.caller import EVERY, Scope
from context_broker.core.services import Services
from context_broker.db.database import Session, as_json
from context_broker.jobs.kinds import SQL, JobKind, JobRef
from context_broker.jobs.settings import JobSettings

REQUEST_CTE = SQL["request"]
_REQUEST_ALONE = SQL["request_alone"].format(request=REQUEST_CTE)


@dataclass(frozen=True, slots=True)
class JobRequest:
    """Asks that one subject be caught up. Asking again before that happens adds nothing."""

    services: Services
    kinds: Sequence[JobKind]
    tenant: str
    subject: str
    correlation_id: str = ""
    priority: int = 0
    messages: int = 0

    def add(self, tx: Session) -> None:
        session = tx.within(Scope(self.tenant, EVERY))
        rows = session.rows(_REQUEST_ALONE, self.parameters() | {"subject": self.subject})
        self.announce(tx, [kind for (kind,) in rows])

    def parameters(self) -> dict[str, Any]:
        """For a statement that includes REQUEST_CTE. Follow it with `announce`."""
        settings = JobSettings.of(self.services)
        jobs = [
            {"kind": kind.name, "delay": kind.batch_seconds(self.services)} for kind in self.kinds
        ]
        return {
            "jobs": as_json(jobs),
            "priority": self.priority,
            "pause": self.messages * self.services.queue.pause_for_a_message,
            "correlation_id": self.correlation_id,
            "revive_after": settings.tuning.dead_letter_sweep_interval_seconds,
        }

    def announce(self, tx: Session, new: Collection[str]) -> None:
        """After the commit, tell the workers of the jobs that they do not already know of."""
        refs = [
            JobRef(self.tenant, kind.name, self.subject, self.correlation_id, delay)
            for kind in self.kinds
            if kind.name in new
            for delay in [kind.batch_seconds(self.services)]
        ]
        if refs:
            tx.after_commit.append(lambda: self.services.queue.announce(refs))
