"""Each feature once through the deployed gateway, where every function has only its own grants."""

import gzip
import json

import pytest
from playwright.sync_api import expect
from typer.testing import CliRunner

from context_broker.cli.main import app
from tests.support.broker import Caller, eventually, said
from tests.support.browser import running_browser
from tests.support.files import pdf
from tests.support.household import furnish, inventory

pytestmark = pytest.mark.timeout(600)


@pytest.fixture
def tenant(deployment):
    """Makes a tenant, and gives a client with a key to it."""
    clients = []

    def tenant(name, role="admin", **fields):
        key = deployment.client.call("key_create", tenant=name, role=role, **fields)["key"]
        clients.append(Caller(deployment.client.url, {"x-api-key": key}))
        return clients[-1]

    yield tenant
    for client in clients:
        client.http.close()


def command(client, *arguments):
    flags = ["--url", client.url, "--key", client.http.headers["x-api-key"], "--json"]
    result = CliRunner().invoke(app, [*map(str, arguments), *flags], catch_exceptions=False)
    assert result.exit_code == 0, result.output
    return json.loads(result.stdout)


def test_an_export_is_imported_whole_and_an_erased_user_is_in_no_later_one(
    deployment, tenant, tmp_path
):
    old, new, file = tenant("moving"), tenant("moved"), tmp_path / "all.jsonl.gz"
    furnish(old, lambda: deployment.client.settle(120))
    command(old, "export", file)
    assert command(new, "import", file)["failures"] == []
    deployment.client.settle(120)
    assert inventory(new) == inventory(old)
    assert "I live in Bern." in new.search("Bern")

    new.call("user_erase", user_id="ana")
    command(new, "export", after := tmp_path / "after.jsonl.gz")
    left = gzip.decompress(after.read_bytes()).decode()
    assert "Bern" in left and "Rome" not in left
    assert "Rome" in str(inventory(old))


def test_a_task_is_routed_and_the_audit_trail_has_the_calls_and_a_refusal(tenant):
    admin, agent = tenant("routing"), tenant("routing", "agent", agent="coder")
    rule = "Back up the database before a migration."
    admin.call("guidance_put", kind="rule", name="backups", description=rule)
    assert rule in str(agent.call("route_task", user_message="Run the database migration"))
    assert agent.refusal("key_list")[0] == 403
    records = admin.call("audit_search", agent_role="agent")["records"]
    assert {(r["tool"], r["error"]) for r in records} == {
        ("route_task", None),
        ("key_list", "forbidden"),
    }


def test_a_user_past_their_limit_is_told_when_to_retry_and_another_is_served(tenant):
    client, pings = tenant("limited"), [{"jsonrpc": "2.0", "id": 1, "method": "ping"}] * 20

    def refusal():
        reply = client.http.post("/mcp", json=pings, headers={"x-user-id": "ana"})
        return None if reply.is_success else reply

    refused = eventually(refusal, 120)
    assert refused.status_code == 429 and 0 < int(refused.headers["retry-after"]) <= 60
    assert client.http.post("/mcp", json=pings, headers={"x-user-id": "ben"}).is_success


def test_the_inspector_works_under_the_stages_path(tenant):
    client = tenant("inspected")
    client.conversation(said("The heron is back."), title="Log")
    # The emulator's certificate is from an authority that only this test run knows.
    with running_browser() as browser, browser.new_context(ignore_https_errors=True) as context:
        page = context.new_page()
        page.goto(f"{client.url}/")
        page.get_by_label("API key").fill(client.http.headers["x-api-key"])
        with page.expect_event("load"):
            page.keyboard.press("Enter")
        page.get_by_label("Search").fill("heron")
        page.get_by_role("link", name="The heron is back.").click()
        expect(page.locator(".transcript")).to_contain_text("The heron is back.", timeout=60_000)


def test_a_pdf_is_added_to_a_space_and_a_member_finds_it(deployment, tenant, tmp_path):
    admin, ana = tenant("reading"), tenant("reading", "agent", user_id="ana")
    admin.call("space_put", name="staff", members=["ana"])
    (file := tmp_path / "rules.pdf").write_bytes(pdf(["Welcome.", "Bicycles park in Dock Street."]))
    assert command(admin, "docs", "add", file, "--space", "staff")["added"] == ["rules.pdf"]
    assert deployment.client.settle(120)["failed"] == 0
    best = ana.call("doc_search", query="bicycles park")["passages"][0]
    assert (best["name"], best["page"], best["space"]) == ("rules.pdf", 2, "staff")


def test_a_visitor_is_merged_and_a_tenant_erased(deployment, tenant):
    shop = tenant("closing")
    shop.conversation(said("I live in Oslo."), conversation_id="T-5", user_id="guest")
    deployment.client.settle(120)
    assert shop.call("user_merge", user_id="guest", into="ana")["memories"] == 1
    assert [each["user_id"] for each in shop.call("conv_search", query="T-5")["conversations"]] == [
        "ana"
    ]
    assert deployment.client.call("tenant_erase", tenant="closing", confirm="closing")["keys"] == 1
    assert shop.refusal("conv_search")[0] == 401
