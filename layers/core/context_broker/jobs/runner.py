"""Running one slice of one job under its lease, and recording how it went."""

import logging
import random
import threading
import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import asdict, dataclass, replace
from datetime import UTC, datetime
from uuid import UUID

from context_broker.core.caller import DEPLOYMENT, EVERY, Payer, Scope
from context_broker.core.errors import (
    BadModelOutput,
    BrokerError,
    RateLimited,
    Unavailable,
    as_broker_error,
)
from context_broker.core.services import Services
from context_broker.jobs.kinds import SQL, BatchSpent, Job, JobKind, JobRef, Superseded
from context_broker.jobs.settings import JobSettings

log = logging.getLogger(__name__)

LONGEST_BACKOFF_SECONDS = 600
LIMIT_RECHECK_SECONDS = 300
OVERDUE_SECONDS = 20
RESEND_SECONDS = 240
SWEPT_AT_ONCE = 1_000
RENEW_SECONDS = 2.0
# Long enough for any worker that is alive to renew its lease.
GRACE_SECONDS = 3 * RENEW_SECONDS
# After an outage has used up a job's retries it is probed this often, each wait this much longer.
PROBES, PROBE_GROWTH = 7, 3


@dataclass(frozen=True, slots=True)
class Outcome:
    ran: bool
    # The job's next turn, if it has one. Whoever ran the job sees that it comes.
    again: JobRef | None = None


@dataclass(frozen=True, slots=True)
class _Claim:
    epoch: int
    requests: int
    attempts: int
    dead: bool
    spent: dict[str, tuple[int, int]]


def due(services: Services, kinds: Sequence[str], limit: int) -> list[JobRef]:
    """Jobs that are ready to run, in an order that is fair across tenants."""
    with services.db.connect(DEPLOYMENT) as session:
        return session.records(JobRef, SQL["due"], {"kinds": list(kinds), "limit": limit})


def seconds_until_due(services: Services, kinds: Sequence[str]) -> float | None:
    [(seconds,)] = services.db.rows(DEPLOYMENT, SQL["seconds_until_due"], {"kinds": list(kinds)})
    return None if seconds is None else max(float(seconds), 0)


def overdue(services: Services) -> list[JobRef]:
    """Jobs that a queue should have delivered by now."""
    bounds = {"grace": OVERDUE_SECONDS, "repeat": RESEND_SECONDS, "limit": SWEPT_AT_ONCE}
    with services.db.connect(DEPLOYMENT) as session:
        return session.records(JobRef, SQL["overdue"], bounds)


def shorten_leases(services: Services) -> None:
    """Soon free what a lost worker held. One that is alive, in any broker, renews its own."""
    services.db.run(DEPLOYMENT, SQL["shorten_leases"], {"seconds": GRACE_SECONDS})


def run(services: Services, ref: JobRef) -> Outcome:
    """Work on the ref's job, unless it is finished, not yet due, or in another's hands."""
    kind = services.catalog.jobs[ref.kind]
    seconds = kind.lease_seconds(services)
    lock = f"{ref.kind}/{ref.subject}"
    token = services.locks.acquire(ref.tenant, lock, seconds)
    if token is None:
        return Outcome(ran=False)
    try:
        with services.db.connect(Scope(ref.tenant, EVERY)) as session:
            claim = session.record(_Claim, SQL["claim"], asdict(ref) | {"seconds": seconds})
        if claim is None:
            return Outcome(ran=False)
        job = Job(ref.tenant, ref.subject, claim.epoch, services.db, ref.kind, dict(claim.spent))
        with _renewing(services, job, lock, token, seconds):
            return Outcome(ran=True, again=_Attempt(services, kind, ref, claim).run(job))
    finally:
        services.locks.release(ref.tenant, lock, token)


def _payer(ref: JobRef) -> Payer:
    """Most jobs have a conversation as their subject, which says whose they are."""
    payer = Payer(ref.tenant, datetime.now(UTC), ref.correlation_id or None)
    with suppress(ValueError):
        return payer._replace(conversation_id=UUID(ref.subject))
    return payer


