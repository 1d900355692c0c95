"""The broker's own requests, against providers that refuse what the real ones refuse."""

import json
import sys
from types import SimpleNamespace

import openai
import pytest
from pydantic import ValidationError

from context_broker.core.errors import ModelRefused
from context_broker.models import registry
from context_broker.models.port import ProviderError
from context_broker.models.remote import RemoteProvider
from context_broker.models.reply import answer_so_far
from context_broker.models.settings import Embeddings, Llm, Reranker
from tests.support.broker import BY_RULES, call, chatter, said
from tests.support.models import models_for
from tests.support.profiles import PROFILES
from tests.support.provider import Reply, completion, failure
from tests.support.strict import Say, Strict

# What each job is told apart by, and an answer that it accepts.
JOBS = {
    "Summarise this part": "All on time.",
    "Merge these summaries": "All on time.",
    "Rate each message": '{"scores": []}',
    "finished turn": '{"intent": "Find a boat", "action": "Look", "justification": "To know"}',
    "general advice": '{"advice": "Look things up first."}',
    "long-term memory": '{"facts": []}',
}


def complete(model, material="Hello.", max_tokens=100):
    return model.complete("Answer.", material, max_tokens=max_tokens, temperature=0.1)


def language_model(strict, **more):
    return models_for(llm=strict.settings(**more)).language_model()


@pytest.mark.parametrize("profile", PROFILES)
def test_a_refusal_is_learnt_once_and_reasoning_is_given_room_and_removed(provider, profile):
    strict = Strict(provider, profile)
    strict.reasoning_tokens = 2_048
    model = language_model(strict)
    assert complete(model).text == "A scripted reply."
    assert len(strict.refusals) == {"openai": 2, "azure": 2, "anthropic": 1}.get(profile, 0)
    refusals, accepted = len(strict.refusals), len(strict.accepted)
    assert complete(model).text == "A scripted reply."
    assert (len(strict.refusals), len(strict.accepted)) == (refusals, accepted + 1)


@pytest.mark.parametrize("profile", PROFILES)
def test_each_providers_size_is_known_at_the_latest_after_one_overflow(provider, profile):
    strict = Strict(provider, profile, size=3_000)
    model = language_model(strict)
    complete(model)
    for _ in range(2):
        strict.refusals.clear()
        with pytest.raises(ModelRefused):
            complete(model, "word " * 5_000)
    assert (model.context_length(), strict.refusals) == (3_000, [])


@pytest.mark.parametrize("profile", PROFILES)
def test_the_jobs_and_the_imperator_work(broker, provider, profile):
    def script(body):
        text = json.dumps(body)
        if not body.get("tools"):
            return next(answer for sign, answer in JOBS.items() if sign in text)
        if "There is no tool" in text and "Kiel" in json.dumps(body["messages"][-1]):
            return "It is in the north."
        return Say("Looking.", [("no such", {}), ("conv_search_messages", {"query": "boat"})])

    strict = Strict(provider, profile, size=16_000)
    strict.script = script
    broker.configure(llm=strict.settings(), lessons={"capture": True})
    ana = broker.with_headers(x_user_id="ana")
    ana.conversation(said("The boat is in Kiel.", "I live in Porto."))
    odd = [
        *said("Welcome!", role="assistant"),
        *said("I am here.", sender="bo"),
        {"role": "assistant", "tool_calls": [call("c" * 70)]},
        {"role": "tool", "content": "Found.", "tool_call_id": "c" * 70},
        *said("Done.", role="assistant"),
    ]
    thread = ana.conversation([*chatter(120), *odd])
    for build_type in ("standard-tiered", "adaptive"):
        ana.window(thread, build_type, 1_000)
    assert broker.settle()["failed"] == 0
    [trace] = ana.call("trace_search", query="")["traces"]
    for _ in range(3):
        ana.call("trace_validate", trace_id=trace["id"], success=True)
    ana.call("trace_consolidate")
    assert broker.settle()["failed"] == 0
    assert all(sign in str(strict.accepted) for sign in JOBS)

    answer = "Looking.\n\nIt is in the north."
    assert ana.call("imperator_chat", message="Boat?", conversation_id=thread)["response"] == answer
    with openai.OpenAI(base_url=f"{broker.url}/v1", api_key="unused", max_retries=0) as client:
        chunks = client.chat.completions.create(
            model="context-broker", messages=said("Boat?"), user="ana", max_tokens=99, stream=True
        )
        assert "".join(chunk.choices[0].delta.content or "" for chunk in chunks) == answer
    assert broker.settle()["failed"] == 0
    assert "Private thought" not in str(broker.dump())
    options = ("temperature", "max_tokens", "reasoning_effort", "user: Extra")
    assert [told for told in strict.refusals if not any(name in told for name in options)] == []
    for body in strict.accepted:
        assert not any("name" in message for message in body["messages"])


def test_the_imperator_gets_more_room_when_reasoning_takes_a_clients_limit(broker, provider):
    strict = Strict(provider, "qwen")
    strict.reasoning_tokens = 100
    broker.configure(llm=strict.settings(), knowledge=BY_RULES)
    body = {"model": "context-broker", "messages": said("Hi"), "max_tokens": 50}
    reply = broker.http.post("/v1/chat/completions", json=body).json()
    assert reply["choices"][0]["message"]["content"] == "A scripted reply."


