"""Background work with a model that misbehaves."""

import json
import threading
from dataclasses import replace

import pytest

from context_broker.core.errors import ModelRefused, ProviderFailed
from context_broker.jobs import runner
from context_broker.jobs.kinds import BatchSpent
from context_broker.jobs.tools import Failure
from context_broker.models.prompts import ask, items_in, require_tokens
from context_broker.runtime.workers import Workers
from tests.jobs.test_runner import JOB, Bench
from tests.support.broker import eventually, said
from tests.support.provider import Stream, completion, failure

CHAT = "/chat/completions"


class Asking(Bench):
    """Its job asks the model about one batch, and goes on without it if it is refused."""

    def __init__(self, broker, provider, answer, llm=None, **sections):
        super().__init__(broker)
        provider.routes[CHAT] = lambda body: answer
        broker.configure(llm=provider.settings(**llm or {}), **sections)
        self.broker, self.handle = broker, self.read
        self.request("default")

    def read(self, job):
        services = replace(self.services, job=job)
        question = {"instructions": "List the jobs.", "material": "word " * 600, "max_tokens": 900}
        try:
            model = services.models.language_model()
            reply = ask(services, model, tenant=job.tenant, purpose="lessons", **question)
            items_in(reply, Failure, "jobs")
        except ModelRefused:
            pass
        with job.commit():
            return False

    def tries(self, most=20):
        for _ in range(most):
            self.broker.sql("UPDATE jobs SET run_at = now() WHERE run_at IS NOT NULL")
            if not self.run(replace(JOB, tenant="default")).ran:
                break
        return self.broker.call("jobs_status")


@pytest.mark.parametrize(
    ("answer", "calls"),
    [
        (failure(400, code="never_heard_of"), 1),
        (completion("Lovely weather."), 4),
        (failure(503), 8),
        (completion("", "length"), None),
    ],
    ids=["refusal", "junk", "outage", "empty"],
)
def test_a_batch_is_passed_over_within_its_calls_and_tokens(broker, provider, answer, calls):
    status = Asking(broker, provider, answer).tries()
    sent = provider.bodies(CHAT)
    assert len(sent) == calls if calls else 1 < len(sent) <= 8
    assert sum(body["max_tokens"] for body in sent) <= 100_000
    assert [each["kind"] for each in status["passed_over"]] == ["chore"]
    assert not broker.sql("SELECT 1 FROM jobs")


def test_each_batch_of_a_job_has_its_own_calls(broker):
    def handle(job):
        for _ in range(2):
            assert [job.charge("lessons", 60_000) for _ in range(2)] == [60_000, 40_000]
            job.asked["lessons"] = None
            with pytest.raises(BatchSpent):
                job.charge("lessons", 60_000)
            with job.commit():
                pass

    bench = Bench(broker)
    bench.handle = handle
    bench.request()
    assert bench.run() == runner.Outcome(ran=True)


def test_a_reply_that_trickles_times_out_and_counts_for_what_was_sent(broker, provider):
    over = threading.Event()

    def trickle(connection):
        while not over.wait(0.02):
            try:
                connection.sendall(b"\n")
            except OSError:
                return

    limits = {"tenant_tokens_per_day": 1_000}
    llm = {"timeout_seconds": 1}
    bench = Asking(broker, provider, completion("[]"), llm, rate_limits=limits)
    bench.services.models.language_model().complete("Hi.", "Hi.", max_tokens=9, temperature=0)
    provider.requests.clear()
    provider.routes[CHAT] = lambda body: Stream([trickle])
    try:
        assert "timed out" in bench.tries(1)["failures"][0]["error"]
        assert broker.health()["status"] == "degraded"
        assert "model tokens" in bench.tries(5)["failures"][0]["error"]
    finally:
        over.set()
    assert len(provider.bodies(CHAT)) == 2


def test_the_daily_ceiling_holds_back_jobs_and_no_chat(broker, provider):
    limits = {"background_tokens_per_day": 100}
    bench = Asking(broker, provider, completion("[]"), rate_limits=limits)
    assert not bench.tries()["failures"]
    bench.request("default")
    assert "background_tokens_per_day" in bench.tries(2)["failures"][0]["error"]
    assert len(provider.bodies(CHAT)) == 1
    assert require_tokens(broker.services, "default") is None
    broker.sql("UPDATE background_days SET day = day - 1")
    assert not bench.tries()["failures"] and len(provider.bodies(CHAT)) == 2


