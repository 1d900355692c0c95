"""Nobody is held up by another tenant, or by a job that cannot run."""

import threading
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace

import psycopg

from context_broker.jobs import runner
from tests.faults.writers import PATIENCE
from tests.support.broker import chatter, eventually, said


def test_a_big_import_does_not_hold_up_another_tenants_jobs(broker, provider, stall):
    big, small = broker.with_key("big"), broker.with_key("small")
    broker.configure(embeddings=provider.settings(batch_size=10), knowledge={"extraction": "none"})
    small.conversation(said("The embedder is measured at its first use."))
    small.settle()
    with broker.workers_paused():
        big.conversation([each | {"priority": 9} for each in chatter(200)])
        for n in range(20):
            big.conversation(chatter(10, 10 * n))
    stall.catch_a_job()
    small.conversation(said("A needle."))
    waiting = "SELECT 1 FROM jobs WHERE tenant = 'small' AND kind = 'embedding' AND run_at < now()"
    eventually(lambda: broker.sql(waiting), PATIENCE)
    before = len(provider.requests)
    stall.release()
    assert small.settle(PATIENCE)["failed"] == big.settle(PATIENCE)["failed"] == 0
    calls = [body["input"] for _, body, _ in provider.requests[before:]]
    assert calls[0] == ["A needle."]
    assert len(calls) > 10


def test_a_sweep_that_cannot_send_everything_sends_some_of_every_tenants(broker, monkeypatch):
    big, small = broker.with_key("big"), broker.with_key("small")
    broker.workers.stop()
    for client in [big] * 5 + [small]:
        client.conversation(said("hello"))
    broker.sql("UPDATE jobs SET run_at = run_at - interval '1 minute'")
    monkeypatch.setattr(runner, "SWEPT_AT_ONCE", 4)
    tenants = [ref.tenant for ref in runner.overdue(broker.services)]
    assert sorted(tenants) == ["big", "big", "small", "small"]


def test_jobs_whose_locks_a_dead_worker_holds_do_not_block_the_queue(broker):
    broker.workers.stop()
    *stuck, free = [broker.conversation(said("hello")) for _ in range(4)]
    broker.sql("UPDATE jobs SET run_at = run_at - interval '1 minute'")
    for subject in stuck:
        assert broker.services.locks.acquire("default", f"embedding/{subject}", 300)
    [ref] = runner.due(broker.services, ["embedding"], 1)
    assert ref.subject == free
    assert runner.run(broker.services, ref).ran
    assert runner.seconds_until_due(broker.services, ["embedding"]) > 0


def test_taking_a_job_reads_only_the_head_of_a_backlog(broker):
    broker.workers.stop()
    pages = []
    for first, last in ((1, 2_000), (2_001, 20_000)):
        broker.sql(
            "INSERT INTO jobs (tenant, kind, subject, correlation_id, run_at, priority) "
            "SELECT 't' || n %% 3, 'embedding', n, '', now(), (n = 77)::int "
            "FROM generate_series(%s::int, %s::int) n",
            first,
            last,
        )
        asked = {"kinds": ["embedding"], "limit": 3}
        with psycopg.connect(broker.database_url) as db:
            sql = f"EXPLAIN (ANALYZE, BUFFERS, FORMAT JSON) {runner.SQL['due']}"
            plan = db.execute(sql, asked).fetchone()[0][0]["Plan"]
        pages.append(plan["Shared Hit Blocks"] + plan["Shared Read Blocks"])
    assert pages[1] <= 1.3 * pages[0]
    heads = {ref.tenant: ref.subject for ref in runner.due(broker.services, ["embedding"], 3)}
    assert (len(heads), heads["t2"]) == (3, "77")


def test_a_tenant_whose_requests_are_stuck_leaves_connections_and_threads_for_others(broker):
    stuck, other = broker.with_key("stuck"), broker.with_key("other")
    conversation = stuck.conversation()

    def store(n):
        body = {"conversation_id": conversation, "role": "user", "content": f"note {n}"}
        return stuck.http.post("/v1/tools/conv_store_message", json=body)

    blocked = (
        "SELECT count(*) FROM pg_stat_activity "
        "WHERE wait_event_type = 'Lock' AND datname = current_database()"
    )
    with ThreadPoolExecutor(60) as threads, psycopg.connect(broker.database_url) as holder:
        holder.execute("SELECT FROM conversations FOR UPDATE")
        replies = [threads.submit(store, n) for n in range(60)]
        eventually(lambda: any(each.done() for each in replies))
        assert broker.sql(blocked) == [(8,)]
        assert other.history(other.conversation(said("Still served.")))
        assert broker.health()["checks"]["database"]["status"] == "ok"
    refused = [each.result() for each in replies if each.result().is_error]
    assert {(each.status_code, "its share" in each.text) for each in refused} == {(503, True)}
    assert len(stuck.history(conversation)) == 60 - len(refused) >= 8


def test_health_is_answered_while_tools_hold_every_thread(broker, monkeypatch):
    catalog, released, held = broker.services.catalog, threading.Event(), []
    real = catalog.tool("conv_search")

    def slow(*arguments):
        held.append(arguments)
        released.wait(PATIENCE)
        return real.run(*arguments)

    monkeypatch.setattr(catalog, "tools", {**catalog.tools, real.name: replace(real, run=slow)})
    with ThreadPoolExecutor(45) as threads:
        replies = [threads.submit(broker.call, "conv_search") for _ in range(45)]
        try:
            eventually(lambda: len(held) >= 40)
            assert broker.health()["checks"]["database"]["status"] == "ok"
            assert not any(each.done() for each in replies)
        finally:
            released.set()
    assert all(each.result()["conversations"] == [] for each in replies)
