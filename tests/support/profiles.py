"""What each real provider refuses, lists and says, as its docs and its users report it.

A rule is given a request's body and what the provider has said so far, by call id and by
signature. It yields a reason for each fault.
"""

import hashlib
import json
import re
from collections.abc import Callable
from dataclasses import dataclass
from itertools import pairwise


def _turns(body):
    return [each for each in body["messages"] if each["role"] not in ("system", "developer")]


def _answered(body, issued):
    """Each message that holds a call of the provider's, with what it said then."""
    for message in body["messages"]:
        if said := issued.get((message.get("tool_calls") or [{}])[0].get("id")):
            yield message, said


def calls_are_answered(body, issued):
    waiting = set()
    for message in [*body["messages"], {"role": "user"}]:
        if message["role"] == "tool":
            if message["tool_call_id"] not in waiting:
                yield "A message with role 'tool' must respond to one with 'tool_calls'."
            waiting.discard(message["tool_call_id"])
            continue
        if waiting:
            yield "An assistant message with 'tool_calls' must be followed by tool messages."
        waiting = {call["id"] for call in message.get("tool_calls") or ()}


def opens_with_the_user(body, issued):
    if [each["role"] for each in _turns(body)][:1] != ["user"]:
        yield "The first message must use the user role."


def alternates(body, issued):
    for one, other in pairwise(_turns(body)):
        if one["role"] == other["role"] != "tool":
            yield "Conversation roles must alternate user/assistant/user/assistant/..."


def system_comes_first(body, issued):
    if any(each["role"] == "system" for each in body["messages"][1:]):
        yield "System message must be at the beginning."


def no_user_after_tool(body, issued):
    if any((a["role"], b["role"]) == ("tool", "user") for a, b in pairwise(body["messages"])):
        yield "Unexpected role 'user' after role 'tool'"


def short_call_ids(body, issued):
    if any(len(each.get("tool_call_id") or "") > 40 for each in body["messages"]):
        yield "Invalid tool call id: string too long. Expected a maximum length of 40."


def reasoning_models_options(body, issued):
    if "max_tokens" in body:
        yield (
            "Unsupported parameter: 'max_tokens' is not supported with this model. Use "
            "'max_completion_tokens' instead."
        )
    if body.get("temperature", 1) != 1:
        yield "Unsupported value: 'temperature' does not support this. Only 1 is supported."
    if body.get("tools") and body.get("reasoning_effort") != "none":
        yield (
            f"Function tools with reasoning_effort are not supported for {body['model']} in "
            "/v1/chat/completions. To use function tools, use /v1/responses or set "
            "reasoning_effort to 'none'."
        )


def mistrals_fields(body, issued):
    for name in body.keys() & {"user", "max_completion_tokens", "store"}:
        yield f"{name}: Extra inputs are not permitted"
    for place, each in enumerate(body["messages"]):
        if "name" in each and each["role"] != "tool":
            yield f"messages.{place}.{each['role']}.name: Extra inputs are not permitted"


def reasoning_comes_back(field):
    def rule(body, issued):
        for message, said in _answered(body, issued):
            if said.thought and said.thought not in json.dumps(message.get(field)):
                yield f"The `{field}` in the thinking mode must be passed back to the API."

    return rule


def signatures_come_back(body, issued):
    for message, said in _answered(body, issued):
        if said.thought and said.seal not in json.dumps(message["tool_calls"][0]):
            yield "Function call is missing a thought_signature in functionCall parts."


def responses_items(body, issued):
    items = [] if isinstance(body.get("input", ""), str) else body["input"]
    if previous := body.get("previous_response_id") or body.get("conversation"):
        yield f"Previous response with id '{previous}' not found."
    seals, called, answered = set(), set(), set()
    for item, following in pairwise([*items, {"role": "user"}]):
        call_id = item.get("call_id")
        if len(call_id or "") > 64:
            yield "Invalid 'call_id': string too long. Expected a maximum length of 64."
        if item.get("type") == "reasoning":
            seals.add(item.get("encrypted_content"))
            if following.get("role", "assistant") != "assistant":
                yield "An item of type 'reasoning' was provided without its following item."
        elif call_id and item["type"].endswith("_output"):
            answered.add(call_id)
            if call_id not in called:
                yield f"No tool call found for function call output with call_id {call_id}."
        elif call_id:
            called.add(call_id)
            if (said := issued.get(call_id)) and said.thought and said.seal not in seals:
                yield "An item of type 'function_call' was provided without its 'reasoning' item."
    for call_id in called - answered:
        yield f"No tool output found for function call {call_id}."


