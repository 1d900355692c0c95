"""Adding documents to the index and taking them out, in the commit that changes their records."""

from collections import Counter, defaultdict
from collections.abc import Collection, Iterable, Mapping, Sequence
from datetime import UTC, datetime
from functools import cache
from typing import Any, NamedTuple

from context_broker.core import limits
from context_broker.core.errors import TooLarge
from context_broker.db.database import Session, as_json, queries
from context_broker.search import passages
from context_broker.search.corpus import int_array
from context_broker.search.postings import ENTRY, Rows, bucket_of, in_bucket_row
from context_broker.search.terms import terms

SQL = queries(__package__)

# Text in an unspaced script has a new term for each character. Past this many they become rows,
# which take a tenth of the memory.
TERMS_HELD = 50_000
# Frequencies and lengths stop at one byte, far past where BM25 tells them apart.
BYTE, LAST_SHIFT = 255, 65_535
# The rest of a very long document, such as a tool's dump, is found by keyword only.
EMBEDDED_PARTS = 64
# The most earlier documents that `embeddings.context_window_size` can put into a vector.
PREFIX_REACH = 10
# A search reads a row for each term of each write. So the writes in each block of this many
# positions become one, if there are enough of them. A larger block would slow removals.
BLOCK, LEAST_WRITES_TO_MERGE = 512, 4


class Document(NamedTuple):
    """Something to be found. Its text has had its secrets redacted."""

    text: str
    said_at: datetime | None = None
    speaker: str = ""
    role: str = ""

    @property
    def is_by_a_person(self) -> bool:
        return self.role in ("user", "assistant") and self.speaker != self.role


def create_collection(tx: Session) -> int:
    [(collection,)] = tx.rows(SQL["create_collection"])
    return int(collection)


def add(tx: Session, collection: int, base: int, documents: Sequence[Document]) -> None:
    """Index documents at consecutive positions, starting at `base`."""
    target = {"collection": collection, "base": base}
    values = parameters(documents) | target
    tx.run(statement(SQL["index_alone"], values), values)


def merge_filled(tx: Session, collection: int, base: int, count: int) -> None:
    """After an `add` that reached the end of a block, make one write of those before it there."""
    where = {"collection": collection, "first": base - base % BLOCK, "last": base - 1}
    writes = tx.rows(SQL["writes_between"], where) if base % BLOCK + count >= BLOCK else []
    if len(writes) < LEAST_WRITES_TO_MERGE:
        return
    (first,), merged = min(writes), Rows()
    postings: defaultdict[str, bytearray] = defaultdict(bytearray)
    for start, term, listed, entries in tx.rows(SQL["take_writes"], where):
        for each, found in [(term, entries)] if listed is None else in_bucket_row(listed, entries):
            for shift, *rest in ENTRY.iter_unpack(found):
                postings[each] += ENTRY.pack(start + shift - first, *rest)
    merged.add(postings)
    values = parameters([]) | merged.parameters() | {"collection": collection, "base": first}
    tx.run(statement(SQL["index_alone"], values), values)


def statement(template: str, values: Mapping[str, Any]) -> str:
    """The template, with the CTEs that write these values for its `{index}` or `{postings}`."""
    return _statement(template, "buckets" in values)


@cache
def _statement(template: str, has_buckets: bool) -> str:
    rows = f"{SQL['new_postings']},\n{SQL['new_buckets']}" if has_buckets else SQL["new_postings"]
    return template.format(postings=rows, index=f"{rows},\n{SQL['index']}")


