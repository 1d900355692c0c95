"""Makes the pictures in docs/guides: `.venv/bin/python -m tests.support.screenshot`."""

from pathlib import Path

from benchmarks.serving import scratch_broker
from tests.support.broker import said
from tests.support.browser import running_browser
from tests.support.provider import running_provider
from tests.support.proxy import App
from tests.support.sample import HANDBOOK, PRICES, agent_run, plant_sample
from tests.support.strict import Strict

PICTURE = Path(__file__).parents[2] / "docs/guides/inspector.png"

if __name__ == "__main__":
    with scratch_broker() as client, running_browser() as browser, running_provider() as provider:
        trip = plant_sample(client)
        page = browser.new_page(viewport={"width": 1200, "height": 680})
        page.goto(f"{client.url}/#conversations?id={trip}&tab=window")
        page.locator("summary", has_text="Profile").click()
        page.locator(".items li").first.wait_for()
        page.mouse.move(0, 0)
        page.screenshot(path=PICTURE)

        model = Strict(provider, "deepseek", reasons=False)
        model.script = lambda body: "Congratulations! You get 120 days, paid."
        client.configure(chat={"upstreams": {"openai": model.upstream()}}, usage={"prices": PRICES})
        client.call("space_put", name="staff", members=["*"])
        client.call("doc_put", space="staff", name="handbook.md", content=HANDBOOK)
        client.conversation(said("Our baby is due in March."), user_id="tom", title="Some news")
        client.settle(120)
        app = App(client, "chat", {"X-User-Id": "tom"})
        app.say("How much parental leave do I get when the baby comes?")
        page.set_viewport_size({"width": 1200, "height": 900})
        page.goto(f"{client.url}/#conversations?id={app.thread}&tab=request")
        page.locator(".memory").first.wait_for()
        page.locator(".pane").screenshot(path=PICTURE.with_stem("inspector-turn"))

        run = client.conversation(list(agent_run(60)), title="Reading the build's logs")
        client.window(run, "agent", 4_000)
        page.set_viewport_size({"width": 1200, "height": 830})
        page.goto(f"{client.url}/#conversations?id={run}&tab=run")
        page.locator(".plot").first.wait_for(timeout=120_000)
        page.locator(".pane").screenshot(path=PICTURE.with_stem("inspector-run"))
