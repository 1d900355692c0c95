"""Whether two turns are the same one, however a client has kept, reworded or cut it."""

import hashlib
import json
import re
from collections.abc import Sequence
from contextlib import suppress
from typing import Any

from context_broker.conversations.documents import TEMPLATE_START, own_words
from context_broker.core.errors import InvalidInput
from context_broker.core.text import Json, clean, clean_json, parse_json
from context_broker.protocols.media import medium
from context_broker.protocols.turn import Turn
from context_broker.protocols.wire import plain_text

# Clients strip a model's reasoning from a reply, or fold it into markup, before they resend it.
_REASONING = re.compile(r"(?:<(think|thinking|details)\b.*?</\1>\s*)+", re.S)
# Claude Code adds these to a turn, and takes them away again.
_REMINDER = ("<system-reminder>", "</system-reminder>")
# What a client leaves where it has cut something out of an old turn.
_PLACEHOLDER = re.compile(r"\[[^\[\]]{0,200}\]|\(truncated\)|…|\.\.\.")
_SORTED = json.JSONEncoder(sort_keys=True, check_circular=False)
# How alike a new turn's words must be to an old one's, for it to be that turn reworded.
REWORDED_SHARE, QUOTED_CHARS = 0.6, 20
_SENTENCE_END = re.compile(r"(?<=[.!?])\s+|[\n。！？]+")
# A script without spaces is compared by its characters.
_WORD = re.compile(r"[\u0e00-\u0eff\u3040-\u9fff]|[^\W\u0e00-\u0eff\u3040-\u9fff]+")


def identity(message: Turn) -> str:
    """What stays the same when a client resends a message, however it has stored it."""
    text = words_of(message)
    if media := _media(message):
        text += "".join(map(_canonical, media))
    if (text := text.strip()).startswith(("<", TEMPLATE_START)):
        if message.role == "assistant" and (reasoning := _REASONING.match(text)):
            rest = text[reasoning.end() :].strip()
            text = rest if rest or message.tool_calls else text
        elif text.startswith(TEMPLATE_START):
            text = own_words(text)
    if calls := message.tool_calls:
        text += _canonical(list(map(_of_call, calls if isinstance(calls, list) else [calls])))
    return f"{message.role}{clean(text)}"


def digest(message: Turn, known_identity: str | None = None) -> str:
    said = known_identity or identity(message)
    return hash_of([said, clean(str(message.tool_call_id or ""))])


def rewords(new: Turn, old: Turn) -> bool:
    """The sentences that both have do not count, or two questions on one document would be one."""
    one, other = (set(_SENTENCE_END.split(own_words(words_of(t)).casefold())) for t in (new, old))
    added, lost = (set(_WORD.findall(" ".join(each))) for each in (one - other, other - one))
    if not (added and lost):
        return bool(one & other - {""}) and _media(new) == _media(old)
    return 2 * len(added & lost) >= REWORDED_SHARE * (len(added) + len(lost))


def quotes(new: Turn, old: Turn) -> bool:
    """Whether it holds all of the other, or else its start after words of its own."""
    return words_of(old) in words_of(new) or words_of(old)[:QUOTED_CHARS] in words_of(new)[1:]


def is_cut_from(sent: Turn, stored: Turn) -> bool:
    """Whether the client only cleared a part of a turn, such as an image or a long paste."""
    words, whole = words_of(sent), words_of(stored)
    pieces = _PLACEHOLDER.split(words)
    has_lost = len(pieces) > 1 or len(_media(sent)) < len(_media(stored))
    return has_lost and all(piece.strip() in whole for piece in pieces)


def hash_of(parts: Sequence[str]) -> str:
    return hashlib.sha256("\0".join(parts).encode()).hexdigest()[:32]


def words_of(message: Turn) -> str:
    text = clean(plain_text(message.content))
    if _REMINDER[0] not in text:
        return text.strip() or text
    first, *rest = text.split(_REMINDER[0])
    # A turn that is nothing but a reminder is known by it.
    return "".join([first, *(part.rpartition(_REMINDER[1])[2] for part in rest)]).strip() or text


def _media(message: Turn) -> list[Json]:
    """Outside Chat Completions, the plain view has only a note of each."""
    if message.original is None or message.original["protocol"] == "chat":
        parts = [part for part in _parts(message.content) if part.get("type") != "text"]
    else:
        parts = [p for item in message.items for p in _parts(item.get("content")) if medium(p)]
    return [{k: v for k, v in part.items() if k != "cache_control"} for part in parts]


def _parts(content: Any) -> list[Json]:
    return [part for part in content if isinstance(part, dict)] if isinstance(content, list) else []


def _canonical(value: Any) -> str:
    text = _SORTED.encode(value)
    return _SORTED.encode(clean_json(value)) if "\\u" in text else text


def _of_call(call: Any) -> Any:
    """Results name their call's id, so it counts. Clients write the arguments' JSON anew."""
    match call:
        case {"function": {"name": name, "arguments": arguments}}:
            with suppress(InvalidInput):
                if isinstance(arguments, str):
                    arguments = clean_json(parse_json(arguments or "{}"))
            return [call.get("id"), name, arguments]
    return call
