import json
import random
import threading
from collections import Counter, defaultdict
from functools import partial
from itertools import count, product

import anthropic
import openai
import pytest
from typer.testing import CliRunner

from context_broker.chat import recall
from context_broker.cli.main import app
from context_broker.models.usage import Usage
from tests.support import replies
from tests.support.bedrock import COHERE, LLM, RERANKER, TITAN, running_bedrock
from tests.support.broker import chatter, eventually, said
from tests.support.provider import Reply, Stream, chunk, failure, speak
from tests.support.proxy import PATHS, body_of, post

COUNTS = ("requests", "input_tokens", "cached_input_tokens", "cache_write_tokens", "output_tokens")
ANA = {"X-User-Id": "ana", "X-Agent": "desk"}
OPUS = "claude-opus-4-6"


class Biller:
    """Scripted models of every kind, which make their counts up and keep their own totals."""

    def __init__(self, broker, provider):
        self.broker, self.provider = broker, provider
        self.totals, self.recalls = defaultdict(Counter), 0
        self._random, self._lock, self._numbers = random.Random(31), threading.Lock(), count()
        for protocol, path in PATHS.items():
            provider.routes[f"/{path}"] = partial(self.chat, protocol)
        provider.routes |= {"/embeddings": self.embed, "/rerank": self.rerank}
        self.configure()

    def configure(self, **sections):
        upstream = {"base_url": self.provider.url, "context_tokens": 4_000}
        upstreams = {"openai": upstream, "anthropic": upstream}
        self.broker.configure(chat={"upstreams": upstreams}, **sections)

    def bill(self, body, *, writes=True):
        with self._lock:
            plain, *rest = (self._random.randint(1, 900) for _ in range(4))
            cached, written, output = rest if writes else (0, 0, 0)
            counts = 1, plain + cached + written, cached, written, output
            self.totals[body["model"]].update(dict(zip(COUNTS, counts, strict=True)))
        return counts[1:]

    def chat(self, protocol, body):
        read, cached, written, output = self.bill(body)
        details = {"cached_tokens": cached, "cache_write_tokens": written}
        usage = {
            "chat": {"prompt_tokens": read, "prompt_tokens_details": details},
            "responses": {"input_tokens": read, "input_tokens_details": details},
            "messages": {
                "input_tokens": read - cached - written,
                "cache_read_input_tokens": cached,
                "cache_creation_input_tokens": written,
            },
        }[protocol] | {"completion_tokens" if protocol == "chat" else "output_tokens": output}
        number = next(self._numbers)
        last = json.dumps((body.get("messages") or body["input"])[-1])
        recalls = recall.NAME in json.dumps(body.get("tools")) and "Look it up" in last
        self.recalls += recalls
        calls = [(f"call_{number}", recall.NAME, {"query": "depot"})] if recalls else []
        text = replies.Said(number, "" if calls else '{"facts": []}', calls, None, read)
        reply = getattr(replies, protocol)(body, text, *[None] * (protocol == "chat"))
        for event in reply.events if isinstance(reply, Stream) else [reply.body]:
            holder = isinstance(event, dict) and event.get("response", event.get("message", event))
            if holder and holder.get("usage"):
                first, last = holder is event.get("message"), "delta" in event
                holder["usage"] = usage | ({"output_tokens": 1} if first else {})
                holder["usage"] = {"output_tokens": output} if last else holder["usage"]
        return reply

    def embed(self, body):
        usage = {"prompt_tokens": self.bill(body, writes=False)[0]}
        return Reply(self.provider.embeddings(body).body | {"usage": usage})

    def rerank(self, body):
        results = [{"index": n, "relevance_score": n} for n in range(len(body["documents"]))]
        usage = {"total_tokens": self.bill(body, writes=False)[0]}
        return Reply({"results": results, "usage": usage})


@pytest.fixture
def biller(broker, provider):
    return Biller(broker, provider)


def rows(client, *groups, **filters):
    return client.call("usage_get", group_by=groups, **filters)["rows"]


