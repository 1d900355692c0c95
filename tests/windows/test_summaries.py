import pytest

from tests.support.broker import BY_RULES, chatter, eventually, said
from tests.support.provider import Reply, completion, failure

CHAT = "/chat/completions"


@pytest.fixture
def tiered(broker, provider):
    def make(messages, **tuning):
        llm = provider.settings(job_models={"summaries": "small"})
        broker.configure(llm=llm, tuning=tuning, knowledge={"extraction": "none"})
        return broker.window(broker.conversation(messages), "standard-tiered", 2_000)

    return make


def test_the_model_writes_summaries_in_few_calls_and_its_use_is_counted(broker, provider, tiered):
    provider.routes[CHAT] = lambda body: completion("<think>hm</think>```\nAll on\x00 time.\n```")
    window = tiered(chatter(400))
    broker.settle()
    result = broker.retrieve(window)
    assert "> All on\ufffd time.\n" in result["context_messages"][0]["content"]
    assert "hm" not in result["context_messages"][0]["content"]
    assert result["context_tiers"]["chunk_summaries"]["method"] == "model:small"
    calls = len(provider.bodies(CHAT))
    assert calls <= 28
    metrics = broker.call("metrics_get")["metrics"]
    assert f'model_tokens_total{{purpose="summaries",side="prompt"}} {calls * 100}' in metrics


@pytest.mark.parametrize("with_model", [True, False])
def test_secrets_reach_no_model_and_nothing_derived(broker, provider, with_model):
    broker.configure(knowledge=BY_RULES, llm=provider.settings() if with_model else {})
    pasted = said("Remember that I use postgres://app:hunter2pass@db.internal/prod for Acme")
    broker.window(broker.conversation(pasted + chatter(100)), "standard-tiered", 1_000)
    broker.settle()
    tables = broker.dump()
    assert "hunter2pass" in str(tables.pop("messages"))
    assert "db.internal" in str([tables["summaries"], provider.requests])
    assert "hunter2pass" not in str([tables, provider.requests])


@pytest.mark.parametrize(
    ("reply", "cause"),
    [
        (Reply({"unexpected": True}), "not in OpenAI's format"),
        (failure(401), "check the key in OPENAI_API_KEY"),
    ],
)
def test_a_failing_model_shows_and_no_chunk_is_skipped(broker, provider, tiered, reply, cause):
    provider.routes[CHAT] = lambda body: reply
    window = tiered(chatter(100), max_retries=1)
    status = broker.settle()
    assert status["failed"] == 1
    assert cause in status["failures"][0]["error"]
    assert broker.health()["status"] == "degraded"
    assert "behind" in broker.retrieve(window)["warnings"][0]

    provider.routes[CHAT] = lambda body: completion("Recovered.")
    assert broker.call("jobs_retry")["retried"] == 1
    assert broker.settle()["failed"] == 0
    assert broker.retrieve(window)["context_tiers"]["chunk_summaries"]["first_sequence"] == 1


@pytest.mark.parametrize("reply", [completion(""), completion("It", "length"), failure(400)])
def test_a_chunk_that_the_model_cannot_summarise_is_passed_over(broker, provider, tiered, reply):
    provider.routes[CHAT] = lambda body: reply
    window = tiered(chatter(100), max_retries=1)
    status = broker.settle()
    assert status["failed"] == 0
    assert any("summary of messages 1 to" in each["item"] for each in status["passed_over"])
    assert broker.retrieve(window)["context_tiers"]["chunk_summaries"]["first_sequence"] == 1


def test_after_an_outage_the_backlog_clears_by_itself(broker, provider, tiered):
    provider.routes[CHAT] = lambda body: failure(503)
    window = tiered(chatter(100), dead_letter_sweep_interval_seconds=0.2)
    eventually(lambda: broker.call("jobs_status")["failed"])
    provider.routes[CHAT] = lambda body: completion("Recovered.")
    eventually(lambda: not broker.retrieve(window)["warnings"])


def test_a_model_that_refuses_older_parameters_gets_the_newer_ones(broker, provider, tiered):
    def reasoning_model(body):
        refused = next((name for name in ("max_tokens", "temperature") if name in body), None)
        return failure(400, param=refused) if refused else completion("Fine.")

    provider.routes[CHAT] = reasoning_model
    tiered(chatter(100))
    assert broker.settle()["failed"] == 0
    assert "max_completion_tokens" in provider.bodies(CHAT)[-1]


def test_a_chunk_that_the_provider_will_never_take_holds_up_nothing(broker, provider, tiered):
    def filtered(body):
        return failure(400, code="content_filter") if "Note 4:" in str(body) else completion("Ok.")

    provider.routes[CHAT] = filtered
    window = tiered(chatter(100))
    assert broker.settle()["failed"] == 0
    method = broker.retrieve(window)["context_tiers"]["chunk_summaries"]["method"]
    assert method == "extractive (the model refused the text), model:small"
