"""A window in the plainest form, which every provider and chat template takes."""

from collections.abc import Iterator, Sequence
from itertools import groupby
from typing import Any

from context_broker.chat.request import CHAT
from context_broker.core.text import Json, quote
from context_broker.protocols import wire
from context_broker.protocols.base import PROMPT_ROLES
from context_broker.windows.exchanges import MEMORY

OPENING = "(The conversation continues.)"


def alternating(messages: Sequence[Json]) -> list[Json]:
    """One system message, then the user and the assistant in turn, with only role and content.

    Earlier calls and results become text: they were made to other tools, perhaps by another model.
    """
    prompts = [wire.plain_text(m.get("content")) for m in messages if m["role"] in PROMPT_ROLES]
    turns = [
        {"role": role, "content": _joined([content for _, content in run])}
        for role, run in groupby(_contents(messages), lambda said: said[0])
    ]
    if not turns or turns[0]["role"] != "user":
        turns.insert(0, {"role": "user", "content": OPENING})
    return [{"role": "system", "content": "\n\n".join(prompts)}, *turns]


def _contents(messages: Sequence[Json]) -> Iterator[tuple[str, Any]]:
    speakers = {m.get("name") for m in messages if m["role"] == "user"} - {MEMORY}
    for message in messages:
        role, content, name = message["role"], message.get("content"), message.get("name")
        if role == "tool":
            yield "user", f"A tool returned:\n{quote(wire.plain_text(content))}"
        elif role == "assistant":
            calls = [call for call in message.get("tool_calls") or () if "function" in call]
            if (text := wire.full_text(wire.plain_text(content), calls)).strip():
                yield role, text
        elif role == "user" and (isinstance(content, list) or (content or "").strip()):
            if name in speakers and name and len(speakers) > 1:
                yield role, f"From {name}:"
            yield role, content


def _joined(contents: list[Any]) -> Any:
    if all(isinstance(content, str) for content in contents):
        return "\n\n".join(contents)
    return [part for content in contents for part in CHAT.parts(content)]
