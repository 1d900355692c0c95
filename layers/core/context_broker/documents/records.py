"""Documents and their passages, as tools return them and as search reads them."""

from datetime import datetime
from typing import Any
from uuid import UUID

from pydantic import Field, computed_field

from context_broker.core.errors import NotFound
from context_broker.core.fields import Output
from context_broker.core.secrets import redact
from context_broker.core.text import one_line
from context_broker.db.database import Session, queries
from context_broker.search.kinds import RecordKind, Wanted
from context_broker.spaces.membership import space_of

_PARTS = queries(__package__)
SQL = {name: sql.format(**_PARTS) for name, sql in _PARTS.items()}

# Of a heading, where it goes before each of its passages. Its end is the most telling part.
HEADING_CHARS = 150


class Owned(Output):
    owner: str = Field(exclude=True)

    @computed_field
    def user_id(self) -> str | None:
        return None if space_of(self.owner) else self.owner

    @computed_field
    def space(self) -> str | None:
        return space_of(self.owner)


class Document(Owned):
    id: UUID
    name: str
    project: str | None
    format: str
    sha256: str = Field(description="Of the file or the text, as it was sent.")
    pages: int | None
    passages: int
    metadata: dict[str, Any]
    created_at: datetime
    updated_at: datetime


class Passage(Owned):
    document_id: UUID
    name: str
    number: int = Field(description="Its place in the document, which doc_get takes as `offset`.")
    heading: str
    page: int | None
    content: str
    score: float | None = None

    @property
    def source(self) -> str:
        space = space_of(self.owner)
        parts = [
            self.name,
            redact(self.heading),
            self.page and f"page {self.page}",
            space and f"space {space}",
        ]
        return one_line(", ".join(map(str, filter(None, parts))))


def indexed_text(heading: str, content: str) -> str:
    return redact(f"{heading[-HEADING_CHARS:]}\n{content}".strip())


def _texts(session: Session, wanted: Wanted) -> dict[int, str]:
    rows = session.rows(SQL["texts"], wanted._asdict())
    return {position: indexed_text(heading, content) for position, heading, content in rows}


PASSAGES = RecordKind(
    "document_embedding",
    _texts,
    table="libraries",
    key_column="user_id",
    subject_column="collection",
)


def missing_document(id_: UUID) -> NotFound:
    return NotFound(f"document_id: {id_} was not found. doc_search lists documents.")
