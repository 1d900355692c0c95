from dataclasses import replace

import pytest

from context_broker.core.caller import DEPLOYMENT
from context_broker.core.capability import Capability, Catalog
from context_broker.core.errors import ProviderFailed
from context_broker.jobs import runner
from context_broker.jobs.kinds import JobKind, JobRef
from context_broker.jobs.outbox import JobRequest
from tests.support.broker import eventually, said

JOB = JobRef("acme", "chore", "subject")


class Bench:
    """A broker whose only kind of job is the test's, and which runs jobs only when told."""

    def __init__(self, broker):
        broker.workers.stop()
        self.handle = lambda job: False
        self.kind = JobKind("chore", "assembly", lambda job, services: self.handle(job))
        self.announced, self.pause_for_a_message = [], 1.0
        catalog = Catalog(Capability(jobs={self.kind.name: self.kind}))
        self.services = replace(broker.services, catalog=catalog, queue=self)

    def announce(self, refs):
        self.announced += refs

    def request(self, tenant="acme", subject="subject", priority=0):
        with self.services.db.transaction(DEPLOYMENT) as tx:
            JobRequest(self.services, [self.kind], tenant, subject, priority=priority).add(tx)

    def run(self, ref=JOB):
        return runner.run(self.services, ref)


@pytest.fixture
def bench(broker):
    return Bench(broker)


def test_many_requests_make_one_job_and_a_late_ref_does_nothing(bench):
    bench.request()
    bench.request()
    assert bench.announced == [JOB]
    assert bench.run() == runner.Outcome(ran=True)
    assert bench.run() == runner.Outcome(ran=False)


def test_a_rolled_back_write_leaves_and_announces_no_job(bench, broker):
    with pytest.raises(ZeroDivisionError), bench.services.db.transaction(DEPLOYMENT) as tx:
        JobRequest(bench.services, [bench.kind], "acme", "subject").add(tx)
        raise ZeroDivisionError
    assert bench.announced == broker.sql("SELECT * FROM jobs") == []


def test_a_write_that_comes_mid_job_gets_another_turn(bench):
    bench.request()
    bench.handle = lambda job: bench.request()
    assert bench.run().again == JOB


def test_retries_back_off_until_the_job_is_dead(bench, broker):
    def fail(job):
        raise ValueError("a user's private words")

    broker.configure(tuning={"retry_backoff_seconds": 10, "max_retries": 3})
    bench.request()
    bench.handle = fail
    delays = []
    while again := bench.run().again:
        delays.append(again.delay_seconds)
        assert not bench.run().ran
        broker.sql("UPDATE jobs SET run_at = now()")
    assert delays == pytest.approx([10, 20, 40], rel=0.2)
    [failure] = broker.call("jobs_status")["failures"]
    assert (failure["dead"], failure["next_try_at"]) == (True, None)
    assert "private" not in failure["error"]


def test_a_providers_retry_after_is_kept(bench):
    def limited(job):
        raise ProviderFailed(retry_after=90)

    bench.request()
    bench.handle = limited
    assert bench.run().again.delay_seconds == 90


def test_a_stalled_worker_cannot_commit_over_its_successor(bench, broker, monkeypatch):
    def write(name):
        def handle(job):
            with job.commit() as tx:
                tx.run("INSERT INTO tenants (tenant) VALUES (%(name)s)", {"name": name})

        return handle

    def stall(job):
        bench.handle = write("successor")
        assert not bench.run().ran
        eventually(lambda: bench.run().ran)
        write("stalled")(job)

    monkeypatch.setattr(type(bench.services.locks), "renew", lambda *lease: False)
    broker.configure(tuning={"job_lock_ttl_seconds": 0.5})
    bench.request()
    bench.handle = stall
    bench.run()
    assert broker.sql("SELECT tenant FROM tenants ORDER BY 1") == [("default",), ("successor",)]


def test_tenants_take_turns_and_priority_orders_a_tenants_own(bench):
    for n in range(5):
        bench.request("big", f"big {n}", priority=int(n == 3))
    bench.request("small", "small 0")
    order = []
    while refs := runner.due(bench.services, ["chore"], 1):
        bench.run(refs[0])
        order.append(refs[0].subject)
    assert set(order[:2]) == {"big 3", "small 0"}
    assert len(order) == 6


def test_a_message_and_its_jobs_commit_together(broker):
    with broker.workers_paused():
        broker.conversation(said("hello"))
        kinds = broker.call("jobs_status")["kinds"]
        assert kinds["embedding"]["pending"] == kinds["assembly"]["pending"] == 1
    assert broker.settle()["failed"] == 0


def test_a_bulk_load_puts_off_its_job_until_that_is_due_and_never_after(bench, broker):
    def seconds_after(messages):
        with bench.services.db.transaction(DEPLOYMENT) as tx:
            JobRequest(bench.services, [bench.kind], "acme", "subject", messages=messages).add(tx)
        [(seconds,)] = broker.sql("SELECT extract(epoch FROM run_at - now()) FROM jobs")
        return round(seconds / 1_000)

    assert [seconds_after(each) for each in (1_000, 3_000, 1)] == [1, 3, 3]
    broker.sql("UPDATE jobs SET run_at = now() - interval '2000 seconds'")
    assert seconds_after(5_000) == -2