def parameters(documents: Sequence[Document]) -> dict[str, Any]:
    """For a `statement`."""
    rows = []
    written = Rows()
    postings: defaultdict[str, bytearray] = defaultdict(bytearray)
    total = written_terms = 0
    for offset, document in enumerate(documents):
        for part, (start, end) in enumerate(passages.split(document.text)):
            found = terms(text := document.text[start:end])
            length = min(len(found), BYTE)
            total += length
            once = ENTRY.pack(offset, part, 1, length)
            for term, count in Counter(found).items():
                postings[term] += (
                    once if count == 1 else ENTRY.pack(offset, part, min(count, BYTE), length)
                )
            if len(postings) > TERMS_HELD:
                if written_terms <= limits.DISTINCT_TERMS < written_terms + len(postings):
                    _require_few_terms(documents)
                written_terms += len(postings)
                written.add(postings)
                postings.clear()
            rows.append(
                {
                    "shift": offset,
                    "part": part,
                    "span_start": start,
                    "span_end": end,
                    "said_at": document.said_at or datetime.now(UTC),
                    "speaker": document.speaker,
                    "role": document.role,
                    "asks": any(mark in text for mark in passages.QUESTION_MARKS),
                }
            )
    if written_terms <= limits.DISTINCT_TERMS < written_terms + len(postings):
        _require_few_terms(documents)
    written.add(postings)
    return written.parameters() | {
        "passages": as_json(rows),
        "passage_count": len(rows),
        "term_count": total,
        "last_shift": len(documents) - 1,
        "speakers": as_json(sorted({each.speaker for each in documents if each.is_by_a_person})),
    }


def _require_few_terms(documents: Sequence[Document]) -> None:
    """An exact count, for when the running one, which may see a term twice, passes the limit."""
    seen: set[str] = set()
    for document in documents:
        for start, end in passages.split(document.text):
            seen.update(terms(document.text[start:end]))
            if len(seen) > limits.DISTINCT_TERMS:
                raise TooLarge(
                    f"The text has over {limits.DISTINCT_TERMS:,} different words to index at "
                    "once. Send it in smaller batches."
                )


def postings_of(
    session: Session, collections: Iterable[int], wanted: Collection[str]
) -> list[tuple[str, bytes, bytes, bytes]]:
    """Each term that occurs, the bases and the sizes of its runs of entries, and those."""
    where = {"collections": int_array(collections), "terms": list(wanted)}
    return session.rows(SQL["postings"], where | {"buckets": int_array(map(bucket_of, wanted))})


def frequencies(session: Session, collection: int, wanted: set[str]) -> dict[str, int]:
    """In how many of a collection's passages each term occurs."""
    found = postings_of(session, [collection], wanted)
    return {term: len(entries) // ENTRY.size for term, *_, entries in found}


def drop_collections(tx: Session, collections: Sequence[int]) -> None:
    tx.run(SQL["drop_collections"], {"collections": list(collections)})


def remove(tx: Session, collection: int, positions: Collection[int]) -> None:
    """Not one of their terms or vectors is left."""
    gone = set(positions)
    where = {"collection": collection, "positions": list(gone)}
    lengths: dict[tuple[int, int], int] = {}
    kept = Rows()
    tx.run(SQL["hold"], where)  # A merge under way would move their entries out of its sight.

    def without_gone(base: int, found: Iterable[tuple[str, bytes]]) -> dict[str, bytes]:
        rest = {}
        for term, entries in found:
            left = b""
            for shift, part, frequency, length in ENTRY.iter_unpack(entries):
                if base + shift in gone:
                    lengths[base + shift, part] = length
                else:
                    left += ENTRY.pack(shift, part, frequency, length)
            if left:
                rest[term] = left
        return rest

    for base, term, listed, entries in tx.rows(SQL["take_postings"], where):
        if listed is None:
            kept.add_own(without_gone(base, [(term, entries)]), base)
        else:
            kept.add_shared(without_gone(base, in_bucket_row(listed, entries)), base)
    values = where | kept.parameters() | {"terms": sum(lengths.values())}
    tx.run(statement(SQL["remove"], values), values)
    tx.run(SQL["forget_prefixes"], where | {"reach": PREFIX_REACH})


def rewrite(tx: Session, collection: int, position: int, document: Document) -> None:
    """Put a document in the place of another, to be embedded afresh.

    It joins the write that the other came in, since a removal finds each write by its start.
    """
    [(base,)] = tx.rows(SQL["write_of"], {"collection": collection, "position": position})
    base = position if base is None or position - base > LAST_SHIFT else base
    remove(tx, collection, [position])
    add(tx, collection, base, [*[Document("")] * (position - base), document])
    tx.run(SQL["rewind_mark"], {"collection": collection, "position": position})
