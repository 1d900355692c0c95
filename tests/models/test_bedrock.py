"""Bedrock, through real boto3."""

import base64
import threading
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import openai
import pytest

from context_broker.core.errors import ModelRefused
from context_broker.models.bedrock import provider as bedrock_provider
from context_broker.models.port import OVERFLOW, Hangup, HungUp, ProviderError
from context_broker.models.reply import Reply
from tests.support.bedrock import COHERE, LLM, RERANKER, TITAN, Refusal, running_bedrock, says, uses
from tests.support.broker import BY_RULES, OPERATOR_KEY, call, chatter, eventually, said
from tests.support.emulator import free_port
from tests.support.models import models_for

TOOLS = [{"type": "function", "function": {"name": "lookup", "parameters": {"type": "object"}}}]
THOUGHT = {"reasoningContent": {"reasoningText": {"text": "Look it up.", "signature": "c2ln"}}}
HIDDEN = {"reasoningContent": {"redactedContent": "aGlkZGVu"}}
THROTTLED = Refusal("Too many requests, please wait before trying again.", "Throttling")
NOT_GRANTED = Refusal(
    "User: arn:aws:sts::123456789012:assumed-role/x is not authorized to perform: "
    "bedrock:InvokeModel",
    "AccessDenied",
)


@pytest.fixture
def bedrock(monkeypatch):
    monkeypatch.setattr(bedrock_provider, "BACKOFF_SECONDS", 0.001)
    with running_bedrock() as running:
        yield running


@pytest.fixture
def model(bedrock):
    return llm(bedrock)


def llm(bedrock, **settings):
    keys = {"OPENAI_API_KEY": "sk-for-another-provider"}
    return models_for(keys, llm=bedrock.settings(LLM) | settings).language_model()


def chat(model, messages, hangup=None, **body):
    list(model.chat(body | {"messages": messages}, reply := Reply(), hangup or Hangup(), len))
    return reply


def complete(model, temperature=0.1):
    return model.complete("Summarise.", "Text.", max_tokens=50, temperature=temperature)


def test_a_broker_summarises_searches_reranks_and_answers_with_no_key(broker, bedrock):
    bedrock.synonyms = {"puppy": "dog"}
    broker.configure(
        llm=bedrock.settings(LLM),
        embeddings=bedrock.settings(TITAN, dimensions=256),
        reranker=bedrock.settings(RERANKER),
        knowledge=BY_RULES,
    )
    conversation = broker.conversation([*said("puppy " * 30), *chatter(60)])
    window = broker.window(conversation, "standard-tiered", 900)
    assert broker.settle()["failures"] == []
    assert "A scripted summary." in str(broker.retrieve(window))
    assert "puppy" in broker.search("dog")[0] and bedrock.bodies("/rerank")
    checks = broker.call("providers_check")["checks"]
    assert [checks[name]["status"] for name in ("embeddings", "llm", "reranker")] == ["ok"] * 3

    def imperator(body):
        last = body["messages"][-1]["content"][0]
        if "toolResult" not in last:
            return says(uses("conv_search_messages", query="dog"))
        return says("A puppy." if "puppy" in str(last) else "Nothing.")

    bedrock.converse = imperator
    asked = {"model": "context-broker", "messages": said("Which pet?")}
    reply = broker.http.post("/v1/chat/completions", json=asked).json()
    assert reply["choices"][0]["message"]["content"] == "A puppy."


def test_facts_are_extracted_by_converse(broker, bedrock):
    broker.configure(llm=bedrock.settings(LLM))
    bedrock.converse = lambda body: says("[]")
    broker.conversation(said("I live in Porto."), user_id="ana")
    assert broker.settle()["failures"] == []
    assert any("I live in Porto." in str(body) for body in bedrock.bodies("/converse"))


