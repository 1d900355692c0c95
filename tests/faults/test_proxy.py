"""The proxy in a process of its own: crowded, stopped, and with its database frozen."""

import json
import resource
import threading
from concurrent.futures import ThreadPoolExecutor

import httpx2
import pytest

from tests.chat.test_large import photo
from tests.support.broker import said
from tests.support.provider import Stream, chunk, completion
from tests.support.proxy import body_of, post

ROUTE = "/memory/v1/chat/completions"


@pytest.fixture
def proxy(machine, provider, scratch):
    upstream = {"base_url": provider.url, "context_tokens": 200_000}
    settings = json.loads((scratch / "config.yml").read_text())
    (scratch / "config.yml").write_text(
        json.dumps(settings | {"chat": {"upstreams": {"openai": upstream}}})
    )
    machine.start()
    return machine


def test_twelve_large_requests_at_once_fit_in_a_gibibyte(proxy, provider):
    provider.routes["/chat/completions"] = lambda body: (
        provider.requests.clear() or completion("Seen.")
    )
    resource.prlimit(proxy.server.process.pid, resource.RLIMIT_DATA, (2**30, 2**30))
    body = json.dumps(body_of("chat", said([photo("chat", 0, 20_000_000)]))).encode()

    def ask(user):
        url, headers = proxy.server.client.url + ROUTE, {"X-User-Id": str(user)}
        return httpx2.post(
            url, content=body, headers=headers, timeout=120, trust_env=False
        ).status_code

    with ThreadPoolExecutor(12) as pool:
        statuses = list(pool.map(ask, range(12)))
    assert set(statuses) <= {200, 503} and statuses.count(200) >= 2
    assert len(proxy.call("conv_search", limit=20)["conversations"]) == statuses.count(200)


def test_stopping_the_broker_ends_a_stream_and_stores_its_part(proxy, provider):
    has_ended = threading.Event()
    events = [chunk(content="Once upon"), lambda _: has_ended.wait(60)]
    provider.routes["/chat/completions"] = lambda body: Stream(events)
    body = body_of("chat", said("Tell a story."), stream=True)
    with proxy.server.client.http.stream("POST", ROUTE, json=body, timeout=60) as reply:
        lines = filter(None, reply.iter_lines())
        assert "Once upon" in next(lines)
        proxy.server.process.terminate()
        [last] = lines
    has_ended.set()
    assert "is stopping" in json.loads(last.removeprefix("data:"))["error"]["message"]
    proxy.server.process.communicate(timeout=60)
    proxy.start()
    [conversation] = proxy.call("conv_search")["conversations"]
    reply = proxy.call("conv_get_history", conversation_id=conversation["id"])["messages"][-1]
    assert (reply["content"], reply["interrupted"]) == ("Once upon", True)


def test_a_chat_goes_on_while_the_database_is_frozen(proxy):
    frozen = [proxy.postmaster, *proxy.postmaster.children()]
    for process in frozen:
        process.suspend()
    try:
        replies = [post(proxy.server.client, "chat", said("Hello.")) for _ in range(2)]
    finally:
        for process in frozen:
            process.resume()
    assert all("Memory is unavailable" in each.headers["x-context-warning"] for each in replies)
