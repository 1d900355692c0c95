"""Why a turn was answered as it was: its memory, the documents behind that, and its cost."""

import re

import pytest
from playwright.sync_api import expect

from tests.support.broker import said
from tests.support.browser import layer
from tests.support.proxy import App, Memory
from tests.support.sample import HANDBOOK, PRICES

KAYAK = "My kayak <b>is stored</b> in boathouse seven at the marina."
QUESTIONS = ["Hello.", "Where is my kayak stored?", "How many days of parental leave do I get?"]


@pytest.fixture
def memory(broker, provider):
    memory = Memory(broker, provider)
    memory.configure(usage={"prices": PRICES})
    return memory


@pytest.fixture(params=[1280, 360], ids=["desktop", "phone"])
def sized(page, request):
    page.set_viewport_size({"width": request.param, "height": 800})
    yield page
    assert page.evaluate("document.documentElement.scrollWidth <= innerWidth")


@pytest.fixture
def tenant(sized, broker, request):
    """An admin of a tenant of its own, whose key the page holds."""
    key = broker.call("key_create", tenant=re.sub(r"\W", "", request.node.name)[-40:], role="admin")
    sized.add_init_script(f"sessionStorage.setItem('context-broker-key /', '{key['key']}')")
    return broker.with_headers(authorization=f"Bearer {key['key']}")


def test_any_turn_shows_its_memory_and_cost_and_a_click_forgets_a_line(page, tenant, memory):
    tenant.call("knowledge_add", user_id="ana", content="Ana is allergic to sesame.", pinned=True)
    told = f"{KAYAK} The spare door code for the workshop is 4471."
    boats = tenant.conversation(said(told), user_id="ana", title="Boats")
    memory.broker.settle()
    app = App(tenant, "chat")
    app.history = said("Be brief.", role="system")
    for question in QUESTIONS:
        app.say(question)
    page.goto(f"/#conversations?id={app.thread}")
    page.get_by_role("link", name="Why this reply?").nth(1).click()

    expect(page.get_by_label("Turn")).to_have_value("2")
    sent = [each["content"] for each in memory.model.accepted[1]["messages"]]
    expect(page.locator(".items > li .text")).to_have_text(sent)
    reply = [each for each in tenant.history(app.thread) if each["role"] == "assistant"][1]
    rows = tenant.call("usage_get", message_id=reply["id"], group_by=["purpose"])["rows"]
    [spent] = [each for each in rows if each["purpose"] == "chat"]
    cost, *tokens = page.locator(".figures strong").all_inner_texts()
    assert float(cost[1:]) == pytest.approx(spent["cost"], rel=0.05)
    assert tokens == [str(spent[f"{name}_tokens"]) for name in ("input", "memory", "output")]
    new, older = (page.locator(".memory").nth(n) for n in range(2))
    expect(new).to_contain_text(re.compile(f"{KAYAK}.*message.*Boats"))
    expect(older).to_contain_text("sesame.factadded directly")

    for lines in (new, older):
        lines.get_by_role("button", name="Forget").click()
        expect(lines).to_contain_text("forgotten")
    assert memory.added("Where is my kayak stored?", by=tenant) == ""
    assert "4471" in memory.added("What is the door code for the workshop?", by=tenant)
    assert [each["content"] for each in tenant.history(boats)] == [told]
    page.get_by_role("link", name="← Earlier").click()
    expect(page.locator(".pane .transcript > li").first).to_contain_text("Hello.")
    expect(page.locator(".pane")).not_to_contain_text("sesame")


def test_the_profile_shows_the_news_that_changes_it(page, broker, memory):
    for text in ("I work at Fabrikam.", "I got laid off last week."):
        broker.conversation(said(text), user_id="uma")
        broker.settle()
    page.goto("/#facts?user=uma&as=profile")
    expect(page.locator(".part")).to_contain_text(["Fabrikam", re.compile("Later.*laid off")])


def test_a_passage_leads_to_its_document_and_that_to_its_space(page, tenant, memory):
    tenant.call("space_put", name="staff", members=["ana"], writers=["bo"])
    tenant.call("doc_put", space="staff", name="handbook.md", content=HANDBOOK)
    tenant.call("doc_put", user_id="cy", name="diary.md", content="Rain all day.")
    memory.broker.settle()
    app = App(tenant, "chat")
    app.say(QUESTIONS[2])
    page.goto(f"/#conversations?id={app.thread}&tab=request")
    page.get_by_role("link", name="handbook.md").first.click()
    expect(page.locator(".passages .used")).to_contain_text(["Parental leave"])

    chat = tenant.conversation(said(QUESTIONS[2]), user_id="ana")
    page.goto(f"/#conversations?id={chat}&tab=window")
    layer(page, "Documents").get_by_role("link", name="in its document").first.click()
    expect(page.locator(".passages .used")).to_contain_text(["Parental leave"])
    expect(page.locator(".passages li:not(.used)", has_text="Laptops")).to_be_visible()

    page.get_by_role("link", name="its space").click()
    expect(page.locator(".spaces")).to_have_text("Read by ana, boWritten by bo")
    page.get_by_label("Search").fill("replace a laptop")
    expect(page.locator(".rows > li").first).to_contain_text("every three years")
    page.get_by_role("link", name="Documents", exact=True).click()
    page.get_by_role("link", name="cy (1)").click()
    page.get_by_role("link", name="diary.md").click()
    page.get_by_role("button", name="Delete").click()
    page.get_by_role("dialog").get_by_role("button", name="Delete").click()
    expect(page.get_by_text("That document is not here")).to_be_visible()


def test_usage_is_plotted_and_listed_and_a_conversation_has_its_name(page, tenant, memory):
    for user, turns in (("<i>bo</i>", 1), ("ana", 3)):
        app = App(tenant, "chat", {"X-User-Id": user, "X-Conversation-Id": f"order {turns}"})
        for number in range(turns):
            app.say(f"Question {number}.")
    memory.broker.settle()
    page.goto("/#usage")
    [total] = tenant.call("usage_get")["rows"]
    expect(page.locator("tbody")).to_contain_text(f"{total['output_tokens']:,}")
    expect(page.locator(".plot rect title")).to_contain_text(["chat · $"])

    page.get_by_role("link", name="Purpose").click()
    expect(page.locator("tbody tr").first.locator("td")).to_contain_text(["chat", "$", "4"])
    page.get_by_role("link", name="User", exact=True).click()
    expect(page.locator(".ranking bdi")).to_contain_text(["ana", "<i>bo</i>"])
    page.get_by_role("link", name="ana", exact=True).click()
    expect(page.locator("tbody a")).to_have_text(["order 3 · Question 0. · ana"])
