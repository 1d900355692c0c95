"""Tokens from an issuer on loopback."""

import hmac
import json
import time
from contextlib import nullcontext
from types import SimpleNamespace
from uuid import uuid4

import jwt
import pytest
from cryptography.hazmat.primitives.asymmetric import ec, rsa
from cryptography.hazmat.primitives.serialization import Encoding, PublicFormat
from jwt.utils import base64url_encode

from context_broker.access import issuer as fetching
from context_broker.core.errors import InvalidSettings
from context_broker.runtime.settings import check_settings, parse
from tests.support.broker import running_broker, said
from tests.support.provider import Reply

RESOURCE = "https://memory.example.com/mcp"
KEYS = {
    "first": ("RS256", rsa.generate_private_key(65_537, 2_048)),
    "second": ("ES256", ec.generate_private_key(ec.SECP256R1())),
}
PING = {"jsonrpc": "2.0", "id": 1, "method": "ping"}


class Issuer:
    def __init__(self, broker, server):
        self.broker, self.server = broker, server
        # Keys are kept for the process by issuer, and a port may be used again.
        path = f"/{uuid4().hex}/"
        self.url, self.published, self.status = server.url + path, ["first"], 200
        self.discovery = {"issuer": self.url, "jwks_uri": f"{server.url}/keys"}
        server.routes[f"{path}.well-known/openid-configuration"] = lambda _: Reply(self.discovery)
        server.routes["/keys"] = lambda _: Reply({"keys": self.jwks()}, self.status)
        self.configure()

    def configure(self, **fields):
        self.broker.configure(sign_in={"issuer": self.url, "resource": RESOURCE} | fields)

    def jwks(self):
        return [
            jwt.get_algorithm_by_name(algorithm).to_jwk(key.public_key(), as_dict=True) | {"kid": k}
            for k, (algorithm, key) in KEYS.items()
            if k in self.published
        ]

    def claims(self, **changes):
        usual = {"iss": self.url, "aud": RESOURCE, "sub": "ana", "exp": int(time.time()) + 600}
        return {name: value for name, value in (usual | changes).items() if value is not None}

    def token(self, key="first", kid=None, **changes):
        algorithm, private = KEYS[key]
        return jwt.encode(self.claims(**changes), private, algorithm, {"kid": kid or key})

    def client(self, **claims):
        return self.broker.with_headers(authorization=f"Bearer {self.token(**claims)}")

    def ping(self, token):
        headers = {"authorization": f"Bearer {token}"}
        return self.broker.http.post("/mcp", json=PING, headers=headers)

    def status_of(self, **how):
        return self.ping(self.token(**how)).status_code


@pytest.fixture
def issuer(broker, provider):
    return Issuer(broker, provider)


def test_claims_give_the_tenant_the_role_and_the_one_user(issuer, broker):
    role_map = {"owners": "admin", "staff": "agent", "visitors": "reader"}
    issuer.configure(tenant_claim="org", role_claim="realm.roles", role_map=role_map)
    staff = {"realm": {"roles": ["visitors", "staff"]}}
    ana = issuer.client(org="new", **staff)
    thread = ana.conversation(said("I keep bees."))
    assert broker.sql("SELECT tenant, user_id FROM conversations") == [("new", "ana")]
    assert ana.refusal("key_list")[0] == 403
    for other in (issuer.client(org="new", sub="bo", **staff), issuer.client(org="else", **staff)):
        assert other.refusal("conv_get_history", conversation_id=thread)[0] == 404
    owner = issuer.client(org="default", realm={"roles": "owners"})
    assert owner.refusal("key_create", tenant="new")[0] == 403
    assert owner.refusal("key_create", user_id="bo")[0] == 403
    assert issuer.status_of(org="new", realm={"roles": ["operator", "admin"]}) == 403
    assert issuer.status_of(**staff) == 401


