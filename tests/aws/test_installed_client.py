import pytest

from context_broker_client import Client
from tests.support import typescript
from tests.support.coding_agents import CodingAgent
from tests.support.installed_client import SOURCES, install, run_first_example
from tests.support.provider import running_provider


@pytest.mark.parametrize("source", SOURCES)
def test_an_installed_client_works_through_the_gateway(deployment, tmp_path, source):
    key = deployment.client.call("key_create", tenant=f"client-{source}", role="agent")["key"]
    printed = run_first_example(install(source, tmp_path), deployment.client.url, key)
    assert "I moved to Lisbon in May." in printed


def test_the_packed_typescript_client_works_through_the_gateway(deployment, tmp_path):
    key = deployment.client.call("key_create", tenant="typescript", role="agent")["key"]
    project, url = typescript.install(tmp_path), deployment.client.url
    plain, middleware = typescript.EXAMPLES
    printed = typescript.run_example(project, plain, url, key)
    assert "I moved to Lisbon in May." in printed and "Dara drinks green tea." in printed

    typescript.add_ai_sdk(project)
    with running_provider() as provider:
        openai = {"OPENAI_BASE_URL": provider.url, "OPENAI_API_KEY": "scripted"}
        typescript.run_example(project, middleware, url, key, **openai)
    with Client(url, key, "ana") as client:
        assert client.conv_search().conversations[0].total_messages == 2


def test_a_coding_agent_is_captured_and_briefed_through_the_gateway(deployment, tmp_path):
    key = deployment.client.call("key_create", tenant="hooks", role="agent")["key"]
    agent = CodingAgent("claude-code", tmp_path)
    agent.connect("--url", deployment.client.url, "--key", key)
    agent.fire("Stop", agent.session("s1").user("Fix the till.").answer("Fixed."))
    assert "Fix the till." in agent.told("SessionStart", agent.session("s2"))
