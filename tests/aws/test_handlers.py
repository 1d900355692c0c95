"""The handlers in this process, on the emulator's services, with faults put in their way."""

import json
import threading
from functools import partial

import boto3
import psycopg
import pytest
import yaml

from context_broker.backends.aws import stores
from context_broker.runtime.aws import sweep, telemetry, worker
from tests.support.broker import chatter, eventually, said
from tests.support.lambda_events import Context, Gateway, sqs_event
from tests.support.provider import completion

NO_FAILURES = {"batchItemFailures": []}


@pytest.fixture
def gateway(wiring, start):
    """The API function in the single topology."""
    return Gateway(start(wiring), key=wiring.settings_parameter)


@pytest.fixture
def sql(database_url):
    with psycopg.connect(database_url, autocommit=True) as connection:
        yield connection.execute


def configure(wiring, text):
    boto3.client("ssm").put_parameter(
        Name=wiring.settings_parameter, Type="String", Value=text, Overwrite=True
    )


def receive(wiring, count):
    sqs, url, bodies = boto3.client("sqs"), wiring.queues["assembly"], []

    def enough():
        reply = sqs.receive_message(QueueUrl=url, MaxNumberOfMessages=10, VisibilityTimeout=600)
        bodies.extend(message["Body"] for message in reply.get("Messages", ()))
        return len(bodies) >= count

    eventually(enough)
    return bodies


def tiered_window(gateway):
    conversation = gateway.conversation(chatter(100))
    window = gateway.call(
        "conv_create_context_window", participant_id="a", max_tokens=900, **conversation
    )
    return {"context_window_id": window["id"]}


def test_duplicate_reordered_and_poison_messages_do_no_harm(gateway, wiring, start):
    window = tiered_window(gateway)
    first, second, *others = receive(wiring, 3)
    unknown = json.dumps({"tenant": "default", "kind": "from the future", "subject": "x"})
    event = sqs_event(second, "not json", first, second, unknown, first, '{"tenant": 1}', *others)
    failures = worker.work(start(wiring), event, Context())["batchItemFailures"]
    assert [failure["itemIdentifier"] for failure in failures] == ["1", "4", "6"]
    assert gateway.call("jobs_status")["pending"] == 0
    assert gateway.call("conv_retrieve_context", **window)["warnings"] == []


def test_a_write_survives_a_lost_send_and_the_sweep_recovers_its_jobs(wiring, start, sql):
    absent = {name: f"{url}-absent" for name, url in wiring.queues.items()}
    gateway = Gateway(start(wiring, queues=absent), key=wiring.settings_parameter)
    window = tiered_window(gateway)
    assert sweep.sweep(start(wiring)) == {"sent": 0}
    sql("UPDATE jobs SET run_at = run_at - interval '1 minute'")
    assert sweep.sweep(start(wiring))["sent"] == gateway.call("jobs_status")["pending"] > 0
    assert sweep.sweep(start(wiring)) == {"sent": 0}
    assert worker.work(start(wiring), sqs_event(*receive(wiring, 2)), Context()) == NO_FAILURES
    assert gateway.call("conv_retrieve_context", **window)["warnings"] == []


def test_a_stalled_holders_commit_is_refused(gateway, wiring, start, provider, sql, monkeypatch):
    monkeypatch.setattr("context_broker.backends.aws.dynamodb.DynamoLocks.renew", lambda *_: False)
    tuning = {"assembly_lock_ttl_seconds": 1}
    configure(wiring, yaml.safe_dump({"llm": provider.settings(), "tuning": tuning}))
    stalled, resume = threading.Event(), threading.Event()

    def stall_once(body):
        if stalled.is_set():
            return completion("From the successor.")
        stalled.set()
        resume.wait(60)
        return completion("From the stalled worker.")

    provider.routes["/chat/completions"] = stall_once
    tiered_window(gateway)
    event = sqs_event(*receive(wiring, 2))
    holder = threading.Thread(target=worker.work, args=(start(wiring), event, Context()))
    holder.start()
    stalled.wait(60)
    successor = start(wiring)
    asked = partial(provider.bodies, "/chat/completions")
    eventually(lambda: worker.work(successor, event, Context()) and len(asked()) > 1)
    resume.set()
    holder.join()
    assert "stalled" not in str(sql("SELECT content FROM summaries").fetchall())
    assert 'outcome="superseded"} 1' in gateway.call("metrics_get")["metrics"]


