"""Recognising turns that a client sends again. Nothing here does I/O.

A stored turn has two hashes. Its digest is of the turn alone. Its key begins with a hash of the
whole history up to it, so one look-up finds both the conversation and the place in it.
"""

import hashlib
import json
import re
from collections.abc import Sequence
from contextlib import suppress
from functools import cached_property
from itertools import accumulate
from typing import Any

from context_broker.chat.housekeeping import is_summary
from context_broker.conversations.documents import TEMPLATE_START, own_words
from context_broker.core.errors import InvalidInput
from context_broker.core.text import Json, clean, clean_json, parse_json
from context_broker.protocols.media import medium
from context_broker.protocols.turn import Turn
from context_broker.protocols.wire import plain_text

KEY_PREFIX = "chat:"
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
    text = _words(message)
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
    return _hash([said, clean(str(message.tool_call_id or ""))])


def rewords(new: Turn, old: Turn) -> bool:
    """The sentences that both have do not count, or two questions on one document would be one."""
    one, other = (set(_SENTENCE_END.split(own_words(_words(t)).casefold())) for t in (new, old))
    added, lost = (set(_WORD.findall(" ".join(each))) for each in (one - other, other - one))
    if not (added and lost):
        return bool(one & other - {""}) and _media(new) == _media(old)
    return 2 * len(added & lost) >= REWORDED_SHARE * (len(added) + len(lost))


def quotes(new: Turn, old: Turn) -> bool:
    """Whether it holds all of the other, or else its start after words of its own."""
    return _words(old) in _words(new) or _words(old)[:QUOTED_CHARS] in _words(new)[1:]


def is_cut_from(sent: Turn, stored: Turn) -> bool:
    """Whether the client only cleared a part of a turn, such as an image or a long paste."""
    words, whole = _words(sent), _words(stored)
    pieces = _PLACEHOLDER.split(words)
    has_lost = len(pieces) > 1 or len(_media(sent)) < len(_media(stored))
    return has_lost and all(piece.strip() in whole for piece in pieces)


def _hash(parts: Sequence[str]) -> str:
    return hashlib.sha256("\0".join(parts).encode()).hexdigest()[:32]


def _words(message: Turn) -> str:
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


class History:
    """The turns of one request. `owner` keeps two users' equal histories apart."""

    def __init__(self, owner: str, turns: Sequence[Turn]) -> None:
        self._owner = owner
        self.turns = turns
        self.identities = list(map(identity, turns))
        self.roles = roles = [turn.role for turn in turns]
        first_user = roles.index("user") if "user" in roles else len(roles)
        replies = roles[first_user:]
        # Chats open alike. Fewer turns than up to the first answer do not tell two apart.
        self.opening = first_user + replies.index("assistant") + 1 if "assistant" in replies else 0
        # Turns past this many come after the last answer.
        self.answered = len(roles) - roles[::-1].index("assistant") if "assistant" in roles else 0

    def __len__(self) -> int:
        return len(self.turns)

    @cached_property
    def digests(self) -> list[str]:
        return list(map(digest, self.turns, self.identities))

    def digest(self, place: int) -> str:
        return digest(self.turns[place], self.identities[place])

    def key(self, place: int) -> str:
        """Of the history through a turn."""
        return _key(self._hashes[place + 1])

    def keys(self, start: int) -> list[str]:
        return list(map(_key, self._hashes[start + 1 :]))

    def key_of_reply(self, reply: Turn) -> str:
        return _key(_followed_by(self._hashes[-1], identity(reply)))

    @cached_property
    def _hashes(self) -> list["hashlib._Hash"]:
        nothing = hashlib.sha256(self._owner.encode())
        return list(accumulate(self.identities, _followed_by, initial=nothing))

    def tip(self, turns: int) -> str:
        """A hash of the last two of its first `turns`."""
        return _hash([self._owner, *self.identities[:turns][-2:]])

    def is_summary(self, place: int) -> bool:
        return is_summary(_words(self.turns[place]))


def _followed_by(before: "hashlib._Hash", said: str) -> "hashlib._Hash":
    (state := before.copy()).update(f"\0{said}".encode())
    return state


def _key(state: "hashlib._Hash") -> str:
    return KEY_PREFIX + state.hexdigest()[:32]
