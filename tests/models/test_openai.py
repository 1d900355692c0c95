from context_broker.models.port import Hangup
from tests.support.models import models_for


def test_own_calls_carry_nothing_that_the_environment_holds_for_another_provider(
    provider, monkeypatch
):
    monkeypatch.setenv("OPENAI_CUSTOM_HEADERS", "X-Gateway: theirs\nAuthorization: Bearer theirs")
    for name in ("OPENAI_API_KEY", "OPENAI_ADMIN_KEY"):
        monkeypatch.setenv(name, "theirs")
    settings = provider.settings(api_key_env="UNSET_KEY")
    model = models_for(llm=settings).language_model()
    model.complete("Repeat.", "Hello", max_tokens=9, temperature=0)
    model.provider.embed(["Hello"], "query")
    assert provider.bodies("/embeddings") == [{"model": "scripted", "input": ["Hello"]}]
    assert not any("theirs" in str(headers) for _, _, headers in provider.requests)


def test_a_chat_goes_with_its_unknown_fields_and_despite_a_broken_character(provider):
    model = models_for(llm=provider.settings()).language_model()
    said = {"role": "user", "content": "é\ud83d", "novel": None}
    body = {"model": "m", "messages": [said], "top_k": 3}
    list(model.provider.chat(body, Hangup()))
    mended = body | {"messages": [said | {"content": "é\ufffd"}]}
    assert provider.bodies("/chat/completions") == [mended]
