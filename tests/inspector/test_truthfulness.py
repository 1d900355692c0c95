"""The page shows what the broker holds now, as what it is, and offers what the key may do."""

import json
import re
from datetime import UTC, datetime
from uuid import uuid4

import pytest
from playwright.sync_api import expect

from tests.support.broker import call, chatter, said
from tests.support.browser import layer
from tests.support.proxy import post, proxy_to
from tests.support.sample import agent_run

DESKTOP, PHONE = {"width": 1280, "height": 800}, {"width": 360, "height": 700}


def hold_key(page, broker, **fields):
    """Gives a client with the same key."""
    key = broker.call("key_create", **fields)["key"]
    page.add_init_script(f"sessionStorage.setItem('context-broker-key /', {json.dumps(key)})")
    return broker.with_headers(authorization=f"Bearer {key}")


@pytest.fixture
def admin(page, broker):
    """Of a tenant of its own, whose key the page holds."""
    return hold_key(page, broker, tenant=uuid4().hex[:8], role="admin")


def fits(page):
    return page.evaluate("document.documentElement.scrollWidth <= innerWidth")


def test_an_empty_broker_shows_each_way_in_until_something_is_stored(page, admin):
    page.set_viewport_size(PHONE)
    page.goto("/")
    ways = [f"{admin.url}/memory/v1", f'Client("{admin.url}"', "connect claude-code", "/mcp"]
    expect(page.locator(".welcome pre")).to_contain_text([*ways, "context-broker import"])
    expect(page.get_by_text("source .venv/bin/activate")).to_be_visible()
    assert fits(page)

    chat = admin.conversation(said("First."), title="Arrived")
    page.get_by_role("link", name="Arrived").click()
    expect(page.locator(".transcript > li")).to_have_count(1)
    admin.store(chat, said("Second."))
    expect(page.locator(".transcript > li")).to_contain_text(["First.", "Second."])
    expect(page.locator(".pane")).to_contain_text("2 messages")


def test_lessons_with_one_name_each_open_as_themselves(page, admin):
    for user in ("ann", "bo"):
        admin.call("guidance_put", kind="rule", name="tone", description=user * 2, user_id=user)
    for intent, end in (("Ship to Oslo", "by sea"), ("Renew the lease", "in person")):
        action = f"Ask the head office about it first, {end}"
        trace = admin.call("trace_record", intent=intent, action=action, justification="It works")
        for _ in range(3):
            admin.call("trace_validate", trace_id=trace["id"], success=True)
    admin.call("trace_consolidate")
    page.goto("/#lessons?kind=rule")

    for own, owner in (("annann", "user ann"), ("bobo", "user bo"), ("by sea", "Every user"),
                       ("in person", "Every user")):  # fmt: skip
        rule = page.locator("details", has=page.locator("summary", has_text=own))
        rule.locator("summary").click()
        expect(rule.locator("dd")).to_contain_text([own, owner])


def test_an_admin_approves_a_lesson_that_waits(page, admin):
    decision = {"intent": "Ship to Oslo", "action": "Go by sea", "justification": "It is cheap"}
    trace = admin.call("trace_record", user_id="ann", **decision)
    for _ in range(3):
        admin.call("trace_validate", trace_id=trace["id"], success=True)
    admin.call("trace_consolidate")
    page.goto("/#lessons?kind=waiting")
    page.locator("summary", has_text="Go by sea").click()
    page.get_by_role("button", name="Approve").click()
    expect(page.get_by_text("Nothing is waiting")).to_be_visible()
    assert admin.call("route_task", user_message="Ship to Oslo", user_id="bo")["applicable_rules"]


def test_each_layer_shows_its_own_items(page, admin):
    log = "The heron log:\n2024-01-01 pump: started\n2024-01-02 pump: stopped"
    stray = {"role": "tool", "tool_call_id": "lost", "content": "A stray result."}
    chat = admin.conversation([*said(log), *chatter(150), *said("The heron log?"), stray])
    admin.window(chat, "knowledge-enriched", 2_000)
    admin.settle()
    page.goto(f"/#conversations?id={chat}&tab=window")

    recalled = layer(page, "Recalled messages")
    expect(recalled.locator(".items > li", has_text="heron")).to_contain_text("pump: stopped")
    expect(recalled).not_to_contain_text("A stray result.")
    expect(layer(page, "Recent messages").locator(".items > li").last).to_contain_text("A stray")


