"""Taking credentials and `<private>` text out of a session, before any of it is sent."""

from __future__ import annotations

import json
import re

from context_broker.core.secrets import MARK, redact

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

PRIVATE = "[private]"
# Sealed reasoning, and what ties a call to its result.
_OPAQUE = ("signature", "encrypted_content", "id", "call_id", "tool_use_id")
_MOST_ARGUMENTS = 100


def masked(value: Any) -> Any:
    """Any JSON value, in the same shape."""
    match value:
        case {"type": "base64" | "redacted_thinking"}:
            return value
        case dict():
            return {name: _field(name, each) for name, each in value.items()}
        case [str(), *_] if len(value) < _MOST_ARGUMENTS and all(type(v) is str for v in value):
            return _command(value)
        case list():
            return [masked(each) for each in value]
        case str() if not (value.startswith("data:") and ";base64," in value[:100]):
            return _text(value)
    return value


def _field(name: str, value: Any) -> Any:
    if not isinstance(value, str):
        return masked(value)
    if name in _OPAQUE:
        return value
    is_labelled = name.lower().endswith(("password", "passwd", "token", "secret", "key"))
    return MARK if is_labelled and MARK in redact(f'{name}="{value}"') else masked(value)


def _command(words: list[str]) -> list[str]:
    """A command may come as a list, where a word is a secret because of those before it."""
    kept: list[str] = []
    for word in map(_text, words):
        if kept and (word.startswith("-") or kept[-1].startswith("-")):
            before = " ".join([*kept, ""])
            if (whole := redact(before + word)).startswith(before):
                word = whole.removeprefix(before)
        kept.append(word)
    return kept


def _text(text: str) -> str:
    """JSON within a text is masked by its values, so that it stays JSON."""
    if text.startswith("{"):
        try:
            decoded = json.loads(text)
        except (ValueError, RecursionError):
            pass
        else:
            clean = masked(decoded)
            return text if clean == decoded else json.dumps(clean, ensure_ascii=False)
    return redact(_without_private(text) if "<" in text else text)


def _without_private(text: str) -> str:
    """A tag that is never closed hides all that follows it."""
    kept, depth = [], 0
    for place, piece in enumerate(re.split(r"(?i)(</?private\s*>)", text)):
        if place % 2 and piece[1] != "/":
            kept += [] if depth else [PRIVATE]
            depth += 1
        elif not depth:
            kept.append(piece)
        elif place % 2:
            depth -= 1
    return "".join(kept)
