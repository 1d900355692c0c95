"""The chat function on the emulator's services: what it does around a chat, and that it streams."""

import json
import os
import subprocess
import sys
import threading
from pathlib import Path

import anyio
import boto3
import openai
import psycopg
import pytest
import yaml

from context_broker.runtime.aws import sweep
from context_broker.runtime.aws.chat import Chat
from context_broker.runtime.aws.environment import VARIABLE
from tests.support.broker import eventually, said
from tests.support.emulator import ROOT, free_port, listens
from tests.support.lambda_events import Gateway
from tests.support.provider import Stream, chunk, failure, speak

PATH = "/v1/chat/completions"
HELLO = {"model": "memory/scripted", "messages": said("Hello.")}
CHAT_CALLS = "SELECT coalesce(sum(value), 0) FROM counters WHERE name = 'model_calls'"


@pytest.fixture(autouse=True)
def scripted(wiring, provider):
    provider.routes["/chat/completions"] = lambda body: speak(body, "Hello to you.")
    settings = {"llm": provider.settings(), "embeddings": provider.settings()}
    boto3.client("ssm").put_parameter(
        Name=wiring.settings_parameter, Type="String", Value=yaml.dump(settings), Overwrite=True
    )


@pytest.fixture
def gateway(wiring, start):
    def gateway(function=Chat, key=wiring.settings_parameter, **changes):
        return Gateway(start(wiring, **changes), key, function)

    return gateway


@pytest.fixture
def api(wiring, start):
    return Gateway(start(wiring), wiring.settings_parameter)


@pytest.fixture
def sql(database_url):
    with psycopg.connect(database_url, autocommit=True) as connection:
        yield connection.execute


def test_the_entry_point_sends_a_part_before_the_provider_has_the_next(wiring, provider, tmp_path):
    port, log, received = free_port(), tmp_path / "log", threading.Event()
    waited = []
    events = [
        chunk(content="First"),
        lambda connection: waited.append(received.wait(60)),
        chunk("stop", content=" second"),
        "[DONE]",
    ]
    provider.routes["/chat/completions"] = lambda body: Stream(events)
    environment = os.environ | {
        VARIABLE: wiring.model_dump_json(),
        "AWS_LWA_PORT": str(port),
        "PATH": f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}",
    }
    client = openai.OpenAI(
        base_url=f"http://127.0.0.1:{port}/v1",
        api_key=wiring.settings_parameter,
        default_headers={"x-amzn-request-context": '{"requestId": "from-the-gateway"}'},
        max_retries=0,
    )
    with log.open("w") as output:
        server = subprocess.Popen([ROOT / "functions/chat.sh"], env=environment, stdout=output)
    try:
        eventually(lambda: listens(port) or server.poll() is not None, 60)
        assert server.returncode is None
        parts = client.chat.completions.create(**HELLO, stream=True)
        assert next(parts).choices[0].delta.content == "First"
        received.set()
        assert [part.choices[0].delta.content for part in parts] == [" second"]
        assert waited == [True]
        assert parts.response.headers["x-correlation-id"] == "from-the-gateway"
        # The adapter connects from loopback, which must count for nothing.
        with pytest.raises(openai.AuthenticationError):
            client.with_options(api_key="placeholder").chat.completions.create(**HELLO)
    finally:
        received.set()
        client.close()
        server.kill()
        server.wait()
    lines = [json.loads(line) for line in log.read_text().splitlines()]
    assert "from-the-gateway" in [line.get("correlation_id") for line in lines]
    assert sum(sum(line.get("ChatRequests", ())) for line in lines) == 2


@pytest.mark.parametrize("stream", [False, True])
def test_counters_are_saved_before_the_response_ends(wiring, start, sql, stream):
    body = json.dumps(HELLO | {"stream": stream}).encode()
    incoming, saved = [{"type": "http.request", "body": body}], []

    async def receive():
        return incoming.pop() if incoming else await anyio.sleep_forever()

    async def send(message):
        if message["type"] == "http.response.body" and not message.get("more_body"):
            saved.extend(sql(CHAT_CALLS).fetchone())

    headers = [(b"x-api-key", wiring.settings_parameter.encode())]
    scope = {"type": "http", "method": "POST", "path": PATH, "headers": headers}
    scope["query_string"] = b""
    anyio.run(Chat(start(wiring)), scope, receive, send)
    assert saved == [1]


def test_code_too_old_for_the_database_neither_asks_nor_stores(gateway, provider, sql):
    sql("INSERT INTO schema_migrations VALUES (999, 'later', 999)")
    response = gateway().request("POST", PATH, HELLO)
    assert "Upgrade" in json.loads(response["body"])["error"]["message"]
    assert provider.requests == []
    assert sql("SELECT count(*) FROM messages").fetchone() == (0,)


def test_settings_that_cannot_be_fetched_are_a_503_with_a_correlation_id(gateway):
    response = gateway(settings_parameter="absent").request("POST", PATH, HELLO)
    assert (response["statusCode"], response["headers"]["retry-after"]) == (503, "5")
    assert response["headers"]["x-correlation-id"]


def test_a_chat_wakes_an_idle_sweep_and_a_listing_or_a_stranger_does_not(
    gateway, wiring, start, sql
):
    lean = {"activity_table": wiring.lock_table}
    sweep.sweep(sweeper := start(wiring, **lean))
    assert gateway(**lean).request("GET", "/v1/models")["statusCode"] == 200
    assert gateway(key="wrong", **lean).request("POST", PATH, HELLO)["statusCode"] == 401
    assert not sweeper.activity.sweep_is_due()

    assert gateway(**lean).request("POST", PATH, HELLO)["statusCode"] == 200
    sql("UPDATE jobs SET run_at = run_at - interval '1 minute'")
    assert sweep.sweep(sweeper)["sent"] > 0


@pytest.mark.parametrize(
    ("reply", "errors"),
    [(failure(500), 1), (Stream([chunk(content="Half")]), 1), (failure(400), 0)],
    ids=["outage", "broken", "mistake"],
)
def test_outages_and_broken_streams_are_alarmed(gateway, provider, capsys, reply, errors):
    provider.routes["/chat/completions"] = lambda body: reply
    gateway().request("POST", PATH, HELLO | {"stream": True})
    [metrics] = (json.loads(x) for x in capsys.readouterr().out.splitlines() if '"_aws"' in x)
    assert (sum(metrics["ChatRequests"]), sum(metrics.get("ChatErrors", ()))) == (1, errors)


def test_health_sees_a_provider_fail_in_the_chat_function(gateway, api, provider):
    def answer(body):
        searched = body["messages"][-1]["role"] == "tool"
        return speak(body, "Done.", [] if searched else [("conv_search_messages", {"query": "a"})])

    api.conversation(said("the blue kettle"))
    provider.routes["/chat/completions"] = answer
    provider.routes["/embeddings"] = lambda body: failure(401)
    assert gateway().request("POST", PATH, HELLO | {"model": "context-broker"})["statusCode"] == 200
    assert (
        "401" in json.loads(api.request("GET", "/health")["body"])["checks"]["embeddings"]["detail"]
    )


def test_the_api_function_takes_no_chat_that_the_gateway_missed(api, provider):
    assert api.request("POST", "/v1/chat%2Fcompletions", HELLO)["statusCode"] == 404
    assert provider.requests == []


def test_a_turns_usage_is_saved_before_its_reply_ends(gateway, sql):
    assert gateway().request("POST", PATH, HELLO)["statusCode"] == 200
    saved = sql("SELECT input_tokens, output_tokens FROM model_usage WHERE purpose = 'chat'")
    assert saved.fetchall() == [(100, 10)]