@pytest.mark.parametrize("stream", [False, True])
def test_a_tool_loop_gives_back_the_models_signed_reasoning(bedrock, model, stream):
    turn = [THOUGHT, HIDDEN, {"text": "One moment."}, uses("lookup", word="é")]
    bedrock.converse = lambda body: says(*turn)
    reply = chat(model, said("Hi"), tools=TOOLS, stream=stream)
    assert (reply.text, reply.finish_reason) == ("One moment.", "tool_calls")
    assert (reply.usage["prompt_tokens"], reply.usage["completion_tokens"]) == (100, 10)
    result = said("Found.", role="tool", tool_call_id="tooluse_lookup")
    chat(model, [*said("Hi"), reply.message, *result], tools=TOOLS)
    assert bedrock.bodies("/converse")[-1]["messages"][1]["content"] == turn


@pytest.mark.parametrize("options", [{"tools": TOOLS}, {"tools": TOOLS, "tool_choice": "none"}, {}])
def test_a_history_from_any_client_is_put_in_a_form_that_converse_takes(bedrock, model, options):
    picture = {"url": f"data:image/png;base64,{base64.b64encode(b'png').decode()}"}
    parts = [{"type": "image_url", "image_url": each} for each in (picture, {"url": "https://x"})]
    step = [
        {"role": "assistant", "content": " ", "tool_calls": [call("a b" * 40, "git.log", "[1")]},
        *said("", role="tool", tool_call_id="a b" * 40),
    ]
    history = [
        *said("Be brief.", "", role="system"),
        *said("I open.", "And go on.", role="assistant"),
        *said(parts, "", "half \ud83d"),
        *step,
        *step,
        *said("An orphan.", role="tool", tool_call_id="gone"),
        *said("A late note.", role="system"),
    ]
    assert chat(model, history, temperature=1.7, user="ana", **options).text
    [sent] = bedrock.bodies("/converse")
    assert sent["system"] == [{"text": "Be brief."}]
    assert ("toolConfig" in sent) == (options == {"tools": TOOLS})
    for kept in ("I open.", "cG5n", "cannot be shown", "[1", "An orphan.", "A late note."):
        assert kept in str(sent["messages"])


def test_extra_body_reaches_converse_or_the_model(bedrock):
    guardrail = {"guardrailIdentifier": "abc", "guardrailVersion": "1"}
    complete(llm(bedrock, extra_body={"guardrailConfig": guardrail, "top_k": 5}))
    [sent] = bedrock.bodies("/converse")
    assert (sent["guardrailConfig"], sent["additionalModelRequestFields"]) == (
        guardrail,
        {"top_k": 5},
    )


def test_a_refused_temperature_is_dropped(bedrock, model):
    bedrock.refusals = [Refusal("`temperature` is deprecated for this model.")]
    assert complete(model).text == "A scripted summary."
    assert bedrock.bodies("/converse")[-1]["inferenceConfig"] == {"maxTokens": 50}


def test_each_way_that_a_reply_ends_badly_is_told_apart(bedrock, model):
    bedrock.converse = lambda body: says("Half", stop="max_tokens")
    assert complete(model).cut_off
    bedrock.converse = lambda body: says("Blocked.", stop="guardrail_intervened")
    with pytest.raises(ModelRefused):
        complete(model)
    bedrock.converse = lambda body: says("", stop="malformed_tool_use")
    with pytest.raises(ProviderError, match="could not read what its model wrote"):
        complete(model)
    bedrock.converse = lambda body: says("Half", THROTTLED)
    with pytest.raises(ProviderError, match="429"):
        chat(model, said("Hi"), stream=True)
    bedrock.refusals = [Refusal("Input is too long for requested model.")]
    with pytest.raises(ProviderError) as overflow:
        chat(model, said("Hi"))
    assert overflow.value.code == OVERFLOW
    with pytest.raises(ProviderError) as faulty:
        chat(model, said("Hi"), max_tokens="many")
    assert faulty.value.blames_request


def test_throttling_is_retried_but_not_for_ever(bedrock, model):
    bedrock.refusals = [THROTTLED] * 5
    assert complete(model).text and model.problem() is None
    bedrock.refusals = [THROTTLED] * 7
    with pytest.raises(ProviderError) as error:
        complete(model)
    assert (error.value.answered, len(bedrock.refusals)) == (429, 1)


