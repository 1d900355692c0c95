"""The plain view of a message, which is in OpenAI's format, and what a message costs."""

import hashlib
import json
import re
from functools import lru_cache
from typing import Any

from context_broker.core import tokens
from context_broker.core.text import without_accents
from context_broker.core.tokens import STORED, EncodingName
from context_broker.protocols.media import estimate, medium

ChatMessage = dict[str, Any]
Parts = list[dict[str, Any]]
Content = str | Parts | None

# The frame and the role.
MESSAGE_TOKENS = 4
NAME_CHARS = 64
# Where a rough count will do.
CHARS_A_TOKEN = 4
# A signature or encrypted reasoning stands for about one token in this many characters.
SEALED_CHARS_A_TOKEN = 5
# Blocks that are no part of what a message says. A call is among its `tool_calls`.
UNSAID = ("thinking", "redacted_thinking", "reasoning", "tool_use")
_SEALED = ("signature", "thought_signature", "encrypted_content", "data")
_FRAMING = ("type", "role", "id", "status", "cache_control")
_OPENAI_PARTS = ("text", "image_url", "input_audio", "file")


def text_of(content: Content) -> str:
    """The text of any content. An image or other medium leaves a note of its kind."""
    if not isinstance(content, list):
        return content or ""
    return "\n".join(_part_text(part) for part in content if part.get("type") not in UNSAID)


def _part_text(part: dict[str, Any]) -> str:
    match part:
        case {"text": str(text)} | {"refusal": str(text)}:
            return text
        case {"type": "tool_result"}:
            return plain_text(part.get("content"))
        case {"type": str(kind)} if medium(part):
            return f"[{kind.removesuffix('_url')}]"
    return json.dumps(part, ensure_ascii=False)


def plain_text(content: Any) -> str:
    """Of content that has not been checked yet."""
    if isinstance(content, list):
        return text_of([part for part in content if isinstance(part, dict)])
    return content if isinstance(content, str) else ""


def full_text(content: Content, tool_calls: Parts | None) -> str:
    """All that a message says, its tool calls included."""
    if not tool_calls:
        return text_of(content)
    functions = (call["function"] for call in tool_calls)
    calls = [f"{function['name']}({function['arguments']})" for function in functions]
    return "\n".join(filter(None, [text_of(content), *calls]))


@lru_cache(maxsize=1_024)
def legal_name(name: str) -> str:
    """A name that providers accept. One with no Latin letters keeps its identity as a hash."""
    legal = re.sub(r"[^A-Za-z0-9_-]+", "_", without_accents(name))[:NAME_CHARS]
    return legal if legal.strip("_") else "n_" + hashlib.sha256(name.encode()).hexdigest()[:6]


def render(
    role: str, sender: str, content: Content, tool_calls: Parts | None, tool_call_id: str | None
) -> ChatMessage:
    # Providers take parts other than text from the user alone.
    if not isinstance(content, str) and not (content and role == "user"):
        content = None if tool_calls and not content else text_of(content)
    elif isinstance(content, list):
        content = [
            part if part["type"] in _OPENAI_PARTS else {"type": "text", "text": _part_text(part)}
            for part in content
        ]
    message: ChatMessage = {"role": role, "content": content}
    if role == "tool":
        message["tool_call_id"] = tool_call_id
    elif sender != role:
        message["name"] = legal_name(sender)
    if tool_calls:
        message["tool_calls"] = [
            call | {"function": call["function"] | {"name": legal_name(call["function"]["name"])}}
            for call in tool_calls
        ]
    return message


def cost(message: ChatMessage, encoding: EncodingName = STORED) -> int:
    """A message's tokens. Providers frame calls differently, so all of their JSON counts."""
    content = message["content"]
    total = MESSAGE_TOKENS
    if isinstance(content, list):
        total += sum(_part_cost(part, encoding) + 1 for part in content)
    elif content:
        total += tokens.count(content, encoding)
    for label in ("name", "tool_call_id"):
        if message.get(label):
            total += tokens.count(message[label], encoding) + 1
    if "tool_calls" in message:
        total += tokens.count(json.dumps(message["tool_calls"], ensure_ascii=False), encoding)
    return total


def _part_cost(part: dict[str, Any], encoding: EncodingName) -> int:
    return estimate(part) if medium(part) else tokens.count(_part_text(part), encoding)


def cost_as_sent(value: Any, encoding: EncodingName = STORED) -> int:
    """Of any protocol's messages, with their reasoning and their attachments."""
    if isinstance(value, list):
        return sum(cost_as_sent(each, encoding) for each in value)
    if not isinstance(value, dict):
        return tokens.count(str(value), encoding) if value else 0
    if "role" not in value and medium(value):
        return estimate(value)
    total = MESSAGE_TOKENS if "role" in value or "call_id" in value else 1
    for name, field in value.items():
        if name in _SEALED and isinstance(field, str):
            total += len(field) // SEALED_CHARS_A_TOKEN
        elif name == "input" and isinstance(field, dict):
            total += tokens.count(json.dumps(field, ensure_ascii=False), encoding)
        elif name not in _FRAMING:
            total += cost_as_sent(field, encoding)
    return total
