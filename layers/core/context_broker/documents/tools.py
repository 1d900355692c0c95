"""The `doc_*` tools."""

import hashlib
from collections.abc import Iterator
from dataclasses import replace
from typing import ClassVar, Self
from uuid import UUID, uuid4

from pydantic import Base64Bytes, Field, model_validator

from context_broker.core import limits
from context_broker.core.caller import Access, Caller, Scope, narrow
from context_broker.core.errors import Forbidden, InvalidInput, TooLarge
from context_broker.core.fields import (
    Format,
    Input,
    Limit,
    Matches,
    Metadata,
    MetadataFilter,
    Name,
    Offset,
    Output,
    Page,
    Query,
)
from context_broker.core.secrets import redact
from context_broker.core.services import Services
from context_broker.core.text import dump_json, one_line
from context_broker.core.tool import Need, tool
from context_broker.db.database import as_json
from context_broker.documents import parsing, store
from context_broker.documents.records import SQL, Document, Passage, missing_document
from context_broker.documents.search import Library
from context_broker.events.outbox import change_by
from context_broker.spaces import membership
from context_broker.spaces.membership import OfAnOwner

# Nonsense comes up to about this close to some passage.
RELATED = 0.3


class PutDocument(OfAnOwner):
    name: Name = Field(description="Such as its file's. The same name and owner replaces.")
    content: str | None = Field(None, description="Text, Markdown or HTML.")
    data: Base64Bytes | None = Field(None, description="Or a file in base64: also PDF or DOCX.")
    project: Name | None = None
    metadata: Metadata | None = None

    @model_validator(mode="after")
    def _has_one_body(self) -> Self:
        if (self.content is None) == (self.data is None):
            raise ValueError("content: give it or `data`, and not both")
        return self


class StoredDocument(Document):
    warnings: list[str]


@tool(access=Access.WRITE, toolsets=["knowledge"], needs=[Need.QUEUES, Need.MEMORY])
def doc_put(request: PutDocument, caller: Caller, services: Services) -> StoredDocument:
    """Add a document, or replace the one of that name."""
    owner = request.owner(caller, services, writes=True)
    given = request.data if request.content is None else request.content
    assert given is not None
    parsed = parsing.parse(request.name, given)
    if not (pieces := store.split(parsed.sections)):
        raise InvalidInput(f"'{request.name}' has no text, so there is nothing to add.")
    record = dump_json([*map(tuple, pieces)])
    if len(pieces) > limits.DOCUMENT_PASSAGES or len(record) > limits.MESSAGE_BYTES:
        raise TooLarge(f"'{request.name}' has too many sections for one document. Split it.")
    fields: dict[str, object] = {
        "owner": owner,
        "name": request.name,
        "project": narrow("project", caller.project, request.project),
        "format": parsed.format,
        "pages": parsed.pages,
        "sha256": hashlib.sha256(given.encode() if isinstance(given, str) else given).hexdigest(),
    }
    with change_by(replace(caller, user=owner), services) as change:
        membership.hold(change.tx, owner)
        old = change.tx.within(Scope(caller.tenant, owner)).record(Document, SQL["named"], fields)
        if old and caller.project not in (None, old.project):
            raise Forbidden("name: a document outside this project has it. Choose another.")
        if old and fields["project"] not in (None, old.project):
            change.retracted.append(old.id)
        elif old:
            fields["project"] = old.project
        metadata = old.metadata if old and request.metadata is None else request.metadata
        fields |= {"id": old.id if old else uuid4(), "metadata": as_json(metadata or {})}
        return StoredDocument(**vars(store.put(change, fields, pieces)), warnings=parsed.warnings)


class SearchDocuments(OfAnOwner):
    query: Query | None = Field(None, description="Leave it out to list the documents.")
    metadata: MetadataFilter | None = None
    limit: Limit = 10
    offset: int = Field(0, ge=0, le=limits.INTEGER)
    format: Format = "records"


class FoundPassages(Matches):
    listing = "passages"
    other_listings: ClassVar = ("documents",)
    passages: list[Passage]
    documents: list[Document] = Field(description="With no `query`.")
    warnings: list[str]

    def lines(self) -> Iterator[str]:
        yield from (f"{each.name} [{each.id}]" for each in self.documents)
        for each in self.passages:
            yield one_line(f"{each.source} [{each.document_id} #{each.number}]: {each.content}")


@tool(access=Access.READ, toolsets=["knowledge", "memory"], needs=[Need.MODELS])
def doc_search(request: SearchDocuments, caller: Caller, services: Services) -> FoundPassages:
    """Find passages in the documents of a user and their spaces, or of one space."""
    owner = request.owner(caller, services) if request.space else caller.user_for(request.user_id)
    if request.space:
        spaces = []
    elif owner is None:
        spaces = [each.owner for each in membership.visible(services, caller)]
    else:
        spaces = [*membership.of_member(services, caller, owner)]
    library = Library(services, caller, owner, spaces, caller.project, request.metadata or {})
    passages, documents, warnings = list[Passage](), list[Document](), list[str]()
    if request.query and request.query.strip():
        depth = min(request.offset, limits.RANKED) + request.limit + 1
        passages, warnings = library.search(request.query, depth, least=RELATED)
        passages = [
            p.model_copy(update={"heading": redact(p.heading), "content": redact(p.content)})
            for p in passages[request.offset :]
        ]
    else:
        with services.db.connect(library.scope) as session:
            page = {"limit": request.limit + 1, "offset": request.offset}
            documents = session.records(Document, SQL["list"], library.where | page)
    result = FoundPassages(
        passages=passages[: request.limit],
        documents=documents[: request.limit],
        has_more=len(passages or documents) > request.limit,
        warnings=warnings,
    )
    return result.formatted(request.format, caller)


class OneDocument(Input):
    document_id: UUID


class GetDocument(OneDocument):
    offset: Offset = Field(0, description="The number of the first passage to give.")
    limit: int = Field(50, ge=1, le=limits.LISTED)


class DocumentPage(Page):
    listing = "passages"
    document: Document
    passages: list[Passage]


@tool(access=Access.READ, toolsets=["knowledge"])
def doc_get(request: GetDocument, caller: Caller, services: Services) -> DocumentPage:
    """Read a document's passages in order."""
    reader = membership.acting_on(services, caller, SQL["owner"], request.document_id, writes=False)
    where = {"id": request.document_id, "project": caller.project}
    with services.db.connect(reader.scope) as session:
        if (document := session.record(Document, SQL["get"], where)) is None:
            raise missing_document(request.document_id)
        page = {"offset": request.offset, "limit": request.limit}
        passages = session.records(Passage, SQL["passages"], where | page)
    has_more = request.offset + request.limit < document.passages
    return DocumentPage(document=document, passages=passages, has_more=has_more)


class DeletedDocument(Output):
    document_id: UUID
    deleted: bool = True


@tool(access=Access.WRITE, toolsets=["knowledge"], needs=[Need.QUEUES], destructive=True)
def doc_delete(request: OneDocument, caller: Caller, services: Services) -> DeletedDocument:
    """Erase a document. No window or open chat quotes it any more."""
    writer = membership.acting_on(services, caller, SQL["owner"], request.document_id, writes=True)
    with change_by(writer, services) as change:
        where = {"id": request.document_id, "project": caller.project}
        for (owner,) in change.tx.rows(SQL["owner"], where):
            store.delete(change, request.document_id, owner)
            return DeletedDocument(document_id=request.document_id)
    raise missing_document(request.document_id)