def anthropics_blocks(body, issued):
    if "temperature" in body:
        yield "`temperature` is deprecated for this model."
    if (marks := json.dumps(body).count('"cache_control": {')) > 4:
        yield f"A maximum of 4 blocks with cache_control may be provided. Found {marks}."
    waiting = set()
    for message in [*body["messages"], {"content": "end"}]:
        content = message["content"]
        blocks = [{"type": "text", "text": content}] if isinstance(content, str) else content
        if not blocks or any(b["type"] == "text" and not b["text"].strip() for b in blocks):
            yield "messages: text content blocks must be non-empty"
        results = [block["tool_use_id"] for block in blocks if block["type"] == "tool_result"]
        if set(results) - waiting:
            yield "unexpected `tool_use_id` found in `tool_result` blocks"
        if {block.get("tool_use_id") for block in blocks[: len(waiting)]} != waiting:
            yield "`tool_use` ids were found without `tool_result` blocks immediately after"
        waiting = {block["id"] for block in blocks if block["type"] == "tool_use"}
        for call_id in waiting:
            if not re.fullmatch(r"[a-zA-Z0-9_-]+", call_id):
                yield "tool_use.id: String should match pattern '^[a-zA-Z0-9_-]+$'"


def _as_read(value):
    """Cache marks, nulls and thinking are no part of a prefix, and a string is a text block."""
    if isinstance(value, list):
        return [_as_read(each) for each in value if not _is_thinking(each)]
    if not isinstance(value, dict):
        return value
    if isinstance(text := value.get("content"), str):
        value = value | {"content": [{"type": "text", "text": text}]}
    return {k: _as_read(v) for k, v in value.items() if k != "cache_control" and v is not None}


def _is_thinking(block):
    return isinstance(block, dict) and block.get("type") == "thinking"


def prefixes(body):
    """What the model has read before each message, and after the last."""
    opening = {"content": body.get("system"), "tools": body.get("tools")}
    state = hashlib.sha256(json.dumps(_as_read(opening), sort_keys=True).encode())
    for message in body["messages"]:
        yield state.hexdigest()
        state.update(json.dumps(_as_read(message), sort_keys=True).encode())
    yield state.hexdigest()


def thinking_in(message):
    return [*filter(_is_thinking, message["content"])]


def thinking_is_bound(body, issued):
    """Blocks may go from the start or from the end, but not from between two others."""
    last = None
    for place, (message, prefix) in enumerate(zip(body["messages"], prefixes(body), strict=False)):
        for block in thinking_in(message):
            if said := issued.get(block["signature"]):
                if block["thinking"] != said.thought or block is not message["content"][0]:
                    yield "`thinking` blocks must come back first, and cannot be modified."
                if said.prefix != prefix or last not in (None, said.follows):
                    yield (
                        f"messages.{place}.content.0: Invalid `signature` in `thinking` block. "
                        "The block is bound to a different conversation."
                    )
            last = block["signature"]


def _in_field(message, said):
    message["reasoning_content"] = said.thought


def _in_details(message, said):
    detail = {"type": "reasoning.text", "text": said.thought, "signature": said.seal, "index": 0}
    message.update(reasoning=said.thought, reasoning_details=[detail])


def _in_parts(message, said):
    thinking = {"type": "thinking", "thinking": [{"type": "text", "text": said.thought}]}
    message["content"] = [thinking, *[{"type": "text", "text": said.text}] * bool(said.text)]


def _in_signature(message, said):
    for call in message.get("tool_calls", [])[:1]:
        call["extra_content"] = {"google": {"thought_signature": said.seal}}