def test_tries_in_an_outage_thin_out_and_end(broker):
    def fail(job):
        raise ProviderFailed

    bench, waits = Bench(broker), []
    broker.configure(tuning={"max_retries": 0, "dead_letter_sweep_interval_seconds": 60})
    bench.handle = fail
    bench.request()
    while bench.run().ran:
        [(wait,)] = broker.sql("SELECT round(extract(epoch FROM run_at - now()) / 60) FROM jobs")
        waits.append(wait)
        broker.sql("UPDATE jobs SET run_at = now() WHERE run_at IS NOT NULL")
    assert waits == [1, 3, 9, 27, 81, 243, 729, None]


def test_one_text_that_the_embedder_refuses_costs_no_other_its_vector(broker, provider):
    provider.routes["/embeddings"] = lambda body: (
        failure(400) if "Parcel 41 " in json.dumps(body) else provider.embeddings(body)
    )
    broker.configure(embeddings=provider.settings(), knowledge={"extraction": "none"})
    conversation = broker.conversation(said(*(f"Parcel {n} has left." for n in range(100))))
    status = broker.settle()
    assert broker.sql("SELECT count(embedding), count(*) FROM passages") == [(99, 100)]
    assert [each["subject"] for each in status["passed_over"]] == [conversation]
    assert status["failed"] == 0 and broker.health()["status"] == "healthy"
    assert broker.with_key("other").call("jobs_status")["passed_over"] == []
    broker.sql("DELETE FROM conversations")
    assert broker.call("jobs_status")["passed_over"] == []


def test_an_embedder_that_refuses_everything_is_a_failure_and_passes_nothing_over(broker, provider):
    provider.routes["/embeddings"] = lambda body: failure(400)
    broker.configure(embeddings=provider.settings(), knowledge={"extraction": "none"})
    broker.conversation(said("The parcel has left."))
    status = broker.settle()
    assert status["failed"] == 1 and status["passed_over"] == []


def test_upkeep_runs_while_every_other_worker_waits_for_a_model(broker, provider):
    over = threading.Event()
    provider.routes[CHAT] = lambda body: over.wait(30) and completion("[]")
    broker.configure(llm=provider.settings())
    try:
        for town in ("Ghent", "Turku"):
            broker.conversation(said(f"I moved to {town} in May."), user_id=town)
        eventually(lambda: len(provider.bodies(CHAT)) == 2)
        broker.call("upkeep_run")
        eventually(lambda: not broker.sql("SELECT 1 FROM jobs WHERE kind = 'upkeep'"))
        assert broker.call("jobs_status")["kinds"]["extraction"]["running"] == 2
    finally:
        over.set()


def test_health_says_when_work_is_stuck(broker):
    with broker.workers_paused():
        broker.conversation(said("hello"))
        assert broker.health()["checks"]["jobs"]["status"] == "ok"
        broker.sql("UPDATE jobs SET run_at = now() - interval '1 hour'")
        broker.sql("UPDATE job_turns SET served_at = now() - interval '1 hour'")
        assert "stuck" in broker.health()["checks"]["jobs"]["detail"]
    broker.settle()
    assert broker.health()["checks"]["jobs"]["status"] == "ok"


def test_a_lease_is_renewed_and_stands_when_another_broker_starts(broker):
    def work(job):
        bench.handle = lambda job: False
        other = Workers(bench.services.catalog)
        other.start(bench.services, lambda: None)
        far = "SELECT 1 FROM leases WHERE expires_at > now() + interval '1 minute'"
        eventually(lambda: broker.sql(far))
        other.stop()
        epochs.extend([(job.epoch,), *broker.sql("SELECT epoch FROM jobs")])

    bench, epochs = Bench(broker), []
    bench.handle = work
    bench.request()
    bench.run()
    assert len(epochs) == 2 and epochs[0] == epochs[1]


def test_of_two_brokers_embedders_the_newer_wins_while_it_runs(broker, provider):
    broker.configure(embeddings=provider.settings("old"), knowledge={"extraction": "none"})
    eventually(lambda: broker.sql("SELECT name FROM chosen_embedder") == [("old",)])
    broker.sql("UPDATE chosen_embedder SET name = 'new'")  # As another broker does at its start.
    eventually(lambda: "with new" in broker.health()["checks"]["embeddings"]["detail"])
    broker.conversation(said("The parcel has left."))
    eventually(lambda: broker.sql("SELECT kind FROM jobs") == [("embedding",)])
    assert broker.sql("SELECT count(embedding) FROM passages") == [(0,)]
    broker.sql("UPDATE chosen_embedder SET seen_at = now() - interval '1 hour'")
    eventually(lambda: broker.sql("SELECT count(embedding) FROM passages") == [(1,)])
