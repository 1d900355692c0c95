from datetime import UTC, datetime, timedelta

import pytest
from starlette.datastructures import Headers

from context_broker.access import keys
from context_broker.api.gate import Gate
from context_broker.core.errors import BrokerError
from tests.support.broker import OPERATOR_KEY, running_broker, said
from tests.support.databases import failing

AUTO = {"keyless": "auto"}


def test_a_key_is_shown_once_stored_hashed_and_stops_when_revoked(broker):
    made = broker.call("key_create", tenant="acme", role="agent")
    holder = broker.with_headers(x_api_key=made["key"])
    holder.conversation()
    assert made["key"] not in str([broker.dump(), broker.call("key_list")])
    assert broker.call("key_revoke", key_id=made["key_id"])["revoked_at"]
    assert holder.refusal("conv_search")[0] == 401


def test_each_role_reaches_its_own_level(broker):
    reader, agent = broker.with_key(role="reader"), broker.with_key(role="agent")
    conversation = agent.conversation(said("hello"))
    assert reader.history(conversation)
    assert reader.refusal("conv_create_conversation")[0] == 403
    assert agent.refusal("key_create")[0] == agent.refusal("jobs_retry")[0] == 403


def test_a_role_from_the_settings_is_held_to_its_tools(broker):
    broker.configure(roles={"clerk": {"access": "admin", "tools": ["conv_search*", "key_create"]}})
    clerk = broker.with_key(role="clerk")
    assert clerk.call("conv_search")["conversations"] == []
    assert clerk.refusal("conv_create_conversation")[0] == 403
    assert clerk.refusal("key_create", role="admin")[0] == 403
    broker.configure()
    assert clerk.refusal("conv_search")[0] == 403


def test_an_admin_cannot_make_a_key_wider_than_their_own(broker):
    admin = broker.with_key(user_id="alice", agent="helper")
    made = admin.call("key_create")
    assert (made["tenant"], made["user_id"], made["agent"]) == ("acme", "alice", "helper")
    for wider in ({"tenant": "other"}, {"user_id": "bob"}, {"agent": "boss"}):
        assert admin.refusal("key_create", **wider)[0] == 403
    assert admin.refusal("key_create", role="operator")[0] == 400


def test_a_user_header_confines_the_request(broker):
    alice = broker.with_headers(x_user_id="älice".encode())
    conversation = alice.conversation()
    assert broker.call("conv_search", user_id="älice")["conversations"][0]["id"] == conversation
    bob = broker.with_headers(x_openwebui_user_id="bob")
    assert bob.refusal("conv_get_history", conversation_id=conversation)[0] == 404
    assert broker.with_headers(x_user_id="").refusal("conv_search")[0] == 400


@pytest.mark.parametrize(
    ("headers", "status"),
    [
        ({"host": "evil.example"}, 403),
        ({"origin": "https://evil.example"}, 403),
        ({"origin": "null"}, 403),
        ({"x_forwarded_for": "203.0.113.9"}, 401),
        ({"authorization": "Bearer wrong"}, 401),
        ({"authorization": "Basic abc"}, 401),
    ],
)
def test_keyless_access_is_for_this_machine_alone(broker, headers, status):
    assert broker.with_headers(**headers).refusal("conv_search")[0] == status


def test_a_hosted_client_is_judged_by_its_key_and_not_by_its_origin(broker):
    key = broker.call("key_create", role="agent")["key"]
    ping = {"jsonrpc": "2.0", "id": 1, "method": "ping"}

    def status(path, **headers):
        client = broker.with_headers(origin="https://chat.example", **headers)
        return client.http.post(path, json=ping).status_code

    assert status("/mcp", authorization=f"Bearer {key}") == status("/mcp", x_api_key=key) == 200
    # It is told to sign in, where a 403 would end its attempt.
    assert status("/mcp", x_forwarded_for="203.0.113.9") == status("/mcp", x_api_key="no") == 401
    assert status("/v1/chat/completions", authorization="Bearer placeholder") == 403


def test_off_loopback_every_tool_needs_a_key(database_url, tmp_path):
    with running_broker(database_url, tmp_path, keyless=False) as broker:
        assert broker.refusal("conv_search")[0] == broker.http.get("/metrics").status_code == 401
        assert broker.health()["status"] == "healthy"
        assert broker.with_headers(x_api_key=OPERATOR_KEY).call("key_create", tenant="new")["key"]


