"""A framework's own form of a message, which is kept in its original."""

from typing import Any

from context_broker.core import limits
from context_broker.core.text import Json
from context_broker.protocols import thinking
from context_broker.protocols.turn import Shown


def is_native(given: Any) -> bool:
    match given:
        case {"framework": str(), "value": _, "tokens": int(tokens)}:
            return 0 <= tokens <= limits.MESSAGE_BYTES
    return False


def with_native(shown: Shown, framework: str) -> Json:
    """A clipped message also has what it was, so that an adapter can cut its own form alike."""
    original = shown.original
    if not (original and shown.keeps_extras and (native := original.get("native"))):
        return shown.message
    if native["framework"] != framework:
        return shown.message
    unclipped = {} if shown.is_whole else {"unclipped": original["items"][0]}
    return shown.message | {"native": native["value"]} | unclipped


def without_thinking(value: Any) -> Any:
    """Without Claude's. Other models' reasoning is bound to nothing, and must come back."""
    if isinstance(value, list):
        return [without_thinking(each) for each in value if not _is_claudes_thinking(each)]
    if isinstance(value, dict):
        return {name: without_thinking(each) for name, each in value.items()}
    return value


def _is_claudes_thinking(part: Any) -> bool:
    match part:
        case {"part_kind": "thinking", "provider_name": "anthropic" | "bedrock"}:  # Pydantic AI
            return True
        case {"reasoningContent": {"redactedContent": _} | {"reasoningText": {"signature": _}}}:
            return True  # Strands
        case {"type": "reasoning", "extras": {"signature": _}}:  # LangChain's standard form
            return True
        case {"type": "reasoning_content", "reasoning_content": {"signature": _} | {"data": _}}:
            return True  # LangChain, for Bedrock
        case {"type": "reasoning", "providerOptions": {"anthropic": _} | {"bedrock": _}}:
            return True  # Vercel's AI SDK
    return thinking.is_bound(part)
