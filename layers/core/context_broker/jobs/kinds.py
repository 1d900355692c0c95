"""What a job is, and the queue and the locks that it runs by.

A batch is what a handler asks a model about before its next `job.commit()`. Across all its tries
it gets BATCH_CALLS calls and BATCH_REPLY_TOKENS. `models.prompts.ask` keeps the count, and raises:

- `ModelRefused` if the provider will not take the text. A smaller part of it may be taken.
- `BatchSpent`, a kind of `ModelRefused`, with no call made, once the batch has used up its calls
  or tokens, or has had unusable replies on every try. Do the whole batch without the model.
- `RateLimited` at a daily limit. If the handler lets it go, the job waits for the next day.

Any other error that a handler lets go is tried again later. A handler that goes on without the
model calls `job.pass_over("message 12", error.message)`, which `jobs_status` shows. If it commits
after a refusal without doing so, the batch is reported for it.

A kind that must never wait behind a model's calls belongs on the queue `upkeep`.
"""

from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager
from dataclasses import dataclass, field
from typing import Protocol

from context_broker.core.caller import EVERY, Scope
from context_broker.core.errors import ModelRefused
from context_broker.core.services import Services
from context_broker.core.tool import Need
from context_broker.db.database import Database, Session, as_json, queries
from context_broker.jobs.settings import JobSettings

SQL = queries(__package__)

# Each has its own workers, so that slow work of one sort holds up no other.
QUEUES = ("embedding", "assembly", "extraction", "upkeep")
BATCH_CALLS = 8
BATCH_REPLY_TOKENS = 100_000
# With less room than this, a reply would only be cut off.
LEAST_REPLY_TOKENS = 2_000


class BatchSpent(ModelRefused):
    """The model gave no usable reply within the calls, tokens and tries that one batch gets."""


class Superseded(Exception):
    """Another worker has taken this job over, so this one's work is dropped."""


@dataclass(frozen=True, slots=True)
class Job:
    """One worker's turn at catching one subject up."""

    tenant: str
    subject: str
    epoch: int
    db: Database
    kind: str = ""
    # Calls and reply tokens by purpose, since one job may have a batch of each in hand.
    spent: dict[str, tuple[int, int]] = field(default_factory=dict)
    # The purposes asked for since the last commit, each with any refusal that is not yet reported.
    asked: dict[str, str | None] = field(default_factory=dict)

    @property
    def scope(self) -> Scope:
        return Scope(self.tenant, EVERY)

    def connect(self) -> AbstractContextManager[Session]:
        return self.db.connect(self.scope)

    @contextmanager
    def commit(self) -> Iterator[Session]:
        """A transaction that commits only while no other worker has taken the job."""
        with self.db.transaction(self.scope) as tx:
            if not tx.rows(SQL["hold_epoch"], {"epoch": self.epoch}):
                raise Superseded
            yield tx
            for purpose, refusal in self.asked.items():
                self.spent.pop(purpose, None)
                if refusal:
                    self._report(tx, f"a batch for {purpose}, in run {self.epoch}", refusal)
        if self.asked:
            self.asked.clear()
            self._save_spent()

    def pass_over(self, item: str, reason: str) -> None:
        """Report what is done without a model. Neither argument may quote anyone's text."""
        self.asked.update(dict.fromkeys(self.asked))
        with self.connect() as session:
            self._report(session, item, reason)

    def charge(self, purpose: str, reply_tokens: int) -> int:
        """Count a call that is about to be sent, and give the reply tokens that it may have."""
        calls, used = self.spent.get(purpose, (0, 0))
        if calls >= BATCH_CALLS or (left := BATCH_REPLY_TOKENS - used) < LEAST_REPLY_TOKENS:
            raise BatchSpent
        allowed = min(reply_tokens, left)
        self.spent[purpose] = calls + 1, used + allowed
        if not self._save_spent():
            raise Superseded
        return allowed

    def give_up_batch(self) -> None:
        """On its next try, the handler is told that the batch in hand is spent."""
        self.spent.update(dict.fromkeys(self.asked, (BATCH_CALLS, BATCH_REPLY_TOKENS)))
        self._save_spent()

    def _save_spent(self) -> bool:
        row = {"epoch": self.epoch, "spent": as_json(self.spent)}
        return bool(self.db.run(self.scope, SQL["set_spent"], row))

    def _report(self, session: Session, item: str, reason: str) -> None:
        row = {"kind": self.kind, "subject": self.subject, "item": item, "reason": reason}
        session.run(SQL["pass_over"], row)


@dataclass(frozen=True, slots=True)
class JobKind:
    name: str
    queue: str
    # Does a bounded slice of work, and says whether more is left. Slices keep tenants' turns fair.
    handle: Callable[[Job, Services], bool]
    needs: frozenset[Need] = frozenset({Need.MODELS})
    # For one that follows messages: whether storing one requests it now.
    is_on: Callable[[Services], bool] = lambda services: True
    # How long a new job waits for further writes to join it.
    batch_seconds: Callable[[Services], float] = lambda services: 0.0
    # How many of a session's subjects are behind, and have yet to be given a job.
    unrequested: Callable[[Session, Services], int] = lambda session, services: 0
    lease_seconds: Callable[[Services], float] = lambda services: (
        JobSettings.of(services).tuning.job_lock_ttl_seconds
    )


@dataclass(frozen=True, slots=True)
class JobRef:
    """Names a job that is in the job table. It carries no data."""

    tenant: str
    kind: str
    subject: str
    correlation_id: str = ""
    delay_seconds: float = 0.0


class Queue(Protocol):
    # Seconds by which each message of a write puts off its jobs, so that a bulk load ends first.
    pause_for_a_message: float

    def announce(self, refs: Sequence[JobRef]) -> None:
        """Tell the workers of committed jobs. Never raises: the job table is swept anyway."""


class Locks(Protocol):
    def acquire(self, tenant: str, name: str, seconds: float) -> str | None:
        """Take a lease and return its token, or None if another holds it."""

    def renew(self, tenant: str, name: str, token: str, seconds: float) -> bool:
        """Keep a lease for `seconds` from now. False if it has passed to another."""

    def release(self, tenant: str, name: str, token: str) -> None:
        """Give a lease up, unless it has passed to another."""