def test_a_model_with_no_more_room_to_give_is_cut_off_and_not_broken(provider):
    too_large = failure(400, message="At most 4096 tokens are supported.")
    provider.routes["/chat/completions"] = lambda body: (
        completion("", "length") if body["max_tokens"] <= 4_096 else too_large
    )
    model = models_for(llm=provider.settings()).language_model()
    assert complete(model).cut_off and model.habits.reasoning_room == 0


def test_a_refusal_that_dropping_does_not_cure_is_not_remembered(provider):
    provider.routes["/chat/completions"] = lambda body: failure(400, param="temperature")
    model = models_for(llm=provider.settings()).language_model()
    with pytest.raises(ProviderError):
        complete(model)
    assert (len(provider.bodies("/chat/completions")), model.habits.refused) == (2, set())


def test_extra_body_adds_replaces_and_removes_fields(provider):
    strict = Strict(provider, "openai")
    extra = {"reasoning_effort": "low", "temperature": None, "max_completion_tokens": 700}
    complete(language_model(strict, extra_body=extra))
    [body] = strict.accepted
    assert body.keys() - {"model", "messages"} == {"reasoning_effort", "max_completion_tokens"}
    assert (body["max_completion_tokens"], strict.refusals) == (700, [])
    with pytest.raises(ValidationError, match="sets stream itself"):
        language_model(strict, extra_body={"stream": True})


@pytest.mark.parametrize(
    "text",
    ["<think>a</think>\n<b> is a tag", "<reasoning>a</reasoning><reasoning>b</reasoning><b>"],
)
def test_no_piece_of_inline_reasoning_shows_wherever_a_stream_is_cut(text):
    assert next(filter(None, (answer_so_far(text[:n]) for n in range(len(text))))) == "<b"


def test_teis_reranker_is_recognised_once_and_sent_batches_that_it_takes(provider):
    def tei(body):
        if "texts" not in body or len(body["texts"]) > 32:
            return Reply({"error": "missing field `texts`"}, 422)
        return Reply([{"index": n, "score": len(text)} for n, text in enumerate(body["texts"])])

    provider.routes["/rerank"] = tei
    reranker = models_for(reranker=provider.settings()).reranker()
    for _ in range(2):
        assert reranker.rerank("q", ["x" * n for n in range(50)]) == {n: n for n in range(50)}
    assert (len(provider.bodies("/rerank")), reranker.problem()) == (5, None)


@pytest.mark.parametrize(("size", "status"), [(4_096, "degraded"), (32_768, "ok")])
def test_the_doctor_warns_of_ollamas_small_context(broker, provider, size, status):
    broker.configure(llm=Strict(provider, "ollama", size=size).settings())
    check = broker.call("providers_check")["checks"]["context"]
    assert (check["status"], f"{size:,}" in check["detail"]) == (status, True)
    assert ("OLLAMA_CONTEXT_LENGTH" in check["detail"]) == (status == "degraded")


def test_a_new_provider_needs_only_its_line_and_its_name(monkeypatch):
    class Acme(RemoteProvider):
        pass

    monkeypatch.setitem(sys.modules, "context_broker.models.acme", SimpleNamespace(Acme=Acme))
    monkeypatch.setitem(registry.PROVIDERS, "acme", "models.acme:Acme")
    sections = {"llm": Llm, "embeddings": Embeddings, "reranker": Reranker}
    settings = {n: kind.model_construct(provider="acme", model="m") for n, kind in sections.items()}
    live = SimpleNamespace(current=lambda: SimpleNamespace(**settings))
    models = registry.Models(live, {}.get)
    built = [models.language_model().provider, models.embedder(), models.reranker()]
    assert (list(map(type, built)), models.upstream("openai", None)) == ([Acme] * 3, None)


def test_summaries_fit_a_small_context_that_would_be_cut_in_silence(broker, provider):
    strict = Strict(provider, "ollama", size=4_096)
    broker.configure(llm=strict.settings(), knowledge=BY_RULES)
    long_turns = [turn | {"content": turn["content"] * 12} for turn in chatter(60)]
    window = broker.window(broker.conversation(long_turns), "standard-tiered", 3_000)
    assert broker.settle()["failed"] == 0
    tiers = broker.retrieve(window)["context_tiers"]
    assert (tiers["chunk_summaries"]["method"], strict.refusals) == ("model:scripted", [])


@pytest.mark.parametrize(("profile", "size"), [("ollama", 4_096), ("gemini", 6_000)])
def test_the_imperator_fits_a_small_model_whose_list_gives_no_size(broker, provider, profile, size):
    strict = Strict(provider, profile, size=size)
    broker.configure(llm=strict.settings(), knowledge=BY_RULES)
    thread = broker.conversation(chatter(400))
    broker.settle()
    reading = Say(calls=[("conv_search_messages", {"query": "shipment", "limit": 50})])
    strict.script = lambda body: (
        reading if body.get("tools") and body["messages"][-1]["role"] == "user" else "On time."
    )
    for _ in range(2):
        strict.refusals.clear()
        reply = broker.call("imperator_chat", message="How did it go?", conversation_id=thread)
    assert (reply["response"], strict.refusals) == ("On time.", [])