def test_the_brokers_own_header_leaves_the_others_to_a_provider(broker):
    key = broker.call("key_create", tenant="acme")["key"]

    def whoami(**headers):
        return broker.with_headers(**headers).http.get("/v1/whoami")

    assert whoami(x_broker_key=key, authorization="Bearer sk-theirs").json()["tenant"] == "acme"
    assert whoami(x_broker_key="cb_no", authorization=f"Bearer {key}").status_code == 401


def test_a_key_expires_and_makes_none_that_outlives_it(broker):
    end = datetime.now(UTC) + timedelta(days=1)
    admin = broker.with_key(expires_at=end.isoformat())
    for made in (admin.call("key_create"), admin.http.get("/v1/whoami").json()):
        assert datetime.fromisoformat(made["expires_at"]) == end
    assert broker.refusal("key_create", expires_at="2001-01-01")[0] == 400
    broker.sql("UPDATE keys SET expires_at = now()")
    status, message = admin.refusal("conv_search")
    assert status == 401 and "expired" in message


def test_a_release_that_knows_no_limits_finds_no_key_that_has_one(broker):
    def is_found_by_its_hash(**limit):
        key = broker.call("key_create", **limit)["key"]
        assert broker.with_headers(x_api_key=key).call("conv_search")["conversations"] == []
        return bool(broker.sql("SELECT 1 FROM keys WHERE digest = sha256(%s)", key.encode()))

    limits = [{}, {"project": "shop"}, {"expires_at": "2999-01-01"}]
    assert [is_found_by_its_hash(**each) for each in limits] == [True, False, False]


def test_the_first_key_ends_keyless_access_for_good(database_url, tmp_path):
    def status(broker, path, **headers):
        return broker.with_headers(**headers).http.post(path, json={}).status_code

    with running_broker(database_url, tmp_path) as broker:
        broker.configure(http=AUTO)
        stored = (tmp_path / "operator.key").read_text().strip()
        operator = broker.with_headers(x_api_key=stored)
        operator.call("key_list")
        made = broker.call("key_create")
        operator.call("key_revoke", key_id=made["id"])
        assert "operator.key" in broker.refusal("conv_search")[1]
    with running_broker(database_url, tmp_path) as broker:
        broker.configure(http=AUTO)
        for path in ("/v1/tools/key_list", "/mcp", "/memory/v1/chat/completions"):
            assert status(broker, path) == status(broker, path, x_api_key="placeholder") == 401
            assert status(broker, path, x_local_key="guess") == 401
        for key in (stored, OPERATOR_KEY):
            assert status(broker, "/v1/tools/key_list", x_api_key=key) == 200
        broker.configure(http={"keyless": True})
        assert broker.call("key_list")["keys"]


def test_keyless_access_can_be_turned_off_before_any_key(broker):
    broker.configure(http={"keyless": False})
    assert broker.refusal("conv_search")[0] == 401


def admitted(broker, key="placeholder"):
    """The role that a chat would be given, or the status of its refusal."""
    gate = Gate(broker.services, lambda: None, keyless=True)
    headers = Headers({"host": "localhost", "x-api-key": key})
    try:
        return gate.admit(headers, keyless_role="x", correlation_id="", placeholder_keys=True).role
    except BrokerError as error:
        return error.status


def test_an_outage_does_not_close_a_broker_that_never_had_a_key(broker, postgres):
    broker.configure(http=AUTO)
    with failing(broker.database_url):
        assert admitted(broker) == "x"


def test_in_an_outage_only_a_key_that_was_lately_verified_works(broker, postgres, monkeypatch):
    used, unused, revoked = (broker.call("key_create") for _ in range(3))
    assert admitted(broker, used["key"]) == admitted(broker, revoked["key"]) == "agent"
    broker.call("key_revoke", key_id=revoked["id"])
    broker.configure(http=AUTO)
    with failing(broker.database_url):
        assert admitted(broker, used["key"]) == "agent"
        assert admitted(broker, unused["key"]) == admitted(broker, revoked["key"]) == 503
        assert admitted(broker) == 401
        monkeypatch.setattr(keys, "TRUSTED_SECONDS", 0)
        assert admitted(broker, used["key"]) == 503