def _inline(tag):
    def dress(message, said):
        message["content"] = f"<{tag}>{said.thought}</{tag}>{said.text}"

    return dress


def _openais(reason):
    code = "context_length_exceeded" if "context length" in reason else None
    param = re.match(r"Unsupported \w+: '(\w+)'", reason)
    error = {"message": reason, "type": "invalid_request_error", "param": param and param[1]}
    return {"error": error | {"code": code}}


def _anthropics(reason):
    return {"type": "error", "error": {"type": "invalid_request_error", "message": reason}}


def _openrouters(reason):
    metadata = {"raw": json.dumps(_anthropics(reason)), "provider_name": "Anthropic"}
    return {"error": {"message": "Provider returned error", "code": 400, "metadata": metadata}}


def _flat(reason):
    return {"object": "error", "message": reason, "type": "invalid_request_error", "param": None}


def _geminis(reason):
    return [{"error": {"code": 400, "message": reason, "status": "INVALID_ARGUMENT"}}]


@dataclass(frozen=True)
class Profile:
    rules: tuple = ()
    protocols: tuple = ("chat",)
    # Fields that it takes beyond the SDK's types.
    extras: tuple = ()
    # A model's entry in its list, from the name and the size.
    entry: Callable = lambda name, size: {"id": name}
    error: Callable = _openais
    # None if it drops the oldest messages and says nothing.
    overflow: str | None = (
        "This model's maximum context length is {size} tokens. However, your messages resulted in "
        "{read} tokens."
    )
    dress: Callable = lambda message, said: None


_TEMPLATE = (opens_with_the_user, alternates, system_comes_first)
_OPENAI = (short_call_ids, reasoning_models_options)
PROFILES = {
    "openai": Profile(_OPENAI, ("chat", "responses")),
    "azure": Profile(
        _OPENAI,
        ("chat", "responses"),
        entry=lambda name, size: {"id": "dall-e-3", "lifecycle_status": "generally-available"},
    ),
    "anthropic": Profile(
        (opens_with_the_user, anthropics_blocks, thinking_is_bound),
        ("messages",),
        extras=("temperature", "context_management"),
        entry=lambda name, size: {"id": name, "type": "model", "max_input_tokens": size},
        error=_anthropics,
        overflow="prompt is too long: {read} tokens > {size} maximum",
    ),
    "deepseek": Profile(
        (reasoning_comes_back("reasoning_content"),), extras=("reasoning_content",), dress=_in_field
    ),
    "openrouter": Profile(
        (opens_with_the_user, reasoning_comes_back("reasoning_details")),
        extras=("reasoning", "reasoning_details", "cache_control"),
        entry=lambda name, size: {"id": name, "context_length": size},
        error=_openrouters,
        overflow="prompt is too long: {read} tokens > {size} maximum",
        dress=_in_details,
    ),
    "mistral": Profile(
        (mistrals_fields, opens_with_the_user, alternates, no_user_after_tool),
        extras=("content",),
        entry=lambda name, size: {"id": name, "max_context_length": size},
        error=_flat,
        overflow="Prompt contains {read} tokens and 0 draft tokens, too large for model with "
        "{size} maximum context length",
        dress=_in_parts,
    ),
    "gemma": Profile(
        _TEMPLATE, entry=lambda name, size: {"id": name, "max_model_len": size}, error=_flat
    ),
    "qwen": Profile(
        (opens_with_the_user, system_comes_first),
        overflow="request ({read} tokens) exceeds the available context size ({size} tokens)",
        dress=_inline("think"),
    ),
    "gemini": Profile(
        (opens_with_the_user, signatures_come_back),
        extras=("extra_content",),
        entry=lambda name, size: {"id": f"models/{name}"},
        error=_geminis,
        overflow="The input token count ({read}) exceeds the maximum number of tokens allowed "
        "({size}).",
        dress=_in_signature,
    ),
    "ollama": Profile(
        entry=lambda name, size: {"id": f"{name}:latest", "owned_by": "library"}, overflow=None
    ),
    "bedrock": Profile((opens_with_the_user,), dress=_inline("reasoning")),
}
