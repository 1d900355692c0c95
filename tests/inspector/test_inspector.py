"""Each view of the inspector, on a sample of history."""

import re

import pytest
from playwright.sync_api import expect

from tests.support.broker import call, chatter, said
from tests.support.browser import layer
from tests.support.sample import PROMPT, QUESTION, TRIP, plant_sample

MARKUP = '<img src="x" onerror="document.title=1"><b>bold</b>'


@pytest.fixture(scope="module", autouse=True)
def trip(broker):
    return plant_sample(broker)


def sign_in(page, key):
    page.get_by_label("API key").fill(key)
    with page.expect_event("load"):
        page.keyboard.press("Enter")


def test_a_search_leads_to_its_message_and_history_pages_both_ways(page, broker):
    broker.conversation([*chatter(60), *said("The heron is back."), *chatter(60, 60)], title="Log")
    page.goto("/")
    page.get_by_label("Search").fill("heron")
    page.get_by_role("link", name="The heron is back.").press("Enter")

    expect(page.locator(".transcript li:focus")).to_contain_text("The heron is back.")
    for label in ("Earlier messages", "Later messages"):
        page.get_by_role("button", name=label).click()
    expect(page.locator(".transcript .end")).to_contain_text([f"#{n} " for n in range(6, 122)])


def test_a_window_explains_itself_and_follows_its_controls(page, broker, trip):
    [real] = broker.call(
        "conv_search_context_windows", conversation_id=trip, participant_id="planner"
    )["context_windows"]
    expected = broker.retrieve(real["id"])
    page.goto(f"/#conversations?id={trip}&tab=window")

    expect(page.locator(".usage")).to_contain_text(f"{expected['total_tokens_used']} of 1,000")
    drawn = page.get_by_role("button", name="Recent messages").bounding_box()["width"]
    share = expected["context_tiers"]["recent_messages"]["tokens"] / 1_000
    assert drawn / page.locator(".bar").bounding_box()["width"] == pytest.approx(share, abs=0.01)
    expect(layer(page, "System prompt").locator("li")).to_contain_text([PROMPT])
    expect(layer(page, "Recent messages").locator("li").last).to_contain_text(QUESTION)

    recalled = layer(page, "Recalled messages")
    page.get_by_label("Query for recall").fill("a twin room in Aveiro with breakfast, by the day")
    expect(recalled.locator("li", has_text="Salt Pan Rooms")).to_contain_text("chosenscore")
    recalled.get_by_text("What was left out").click()
    left_out = recalled.locator("li", has_text="did not fit").first
    expect(left_out).to_contain_text(re.compile(r"^[\d-]+ (user|assistant): \w"))

    page.get_by_label("Build type").select_option("passthrough")
    expect(page.locator(".layer > summary strong")).to_have_text(
        ["System prompt", "Recent messages"]
    )
    for key, budget in (("ArrowLeft", "500"), ("ArrowRight", "1,000"), ("ArrowLeft", "500")):
        page.get_by_role("slider").press(key)
        expect(page.locator(".usage")).to_contain_text(f"of {budget} tokens")
    made = broker.call("conv_search_context_windows", participant_id="inspector")["context_windows"]
    assert sorted(each["max_token_budget"] for each in made) == [500, 1_000]


def test_a_fact_leads_to_its_source_and_can_be_deleted(page, broker):
    page.goto("/#facts?user=maya")
    old_home = page.locator(".timeline li", has_text="Leeds")
    expect(old_home).to_contain_text("superseded")
    old_home.get_by_role("link").click()
    expect(page.locator(".transcript li:focus")).to_contain_text("I live in Leeds.")

    page.go_back()
    page.get_by_role("link", name="Graph").press("Enter")
    page.get_by_role("button", name="The user lives in Porto.").press("Enter")
    for answer in ("Keep it", "Delete"):
        assert broker.memories(user_id="maya", contains="Porto")
        page.get_by_role("button", name="Delete: The user lives in Porto.").click()
        page.get_by_role("dialog").get_by_role("button", name=answer).click()
    expect(page.locator(".edge", has_text="lives in")).to_have_text(["lives in"])
    homes = broker.memories(user_id="maya", contains="lives")
    assert [fact["object"] for fact in homes] == ["Leeds"]


def test_lessons_show_and_a_retried_job_is_in_the_audit_trail(page, broker, trip):
    page.goto("/#lessons")
    for tab, summary, text in (
        ("Decisions", "Book a train", "3 worked, 0 failed"),
        ("Rules", "Book a train", "Reserve the bicycle spaces"),
        ("Anti-patterns", "Plan a day", "Trust the map"),
        ("Skills", "packing-list", "Weigh both panniers."),
    ):
        page.get_by_role("link", name=tab).click()
        expect(page.locator(".tabs [aria-current]")).to_have_text(tab)
        page.locator("summary", has_text=summary).click()
        expect(page.locator("dl")).to_contain_text(text)

    broker.settle()
    broker.sql(
        "INSERT INTO jobs (tenant, kind, subject, correlation_id, dead, error, run_at)"
        " VALUES ('default', 'assembly', %s, '', true, 'The provider is down.', NULL)",
        trip,
    )
    page.get_by_role("link", name="Jobs").click()
    expect(page.get_by_text("The provider is down.")).to_be_visible()
    page.get_by_role("button", name="Retry assembly").click()
    expect(page.get_by_text("All caught up")).to_be_visible()
    expect(page.get_by_text("queued again")).to_have_count(0)
    assert broker.settle()["failed"] == 0

    page.get_by_role("link", name="Audit").click()
    page.get_by_role("searchbox", name="Tool").fill("jobs_retry")
    expect(page.locator("tbody tr")).to_have_text([re.compile("jobs_retry.*operatorok")])


