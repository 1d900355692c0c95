"""Splitting text into passages or sentences, and showing the part that matched."""

import re
from collections.abc import Iterator

from context_broker.search.terms import terms, words
from context_broker.search.word_forms import other_forms

# About 200 word pieces of prose: within what a small embedding model reads.
PASSAGE_CHARS = 800
# Best first. A passage ends at the last of these in its second half.
_BREAKS = ("\n\n", "\n", ". ", "? ", "! ", "。", "; ", ", ", " ", ",")
_SENTENCE_START = re.compile(r"(?<=[.!?,;] )|(?<=[\n。，、])")
SENTENCE_CHARS = 260
QUESTION_MARKS = ("?", "？", "؟")
_END = re.compile(
    r"(?<=[.!?।؟])(?<!\b[A-Z]\.)(?<!\b[DM][rs]\.)(?<!Mrs\.)(?<!\bSt\.)(?<!e\.g\.)(?<!i\.e\.)\s+"
    r"|(?<=[。！？])"
)
_LINE = re.compile(r"(?:\d{1,2}\. )?(\S[^\n]*)")
_TRIMMED = re.compile(r"\S(?:.*\S)?")
_MARKUP = re.compile(r"^\s*(?:[-*•>#]+|\d{1,2}[.)])\s+|\*\*|`")


def split(text: str, most: int = PASSAGE_CHARS) -> list[tuple[int, int]]:
    """Spans that cover the text end to end. Blank text has none."""
    spans, start = [], 0
    while start < len(text):
        end = len(text) if len(text) - start <= most else _break_after(text, start, most)
        if not text[start:end].isspace():
            spans.append((start, end))
        start = end
    return spans


def _break_after(text: str, start: int, most: int) -> int:
    latest = start + most
    for mark in _BREAKS:
        if (found := text.rfind(mark, start + most // 2, latest)) >= 0:
            return found + len(mark)
    return latest


def sought(query: str) -> set[str]:
    return {form for term in terms(query) for form in (term, *other_forms(term))}


def excerpt(passage: str, query: str, chars: int) -> str:
    """At most `chars` of the passage, placed where the query's terms are, with cuts marked."""
    if len(passage) <= chars:
        return passage
    wanted, room = sought(query), max(chars - 2, 1)
    last = len(passage) - room
    starts = [0, *(found.start() for found in _SENTENCE_START.finditer(passage, 1, last)), last]
    starts = starts[:: max(len(starts) // 4, 1)] + starts[-1:]
    start = max(starts, key=lambda at: len(wanted.intersection(terms(passage[at : at + room]))))
    return ("…" if start else "") + passage[start : start + room] + ("…" if start < last else "")


def matched_words(text: str, query: str) -> list[str]:
    """The words of a text that share a term with the query, without their accents."""
    wanted = sought(query)
    return [word for word in dict.fromkeys(words(text)) if not wanted.isdisjoint(terms(word))]


def sentences(text: str) -> Iterator[str]:
    """Each on one line, without list marks or emphasis."""
    for line in text.splitlines():
        plain = _MARKUP.sub("", " ".join(line.split()))
        yield from (plain[span] for span in sentence_spans(plain, slice(0, len(plain))))


def sentence_spans(text: str, within: slice) -> Iterator[slice]:
    """Where the sentences of a part of the text are. A line's end also ends one."""
    for line in _LINE.finditer(text, within.start, within.stop):
        start = line.start(1)
        for end in [*_END.finditer(text, start, line.end()), None]:
            yield from _bounded(text, start, end.start() if end else line.end())
            start = end.end() if end else start


def _bounded(text: str, start: int, stop: int) -> Iterator[slice]:
    while start < stop:
        end = stop
        if stop - start > SENTENCE_CHARS:
            reach = (start + SENTENCE_CHARS // 2, start + SENTENCE_CHARS)
            breaks = (text.rfind(mark, *reach) + 1 for mark in (", ", "，", " "))
            end = next(filter(None, breaks), reach[1])
        if found := _TRIMMED.search(text, start, end):
            yield slice(*found.span())
        start = end
