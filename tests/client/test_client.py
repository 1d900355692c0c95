import asyncio
import inspect
import time
from datetime import UTC, date, datetime
from email.utils import formatdate
from uuid import uuid4

import httpx2
import pytest
from openai.types.chat import ChatCompletionMessage

import context_broker_client as cb
from context_broker.runtime.catalog import CATALOG
from context_broker_client import calls
from tests.support.broker import chatter, said
from tests.support.household import furnish
from tests.support.provider import Reply


class Blocking:
    """An AsyncClient or its conversation, for a test that is written once for both clients."""

    def __init__(self, inner, runner):
        self._inner, self._runner = inner, runner

    def __getattr__(self, name):
        if not callable(found := getattr(self._inner, name)):
            return found

        async def collect(items):
            return [item async for item in items]

        def blocking(*arguments, **named):
            result = found(*(getattr(each, "inner", each) for each in arguments), **named)
            result = collect(result) if inspect.isasyncgen(result) else result
            if inspect.iscoroutine(result):
                return self._runner.run(result)
            return Blocking(result, self._runner)

        blocking.inner = found
        return blocking


@pytest.fixture(params=["sync", "async"])
def connect(request):
    made = []
    with asyncio.Runner() as runner:

        def connect(*arguments, **options):
            if request.param == "sync":
                made.append(cb.Client(*arguments, **options))
            else:
                made.append(Blocking(cb.AsyncClient(*arguments, **options), runner))
            return made[-1]

        yield connect
        for client in made:
            client.close()


@pytest.fixture
def quick(monkeypatch):
    monkeypatch.setattr(calls, "BACKOFF_SECONDS", (0.001, 0.001))


def test_a_named_conversation_is_its_users_own_and_is_found_again(connect, broker):
    client = connect(broker.url)
    anas = client.conversation("main", user="Ana Ñ", title="Mine")
    reply = ChatCompletionMessage(role="assistant", content="Noted.", reasoning_content="Hm.")
    assert [each.sequence_number for each in anas.add("yes", "yes", reply)] == [1, 2, 3]
    client.conversation("main", user="ben").add("Ben's own.")

    again = connect(broker.url, user="Ana Ñ").conversation("main")
    window = again.window(500).context_messages
    assert [each["content"] for each in window] == ["yes", "yes", "Noted."]
    assert broker.history(again.id)[-1]["original"]["items"][0]["reasoning_content"] == "Hm."
    with pytest.raises(cb.NotFound):
        client.conversation(anas.id, user="ben").add("Mine now.")

    assert again.delete().messages == 3
    with pytest.raises(cb.NotFound):
        anas.add("After the erasure.")
    assert again.add("Afresh.")[0].sequence_number == 1


def test_every_tool_is_a_method_whose_result_has_every_field_that_was_sent(broker):
    furnish(broker, broker.settle)
    with cb.Client(broker.url) as client:
        conversation = client.conv_search(user_id="ana", date_from=date(2000, 1, 1)).conversations[
            0
        ]
        assert conversation.created_at < datetime.now(UTC)
        window = client.conv_search_context_windows().context_windows[0]
        given = {"conversation_id": conversation.id, "context_window_id": window.id}
        given |= dict.fromkeys(["query", "user_message", "intent"], "Rome")
        compared = 0
        for name, tool in CATALOG.tools.items():
            fields = tool.input.model_fields
            assert fields.keys() <= inspect.signature(getattr(client, name)).parameters.keys()
            needed = {each for each, field in fields.items() if field.is_required()}
            if tool.read_only and needed <= given.keys() and name != "query_graph":
                needed |= {"conversation_id"} if name == "chat_last_request" else set()
                arguments = {each: given[each] for each in needed}
                arguments |= {"user_id": "ana"} if "user_id" in fields else {}
                assert getattr(client, name)(**arguments).model_extra == {}, name
                compared += 1
        assert compared > 15


def test_each_kind_of_list_is_paged_to_its_end(connect, broker):
    client = connect(broker.url)
    conversation = broker.conversation(chatter(7))
    for n in range(5):
        client.knowledge_add(user_id="ana", content=f"Ana owns boat number {n * 1111}.")

    history = client.paginate(client.conv_get_history, conversation_id=conversation, limit=3)
    assert [each.sequence_number for each in history] == [1, 2, 3, 4, 5, 6, 7]
    facts = client.paginate(client.knowledge_list, user_id="ana", limit=2)
    assert len({each.id for each in facts}) == 5
    broker.settle()
    assert list(client.paginate(client.events_list, limit=2)) == client.events_list().events
    audited = client.paginate(client.audit_search, tool="knowledge_add", limit=2)
    assert len({each.id for each in audited}) == 5
    assert sum(each["type"] == "message" for each in client.paginate(client.export_records)) == 7

    [long] = broker.store(conversation, said(text := "many words " * 10_000))
    one = {"conversation_id": conversation, "message_id": long["id"], "offset": 0}
    parts = [each.content for each in client.paginate(client.conv_get_history, **one)]
    assert len(parts) > 1 and "".join(parts) == text
    with pytest.raises(cb.InvalidInput, match="no pages"):
        list(client.paginate(client.jobs_status))