@pytest.mark.parametrize(
    ("name", "claims"),
    [("groups", {"groups": ["ops"]}), ("realm.teams", {"realm": {"teams": ["ops"]}})],
)
def test_a_claim_or_a_path_names_the_groups(issuer, broker, name, claims):
    issuer.configure(groups_claim=name)
    broker.call("space_put", name="pager", members=["group:ops"])
    assert len(issuer.client(**claims).call("space_list")["spaces"]) == 1
    assert issuer.client().call("space_list")["spaces"] == []


def test_a_faulty_token_is_refused_with_its_fault_and_founds_no_tenant(issuer, broker):
    issuer.configure(tenant="acme")
    public = (
        KEYS["first"][1].public_key().public_bytes(Encoding.PEM, PublicFormat.SubjectPublicKeyInfo)
    )

    def unsigned(algorithm):
        parts = ({"alg": algorithm, "kid": "first"}, issuer.claims())
        return b".".join(base64url_encode(json.dumps(part).encode()) for part in parts)

    mac = base64url_encode(hmac.digest(public, unsigned("HS256"), "sha256"))
    head, _, signature = issuer.token().split(".")
    for token, fault in [
        (issuer.token(aud="https://other.example.com/mcp"), "audience"),
        (issuer.token(aud=None), "'aud'"),
        (issuer.token(iss=issuer.url.rstrip("/")), "not from the issuer"),
        (issuer.token(exp=int(time.time()) - 120), "expired"),
        (issuer.token(exp=None), "'exp'"),
        (issuer.token(nbf=int(time.time()) + 300), "not valid yet"),
        (unsigned("none").decode() + ".", "one of RS256"),
        (f"{unsigned('HS256').decode()}.{mac.decode()}", "one of RS256"),
        (unsigned(["RS256"]).decode() + ".", "The token"),
        (issuer.token("second", kid="first"), "key of the issuer"),
        (f"{head}.{issuer.token(sub='bo').split('.')[1]}.{signature}", "key of the issuer"),
        ("eyJ.not.base64", "malformed"),
        *((issuer.token(sub=user), "'sub'") for user in (None, "", " ana", "a\0", "a" * 257)),
    ]:
        reply = issuer.ping(token)
        assert (reply.status_code, fault in reply.json()["error"]["message"]) == (401, True), fault
        assert 'error="invalid_token"' in reply.headers["www-authenticate"]
    assert broker.sql("SELECT tenant FROM tenants") == [("default",)]
    issuer.configure(user_claim="email")
    assert issuer.status_of(email="ana@example.com") == 401
    assert issuer.status_of(email="ana@example.com", email_verified=True) == 200


def test_keys_rotate_and_unknown_ids_fetch_them_only_so_often(issuer, provider, monkeypatch):
    monkeypatch.setattr(fetching, "REFETCH_SECONDS", 3_600)
    assert issuer.status_of() == 200
    issuer.published = ["second"]
    assert {issuer.status_of(key="second", kid=f"k{n}") for n in range(5)} == {401}
    assert len(provider.requests) == 2
    monkeypatch.setattr(fetching, "REFETCH_SECONDS", 0)
    assert (issuer.status_of(), len(provider.requests)) == (200, 2)
    assert (issuer.status_of(key="second"), len(provider.requests)) == (200, 3)
    assert issuer.status_of() == 401
    issuer.published = []
    monkeypatch.setattr(fetching, "FRESH_SECONDS", 0)
    assert issuer.status_of(key="second") == 401


def test_known_keys_outlast_a_short_outage_of_the_issuer(issuer, monkeypatch):
    monkeypatch.setattr(fetching, "REFETCH_SECONDS", 0)
    monkeypatch.setattr(fetching, "FRESH_SECONDS", 0)
    assert issuer.status_of() == 200
    issuer.status = 500
    assert (issuer.status_of(), issuer.status_of(key="second")) == (200, 503)
    monkeypatch.setattr(fetching, "STALE_SECONDS", 0)
    assert issuer.status_of() == 503