def test_usage_equals_the_providers_own_totals_over_every_kind_of_call(broker, provider, biller):
    biller.configure(
        llm=provider.settings("own", context_tokens=32_000),
        embeddings=provider.settings("embedder"),
        reranker=provider.settings("reranker"),
    )
    broker.conversation(said("I keep two goats in Porto, and they like apples."), user_id="ana")
    broker.settle()
    turns = list(product(PATHS, (False, True), (0, 160)))
    random.Random(31).shuffle(turns)
    added = 0
    for number, (protocol, stream, earlier) in enumerate(turns):
        items = [*chatter(earlier, number * 200), *said("Look it up: where do I keep my goats?")]
        reply = post(broker, protocol, items, ANA, stream=stream)
        assert reply.status_code == 200, reply.text
        added += int(reply.headers["x-memory-tokens"])
    broker.search("goats or depots", user_id="ana")
    broker.call("imperator_chat", message="What do you know?")
    broker.call("providers_check")
    broker.http.post("/memory/v1/embeddings", json={"model": "theirs", "input": ["Hi."]})
    assert broker.settle(120)["failures"] == []

    by_model = {row["model"]: {name: row[name] for name in COUNTS} for row in rows(broker, "model")}
    assert by_model == {model: dict(total) for model, total in biller.totals.items()}
    [total] = rows(broker)
    assert (biller.recalls, total["estimated_requests"]) == (6, 0)
    assert total["memory_tokens"] == added > 0
    hers = {row["purpose"] for row in rows(broker, "purpose", user_id="ana")}
    assert hers >= {"chat", "summaries", "extraction", "embeddings", "reranking"}
    desk = next(r for r in rows(broker, "agent", "purpose") if r["agent"] and r["memory_tokens"])
    assert (desk["agent"], desk["requests"]) == ("desk", len(turns) + biller.recalls)


def test_a_call_that_is_not_fully_reported_is_estimated_and_a_refused_one_is_free(
    broker, provider, biller
):
    provider.routes["/chat/completions"] = lambda body: failure(429)
    assert post(broker, "chat", said("Hello there."), ANA).status_code == 429
    assert rows(broker) == []

    provider.routes["/chat/completions"] = lambda body: Stream([chunk("stop", content="Hi you.")])
    post(broker, "chat", said("Hello there."), ANA, stream=True)
    [unreported] = rows(broker)
    assert unreported["estimated_requests"] == 1
    assert unreported["input_tokens"] > 2 < unreported["output_tokens"]

    events = biller.chat("messages", {"model": OPUS, "stream": True, "messages": [{}]}).events[:4]
    provider.routes["/messages"] = lambda body: Stream([*events, lambda c: c.recv(1)], named=True)
    body = body_of("messages", said("Hello."), stream=True, model=OPUS)
    with broker.http.stream(
        "POST", "/memory/v1/messages", json=body, headers={"X-User-Id": "bo"}
    ) as reply:
        next(line for line in reply.iter_lines() if "text_delta" in line)
    [left] = eventually(lambda: rows(broker, user_id="bo"))
    assert left["input_tokens"] == biller.totals[OPUS]["input_tokens"]
    assert left["estimated_requests"] == 1 < left["output_tokens"]


def streamed(broker, model="scripted", **options):
    with openai.OpenAI(base_url=f"{broker.url}/memory/v1", api_key="k", max_retries=0) as client:
        asked = {"model": model, "messages": said("Hello."), "stream": True}
        return [each.to_dict() for each in client.chat.completions.create(**asked, **options)]


