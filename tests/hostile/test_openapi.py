"""Schemathesis makes valid and invalid requests from the OpenAPI document, and judges replies."""

import zlib

import pytest
import requests
import schemathesis
from hypothesis import given
from schemathesis import GenerationMode
from schemathesis.checks import not_a_server_error
from schemathesis.specs.openapi import checks

from tests.hostile.generating import TOOLS, seeded
from tests.support.broker import said

# What one tool does to the planted records is there for the next, so their order is fixed.
pytestmark = pytest.mark.xdist_group("openapi")
CHECKS = [
    not_a_server_error,
    checks.status_code_conformance,
    checks.content_type_conformance,
    checks.response_headers_conformance,
    checks.response_schema_conformance,
]
TOOL_AT = {f"/v1/tools/{tool.name}": tool for tool in TOOLS}
ROUTES = {
    "/health": "GET",
    "/metrics": "GET",
    "/v1/models": "GET",
    "/v1/chat/completions": "POST",
} | dict.fromkeys(TOOL_AT, "POST")
TIMES = ("created_at", "date_from", "date_to", "as_of", "valid_from", "invalid_at")
MOMENTS = ("2024-05-08", "0002-01-01", "9998-12-31T23:59:59Z", "1970-01-01T00:00+05:30")


@pytest.fixture(scope="module")
def api(world):
    return schemathesis.openapi.from_dict(world.broker.http.get("/openapi.json").json())


@pytest.fixture(scope="module")
def session():
    with requests.Session() as opened:
        opened.trust_env = False
        yield opened


def planted(route, body, values):
    """Names real records in four bodies of five, so that they get past "not found"."""
    if not isinstance(body, dict) or zlib.crc32(ascii(body).encode()) % 5 == 1:
        return body
    real = {name: value for name, value in values.items() if name.endswith("_id")}
    real |= {"build_type": "standard-tiered", "replaces": values["replaces"]}
    if route.endswith(("load_skill", "guidance_delete")):
        real |= {"name": values["name"], "kind": values["kind"]}
    if "conv_store" in route and "context_window_id" not in body:
        body = {"conversation_id": ""} | body
        body = {"user_id": ""} | body
    if route.endswith("query_graph"):
        real["query"] = values["query"]
    return body | {
        name: MOMENTS[len(value) % len(MOMENTS)] if name in TIMES else real.get(name, value)
        for name, value in body.items()
        if isinstance(value, str)
    }


@pytest.mark.parametrize("route", ROUTES)
def test_no_request_fails_the_server_and_each_reply_is_as_described(world, api, session, route):
    operation, statuses = api[route][ROUTES[route]], set()

    def send(case):
        # A made-up key would stop the request at the gate.
        for name in ("Authorization", "x-api-key"):
            (case.headers or {}).pop(name, None)
        reply = case.call(base_url=world.broker.url, session=session, timeout=120)
        statuses.add(reply.status_code)
        case.validate_response(reply, checks=CHECKS)

    def send_planted(case):
        case.body = planted(route, case.body, world.values)
        send(case)

    seeded(4)(given(operation.as_strategy(GenerationMode.POSITIVE))(send_planted))()
    if ROUTES[route] == "POST":
        seeded(2)(given(operation.as_strategy(GenerationMode.NEGATIVE))(send_planted))()
    if 200 not in statuses and route in TOOL_AT:
        send(operation.Case(body=world.arguments(TOOL_AT[route]), media_type="application/json"))
    # No server is brokered here, and a chat has its own test below.
    assert 200 in statuses or route.endswith(("broker_call", "broker_expand", "completions"))


@pytest.mark.parametrize("model", ["context-broker", "memory/scripted"])
def test_a_streamed_chat_is_as_described(world, api, session, model):
    body = {"model": model, "messages": said("Hello"), "stream": True}
    case = api["/v1/chat/completions"]["POST"].Case(body=body, media_type="application/json")
    reply = case.call(base_url=world.broker.url, session=session, timeout=120)
    assert "[DONE]" in reply.text
    case.validate_response(reply, checks=CHECKS)