def test_a_worker_that_cannot_reach_its_locks_hands_the_message_back(gateway, wiring, start):
    gateway.conversation(said("hello"))
    event = sqs_event(*receive(wiring, 2))
    handed_back = worker.work(start(wiring, lock_table="absent"), event, Context())
    assert len(handed_back["batchItemFailures"]) == len(event["Records"])
    assert worker.work(start(wiring), event, Context()) == NO_FAILURES


def test_one_correlation_id_runs_from_the_request_to_the_worker(
    gateway, wiring, start, monkeypatch
):
    lines = []
    handler = telemetry.logger.registered_handler
    monkeypatch.setattr(
        handler, "emit", lambda record: lines.append(json.loads(handler.format(record)))
    )
    gateway.headers["X-Correlation-Id"] = "trace-me"
    gateway.conversation(said("private words"))
    worker.work(start(wiring), sqs_event(*receive(wiring, 2)), Context())
    traced = {line["message"] for line in lines if line.get("correlation_id") == "trace-me"}
    assert {"request", "job assembly"} <= traced
    assert "private" not in str(lines)


def test_settings_reload_and_even_a_new_instance_keeps_the_last_good(wiring, start, monkeypatch):
    monkeypatch.setattr(stores, "SETTINGS_SECONDS", 0)
    warm = start(wiring)
    assert warm.services.settings.tuning.chunk_size == 20
    for text in ("tuning: {chunk_size: 7}", "tuning: {chunk_size: seven}"):
        configure(wiring, text)
        assert warm.services.settings.tuning.chunk_size == 7
    cold = start(wiring).services
    assert cold.settings.tuning.chunk_size == 7
    assert "chunk_size" in cold.live_settings.problem


def test_with_no_provider_key_it_works_by_keyword_and_says_so(gateway, wiring, start):
    configure(wiring, "embeddings: {provider: api, model: text-embedding-3-small}")
    gateway.conversation(said("the blue kettle"))
    worker.work(start(wiring), sqs_event(*receive(wiring, 2)), Context())
    assert gateway.call("jobs_status")["failures"] == []
    assert gateway.call("conv_search_messages", query="kettle")["messages"]
    assert "needs a key. Set OPENAI_API_KEY" in gateway.request("GET", "/health")["body"]


def test_an_unreachable_database_is_a_503_with_retry_after(wiring, start):
    configure(wiring, "database: {pool_timeout_seconds: 0.2}")
    gateway = Gateway(start(wiring, database_name="absent"), key=wiring.settings_parameter)
    response = gateway.request("POST", "/v1/tools/conv_search", {})
    assert (response["statusCode"], response["headers"]["retry-after"]) == (503, "5")


def test_a_reply_too_large_for_lambda_is_paged_or_refused_clearly(gateway):
    conversation = gateway.conversation(said("a " * 500_000, "b " * 500_000))
    page = gateway.call("conv_get_history", **conversation)
    assert (len(page["messages"]), page["has_more"]) == (1, True)

    conversation = gateway.conversation(said("c " * 1_900_000))
    call = {"name": "conv_get_history", "arguments": conversation}
    body = {"jsonrpc": "2.0", "id": 1, "method": "tools/call", "params": call}
    result = json.loads(gateway.request("POST", "/mcp", body)["body"])["result"]
    assert result["isError"]
    assert "over REST" in result["content"][0]["text"]
    assert gateway.call("conv_get_history", **conversation)["messages"]


def test_where_the_database_may_pause_an_idle_sweep_leaves_it_alone(wiring, start, sql):
    lean = {"activity_table": wiring.lock_table}
    sweep.sweep(start(wiring, **lean))
    idle = start(wiring, **lean)
    assert sweep.sweep(idle) == {"sent": 0}
    assert "services" not in vars(idle)

    Gateway(start(wiring, **lean), key=wiring.settings_parameter).conversation(said("hello"))
    sql("UPDATE jobs SET run_at = run_at - interval '1 minute'")
    assert sweep.sweep(idle)["sent"] > 0
