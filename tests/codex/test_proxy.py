import json
import re

import pytest

from context_broker.chat.recall import NAME
from tests.support.codex import Codex
from tests.support.provider import Stream
from tests.support.proxy import proxy_to
from tests.support.strict import Say, read
from tests.support.transcripts import rewrites

STEPS = 30
TASK = "Write the thirty parts one by one, and then tell me the first part's code."
CURRENT = "gpt-6.1-sol"
EXTRAS = ("id", "client_metadata", "tools", "internal_chat_message_metadata_passthrough")


# Codex's own prompt and tools take over half of each budget.
@pytest.mark.parametrize(("name", "budget"), [("scripted", 18_000), (CURRENT, 24_000)])
def test_codex_finishes_thirty_steps_through_the_proxy_at_a_small_budget(
    broker, provider, tmp_path, name, budget
):
    def script(body):
        """It knows only what its request holds."""
        said = json.dumps(body["input"])
        assert TASK in said
        done = max(map(int, re.findall(r"finished part (\d+)\\n", said)), default=0)
        if done < STEPS:
            command = (
                f"seq -f 'row %g of the part is in order' 40; echo the code is $((6 * 7)) owls "
                f"{done}; seq -f 'row %g is fine too' 40; touch part_{done + 1}; "
                f"echo finished part $(({done} + 1))"
            )
            return Say(calls=[("exec_command", {"cmd": command})])
        if found := re.search(r"the code is (\d+ owls) 0\b", json.dumps(body["input"][-1])):
            return f"It is {found[1]}."
        first = re.search(r"#(\d+)\S* exec_command", said)[1]
        return Say(calls=[(NAME, {"message": first, "contains": "the code is 42"})])

    model = proxy_to(broker, provider, "openai", size=budget, max_context_tokens=budget)
    model.extras += EXTRAS
    model.script = script
    codex = Codex(tmp_path / "codex", f"{broker.url}/memory/v1", model=name)
    events = codex.run(TASK)
    assert model.refusals == []
    assert "It is 42 owls." in str(events[-2:]) and NAME not in str(events)
    assert len(list(codex.repository.glob("part_*"))) == STEPS
    assert len(model.accepted) == STEPS + 2
    [thread] = broker.call("conv_search")["conversations"]
    assert sum(each["role"] == "tool" for each in broker.history(thread["id"])) == STEPS
    assert thread["total_tokens"] > max(map(read, model.accepted)) - read(model.accepted[0])
    assert 1 <= len(rewrites(model.accepted)) <= 8
    first, last = model.accepted[0], model.accepted[-1]
    assert (first["input"][0]["type"] == "additional_tools") == (name == CURRENT)
    assert last["input"][0] == first["input"][0] and ("tools" in last) == ("tools" in first)
    assert ("x-openai-internal-codex-responses-lite" in provider.requests[-1][2]) == (
        name == CURRENT
    )


@pytest.mark.parametrize("name", ["OpenAI", "another"], ids=["by the provider", "by a summary"])
def test_codexs_own_compaction_works_through_the_proxy(broker, provider, tmp_path, name):
    compactions = []

    def script(body):
        last = body["input"][-1]
        if last["type"] == "compaction_trigger":
            compactions.append(
                item := {"id": "cmp_1", "type": "compaction", "encrypted_content": "x"}
            )
            done = {"type": "response.output_item.done", "output_index": 0, "item": item}
            whole = {"type": "response.completed", "response": {"id": "resp_0", "output": [item]}}
            return Stream([done, whole], named=True)
        if "COMPACTION" in str(last.get("content", [])[-1:]):
            compactions.append(last)
            return "So far: some parts are written."
        if (steps := len(model.accepted) - len(compactions)) > 8:
            return "All done."
        return Say(calls=[("exec_command", {"cmd": f"seq 900; touch part_{steps}"})])

    model = proxy_to(broker, provider, "openai", size=200_000, told=200_000)
    model.extras, model.script = (*model.extras, *EXTRAS), script
    broker.call("knowledge_add", user_id="ana", content="Ana is allergic to peanuts.")
    key = broker.call("key_create", tenant="default", role="agent", user_id="ana")["key"]
    limit = "model_auto_compact_token_limit = 22000"
    codex = Codex(tmp_path / "codex", f"{broker.url}/memory/v1", limit, model=CURRENT, name=name)
    codex.environment["SCRIPTED_KEY"] = key
    assert "All done." in str(codex.run("Write the parts.")[-2:]) and model.refusals == []
    assert compactions and all(str(body).count("Need: Ana is") == 1 for body in model.accepted)
    [thread] = broker.call("conv_search")["conversations"]
    stored = broker.history(thread["id"])
    assert sum(each["role"] == "tool" for each in stored) == 8
    assert [each["content"] for each in stored].count("Write the parts.") == 1
