"""Telling what a user typed from what they pasted, and from what a chat client put around it."""

import re
from collections.abc import Iterator
from typing import Literal, NamedTuple

from context_broker.core.secrets import redact

TITLE_CHARS = 60
_TAGS = "context|documents?|sources?|files?|attachments?|search_results"
_TAG = re.compile(rf"<(/?)({_TAGS})(?:\s[^<>]{{0,500}})?>")
# How Open WebUI's retrieval template begins.
TEMPLATE_START = "### Task:"
# Text that is set off: in a fence or in other tags, behind quote marks, or after a lead-in.
_SET_OFF = re.compile(
    r"""(```|\"\"\"|''').*?(?:\1|\Z)
    | ^<(?!user_query)([\w-]+)[^<>\n]{0,500}>.*?(?:</\2>|\Z)
    | ^>[^\n]*
    | (?<=[:：])(?<!about[ ]me:)(?<!myself:)(?:[ ]*\n\s*|[ ]+(?=["“]))(?=.{200}).*""",
    re.S | re.M | re.X,
)


class Part(NamedTuple):
    span: slice
    # A `document` is one that a client attached or retrieved.
    kind: Literal["own", "pasted", "document"]


def parts_of(text: str) -> Iterator[Part]:
    """A user's turn from end to end."""
    place = 0
    for typed in _typed(text):
        if typed.start > place:
            yield Part(slice(place, typed.start), "document")
        place = typed.start
        for pasted in _SET_OFF.finditer(text, typed.start, typed.stop):
            yield Part(slice(place, pasted.start()), "own")
            yield Part(slice(pasted.start(), place := pasted.end()), "pasted")
        yield Part(slice(place, place := typed.stop), "own")
    if place < len(text):
        yield Part(slice(place, len(text)), "document")


def _typed(text: str) -> list[slice]:
    """What lies outside documents. One that is closed twice ends at the later tag."""
    if text.startswith(TEMPLATE_START) and (end := text.rfind("</context>")) >= 0:
        start = max(text.rfind("<user_query>") + len("<user_query>"), end + len("</context>"))
        stop = text.find("</user_query>", start)
        return [slice(start, stop if stop >= 0 else len(text))]
    typed: list[slice] = []
    place, depth, tags = 0, 0, list(_TAG.finditer(text))
    last_end = max((tag.start() for tag in tags if tag[1]), default=-1)
    for tag in tags:
        if not tag[1]:
            # One in the middle of a line that is never closed is a placeholder.
            if tag.start() > last_end and text[tag.start() - 1 : tag.start()] not in "\n>":
                continue
            typed += [] if depth else [slice(place, tag.start())]
            depth += 1
        elif typed:
            place, depth = tag.end(), max(depth - 1, 0)
    # One that is never closed was cut short, and runs to the end.
    return typed if depth else [*typed, slice(place, len(text))]


def own_words(text: str) -> str:
    """Without the documents."""
    typed = "".join(text[span] for span in _typed(text))
    return typed.strip() if text.startswith(TEMPLATE_START) else typed


def title_from(first_turn: str) -> str:
    return " ".join(redact(own_words(first_turn)[:1_000]).split())[:TITLE_CHARS]