def test_discovery_that_names_another_issuer_is_not_followed(issuer, provider):
    issuer.discovery["issuer"] = provider.url
    assert "another name" in issuer.ping(issuer.token()).text
    assert not provider.bodies("/keys")


def test_keyless_chat_ignores_a_placeholder_and_checks_a_token(issuer, broker):
    def chat(key):
        body = {"model": "context-broker", "messages": said("Hello?")}
        headers = {"authorization": f"Bearer {key}"}
        return broker.http.post("/v1/chat/completions", json=body, headers=headers).status_code

    assert (chat(issuer.token(exp=1)), chat(issuer.token())) == (401, 200)
    assert broker.sql("SELECT user_id FROM conversations") == [("ana",)]
    assert chat("sk-placeholder") == 200


def test_the_challenge_leads_to_the_metadata_under_any_prefix(database_url, tmp_path, provider):
    path = "/.well-known/oauth-protected-resource/oauth/mcp"
    with running_broker(database_url, tmp_path, keyless=False) as broker:
        assert broker.http.get(path).status_code == 404
        assert broker.http.post("/mcp", json=PING).headers["www-authenticate"] == "Bearer"
        issuer, resource = Issuer(broker, provider), "https://api.example.com/live/oauth/mcp"
        issuer.configure(resource=resource, audience=RESOURCE, scopes=["memory"])
        assert broker.http.post("/oauth/mcp", json=PING).headers["www-authenticate"] == (
            f'Bearer resource_metadata="https://api.example.com/live{path}", scope="memory"'
        )
        found = broker.http.get(path).json()
        assert (found["resource"], found["authorization_servers"]) == (resource, [issuer.url])
        narrow = issuer.ping(issuer.token(scope="openid"))
        assert narrow.status_code == 403
        assert 'error="insufficient_scope"' in narrow.headers["www-authenticate"]
        assert issuer.status_of(scope="openid memory") == issuer.status_of(scp=["memory"]) == 200


def test_the_gateways_authorizer_denies_only_what_would_get_a_401(issuer, broker, monkeypatch):
    from context_broker.runtime.aws import api

    monkeypatch.setattr(api.stores, "secret", lambda name: lambda: "operator-key")
    wiring = SimpleNamespace(tool_function_prefix=None, operator_secret="")
    function = api.Api(
        SimpleNamespace(wiring=wiring, services=broker.services, working=lambda *_: nullcontext())
    )

    def effect(token):
        event = {"type": "TOKEN", "authorizationToken": f"Bearer {token}", "methodArn": "arn"}
        policy = function.handle(event, SimpleNamespace(aws_request_id="1"))["policyDocument"]
        return policy["Statement"][0]["Effect"]

    assert effect(issuer.token()) == effect("operator-key") == "Allow"
    assert effect(issuer.token(exp=1)) == effect("") == "Deny"
    issuer.configure(scopes=["memory"])
    assert effect(issuer.token()) == "Allow"

    made = broker.call("key_create", tenant="lapsed", role="reader")
    broker.call("key_revoke", key_id=made["id"])
    assert effect(made["key"]) == "Deny"
    broker.services.save_records()
    audited = broker.sql("SELECT tool, error FROM broker_audit_log WHERE tenant = 'lapsed'")
    assert audited == [("/oauth/mcp", "key_revoked")]


@pytest.mark.parametrize(
    ("fields", "cause"),
    [
        ("role: operator", "'operator' is not a role"),
        ("role_claim: groups, role_map: {root: operator}", "'operator' is not a role"),
        ("role_claim: groups", "go together"),
        ("issuer: 'https://login.example.com'", "needs `resource`"),
        ("issuer: 'http://login.example.com'", "use https"),
    ],
)
def test_unsafe_settings_are_refused(fields, cause):
    with pytest.raises(InvalidSettings, match=cause):
        check_settings(parse(f"sign_in: {{{fields}}}", {})[0])
