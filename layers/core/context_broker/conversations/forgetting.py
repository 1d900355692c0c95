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
_OF_ONESELF = re.compile(r"\b(?:i|my|mine|we|our)\b", re.I)
FORGETTING = JobKind("forgetting", "embedding", late.function("erasure.forgetting:handle"))
# For a caller that must not return before it is done.
carry_out = late.function("erasure.forgetting:carry_out")


class Forgetting(NamedTuple):
    message_id: UUID
    # Beside that message and the reply to it, its user's other `mentions` of the words may go, or
    # `everything` that they said before it.
    reach: Literal["message", "mentions", "everything"]
    # The sentence, and the words that say what it is about, where those are known.
    quote: str | None = None
    words: str = ""

    @property
    def sought(self) -> set[str]:
        return set(terms(self.words or self.quote or "")) - CHATTER - {"user"}

    def in_any(self, text: str) -> list[str]:
        """The sentences with all of its words. With no words, those about their speaker."""
        if named := set(terms(self.words)):
            return [each for each in sentences_of(text) if named <= set(terms(each))]
        return [each for each in sentences_of(text) if _OF_ONESELF.search(each)]

    def in_source(self, text: str) -> list[str]:
        """Its sentence, or else those most like its words. If none stands out, all of them."""
        said, quoted = sentences_of(text), terms(self.quote or "")
        if not (quoted or self.words):
            return self.in_any(text) or said
        shared = [len(self.sought.intersection(terms(each))) for each in said]
        exact = [each for each in said if quoted and _holds(terms(each), quoted)]
        return exact or [each for each, n in zip(said, shared, strict=True) if 2 * n >= max(shared)]


def _holds(one: Sequence[str], other: Sequence[str]) -> bool:
    return set(other) <= set(one) or (len(one) > 1 and set(one) <= set(other))


def sentences_of(text: str) -> list[str]:
    spans = sentence_spans(text, slice(0, len(text)))
    return [text[span] for span in spans if text[span].replace(MARK, "").strip()]


def without(content: wire.Content, sentences: Collection[str]) -> wire.Content:
    if isinstance(content, list):
        return [
            part | {"text": without(part["text"], sentences)} if "text" in part else part
            for part in content
        ]
    for sentence in sorted(sentences, key=len, reverse=True):
        content = content and content.replace(sentence, MARK)
    return content


def request(tx: Session, services: Services, wanted: Sequence[Forgetting]) -> None:
    rows = as_json([each._asdict() for each in wanted])
    if wanted and tx.of_every_user().run(SQL["forget"], {"rows": rows}):
        JobRequest(services, [FORGETTING], tx.tenant, "tenant").add(tx)
