"""What a request wants of memory."""

from typing import NamedTuple


class Need(NamedTuple):
    """The chance of each kind of request. Read as a row, it is also one figure for each kind."""

    # About the user's own life or work: "What breed is my dog?"
    past: float = 0
    # About what was said or shown in a chat: "Which hotel did you suggest?"
    said: float = 0
    # About the chats themselves, with no subject: "Where were we?"
    recap: float = 0
    # Its answer depends on who asks: "What should I cook tonight?"
    advice: float = 0
    # Anyone would get the same answer: "What's 17 * 23?"
    general: float = 0

    def mix(self, by_kind: "Need") -> float:
        return sum(chance * figure for chance, figure in zip(self, by_kind, strict=True))


KINDS = Need._fields
