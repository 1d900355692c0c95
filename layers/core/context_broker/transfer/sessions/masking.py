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
_LABELS = ("PASSWORD", "PASSWD", "PASS", "TOKEN", "SECRET", "KEY", "AUTHORIZATION", "COOKIE")


def masked(value: Any) -> Any:
    """Any JSON value, in the same shape."""
    match value:
        case {"type": "base64" | "redacted_thinking"}:
            return value
        case dict():
            return {name: _field(name, each) for name, each in value.items()}
        case [str(), *_] if len(value) < _MOST_ARGUMENTS and all(type(v) is str for v in value):
            return _command(_public_parts(value))
        case list():
            return [masked(each) for each in _public_parts(value)]
        case str() if not (value.startswith("data:") and ";base64," in value[:100]):
            return _text(value)
    return value


def _field(name: str, value: Any) -> Any:
    if not isinstance(value, str):
        return masked(value)
    if name in _OPAQUE:
        return _without_private(value)[0]
    if (label := name.upper().replace("-", "_")).endswith(_LABELS):
        # It may be a variable of the environment, or a header.
        forms = f"""{label}="{value}"\n-H '{label}: {value}'"""
        if MARK in redact(forms):
            return MARK
    return masked(value)


def _public_parts(parts: list[Any]) -> list[Any]:
    """Private text may begin in one part of a message, or line of a list, and end in another."""
    kept, depth = [], 0
    for part in parts:
        text = part.get("text") if isinstance(part, dict) else part
        if isinstance(text, str) and (depth or not text.startswith("{")):
            text, depth = _without_private(text, depth)
            kept.append(part | {"text": text} if isinstance(part, dict) else text)
        else:
            kept.append(part)
    return kept


def _command(words: list[str]) -> list[str]:
    """A command may come as a list, where a word is a secret because of those before it."""
    kept: list[str] = []
    for word in map(_text, words):
        if kept and MARK not in word and (word.startswith("-") or kept[-1].startswith("-")):
            before = " ".join([*kept, ""])
            if (whole := redact(before + word)).startswith(before):
                # A space does not end a secret that is one word of a list.
                word = "".join(whole.removeprefix(before).partition(MARK)[:2])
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
    return redact(_without_private(text)[0])


def _without_private(text: str, depth: int = 0) -> tuple[str, int]:
    """A tag that is never closed hides all that follows it. Gives how many are open, too."""
    if not depth and "<" not in text:
        return text, 0
    kept = [PRIVATE] if depth else []
    for place, piece in enumerate(re.split(r"(?i)(</?private(?:\s+\w+=[^<>]{0,200})?\s*>)", text)):
        if place % 2 and piece[1] != "/":
            kept += [] if depth else [PRIVATE]
            depth += 1
        elif not depth:
            kept.append(piece)
        elif place % 2:
            depth -= 1
    return "".join(kept), depth