def test_each_failure_has_its_place_in_one_tree(connect, broker, provider, quick):
    client, reader = connect(broker.url), broker.call("key_create", role="reader")["key"]
    provider.routes["/tools/jobs_status"] = lambda body: Reply({"hello": "world"})
    provider.routes["/tools/key_list"] = lambda body: Reply("Not here", 404)
    provider.routes["/tools/conv_search"] = lambda body: Reply("Bad gateway", 502)
    stranger = connect(provider.url.removesuffix("/v1"))
    failures = [
        (cb.InvalidInput, "limit", lambda: client.conv_search(limit=0)),
        (cb.InvalidInput, "set", lambda: client.create_entity(label="A", properties={"a": {1}})),
        (cb.InvalidInput, "user", lambda: connect(broker.url, user="")),
        (cb.InvalidInput, "user", lambda: client.for_user("ana\r\nX-Agent: root")),
        (cb.TooLarge, "bytes", lambda: client.conversation().add("x" * 4_100_000)),
        (cb.Unauthenticated, "key", lambda: connect(broker.url, "cb_wrong").conv_search()),
        (cb.Forbidden, "reader", lambda: connect(broker.url, reader).conv_create_conversation()),
        (cb.NotFound, "not found", lambda: client.conv_delete(conversation_id=uuid4())),
        (cb.BadReply, "missing", stranger.jobs_status),
        (cb.BadReply, "unlike a broker", stranger.key_list),
        (cb.Unavailable, "502", stranger.conv_search),
    ]
    for kind, words, call in failures:
        with pytest.raises(cb.BrokerError, match=words) as raised:
            call()
        assert type(raised.value) is kind


@pytest.fixture
def lose_replies(monkeypatch, quick):
    """The first of every two requests is carried out, and its reply never arrives."""
    sent = []

    def losing(reply):
        sent.append(reply.url.path.rpartition("/")[2])
        if len(sent) % 2:
            raise httpx2.ReadError("lost")

    async def losing_async(reply):
        losing(reply)

    def lose(client):
        is_async = isinstance(client.http, httpx2.AsyncClient)
        client.http.event_hooks["response"] = [losing_async if is_async else losing]
        return sent

    return lose


def test_a_write_whose_reply_was_lost_is_repeated_only_under_a_key(connect, broker, lose_replies):
    sent = lose_replies(client := connect(broker.url))
    conversation = client.conv_create_conversation().id
    client.conv_store_messages(conversation_id=conversation, messages=chatter(2))
    client.conv_store_message(conversation_id=conversation, role="assistant", reasoning="Hm.")
    client.knowledge_add(user_id="ana", content="Ana drinks tea.")
    assert len(sent) == 8
    [stored] = broker.call("conv_search")["conversations"]
    assert [each["repeat_count"] for each in broker.history(stored["id"])] == [1, 1, 1]
    assert len(broker.memories(user_id="ana")[0]["sources"]) == 1

    with pytest.raises(cb.Unreachable):
        client.create_entity(label="Boat")
    assert len(broker.call("find_entities", label="Boat")["entities"]) == 1


def test_it_waits_for_as_long_as_it_is_asked_to_and_then_gives_up(connect, provider, quick):
    def limited(retry_after):
        body = {"error": {"type": "throttled", "message": "Slow down."}}
        return Reply(body, 429, {"Retry-After": retry_after})

    client = connect(provider.url.removesuffix("/v1"))
    replies = [limited("1"), limited(formatdate(0, usegmt=True)), Reply({"retried": 1})]
    provider.routes["/tools/jobs_status"] = lambda body: replies.pop(0)
    began = time.monotonic()
    assert client.call("jobs_status") == {"retried": 1} and time.monotonic() - began >= 1

    for retry_after, tries in (("0", 3), ("3600", 1)):
        provider.requests.clear()
        provider.routes["/tools/jobs_status"] = lambda body, wait=retry_after: limited(wait)
        with pytest.raises(cb.RateLimited) as raised:
            client.jobs_status()
        assert (raised.value.retry_after, len(provider.requests)) == (int(retry_after), tries)