def test_any_conversation_opens_by_its_address_and_an_erased_one_says_so(page, admin):
    old = admin.conversation(said("One.", "Two."), title="The oldest", user_id="ann")
    erased = admin.history(old)[0]["id"]
    for _ in range(101):
        admin.conversation()
    page.goto(f"/#conversations?id={old}")
    expect(page.locator("h1")).to_have_text("The oldest")
    expect(page.locator(".pane")).to_contain_text("ann · 2 messages")

    admin.call("conv_delete", conversation_id=old, message_ids=[erased])
    for link in (f"message={erased}", "at=1", "at=900"):
        page.goto(f"/#conversations?id={old}&{link}")
        expect(page.locator(".pane .notice")).to_contain_text("no longer in this conversation")
    page.goto(f"/#conversations?id={uuid4()}")
    expect(page.locator(".pane .notice")).to_contain_text("That conversation is not here")
    page.goto("/#conversations?id=cut-short")
    page.reload()
    expect(page.locator(".pane .notice")).to_contain_text("That conversation is not here")


def test_a_conversation_that_is_erased_while_open_leaves_the_page(page, admin):
    admin.conversation(title="Kept")
    page.clock.install()
    page.goto("/")
    expect(page.get_by_role("link", name="Kept")).to_be_visible()
    # It comes and goes between two polls.
    page.clock.pause_at(page.evaluate("Date.now() / 1000 + 1"))
    chat = admin.conversation(said("A secret."))
    page.goto(f"/#conversations?id={chat}")
    expect(page.locator(".transcript")).to_contain_text("A secret.")
    admin.call("conv_delete", conversation_id=chat)
    page.clock.resume()

    expect(page.locator(".pane")).to_contain_text("That conversation is not here")
    expect(page.locator("main")).not_to_contain_text("A secret.")
    expect(page.get_by_role("button", name="Try again")).to_have_count(0)


def test_a_page_of_messages_never_parts_a_call_from_its_results(page, admin):
    def exchange(name):
        ids = [f"{name}{n}" for n in range(9)]
        yield {"role": "assistant", "tool_calls": [call(each) for each in ids]}
        yield from ({"role": "tool", "tool_call_id": each, "content": each} for each in ids)

    chat = admin.conversation([*chatter(2), *exchange("a"), *chatter(35), *exchange("b")])
    admin.store(chat, chatter(3))
    page.goto(f"/#conversations?id={chat}&at=12")

    expect(page.locator(".call .target")).to_contain_text("a8")
    expect(page.locator(".call .result")).to_have_count(18)
    page.get_by_role("button", name="Later messages").click()
    expect(page.locator(".transcript > li").last).to_contain_text("#60")
    page.goto(f"/#conversations?id={chat}")
    expect(page.locator(".target")).to_have_count(0)
    expect(page.locator(".call .result")).to_have_count(18)


def test_a_messages_mark_changes_once_its_summary_is_written(page, broker, admin):
    with broker.workers_paused():
        chat = admin.conversation(chatter(100))
        admin.window(chat, "standard-tiered", 1_000)
        page.goto(f"/#conversations?id={chat}&at=2")
        expect(page.locator(".target .badge")).to_have_text("not in the window")
    expect(page.locator(".target .badge")).to_have_text("summarised")


def test_each_result_sits_with_its_call_as_indented_json(page, admin):
    calls = [call("a", "weather", '{"city":"Oslo"}'), call("b", "order", "{}")]
    results = [
        {"role": "tool", "tool_call_id": "b", "content": '{"id":12345678901234567890123}'},
        {"role": "tool", "tool_call_id": "a", "content": '{"sky":["grey, wet"]}'},
    ]
    chat = admin.conversation([{"role": "assistant", "tool_calls": calls}, *results])
    page.goto(f"/#conversations?id={chat}")

    expect(page.locator(".call")).to_contain_text(["weather", "order"])
    assert page.locator(".call .json").all_inner_texts() == [
        '{\n  "city": "Oslo"\n}',
        '{\n  "sky": [\n    "grey, wet"\n  ]\n}',
        "{}",
        '{\n  "id": 12345678901234567890123\n}',
    ]


def test_a_search_shows_its_word_however_deep_and_nonsense_finds_nothing(page, admin):
    admin.conversation(said("Plain filler goes here. " * 170 + "Two Herons flew. " + "End. " * 90))
    page.goto("/#conversations?q=heron")
    page.locator(".entries mark").click()
    expect(page.locator(".target mark")).to_have_text("Herons")
    expect(page.locator(".target mark")).to_be_in_viewport()

    page.get_by_label("Search").fill("qzxv wplk")
    expect(page.get_by_text("Nothing matched")).to_be_visible()


