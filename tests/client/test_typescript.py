import json
import shutil

import pytest

import context_broker
from context_broker_client import Client
from tests.support.provider import speak
from tests.support.typescript import EXAMPLES, PACKAGE, add_ai_sdk, install, run, run_example


@pytest.fixture(scope="module")
def project(tmp_path_factory):
    project = install(tmp_path_factory.mktemp("typescript"))
    add_ai_sdk(project)
    shutil.copytree(PACKAGE / "test", project / "test")
    return project


def test_it_has_the_brokers_version_and_its_lock_names_no_registry():
    lock = json.loads((PACKAGE / "package-lock.json").read_text())
    package = json.loads((PACKAGE / "package.json").read_text())
    assert package["version"] == context_broker.__version__
    assert [name for name, each in lock["packages"].items() if "resolved" in each] == []


def test_the_guides_examples_are_short_well_typed_and_work(project, broker, provider):
    for place, example in enumerate(EXAMPLES):
        assert len(example.splitlines()) <= 10
        (project / f"{place}.ts").write_text(example)
    checks = ["--noEmit", "--strict", "--skipLibCheck", "--module", "nodenext"]
    run(project, PACKAGE / "node_modules/.bin/tsc", *checks, "0.ts", "1.ts", "test/types.ts")

    plain, middleware = EXAMPLES
    printed = run_example(project, plain, broker.url)
    assert "I moved to Lisbon in May." in printed and "Dara drinks green tea." in printed
    provider.routes["/chat/completions"] = lambda body: speak(body, "Noted.")
    openai = {"OPENAI_BASE_URL": provider.url, "OPENAI_API_KEY": "scripted"}
    for _ in range(2):
        assert run_example(project, middleware, broker.url, **openai) == "Noted.\n"
    sent = provider.bodies("/chat/completions")[-1]["messages"]
    assert [each["role"] for each in sent if each["role"] != "system"][:2] == ["user", "assistant"]


def test_a_name_gives_the_same_conversation_as_in_python(project, broker):
    name, user = 'ZD-1001 "é" 🚲\\', "Ana Ñ 李"
    code = f"""import {{ Client }} from "context-broker-client";
        const client = new Client({{ url: "http://localhost:8080", user: {json.dumps(user)} }});
        await client.conversation({json.dumps(name)}).add("From TypeScript.");"""
    run_example(project, code, broker.url)
    with Client(broker.url, user=user) as client:
        assert client.conversation(name).add("From Python.")[0].sequence_number == 2
    broker.call("user_merge", user_id=user, into="ana")
    run_example(project, code.replace(json.dumps(user), '"ana"'), broker.url)
    assert broker.sql("SELECT user_id, name FROM conversations") == [("ana", name)]


def test_a_name_is_kept_from_the_start(project, broker):
    run_example(project, EXAMPLES[0], broker.url)
    assert broker.sql("SELECT name FROM conversations") == [("support",)]


@pytest.mark.parametrize("suite", ["client", "middleware"])
def test_the_packed_package_passes_its_own_tests(project, broker, suite):
    run(project, "node", f"test/{suite}.test.js", BROKER_URL=broker.url)
