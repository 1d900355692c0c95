"""Asking that sentences be forgotten, and taking them out of a text.

The asking commits with the change that causes it. erasure/forgetting.py then carries it out.
"""

import re
from collections.abc import Collection, Sequence
from typing import Literal, NamedTuple
from uuid import UUID

from context_broker.conversations.records import SQL
from context_broker.core import late
from context_broker.core.services import Services
from context_broker.db.database import Session, as_json
from context_broker.jobs.kinds import JobKind
from context_broker.jobs.outbox import JobRequest
from context_broker.protocols import wire
from context_broker.search.passages import sentence_spans
from context_broker.search.terms import CHATTER, terms

# It ends as a sentence does, so that it is no part of the next one.
MARK = "[forgotten]."
_OF_THE_USER = re.compile(r"\b(?:i|my|mine|we|our|you|your|user)\b", re.I)
FORGETTING = JobKind("forgetting", "upkeep", late.function("erasure.forgetting:handle"))
# For a caller that must not return before it is done.
carry_out = late.function("erasure.forgetting:carry_out")


class Forgetting(NamedTuple):
    message_id: UUID
    # Beside that message and the reply to it, its user's other `mentions` of the words may go, or
    # the sentences that make the same `claim` of them, or `everything` that they said before it.
    reach: Literal["message", "mentions", "claim", "everything"]
    # The sentence, and the words that say what it is about, where those are known.
    quote: str | None = None
    words: str = ""

    @property
    def sought(self) -> set[str]:
        return set(terms(self.words or self.quote or "")) - CHATTER - {"user"}

    def in_any(self, text: str) -> list[str]:
        said = sentences_of(text)
        if self.reach == "claim":
            about = filter(_OF_THE_USER.search, said)
            return [each for each in about if _holds(set(terms(each)) - CHATTER, self.sought)]
        return [each for each in said if set(terms(self.words)) <= set(terms(each))]

    def in_source(self, text: str) -> list[str]:
        """Its sentence, or else those most like its words. If none stands out, all of them."""
        said, quoted = sentences_of(text), set(terms(self.quote or ""))
        if not (quoted or self.words):
            return [*filter(_OF_THE_USER.search, said)] or ([] if MARK in text else said)
        shared = [len(self.sought.intersection(terms(each))) for each in said]
        if MARK in text and not any(shared):  # It has gone already.
            return []
        exact = [each for each in said if quoted and _holds(set(terms(each)), quoted)]
        return exact or [each for each, n in zip(said, shared, strict=True) if 2 * n >= max(shared)]


def _holds(one: set[str], other: set[str]) -> bool:
    """Whether it has all of the other's words, or half of them and none of its own."""
    return other <= one or (one <= other and 2 * len(one) >= len(other))


def sentences_of(text: str) -> list[str]:
    spans = sentence_spans(text, slice(0, len(text)))
    return [text[span] for span in spans if text[span].replace(MARK, "").strip()]


def without(content: wire.Content, sentences: Collection[str]) -> wire.Content:
    if isinstance(content, list):
        return [
            part | {"text": without(part["text"], sentences)} if "text" in part else part
            for part in content
        ]
    if not content:
        return content
    pieces: list[str] = []
    end = 0
    for span in sentence_spans(content, slice(0, len(content))):
        if content[span] in sentences:
            between = content[end : span.start]
            pieces += [between, MARK] if between.strip() or not pieces else []
            end = span.stop
    return "".join([*pieces, content[end:]])


def request(tx: Session, services: Services, wanted: Sequence[Forgetting]) -> None:
    rows = as_json([each._asdict() for each in wanted])
    if wanted and tx.of_every_user().run(SQL["forget"], {"rows": rows}):
        JobRequest(services, [FORGETTING], tx.tenant, "tenant").add(tx)