def test_text_keeps_its_direction_and_a_button_its_focus(page, admin):
    mixed = "Here it is:\nاستخدم `items[0].run()` هنا\n```\nif (a > b) { go(); }\n```"
    chat = admin.conversation(said(mixed, "long " * 400 + "end"))
    page.goto(f"/#conversations?id={chat}")

    box, code = page.locator(".text").first, page.locator(".text code")
    expect(page.locator(".text pre")).to_have_css("direction", "ltr")
    expect(code).to_have_css("direction", "ltr")
    # The Arabic line starts from the right, though the message starts in English.
    assert code.bounding_box()["x"] > box.bounding_box()["x"] + box.bounding_box()["width"] / 2
    page.get_by_role("button", name="Show all").press("Enter")
    expect(page.locator(":focus")).to_have_text("Show less")
    admin.store(chat, said("Later."))
    expect(page.locator(".transcript > li")).to_contain_text(["Here", "long end", "Later."])
    expect(page.locator(":focus")).to_have_text("Show less")


def test_a_large_graph_fits_zooms_and_lists_all_of_a_persons_facts(page, admin):
    for n in range(150):
        edge = {
            "subject": "Ines" if n < 12 else f"P{n % 9}",
            "predicate": "owns",
            "object": f"T{n}",
        }
        admin.call("knowledge_add", user_id="ann", content=f"Fact {n}.", **edge)
    page.goto("/#facts?user=ann&as=graph")
    ines = page.get_by_role("button", name="Ines", exact=True)
    ines.click()
    expect(page.locator(".graph .fact")).to_have_count(12)

    outside = """svg => [...svg.querySelectorAll('.node')].filter(node => {
        const [a, b] = [node.getBoundingClientRect(), svg.getBoundingClientRect()];
        return a.left < b.left || a.right > b.right || a.top < b.top || a.bottom > b.bottom;
    }).length"""
    for size in (DESKTOP, PHONE):
        page.set_viewport_size(size)
        assert page.locator(".graph svg").evaluate(outside) == 0 and fits(page)
    small = ines.bounding_box()["width"]
    page.get_by_role("button", name="Zoom in").click()
    assert ines.bounding_box()["width"] > 1.5 * small


def test_facts_keep_their_dates_and_can_be_pinned_and_corrected(page, admin):
    add = {"content": "Ann keeps bees.", "valid_from": "2020"}
    admin.call("knowledge_add", user_id="ann", **add)
    next_year = datetime.now(UTC).year + 2
    admin.call("knowledge_add", user_id="ann", content="Ann sails.", valid_from=f"{next_year}-03")
    page.goto("/#facts?user=ann")

    bees, sails = (page.locator(".fact", has_text=word) for word in ("bees", "sails"))
    expect(bees).to_contain_text("Since 2020added directly")
    expect(bees.get_by_role("link")).to_have_count(0)
    expect(sails).to_contain_text(f"futureFrom Mar {next_year}")
    expect(page.locator(".timeline")).not_to_contain_text("2019")

    page.get_by_role("button", name="Pin: Ann keeps bees.").press("Enter")
    expect(page.locator(":focus")).to_have_text("Unpin")
    page.get_by_role("link", name="Profile").click()
    page.get_by_role("button", name="Correct: Ann keeps bees.").click()
    page.get_by_label("What is true").fill("Ann keeps hens.")
    page.keyboard.press("Enter")
    expect(page.locator(".part .fact .text")).to_have_text(["Ann keeps hens. pinned"])
    assert "hens" in admin.call("knowledge_get_context", user_id="ann")["context"]


def test_a_correction_keeps_dates_to_come_a_link_and_a_place_in_the_profile(page, admin):
    def correct(old, new, link=None):
        page.get_by_role("button", name=f"Correct: {old}").click()
        page.get_by_label("What is true").fill(new)
        if link:
            page.get_by_label("Its link in the graph").fill(link)
        warnings = page.locator("dialog .notice").all_inner_texts()
        page.keyboard.press("Enter")
        expect(page.get_by_role("button", name=f"Correct: {new}")).to_be_visible()
        return warnings

    year = datetime.now(UTC).year + 2
    edge = {"subject": "Ann", "predicate": "rents", "object": "a barge"}
    dates = {"valid_from": f"{year}-03", "invalid_at": str(year + 2)}
    admin.call("knowledge_add", user_id="ann", content="Ann rents a barge.", **edge, **dates)
    admin.conversation(said("Always answer briefly."), user_id="ann")
    admin.settle()
    page.goto("/#facts?user=ann")

    assert correct("Ann rents a barge.", "Ann rents a yacht.", "a yacht") == []
    barge, yacht = (page.locator(".fact", has_text=word) for word in ("barge", "yacht"))
    expect(yacht).to_contain_text(f"futureMar {year} to {year + 2}")
    expect(barge).to_contain_text("supersededReplaced before it began")
    [fact] = admin.memories(user_id="ann", contains="yacht", include_expired=True)
    assert (fact["predicate"], fact["object"], fact["pinned"]) == ("rents", "a yacht", False)

    page.get_by_role("link", name="Profile").click()
    expect(page.get_by_text("Standing requests")).to_be_visible()
    [warning] = correct("The user asked: Always answer briefly.", "Ann wants it in French.")
    assert "is not told to follow it" in warning
    assert "French" in admin.call("knowledge_get_context", user_id="ann")["context"]