@contextmanager
def _renewing(
    services: Services, job: Job, lock: str, token: str, seconds: float
) -> Iterator[None]:
    done = threading.Event()

    def renew() -> None:
        while not done.wait(min(RENEW_SECONDS, seconds / 3)):
            with suppress(Unavailable):  # The next renewal may still be in time.
                if not services.locks.renew(job.tenant, lock, token, seconds):
                    return
                job.db.run(job.scope, SQL["renew"], {"epoch": job.epoch, "seconds": seconds})

    threading.Thread(target=renew, name="lease", daemon=True).start()
    try:
        yield
    finally:
        done.set()


@dataclass(frozen=True, slots=True)
class _Attempt:
    services: Services
    kind: JobKind
    ref: JobRef
    claim: _Claim

    def run(self, job: Job) -> JobRef | None:
        tenant, tuning = self.ref.tenant, JobSettings.of(self.services).tuning
        started, outcome = time.perf_counter(), "ok"
        try:
            if self.claim.attempts > tuning.max_retries + 1 and not self.claim.dead:
                raise Unavailable("Every worker that took this job stopped before finishing it.")
            more = self.kind.handle(job, replace(self.services, job=job, payer=_payer(self.ref)))
        except Superseded:
            outcome = "superseded"
            return None
        except RateLimited as limit:
            outcome = limit.type
            return self._wait(limit)
        except Exception as error:
            failure = as_broker_error(error, self.ref.correlation_id)
            outcome = failure.type
            return self._fail(job, failure)
        finally:
            seconds = time.perf_counter() - started
            self.services.meter.add(tenant, "job_runs", kind=self.kind.name, outcome=outcome)
            self.services.meter.observe(tenant, "job_seconds", seconds, kind=self.kind.name)
            level = logging.INFO if tuning.verbose_logging else logging.DEBUG
            log.log(level, "%s job: %s in %.1f ms", self.kind.name, outcome, seconds * 1e3)
        return self._reschedule(0) if more else self._finish()

    def _finish(self) -> JobRef | None:
        claimed = {"epoch": self.claim.epoch, "requests": self.claim.requests}
        done = self.services.db.run(Scope(self.ref.tenant, EVERY), SQL["finish"], claimed)
        return None if done else self._reschedule(self.kind.batch_seconds(self.services))

    def _wait(self, limit: RateLimited) -> JobRef | None:
        """The try is given back. The job looks again now and then, as the limit may be raised."""
        untried = replace(self, claim=replace(self.claim, attempts=self.claim.attempts - 1))
        delay = min(limit.retry_after or LIMIT_RECHECK_SECONDS, LIMIT_RECHECK_SECONDS)
        return untried._reschedule(delay, limit, dead=self.claim.dead)

    def _fail(self, job: Job, error: BrokerError) -> JobRef | None:
        tuning, attempts = JobSettings.of(self.services).tuning, self.claim.attempts
        log.warning("%s job failed, try %d: %s", self.kind.name, attempts, error.message)
        if attempts <= tuning.max_retries:
            backoff = tuning.retry_backoff_seconds * 2 ** (attempts - 1) * random.uniform(0.8, 1.2)
            wait = max(backoff, error.retry_after or 0)
            return self._reschedule(min(wait, LONGEST_BACKOFF_SECONDS), error)
        if job.asked and isinstance(error, BadModelOutput) and not isinstance(error, BatchSpent):
            job.give_up_batch()
            return self._reschedule(0)
        # An outage ends by itself, so its dead jobs are probed. Others wait for a person.
        probes = attempts - tuning.max_retries - 1
        probe = tuning.dead_letter_sweep_interval_seconds * PROBE_GROWTH ** min(probes, PROBES)
        is_probed = isinstance(error, Unavailable) and probes < PROBES
        self._reschedule(probe if is_probed else None, error, dead=True)
        return None

    def _reschedule(
        self, delay: float | None, error: BrokerError | None = None, *, dead: bool = False
    ) -> JobRef | None:
        state = {
            "epoch": self.claim.epoch,
            "delay": None if delay is None else float(delay),
            "attempts": self.claim.attempts if error else 0,
            "error": error.message if error else None,
            "dead": dead,
        }
        still_ours = self.services.db.run(Scope(self.ref.tenant, EVERY), SQL["reschedule"], state)
        return replace(self.ref, delay_seconds=delay or 0) if still_ours else None