def test_a_call_that_times_out_is_not_repeated_and_a_hangup_ends_one(bedrock, model):
    over, hangup = threading.Event(), Hangup()
    bedrock.converse = lambda body: over.wait(60) and says("Late.")
    with pytest.raises(ProviderError, match="timed out"):
        complete(llm(bedrock, timeout_seconds=0.3))
    with ThreadPoolExecutor(1) as thread, pytest.raises(HungUp):
        waiting = thread.submit(chat, model, said("Hi"), hangup)
        eventually(lambda: len(bedrock.requests) > 1)
        hangup.set()
        waiting.result()
    over.set()
    assert len(bedrock.requests) == 2


@pytest.mark.parametrize(
    ("refusal", "remedy"),
    [
        (NOT_GRANTED, "make deploy"),
        (Refusal("The provided model identifier is invalid."), "Check its id"),
        (Refusal("Invocation with on-demand throughput isn't supported."), "inference profile"),
        (Refusal("Model use case details have not been submitted.", "ResourceNotFound"), "form"),
        (Refusal("Not authorized to perform aws-marketplace:Subscribe", "AccessDenied"), "once"),
        (Refusal("This model has reached the end of its life.", "ResourceNotFound"), "retired"),
    ],
)
def test_a_model_that_the_account_cannot_use_is_named_with_the_remedy(
    bedrock, model, refusal, remedy
):
    bedrock.refusals = [refusal]
    with pytest.raises(ProviderError) as error:
        chat(model, said("Hi"))
    assert LLM in model.problem() and remedy in model.problem()
    assert "123456789012" not in error.value.relayed().message


def test_health_and_the_doctor_name_that_model_until_it_works(broker, bedrock):
    bedrock.unusable = {TITAN: NOT_GRANTED}
    broker.configure(embeddings=bedrock.settings(TITAN))
    doctor = broker.call("providers_check")["checks"]["embeddings"]
    for check in (doctor, broker.health()["checks"]["embeddings"]):
        assert f"cannot use {TITAN} on Bedrock. Allow" in check["detail"]
    bedrock.unusable = {}
    broker.call("providers_check")
    assert broker.health()["status"] == "healthy"


def test_missing_credentials_a_missing_region_and_no_route_each_say_what_to_do(
    bedrock, model, monkeypatch, tmp_path
):
    for file in ("AWS_CONFIG_FILE", "AWS_SHARED_CREDENTIALS_FILE", "BOTO_CONFIG"):
        monkeypatch.setenv(file, str(tmp_path / "absent"))
    for unset, remedy in (("AWS_ACCESS_KEY_ID", "AWS_PROFILE"), ("AWS_DEFAULT_REGION", "region")):
        with monkeypatch.context() as patch:
            for name in (unset, "AWS_REGION", "AWS_PROFILE"):
                patch.delenv(name, raising=False)
            with pytest.raises(ProviderError, match=remedy):
                complete(model)
            with pytest.raises(ProviderError, match=remedy):
                list(model.provider.send("responses", {}, {}, Hangup()))
    assert complete(model).text
    with pytest.raises(ProviderError, match="could not be reached"):
        complete(llm(bedrock, base_url=f"http://127.0.0.1:{free_port()}"))


def test_a_models_size_comes_from_the_published_table(model):
    assert model.context_length() == 1_000_000


@pytest.mark.parametrize(("name", "calls"), [(TITAN, 100), (COHERE, 2)])
def test_texts_are_embedded_in_order_within_each_models_limits(bedrock, name, calls):
    embedder = models_for(embeddings=bedrock.settings(name, dimensions=512)).embedder()
    texts = ["", "long " * 20_000, *(f"word{n}" for n in range(98))]
    bedrock.refusals = [THROTTLED]
    vectors = embedder.embed(texts, "document")
    assert vectors.shape == (100, 512) and len(bedrock.requests) == calls + 1
    assert np.allclose(vectors[99], embedder.embed(["word97"], "query")[0])
    assert np.allclose(np.linalg.norm(vectors, axis=1), 1)
    kinds = [body.get("input_type") for body in bedrock.bodies("/invoke")[-2:]]
    assert kinds == (["search_document", "search_query"] if name == COHERE else [None, None])