def test_a_limited_key_is_named_offered_only_what_it_may_do_and_never_denied(page, broker):
    owner = broker.with_key(tenant="mill")
    chat = owner.conversation(said("Hello."), user_id="ann")
    owner.call("knowledge_add", user_id="ann", content="Ann keeps bees.")
    hold_key(page, broker, tenant="mill", role="reader", user_id="ann", name="kiosk")

    page.goto(f"/#conversations?id={chat}&tab=window")
    expect(page.locator("#identity")).to_have_text(
        "key kiosk · tenant mill · reader · read only · only user ann"
    )
    expect(page.get_by_text("This key cannot make one")).to_be_visible()
    page.goto(f"/#conversations?id={chat}&tab=run")
    expect(page.locator(".tabs [aria-current]")).to_have_text("Run")
    expect(page.get_by_text("This key cannot make one")).to_be_visible()
    expect(page.get_by_role("link", name="Audit")).to_be_hidden()
    page.get_by_role("link", name="Facts").click()
    expect(page.locator(".fact")).to_contain_text("bees")
    expect(page.locator(".fact button")).to_have_count(0)
    expect(page.get_by_label("User")).not_to_be_editable()
    assert owner.call("audit_search", error="forbidden")["records"] == []


def test_the_audit_trail_says_which_key_was_denied(page, broker, admin):
    tenant = admin.http.get("/v1/whoami").json()["tenant"]
    good, bad = (broker.with_key(tenant, "reader", name=name) for name in ("shop", "crawler"))
    good.call("conv_search")
    assert bad.refusal("conv_create_conversation")[0] == 403
    [shop] = [each for each in admin.call("key_list")["keys"] if each["name"] == "shop"]
    admin.call("key_revoke", key_id=shop["id"])
    assert good.refusal("conv_search")[0] == post(good, "chat", said("Hi.")).status_code == 401
    lapsed = broker.with_key(tenant, "reader", name="trial")
    broker.sql("UPDATE keys SET expires_at = now() WHERE name = 'trial'")
    assert lapsed.refusal("knowledge_list")[0] == 401
    page.goto("/#audit")
    page.get_by_label("Outcome").select_option("Denied")
    denied = [
        "knowledge_listtrial cb_.*expired",
        "completionsshop cb_.*revoked",
        "conv_searchshop cb_.*revoked",
        "crawler cb_.*forbidden",
    ]
    expect(page.locator("tbody tr")).to_have_text([re.compile(each) for each in denied])
    page.set_viewport_size(PHONE)
    for text in ("trial", "key expired"):
        expect(page.get_by_text(text)).to_be_in_viewport(ratio=1)


def test_a_retry_that_fails_again_says_so(page, broker):
    chat = broker.conversation()
    broker.settle()
    broker.sql(
        "INSERT INTO jobs (tenant, kind, subject, correlation_id, dead, error, run_at)"
        " VALUES ('default', 'assembly', %s, '', true, 'Down.', now() + interval '1 day')",
        chat,
    )
    with broker.workers_paused():
        page.goto("/#jobs")
        expect(page.get_by_text("gave up")).to_be_visible()
        expect(page.get_by_text("next try")).to_have_count(0)
        page.get_by_role("button", name="Retry assembly").click()
        expect(page.get_by_text("1 job queued again.")).to_be_visible()
        broker.sql("UPDATE jobs SET dead = true, error = 'Still down.', run_at = NULL")
        expect(page.get_by_text("Still down.").first).to_be_visible()
        expect(page.locator(".jobs [role=status]")).to_have_text("The retry failed too.")
        broker.sql("DELETE FROM jobs")


