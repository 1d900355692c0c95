"""Choosing the sentences of a found message that bear on a query."""

import re
from collections.abc import Collection, Iterator, Sequence
from itertools import groupby
from typing import NamedTuple

from context_broker.conversations.documents import Part, parts_of
from context_broker.conversations.forgetting import MARK
from context_broker.conversations.matches import Found
from context_broker.search.passages import sentence_spans, sought
from context_broker.search.terms import CHATTER, terms

# What holding all of the query's words adds to a sentence's similarity.
WORDS = 0.3
# It goes on from the sentence before, and means little without that.
_GOES_ON = re.compile(r"(?:it|its|that|this|they|these|those|he|she|his|her|but|so)\b", re.I)
GAP = " … "


class _Sentence(NamedTuple):
    span: slice
    kind: str
    closeness: float


def quotation(
    found: Found, query: str, *, within: float, least: float, kinds: Collection[str]
) -> str | None:
    """The closest sentence and those `within` so much of it, in order, with the gaps marked.

    Only those `kinds` of part are quoted. None if it has others, and these are under `least`.
    """
    text, hit = found.text, found.hit
    if found.message.role != "user" and not hit.sentences:
        return f"…{found.passage}" if hit.span.start else found.passage
    parts = list(parts_of(text)) if found.message.role == "user" else [Part(hit.span, "own")]
    shown = [part for part in parts if part.kind in kinds]
    if not (sentences := list(_sentences(found, shown, query))):
        return None
    best = max(each.closeness for each in sentences)
    if len(shown) < len(parts) and best < least:
        return None
    # A sentence does not get in under the floor just because the closest was hardly above it.
    bar = max(best - within, min(least, best))
    chosen = {n for n, each in enumerate(sentences) if each.closeness >= bar}
    for n, each in enumerate(sentences[1:], 1):
        is_joined = _GOES_ON.match(text, each.span.start) and text[each.span.stop - 1] != "?"
        if is_joined and len({n - 1, n} & chosen) == 1:
            chosen |= {n - 1, n}
    return _joined(text, [sentences[n] for n in sorted(chosen)])


def _sentences(found: Found, parts: Sequence[Part], query: str) -> Iterator[_Sentence]:
    """Those of the passage that matched, and any others that have vectors."""
    text, hit = found.text, found.hit
    asked = set(terms(query)) - CHATTER
    wanted = sought(query) - CHATTER
    for part in parts:
        inside = slice(max(part.span.start, hit.span.start), min(part.span.stop, hit.span.stop))
        spans = {each.start: each for each in sentence_spans(text, inside)}
        spans |= {
            start: slice(start, stop)
            for start, (stop, _) in hit.sentences.items()
            if part.span.start <= start < part.span.stop
        }
        for start, span in sorted(spans.items()):
            if text[span] == MARK:
                continue
            shared = len(wanted.intersection(terms(text[span]))) / max(len(asked), 1)
            _, similarity = hit.sentences.get(start, (0, 0))
            by_words = WORDS * shared if hit.sentences else shared
            yield _Sentence(span, part.kind, similarity + by_words)


def _joined(text: str, sentences: Sequence[_Sentence]) -> str:
    pieces = []
    for kind, run in groupby(sentences, lambda each: each.kind):
        joined, end = "", None
        for span, _, _ in run:
            between = "" if end is None else text[end : span.start]
            joined += (GAP if between.strip() else between) + text[span]
            end = span.stop
        pieces.append(joined if kind == "own" else f"[pasted, not their words: {joined}]")
    return " ".join(pieces)
