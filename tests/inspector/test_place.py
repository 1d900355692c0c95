"""The reader keeps their place, and text reads as it was meant."""

import json
import re

import pytest
from playwright.sync_api import expect

from tests.support.broker import call, chatter, said
from tests.support.browser import layer
from tests.support.sample import agent_run


def tab(page, title):
    page.locator(".tabs").get_by_role("link", name=title).click()
    expect(page.locator(".tabs [aria-current]")).to_have_text(title)


def test_the_window_the_query_the_message_and_the_search_go_with_the_reader(page, broker):
    chat = broker.conversation([*said("The heron is back."), *chatter(99)])
    broker.window(chat, "passthrough", 500)
    window = broker.window(chat, "knowledge-enriched", 1_000)
    page.goto(f"/#conversations?id={chat}&tab=window")
    page.locator("select[name=window]").select_option(window)
    page.get_by_label("Query for recall").fill("heron")
    recalled = layer(page, "Recalled messages").locator("li", has_text="heron")
    recalled.get_by_role("link", name="source").click()
    expect(page.locator(".target .badge")).to_have_text("quoted")

    page.get_by_label("Search").fill("heron back")
    page.locator(".entries a:has(mark)").click()
    expect(page.locator(".target mark").first).to_be_visible()
    expect(page.locator(".target .badge")).to_have_text("quoted")
    page.get_by_label("Search").fill("qzxv")
    expect(page.get_by_text("Nothing matched")).to_be_visible()
    tab(page, "Window")
    for section in ("Jobs", "Conversations"):
        page.get_by_role("link", name=section, exact=True).click()
        expect(page).to_have_title(re.compile(section))
    expect(page.get_by_label("Query for recall")).to_have_value("heron")
    tab(page, "Messages")
    expect(page.locator(".target .badge")).to_have_text("quoted")
    expect(page.get_by_label("Search")).to_have_value("qzxv")

    address = page.url
    page.get_by_role("button", name="Use a key").click()
    page.get_by_label("API key").fill(broker.call("key_create", role="admin")["key"])
    with page.expect_event("load"):
        page.keyboard.press("Enter")
    expect(page.locator(".target .badge")).to_have_text("quoted")
    assert page.url == address


@pytest.mark.parametrize("down", ["**/v1/**", "**/inspector/run.js"])
def test_trying_again_gives_the_tab_that_failed(page, broker, down):
    chat = broker.conversation(list(agent_run(4)))
    page.goto(f"/#conversations?id={chat}")
    expect(page.locator(".transcript")).to_be_visible()
    page.route(down, lambda route: route.abort())
    page.get_by_role("link", name="Run", exact=True).click()
    expect(page.locator(".pane [role=alert]")).to_contain_text("did not answer")
    page.unroute(down)
    page.locator(".pane").get_by_role("button", name="Try again").click()

    expect(page.locator(".tabs [aria-current]")).to_have_text("Run")
    expect(page.get_by_label("Build type")).to_have_value("agent")
    expect(page.locator(".plot")).to_have_count(2)


def test_a_run_that_is_read_as_a_chat_is_offered_the_agents_build_type(page, broker):
    chat = broker.conversation(list(agent_run(4)))
    broker.window(chat, "knowledge-enriched", 4_000)
    page.goto(f"/#conversations?id={chat}&tab=run")
    page.get_by_role("button", name="Try agent").click()
    expect(page.locator("[name=window] :checked")).to_have_text("inspector · agent · 4,000")


@pytest.mark.parametrize("width", [1280, 360])
def test_earlier_messages_arrive_above_the_readers_place(page, broker, width):
    page.set_viewport_size({"width": width, "height": 700})
    page.goto(f"/#conversations?id={broker.conversation(chatter(120))}")
    first = page.locator(".transcript > li", has_text="#71 ")
    top = first.bounding_box()["y"]
    page.get_by_role("button", name="Earlier messages").click()
    expect(page.locator(".transcript > li")).to_have_count(100)
    assert first.bounding_box()["y"] == pytest.approx(top, abs=2)


def test_escapes_are_read_and_no_cut_splits_a_character_or_a_titles_word(page, broker):
    family = "👩‍👩‍👧"
    asked = call("a", "route", json.dumps({"to": "東京 🚄", "pattern": r"\u00e9"}))
    messages = [*said("x" * 1_497 + family * 9), {"role": "assistant", "tool_calls": [asked]}]
    results = [f"200 OK {json.dumps({'sky': 'βροχή'})}", json.dumps("Ωραία"), r"grep '\u00e9'"]
    messages += said(*results, role="tool")
    title = "Which of the overnight trains between Vienna and Amsterdam allows bicycles?"[:60]
    page.goto(f"/#conversations?id={broker.conversation(messages, title=title)}")

    expect(page.locator(".call .json")).to_have_text(r'{ "to": "東京 🚄", "pattern": "\\u00e9" }')
    shown = ['200 OK {"sky": "βροχή"}', '"Ωραία"', results[2]]
    expect(page.locator("[data-role=tool] .text")).to_have_text(shown)
    expect(page.locator(".text > div").first).to_have_text("x" * 1_497 + "…")
    expect(page.locator(".pane h1")).to_have_text(title.removesuffix(" a") + "…")


def test_a_name_is_one_node_however_it_is_spelt_and_a_bad_correction_is_explained(page, broker):
    for name, town in (("Søren Müller", "Aarhus"), ("soren  muller", "Odense")):
        edge = {"subject": name, "predicate": "visited", "object": town}
        broker.call("knowledge_add", user_id="kai", content=f"He visited {town}.", **edge)
    page.goto("/#facts?user=kai&as=graph")
    expect(page.locator(".node")).to_have_count(3)
    page.get_by_role("button", name="Aarhus", exact=True).click()
    page.reload()

    page.get_by_role("button", name="Correct: He visited Aarhus.").click()
    for label, text, warning in (
        ("Its link in the graph", "Ribe", "and the text does not"),
        ("What is true", "  ", "Write what is true"),
    ):
        page.get_by_label(label).fill(text)
        page.keyboard.press("Enter")
        expect(page.get_by_role("alert")).to_contain_text(warning)
    assert len(broker.memories(user_id="kai", include_expired=True)) == 2