def test_a_runs_messages_are_marked_and_its_steps_plotted(page, admin):
    chat = admin.conversation(list(agent_run(24)))
    window = admin.window(chat, "agent", 4_000)
    page.set_viewport_size(PHONE)
    page.goto(f"/#conversations?id={chat}")
    marks = page.locator(".placement")
    expect(marks.first).to_contain_text("in the windowThe user's requests stay")
    expect(marks.nth(2)).to_contain_text("in the work log")
    expect(marks.last).to_contain_text("in the window")
    assert fits(page)

    page.get_by_role("link", name="Run").click()
    steps = admin.retrieve(window, replay_steps=200, peek=True)["replay"]["steps"]
    expect(page.locator(".usage")).to_contain_text("25 steps")
    compactions = sum(step["compacted"] for step in steps)
    assert page.locator(".plot").first.locator(".compaction").count() == compactions > 0
    page.get_by_text("The figures").click()
    expect(page.locator("tbody tr").last).to_contain_text(f"{steps[-1]['history_tokens']:,}")
    assert fits(page)


def test_a_window_that_costs_more_than_the_history_says_why(page, admin):
    chat = admin.conversation(chatter(60))
    admin.window(chat, "passthrough", 500)
    page.goto(f"/#conversations?id={chat}&tab=run")
    expect(page.get_by_text("costs more than the whole history")).to_be_visible()


def test_each_layer_of_a_run_has_its_own_colour_and_one_name(page, admin):
    chat = admin.conversation(list(agent_run(24)), user_id="ann")
    admin.window(chat, "agent", 4_000)
    admin.settle()
    page.goto(f"/#conversations?id={chat}&tab=window")

    expect(page.locator(".layer strong")).to_contain_text(["Requests", "Work log", "Lessons"])
    expect(page.locator(".layer", has_text="Recent messages")).not_to_contain_text("summarised")
    colours = page.locator(".swatch").evaluate_all(
        "all => all.map(each => getComputedStyle(each).backgroundColor)"
    )
    assert len(set(colours)) == len(colours)

    chat = admin.conversation([*said("The heron is back."), *chatter(99), *said("The heron?")])
    admin.window(chat, "knowledge-enriched", 1_000)
    page.goto(f"/#conversations?id={chat}&at=1")
    expect(page.locator(".target .placement")).to_contain_text("The layer “Recalled messages”")


def test_a_proxied_history_that_went_whole_is_not_passed_off_as_its_window(
    page, broker, admin, provider
):
    proxy_to(broker, provider, "deepseek", told=4_000, reasons=False)
    history = [*chatter(90), *said("And now?")]
    reply = post(admin, "chat", history, {"X-User-Id": "ana"})
    assert len(provider.bodies("/chat/completions")[-1]["messages"]) == len(history)

    for tab in ("", "window", "run"):
        page.goto(f"/#conversations?id={reply.headers['x-conversation-id']}&tab={tab}")
        expect(page.locator(".tabs [aria-current]")).to_have_text(tab.title() or "Messages")
        expect(page.locator(".proxied")).to_contain_text("sends the whole history")
    page.get_by_role("link", name="See what the provider got").click()
    expect(page.locator(".items > li")).to_have_count(len(history))
    page.goto(f"/#conversations?id={admin.conversation(said('Stored directly.'))}")
    expect(page.locator(".transcript")).to_contain_text("Stored directly.")
    expect(page.locator(".proxied")).to_have_count(0)


def test_the_last_proxied_request_is_shown_with_its_memory(page, broker, admin, provider):
    proxy_to(broker, provider, "deepseek")
    admin.call("knowledge_add", user_id="ana", content="Ana is allergic to peanuts.")
    reply = post(admin, "chat", said("A recipe, please."), {"X-User-Id": "ana"})
    page.set_viewport_size(PHONE)
    page.goto(f"/#conversations?id={reply.headers['x-conversation-id']}&tab=request")

    expect(page.locator(".pane [role=status]")).to_contain_text("Its checksum agrees")
    expect(page.locator(".items > li")).to_contain_text([re.compile("peanuts.*A recipe", re.S)])
    assert fits(page)


def test_a_name_opens_its_conversation_and_a_correlation_id_its_turn(page, broker, admin, provider):
    admin.conversation(conversation_id="ZD-1001", user_id="ana")
    page.goto("/#conversations?id=ZD-1001")
    expect(page.locator(".pane h1")).to_have_text("ZD-1001")

    proxy_to(broker, provider, "deepseek")
    headers = {"X-User-Id": "ana", "X-Conversation-Id": "ZD-1001"}
    first, _ = (post(admin, "chat", said(text), headers) for text in ("One.", "Two."))
    page.goto(f"/#conversations?q={first.headers['x-correlation-id']}")
    page.locator("a[href*='turn=']").click()
    expect(page.locator(".items > li")).to_contain_text(["One."])
    expect(page.locator(".items > li")).to_have_count(1)