def test_it_asks_for_a_key_and_a_reader_gets_the_windows_that_exist(page, broker, trip):
    # As if through a proxy, where a key is needed.
    page.set_extra_http_headers({"X-Forwarded-For": "127.0.0.1"})
    page.goto(f"/#conversations?id={trip}&tab=window")
    sign_in(page, "mistyped")
    expect(page.get_by_role("alert")).to_contain_text("does not accept that key")
    sign_in(page, key := broker.call("key_create", tenant="default", role="reader")["key"])

    expect(page.get_by_label("Build type")).to_be_disabled()
    expect(page.get_by_text("This key cannot make windows")).to_be_visible()
    expect(page.get_by_label("Build type")).to_have_value("knowledge-enriched")
    expect(page.locator(".usage")).to_contain_text("of 1,000 tokens")
    page.goto("/#audit")
    expect(page.get_by_role("alert")).to_contain_text("may not call audit_search")
    assert page.evaluate("[Object.values(sessionStorage), localStorage.length]") == [[key], 0]

    page.get_by_role("button", name="Forget key").click()
    sign_in(page, broker.call("key_create", tenant="newcomer", role="admin")["key"])
    page.get_by_role("link", name="Facts").click()
    expect(page.locator(".facts .empty")).to_contain_text("context-broker import")


def test_stored_markup_stays_text_and_fits_a_phone(page, broker):
    text = MARKUP + "w" * 200
    exchange = [
        {"role": "assistant", "tool_calls": [call("c1", arguments=text)]},
        {"role": "tool", "tool_call_id": "c1", "content": text},
    ]
    chat = broker.conversation([*said(text), *exchange], title=text, user_id="eve")
    broker.window(chat, "passthrough")
    edge = {"subject": "eve", "predicate": "wrote", "object": "<b>bold</b>"}
    broker.call("knowledge_add", user_id="eve", content=text, **edge)
    broker.call("guidance_put", kind="agent", name="writer", description=text)
    broker.call("space_put", name=MARKUP, members=["eve", MARKUP])
    paper = broker.call("doc_put", space=MARKUP, name=f"{MARKUP}.txt", content=f"See {text}")["id"]
    page.set_viewport_size({"width": 360, "height": 700})

    for view in (
        "conversations?q=bold",
        "facts?user=eve",
        f"conversations?id={chat}",
        "facts?user=eve&as=graph",
        "documents",
        "lessons?kind=agent",
        f"documents?id={paper}",
        f"conversations?id={chat}&tab=window",
    ):
        page.goto(f"/#{view}")
        if "window" in view:
            expect(layer(page, "Recent messages").locator(".items > li")).to_have_count(2)
        shown = page.locator(f".view.{view.partition('?')[0]}").get_by_text("<b>bold</b>")
        expect(shown.locator("visible=true").first).to_be_visible()
        assert page.locator("main img, main b:text('bold')").count() == 0, view
        assert page.evaluate("document.documentElement.scrollWidth") <= 360, view
    with pytest.raises(Exception, match="TrustedHTML"):
        page.evaluate("document.body.innerHTML = '<b>bold</b>'")


@pytest.mark.parametrize("path", ["/live", "/live/"])
def test_it_works_under_a_stage_prefix(page, broker, path):
    strays = []

    def gateway(route):
        staged = re.fullmatch(rf"{broker.url}/live(?:/|$|(?=\?))(.*)", route.request.url)
        if staged:
            route.fulfill(response=route.fetch(url=f"{broker.url}/{staged[1]}"))
        else:
            strays.append(route.request.url)
            route.abort()

    page.route("**/*", gateway)
    page.goto(path)
    page.get_by_role("link", name=TRIP).click()
    expect(page.locator(".transcript li").last).to_contain_text(QUESTION)
    expect(page.locator(".conversations")).to_have_css("display", "grid")
    assert not strays


def test_only_the_inspectors_own_files_are_served(broker):
    reply = broker.http.get("/inspector/main.js")
    assert "default-src 'none'" in reply.headers["content-security-policy"]
    unchanged = {"If-None-Match": reply.headers["etag"]}
    assert broker.http.get("/inspector/main.js", headers=unchanged).status_code == 304
    for path in ("/inspector/missing.js", "/?file=../__init__.py", "/?file="):
        assert broker.http.get(path).json()["error"]["type"] == "not_found"


def test_the_overview_lists_only_the_users_that_a_key_may_see(broker):
    admin = broker.with_key(tenant="shop")
    for user in ("ann", "ann", "bo"):
        admin.conversation(user_id=user)
    admin.call("knowledge_add", user_id="cy", content="Cy is known only by this fact.")

    overview = admin.call("overview_get")
    users = [(user["user_id"], user["conversations"]) for user in overview["users"]]
    assert users == [("bo", 1), ("ann", 2), ("cy", 0)]
    assert "passthrough" in overview["build_types"]
    assert admin.call("overview_get", limit=2)["has_more"]
    confined = broker.with_key(tenant="shop", user_id="bo").call("overview_get")
    assert confined["users"] == [{"user_id": "bo", "conversations": 1, "documents": 0}]