def test_a_stream_is_counted_exactly_and_only_a_client_that_asked_sees_it(broker, provider, biller):
    def as_openai(body):
        events = speak(body, "Hi you.").events
        return Stream([e if isinstance(e, str) else {"usage": None} | e for e in events])

    provider.routes["/chat/completions"] = as_openai
    plain = speak({"stream": True}, "Hi you.").events[:-1]
    assert streamed(broker) == plain
    theirs = {"include_usage": False, "include_obfuscation": False}
    assert streamed(broker, stream_options=theirs) == plain
    sent = provider.bodies("/chat/completions")[-1]["stream_options"]
    assert sent == theirs | {"include_usage": True}
    asked = streamed(broker, stream_options={"include_usage": True})
    assert asked[-1]["usage"]["total_tokens"] == 110
    [total] = rows(broker)
    assert [total[name] for name in (*COUNTS, "estimated_requests")] == [3, 300, 0, 0, 30, 0]

    provider.routes["/chat/completions"] = lambda body: failure(400, message="Bad picture.")
    with pytest.raises(openai.BadRequestError, match="Bad picture"):
        streamed(broker)
    assert len(provider.bodies("/chat/completions")) == 4


@pytest.mark.parametrize(
    "refusal",
    [
        failure(400, message="Unknown parameter.", param="stream_options.include_usage"),
        failure(422, message="Invalid request."),
        failure(500, message="Unsupported param: stream_options"),
    ],
)
def test_a_provider_that_refuses_to_tell_usage_is_asked_once(broker, provider, biller, refusal):
    provider.routes["/chat/completions"] = lambda body: (
        refusal if "stream_options" in body else speak(body, "Hi.")
    )
    assert streamed(broker) == streamed(broker) == speak({"stream": True}, "Hi.").events[:-1]
    asked = ["stream_options" in body for body in provider.bodies("/chat/completions")]
    assert asked == [True, False, False]
    assert [(row["requests"], row["estimated_requests"]) for row in rows(broker)] == [(2, 2)]


@pytest.mark.parametrize("embedder", [TITAN, COHERE])
def test_each_way_to_bedrock_is_counted(broker, embedder):
    claude = "global.anthropic.claude-opus-4-6-v1"
    with running_bedrock() as bedrock:
        told = {"input_tokens": 7, "cache_creation_input_tokens": 20, "output_tokens": 3}
        content = [{"type": "text", "text": "Hi."}]
        message = {"type": "message", "role": "assistant", "content": content, "usage": told}
        bedrock.native = lambda path, body: message | {"id": "msg_1", "stop_reason": "end_turn"}
        broker.configure(
            llm=bedrock.settings(LLM),
            embeddings=bedrock.settings(embedder),
            reranker=bedrock.settings(RERANKER),
            chat={"upstreams": dict.fromkeys(("openai", "anthropic"), bedrock.settings())},
        )
        assert all(each["choices"] for each in streamed(broker, LLM))
        assert streamed(broker, LLM, stream_options={"include_usage": True})[-1]["usage"]
        assert post(broker, "chat", said("I keep goats."), ANA, model=LLM).status_code == 200
        with anthropic.Anthropic(base_url=f"{broker.url}/memory", api_key="k") as client:
            client.messages.create(model=claude, max_tokens=50, messages=said("Good day."))
        broker.call("providers_check")
        broker.settle()

    by_model = {row["model"]: row for row in rows(broker, "model")}
    counts = {m: [row[n] for n in (*COUNTS, "estimated_requests")] for m, row in by_model.items()}
    calls = len(bedrock.bodies("/converse") + bedrock.bodies("/converse-stream"))
    assert calls > 3 and counts[LLM] == [calls * n for n in (1, 100, 10, 0, 10, 0)]
    assert counts[claude] == [1, 27, 0, 20, 3, 0]
    assert by_model[LLM]["cost"] > 0 < by_model[claude]["cost"]
    calls = len(bedrock.bodies("/invoke"))
    if embedder == TITAN:
        assert counts[TITAN] == [calls, calls, 0, 0, 0, 0]
    else:
        assert counts[COHERE] == [calls, calls * 7, 0, 0, 0, 0]
    reranked = by_model[RERANKER]
    assert reranked["input_tokens"] > reranked["requests"] == reranked["estimated_requests"]


