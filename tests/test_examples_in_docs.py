"""Every example in the manual that shows its output is run, and must print that."""

import io
import os
import re
import subprocess
from contextlib import ExitStack, redirect_stdout

import pytest
import yaml

from benchmarks.serving import COMMAND
from tests.support.provider import speak
from tests.support.proxy import post
from tests.support.strict import MODEL, Strict
from tests.test_docs import ROOT, blocks

EXAMPLE = re.compile(r"^```(python|sh)\n((?:(?!^```).)*)^```\n\n```output\n(.*?)^```", re.S | re.M)
PAGES = sorted(page for page in ROOT.glob("docs/**/*.md") if EXAMPLE.search(page.read_text()))
THREADS = "docs/concepts/threads.md"
RESENDS = re.findall(r"^\| (.+) \| `(.+)` \| `(Q1.+)` \|$", (ROOT / THREADS).read_text(), re.M)


def shows(shown, output):
    """`...` stands for part of a line. Alone on its line, it stands for any number of lines."""
    lines = (
        r"(?:.*\n)*?" if line.strip() == "..." else re.escape(line).replace(r"\.\.\.", ".*") + "\n"
        for line in shown.splitlines()
    )
    return re.fullmatch("".join(lines), output.removesuffix("\n") + "\n")


@pytest.fixture
def run(broker, monkeypatch):
    """Gives what an example prints. Its names last, and its background work ends."""
    monkeypatch.setenv("no_proxy", "*")
    monkeypatch.setenv("CONTEXT_BROKER_URL", broker.url)
    monkeypatch.setenv("PATH", str(COMMAND.parent), prepend=os.pathsep)
    names = {}

    def printed(language, code):
        code = code.replace("http://localhost:8080", broker.url)
        with redirect_stdout(io.StringIO()) as output:
            if language == "sh":
                print(subprocess.check_output(["bash", "-ec", code], text=True), end="")
            else:
                exec(code, names)
        broker.settle()
        return output.getvalue()

    yield printed
    with ExitStack() as clients:
        for each in names.values():
            if hasattr(type(each), "close"):
                clients.callback(each.close)


@pytest.mark.parametrize("page", PAGES, ids=lambda page: f"{page.parent.name}/{page.stem}")
def test_a_pages_examples_print_what_it_shows(broker, provider, run, page):
    sign_in = yaml.safe_load(blocks(page, "yaml")[0]) if page.stem == "sign-in" else {}
    broker.configure(chat={"upstreams": {"openai": {"base_url": provider.url}}}, **sign_in)
    everything = ""
    for language, code, shown in EXAMPLE.findall(page.read_text()):
        everything += (output := run(language, code))
        assert shows(shown, output), output
    if page.stem == "quickstart":
        for excerpt in blocks("README.md", "output"):
            assert shows(f"...\n{excerpt}...", everything), excerpt


def test_every_concept_comes_with_an_example_that_is_run():
    assert set(ROOT.glob("docs/concepts/*.md")) <= set(PAGES)


@pytest.mark.parametrize(
    ("sent", "held"), [row[1:] for row in RESENDS], ids=[r[0] for r in RESENDS]
)
def test_a_resent_history_is_stored_as_the_table_says(broker, provider, sent, held):
    def text(name):
        return f"{name}, which is as long as something that would be said in a real chat."

    def send(names, answer):
        provider.routes["/chat/completions"] = lambda body: speak(body, text(answer))
        history = [
            {"role": "assistant" if name[0] == "A" else "user", "content": text(name)}
            for name in names
        ]
        return post(broker, "chat", history, {"X-User-Id": "hal"}).headers["x-conversation-id"]

    broker.configure(chat={"upstreams": {"openai": {"base_url": provider.url}}})
    turns = ["Q1", "A1", "Q2", "A2", "Q3", "A3"]
    [first] = {send(turns[:end], turns[end]) for end in (1, 3, 5)}

    assert send(sent.split(), "New") == first
    stored = [message["content"] for message in broker.history(first)]
    assert stored == [text(name) for name in (*held.split(), "New")]


def test_the_proxys_page_shows_what_anthropic_gets(broker, provider, run):
    page = "docs/guides/chat.md"
    openai = Strict(provider, "openai")
    responses = provider.routes["/responses"]
    anthropic = Strict(provider, "anthropic")
    provider.routes["/responses"] = responses
    upstreams = {"openai": openai.upstream(), "anthropic": anthropic.upstream()}
    broker.configure(chat={"upstreams": upstreams})
    program = re.sub(r'model="[^"]+"', f'model="{MODEL}"', blocks(page, "python")[0])
    for part in re.split(r"(?=^question =)", program, flags=re.M):
        run("python", part)

    [message] = anthropic.accepted[-1]["messages"]
    content = message["content"]
    text = content if isinstance(content, str) else "\n".join(part["text"] for part in content)
    assert shows(blocks(page, "text")[0], text), text


def test_the_proxy_adds_what_the_readme_says(memory):
    story = (ROOT / "README.md").read_text().partition("**For a chat.**")[2].partition("**")[0]
    private, _ = earlier = re.findall(r'"(.+?)"', story)
    for each in earlier:
        memory.earlier(each)
    (question, quote), (sum_, _) = re.findall(r"^\| (.+\?) \| (?:`(.+)`|Nothing)", story, re.M)
    assert quote in (added := memory.added(question)) and private not in added
    assert memory.added(sum_) == ""
