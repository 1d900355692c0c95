"""Responses' items other than a function's calls, in a window that cannot hold them whole."""

import json

import pytest
from openai.types.responses import ResponseInputItemParam
from pydantic import TypeAdapter

from context_broker.protocols import wire
from tests.support.broker import said

TASK = said("Mend the build.")
LONG = "".join(f"line {n} of the log\n" for n in range(3_000))
THOUGHT = {"type": "reasoning", "id": "rs_1", "summary": [], "encrypted_content": "c2ln"}
IMAGE = {"image_url": "data:image/png;base64,aGVyb24="}
MCP = {"server_label": "wiki", "name": "find", "arguments": '{"q": "heron"}'}
ASKING = {"type": "mcp_approval_request", "id": "mcpr_1", **MCP}
APPROVAL = {"type": "mcp_approval_response", "approval_request_id": "mcpr_1", "approve": True}


def step(kind, call, result):
    return [
        {"type": f"{kind}_call", "id": "it_1", "call_id": "a", "status": "completed", **call},
        {"type": f"{kind}_call_output", "call_id": "a", **result},
    ]


def shell(printed):
    output = {"stdout": printed, "stderr": "", "outcome": {"type": "exit", "exit_code": 0}}
    return step("shell", {"action": {"commands": ["make"]}}, {"output": [output]})


COMPUTER = step(
    "computer",
    {"actions": [{"type": "type", "text": "egret"}], "pending_safety_checks": []},
    {"output": {"type": "computer_screenshot", **IMAGE}},
)
STEPS = {
    "shell": shell(LONG),
    "computer": COMPUTER,
    "patch": step(
        "apply_patch",
        {"operation": {"type": "create_file", "path": "a.log", "diff": LONG}},
        {"status": "completed"},
    ),
    "local shell": [
        step("local_shell", {"action": {"type": "exec", "command": ["make"], "env": {}}}, {})[0],
        {"type": "local_shell_call_output", "id": "a", "output": LONG},
    ],
    "tool search": [
        {"type": "tool_search_call", "call_id": "a", "arguments": {"q": "logs"}},
        {
            "type": "tool_search_output",
            "call_id": "a",
            "tools": [{"type": "custom", "name": "log", "description": LONG}],
        },
    ],
}


def window_on(broker, items, budget):
    conversation = broker.conversation()
    broker.call(
        "conv_store_messages", conversation_id=conversation, messages=items, protocol="responses"
    )
    window = broker.window(conversation, "passthrough", budget)
    return broker.retrieve(window, protocol="responses")["context_messages"]


def kinds(items):
    return [item.get("type") or item["role"] for item in items]


@pytest.mark.parametrize("name", STEPS)
def test_a_step_goes_back_as_it_came_and_once_clipped_as_a_functions(broker, name):
    items = [*TASK, THOUGHT, *STEPS[name]]
    assert window_on(broker, items, 100_000) == items
    clipped = window_on(broker, items, 600)
    assert kinds(clipped) == ["user", "function_call", "function_call_output"]
    assert [item["call_id"] for item in clipped[1:]] == ["a", "a"]
    assert wire.cost_as_sent(clipped) <= 600
    assert ("[computer_screenshot]" if name == "computer" else "[clipped") in json.dumps(clipped)
    TypeAdapter(list[ResponseInputItemParam]).validate_python(clipped)


def test_a_built_in_call_with_no_result_gets_a_placeholder_of_its_own_type(broker):
    window = window_on(broker, [*TASK, THOUGHT, shell("")[0], *said("Stop.")], 5_000)
    assert kinds(window) == ["user", "function_call", "function_call_output", "user"]


def test_a_screenshot_outlasts_the_reasoning_before_it(broker):
    thought = THOUGHT | {"encrypted_content": "c2ln" * 9_000}
    _, call, result = window_on(broker, [*TASK, thought, *COMPUTER], 3_000)
    assert json.loads(call["arguments"]) == COMPUTER[0]["actions"]
    assert result["output"] == [{"type": "input_image", **IMAGE}]


def test_an_approval_keeps_its_request_and_is_not_taken_for_the_users(broker):
    listing = {"type": "mcp_list_tools", "id": "mcpl_1", "server_label": "wiki", "error": LONG}
    window = window_on(broker, [*TASK, listing | {"tools": []}, ASKING, APPROVAL], 600)
    assert window == [*TASK, *said("[mcp_list_tools left out]", role="assistant"), ASKING, APPROVAL]


def test_what_the_provider_ran_itself_leaves_a_mark_when_it_goes(broker):
    ran = {"type": "mcp_call", "id": "mcp_1", "output": LONG, **MCP}
    window = window_on(broker, [*TASK, ran, *said("A bird.", role="assistant")], 600)
    assert window == [*TASK, *said("A bird.\n[mcp_call left out]", role="assistant")]


def test_a_program_stays_whole_around_the_calls_that_it_makes(broker):
    items = [
        *TASK,
        {"type": "program", "id": "pr_1", "call_id": "p", "code": "f()", "fingerprint": "x"},
        {"type": "function_call", "call_id": "a", "name": "f", "arguments": "{}"},
        {"type": "function_call_output", "call_id": "a", "output": "1"},
        {"type": "program_output", "id": "po_1", "call_id": "p", "result": "1"},
    ]
    assert window_on(broker, items, 5_000) == items


def test_a_result_that_is_written_as_a_message_is_refused_by_name(broker):
    stored = {"conversation_id": broker.conversation(), "protocol": "responses"}
    status, reason = broker.refusal("conv_store_messages", **stored, messages=[{"role": "tool"}])
    assert status == 400 and "input[0].role" in reason