@pytest.mark.parametrize(
    ("settings", "remedy"),
    [({"model": LLM}, "not a Titan or Cohere"), ({"dimensions": 384}, "256 or 512 or 1024")],
)
def test_an_embedder_that_cannot_work_says_so_before_any_call(bedrock, settings, remedy):
    embedder = models_for(embeddings=bedrock.settings(TITAN) | settings).embedder()
    assert remedy in embedder.problem()
    with pytest.raises(ProviderError, match=remedy):
        embedder.embed(["x"], "query")
    assert bedrock.requests == []


def test_a_reranker_reads_every_page_and_is_named_in_its_own_region(bedrock):
    reranker = models_for(reranker=bedrock.settings(RERANKER, region="us-west-2")).reranker()
    assert reranker.rerank("q", ["ab", "", "x" * 40_000]) == {0: 2, 1: 1, 2: 32_000}
    assert f"arn:aws:bedrock:us-west-2::foundation-model/{RERANKER}" in str(bedrock.requests[0][1])


@pytest.mark.parametrize(
    ("kind", "path"),
    [("openai", "chat/completions"), ("openai", "responses"), ("anthropic", "messages")],
)
def test_a_proxied_request_goes_whole_and_signed_to_bedrocks_own_address(bedrock, kind, path):
    keys = {"OPENAI_API_KEY": "sk-for-another-provider"}
    upstream = models_for(keys, llm=bedrock.settings(LLM)).upstream(kind, None)
    body = {"model": "any", "new_field": "é"}
    headers = {"anthropic-beta": "b", "x-api-key": "ours", "X-Amzn-Bedrock-Trace": "ENABLED"}
    [reply] = upstream.send(path, body, headers, Hangup())
    [(_, sent, given)] = bedrock.requests
    assert (reply, sent) == ({"answered_at": f"/{kind}/v1/{path}"}, body)
    assert given["anthropic-beta"] == "b" and ("anthropic-version" in given) == (kind != "openai")
    assert not [word for word in ("ours", "sk-for", "ENABLED") if word in str(given)]


def test_a_client_that_names_an_unusable_model_is_told_and_health_is_unharmed(bedrock, model):
    bedrock.unusable = {"us.other.model": NOT_GRANTED}
    with pytest.raises(ProviderError) as error:
        list(model.provider.send("messages", {"model": "us.other.model"}, {}, Hangup()))
    told = error.value.relayed()
    assert told.status == 404 and "cannot use us.other.model" in told.message
    assert model.problem() is None


@pytest.fixture
def proxy(broker, bedrock):
    broker.configure(llm=bedrock.settings(LLM), knowledge=BY_RULES)
    with openai.OpenAI(base_url=f"{broker.url}/v1", api_key=OPERATOR_KEY, max_retries=0) as client:
        yield client.chat.completions


def test_the_proxy_reaches_nova_which_has_only_converse(bedrock, proxy):
    bedrock.converse = lambda body: says("One moment.", uses("lookup", word="heron"))
    tools = [{"type": "function", "function": {"name": "lookup"}}]
    asked = {"model": f"memory/{LLM}", "tools": tools, "messages": said("What is a heron?")}
    reply = proxy.create(**asked, tool_choice="required").choices[0].message
    assert reply.tool_calls[0].function.arguments == '{"word": "heron"}'
    assert bedrock.bodies("/converse")[0]["toolConfig"]["toolChoice"] == {"any": {}}
    pieces = [each.choices[0].delta for each in proxy.create(**asked, stream=True)]
    assert "".join(each.content or "" for each in pieces) == "One moment."
    assert {call.index for each in pieces for call in each.tool_calls or ()} == {0}


@pytest.mark.parametrize(
    "option", [{"response_format": {"type": "json_object"}}, {"tools": [{"type": "custom"}]}]
)
def test_what_converse_cannot_do_for_a_client_is_refused(bedrock, proxy, option):
    with pytest.raises(openai.BadRequestError, match=next(iter(option))):
        proxy.create(model=f"memory/{LLM}", messages=said("Hi"), **option)
    assert bedrock.bodies("/converse") == []