def test_each_token_is_priced_once_and_an_unknown_price_stays_unknown(broker, biller):
    biller.configure(usage={"prices": {"mine-*": {"input": 2, "output": 8, "cache_read": 1}}})
    for model in (OPUS, "mine-7b", "unheard-of"):
        post(broker, "messages", said(f"Hello, {model}."), ANA, model=model)

    def cost(model, plain, *rates):
        _, read, *parts = (biller.totals[model][name] for name in COUNTS)
        cents = sum(n * rate for n, rate in zip(parts, rates, strict=True))
        return pytest.approx(((read - sum(parts[:2])) * plain + cents) / 1e6)

    costs = {row["model"]: row["cost"] for row in rows(broker, "model")}
    assert costs == {
        OPUS: cost(OPUS, 5, 0.5, 6.25, 25),
        "mine-7b": cost("mine-7b", 2, 1, 2, 8),
        "unheard-of": None,
    }
    [total] = rows(broker)
    assert (total["cost"], total["unpriced_requests"]) == (None, 1)
    assert total["known_cost"] == pytest.approx(costs[OPUS] + costs["mine-7b"])
    shown = CliRunner().invoke(app, ["usage", "--url", broker.url, "--by", "user"]).output
    assert "ana" in shown and "over $" in shown and "no known price: 1" in shown


def test_a_providers_own_compaction_and_unlisted_reasoning_are_counted_and_nonsense_is_not():
    runs = [{"input_tokens": 900, "output_tokens": 70}, {"input_tokens": 80, "output_tokens": 5}]
    assert Usage.read(runs[1] | {"iterations": runs})[:2] == (980, 75)
    assert Usage.read({"prompt_tokens": 9, "completion_tokens": 2, "total_tokens": 40})[1] == 31
    for told in (None, [], {"prompt_tokens": "9", "output_tokens": -1, "total_tokens": 10**30}):
        assert Usage.read(told) == Usage()


def test_a_turn_is_found_by_its_reply_or_request_and_only_by_those_who_may(broker, biller):
    acme, other = broker.with_key(), broker.with_key("other")
    first = post(acme, "chat", said("Hello."), ANA | {"X-Correlation-Id": "turn-1"})
    spent = biller.totals["scripted"]["input_tokens"]
    post(acme, "chat", said("Good day."), {"X-User-Id": "bo"})
    conversation = first.headers["x-conversation-id"]
    reply = acme.history(conversation)[-1]["id"]

    turn = {"message_id": reply, "correlation_id": "turn-1", "conversation_id": conversation}
    for name, value in turn.items():
        assert [row["input_tokens"] for row in rows(acme, **{name: value})] == [spent]
        assert rows(other, **{name: value}) == []
    bo = broker.with_key(role="agent", user_id="bo")
    assert [row["user_id"] for row in rows(bo, "user", "day")] == ["bo"]
    assert bo.refusal("usage_get", user_id="ana")[0] == 403
    assert rows(broker.with_key(project="site")) == rows(acme, date_to="2020-01-01") == []
    page = acme.call("usage_get", group_by=["user"], limit=1)
    both = [*page["rows"], *rows(acme, "user", offset=1)]
    assert page["has_more"] and {row["user_id"] for row in both} == {"ana", "bo"}


def test_rows_lose_an_erased_user_even_in_mid_reply_and_then_expire(broker, provider, biller):
    post(broker, "chat", said("Hello."), ANA)
    assert rows(broker, user_id="ana")

    def erasing(body):
        broker.with_headers().call("user_erase", user_id="ana")
        return biller.chat("chat", body)

    provider.routes["/chat/completions"] = erasing
    post(broker, "chat", said("Hello again."), ANA)
    assert [(row["user_id"], row["requests"]) for row in rows(broker, "user")] == [(None, 2)]
    left = "SELECT DISTINCT conversation_id, message_id, correlation_id FROM model_usage"
    assert broker.sql(left) == [(None, None, None)]

    provider.routes["/chat/completions"] = partial(biller.chat, "chat")
    broker.sql("UPDATE model_usage SET at = at - interval '401 days'")
    post(broker, "chat", said("I am back."), ANA)
    broker.call("upkeep_run")
    broker.settle()
    assert [(row["user_id"], row["requests"]) for row in rows(broker, "user")] == [("ana", 1)]
