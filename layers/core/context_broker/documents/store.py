"""Putting a document in the place of its last version, and erasing it, each in one commit."""

import re
from collections import defaultdict
from collections.abc import Sequence
from typing import Any
from uuid import UUID

from context_broker.conversations import tombstones
from context_broker.conversations.erasure import Erasure
from context_broker.core.secrets import MARK
from context_broker.db.database import Session, as_json
from context_broker.documents.records import HEADING_CHARS, PASSAGES, SQL, Document, indexed_text
from context_broker.documents.sections import Section
from context_broker.events.outbox import Change, changing
from context_broker.search import index, passages

# Each write has rows for all of its words, so most documents should be one.
INDEXED_AT_ONCE = 5_000
_KEY = re.compile(r"-----BEGIN [A-Z ]{0,30}PRIVATE KEY[A-Z ]{0,6}-----(?:[^-]|-(?!----)){,20000}+")
# Full lines of base64, which a hexadecimal digest is not, and then the short last one.
_KEY_LINES = re.compile(
    r"(?:(?![0-9a-f]{60})[\w+/=]{60,}+(?:\s|\\[rn])*+)++(?:[\w+/=]++(?:\s|\\[rn])*+\Z)?", re.ASCII
)


def split(sections: Sequence[Section]) -> list[Section]:
    """Each short enough to be one passage of the index, with its heading.

    A private key is left out, since no passage or page but its first could be told for one.
    """
    whole = "\0".join(each.text for each in sections)
    texts = _KEY.sub(lambda key: _KEY_LINES.sub(MARK + "\n", key[0]), whole).split("\0")
    return [
        each._replace(text=text[start:end])
        for each, text in zip(sections, texts, strict=False)
        for start, end in passages.split(
            text, passages.PASSAGE_CHARS - len(each.heading[-HEADING_CHARS:]) - 1
        )
    ]


def put(change: Change, fields: dict[str, Any], pieces: Sequence[Section]) -> Document:
    """`fields` are its columns. A passage that is as it was keeps its place, and so its vector."""
    tx, owner = change.tx, fields["owner"]
    collection, next_position = PASSAGES.open(tx, owner)
    [document] = tx.records(Document, SQL["put"], fields | {"passages": len(pieces)})
    old = defaultdict(list)
    for _, position, heading, content in tx.rows(SQL["take_passages"], fields):
        old[heading, content].append(position)
    rows, new = [], list[index.Document]()
    for number, piece in enumerate(pieces):
        if kept := old.get((piece.heading, piece.text)):
            position = kept.pop()
        else:
            position = next_position + len(new)
            new.append(index.Document(indexed_text(piece.heading, piece.text), document.updated_at))
        rows.append(piece._asdict() | {"number": number, "position": position})
    if gone := [position for positions in old.values() for position in positions]:
        index.remove(tx, collection, gone)
        change.retracted.append(document.id)
    for start in range(0, len(new), INDEXED_AT_ONCE):
        PASSAGES.append(tx, change.services, owner, new[start : start + INDEXED_AT_ONCE])
    tx.run(
        SQL["add_passages"], {"id": document.id, "collection": collection, "rows": as_json(rows)}
    )
    change.announce("document.updated" if old else "document.added", owner, document.id)
    return document


def restore(change: Change, exported: dict[str, Any], owner: str) -> None:
    """Put back a document as it was exported, with its id and its dates."""
    fields = exported | {"owner": owner, "metadata": as_json(exported["metadata"])}
    put(change, fields, [*map(Section._make, exported["passages"])])
    change.tx.run(SQL["date"], fields)


def drop_library(tx: Session, owner: str) -> list[UUID]:
    """Gives the ids of the documents that it held."""
    gone = tx.rows(SQL["delete_owners"], where := {"owner": owner})
    index.drop_collections(tx, [each for (each,) in tx.rows(SQL["drop_library"], where)])
    return [id_ for (id_,) in gone]


def delete(change: Change, id_: UUID, owner: str) -> None:
    PASSAGES.hold(change.tx, owner)
    PASSAGES.remove(
        change.tx, (row[:2] for row in change.tx.rows(SQL["take_passages"], {"id": id_}))
    )
    change.tx.run(SQL["delete"], {"id": id_})
    tombstones.lay(change.tx, [tombstones.of_document(id_)])
    change.retracted.append(id_)
    change.announce("document.deleted", owner, id_)


def erase(erasure: Erasure) -> dict[str, int]:
    if erasure.user is None:
        return {}
    with changing(erasure.tx, erasure.services, erasure.correlation_id) as change:
        for id_ in (gone := drop_library(change.tx, erasure.user)):
            change.retracted.append(id_)
            change.announce("document.deleted", erasure.user, id_)
    return {"documents": len(gone)}
