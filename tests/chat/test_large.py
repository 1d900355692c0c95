"""What the provider takes, the broker takes."""

import base64
import json
import random

import pytest
from typer.testing import CliRunner

from context_broker.cli.main import app as command
from context_broker.core import limits
from tests.support.broker import call, said
from tests.support.provider import Reply
from tests.support.proxy import FIELDS, MAKERS, PATHS, App, post, proxy_to


def photo(protocol, seed, size=1_100_000):
    data = base64.b64encode(random.Random(seed).randbytes(size)).decode()
    url = f"data:image/jpeg;base64,{data}"
    return {
        "chat": {"type": "image_url", "image_url": {"url": url}},
        "responses": {"type": "input_image", "image_url": url, "detail": "auto"},
        "messages": {
            "type": "image",
            "source": {"type": "base64", "media_type": "image/jpeg", "data": data},
        },
    }[protocol]


@pytest.mark.parametrize("protocol", FIELDS)
def test_photos_are_stored_once_and_apart_and_come_back_whole(broker, provider, protocol, tmp_path):
    model = proxy_to(
        broker, provider, "openai" if protocol == "chat" else MAKERS[protocol], told=32_000
    )
    photos = [photo(protocol, seed) for seed in range(3)]
    app = App(broker, protocol, {"X-Conversation-Id": "album"})
    app.say(photos)
    app.say(photos[:1])
    app.say("Which is best?", after=[])
    sent = model.accepted[-1][FIELDS[protocol]]
    assert [each["content"] for each in sent if each.get("role") == "user"][:2] == [
        photos,
        photos[:1],
    ]
    assert broker.sql("SELECT count(*) FROM attachments") == [(3,)]
    assert max(map(len, broker.dump()["messages"])) < 5_000

    before = broker.history(app.thread)
    assert all(json.dumps(each) in json.dumps(before[0]) for each in photos)
    bundle = str(tmp_path / "all.jsonl")
    assert CliRunner().invoke(command, ["export", bundle, "--url", broker.url]).exit_code == 0
    other = broker.call("key_create", tenant="other", role="admin")["key"]
    imported = CliRunner().invoke(command, ["import", bundle, "--url", broker.url, "--key", other])
    assert imported.exit_code == 0, imported.output
    assert broker.with_headers(x_api_key=other).history(app.thread) == before

    broker.call("conv_delete", conversation_id=app.thread, message_ids=[before[0]["id"]])
    assert broker.sql("SELECT count(*) FROM attachments WHERE tenant <> 'other'") == [(1,)]


def test_a_tool_result_of_megabytes_goes_through(broker, provider):
    model = proxy_to(broker, provider, "deepseek", told=32_000, reasons=False)
    result = {"role": "tool", "tool_call_id": "a", "content": "a line of the log\n" * 250_000}
    asked = [*said("Read the log."), {"role": "assistant", "tool_calls": [call("a")]}, result]
    reply = post(broker, "chat", asked)
    assert reply.status_code == 200 and not model.refusals
    assert broker.history(reply.headers["x-conversation-id"])[2]["content"] == result["content"]


def test_old_screenshots_give_way_when_the_provider_finds_too_many_bytes(broker, provider):
    proxy_to(broker, provider, "anthropic", told=200_000, size=200_000)
    answer, refusal = provider.routes["/messages"], {"error": {"type": "request_too_large"}}
    provider.routes["/messages"] = lambda body: (
        Reply(refusal, 413) if len(json.dumps(body)) > 500_000 else answer(body)
    )
    app = App(broker, "messages")
    for step in range(12):
        app.say([photo("messages", step, 60_000), {"type": "text", "text": f"Screen {step}."}])
    assert len(broker.history(app.thread)) == 24


@pytest.mark.parametrize("protocol", FIELDS)
def test_past_the_limit_the_client_is_led_to_compact(broker, protocol):
    reply = broker.http.post(
        f"/memory/v1/{PATHS[protocol]}", content=b" " * (limits.CHAT_BODY_BYTES + 1)
    )
    error = reply.json()["error"]
    assert reply.status_code == 400 and error["message"].startswith("prompt is too long")
    assert protocol == "messages" or error["code"] == "context_length_exceeded"
