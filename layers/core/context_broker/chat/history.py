"""Recognising turns that a client sends again. Nothing here does I/O.

A stored turn has two hashes. Its digest is of the turn alone. Its key begins with a hash of the
whole history up to it, so one look-up finds both the conversation and the place in it.
"""

import hashlib
from collections.abc import Sequence
from functools import cached_property
from itertools import accumulate

from context_broker.conversations.likeness import digest, hash_of, identity
from context_broker.protocols.turn import Turn

KEY_PREFIX = "chat:"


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
        return hash_of([self._owner, *self.identities[:turns][-2:]])


def _followed_by(before: "hashlib._Hash", said: str) -> "hashlib._Hash":
    (state := before.copy()).update(f"\0{said}".encode())
    return state


def _key(state: "hashlib._Hash") -> str:
    return KEY_PREFIX + state.hexdigest()[:32]
