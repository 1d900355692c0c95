"""The kinds of item in Responses: whose turn each belongs to, and which are calls and results."""

import json

from context_broker.core.text import Json
from context_broker.models.shapes import function_call
from context_broker.protocols.base import PROMPT_ROLES
from context_broker.protocols.wire import plain_text

# The client answers a request for approval as it does a call, and the two stay or go together.
APPROVALS = ("mcp_approval_request", "mcp_approval_response")
# These hold any text. The calls and results of a built-in tool, such as the shell, have a shape.
FREE_FORM = ("function_call", "function_call_output", "custom_tool_call", "custom_tool_call_output")
TOOLS, TRIGGER, COMPACTION = "additional_tools", "compaction_trigger", "compaction"
# The client's own settings for the model, which are nobody's turn.
_SETTINGS = (TOOLS, TRIGGER, "configuration_update")
_ARGUMENTS = ("arguments", "input", "action", "actions", "operation")
_FRAMING = ("type", "id", "call_id", "approval_request_id", "output")


def is_message(item: Json) -> bool:
    return item.get("type") in (None, "message")


def role_of(item: Json) -> str:
    if is_message(item):
        return "system" if item.get("role") in PROMPT_ROLES else str(item.get("role"))
    if item["type"] in _SETTINGS:
        return "system"
    return "tool" if answered_by(item) else "assistant"


def called_by(item: Json) -> str | None:
    """The id of a call that awaits a result. Most of the provider's own tools have none."""
    if item.get("type") == "mcp_approval_request":
        return _id_in(item, "id")
    return _id_in(item, "call_id") if str(item.get("type")).endswith("_call") else None


def answered_by(item: Json) -> str | None:
    """The id of the call that a result is for."""
    match kind := str(item.get("type")):
        case "mcp_approval_response":
            return _id_in(item, "approval_request_id")
        case "local_shell_call_output":
            return _id_in(item, "call_id") or _id_in(item, "id")
        case "program_output":  # The provider runs a program itself.
            return None
    return _id_in(item, "call_id") if kind.endswith("_output") else None


def _id_in(item: Json, field: str) -> str | None:
    return str(item[field]) if item.get(field) else None


def plain_call(item: Json) -> Json:
    name = item.get("name") or item["type"].removesuffix("_call")
    arguments = next((item[field] for field in _ARGUMENTS if item.get(field) is not None), "")
    return function_call(called_by(item), name, arguments)


def result_text(item: Json) -> str:
    """A result with no output, such as an approval, says what it has to in its other fields."""
    if (output := item.get("output")) is None and item["type"] not in FREE_FORM:
        return json.dumps({k: v for k, v in item.items() if k not in _FRAMING}, ensure_ascii=False)
    return plain_text([output] if isinstance(output, dict) else output)


def as_function(item: Json) -> Json:
    """A built-in tool's call or result as a function's, which can be clipped."""
    if call_id := called_by(item):
        return {"type": "function_call", "call_id": call_id, **plain_call(item)["function"]}
    result = {"type": "function_call_output", "call_id": answered_by(item)}
    match item.get("output"):
        case {"type": "computer_screenshot", **image}:
            return result | {"output": [{"type": "input_image", **image}]}
    return result | {"output": result_text(item)}
