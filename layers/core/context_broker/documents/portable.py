"""Documents in a bundle: each with all its passages, so that it is imported whole."""

from collections.abc import Sequence

from pydantic import Field

from context_broker.conversations import tombstones
from context_broker.core.fields import Metadata, Name
from context_broker.db.portable import Number, Portable, Record, Target, Time
from context_broker.documents import store
from context_broker.documents.records import SQL
from context_broker.events.outbox import changing
from context_broker.spaces import membership


class DocumentRecord(Record):
    user_id: Name
    project: Name | None = None
    name: Name
    format: Name
    sha256: Name
    pages: Number | None = None
    metadata: Metadata
    created_at: Time
    updated_at: Time
    passages: list[tuple[str, Number | None, str]] = Field(min_length=1)

    def tombstones(self) -> list[str]:
        return [tombstones.of_document(self.id)]


def _documents(target: Target, given: Sequence[DocumentRecord]) -> None:
    tx, services, caller, _ = target
    with changing(tx, services, caller.correlation_id) as change:
        for each in given:
            membership.hold(tx, each.user_id)
            store.restore(change, each.model_dump(), each.user_id)


DOCUMENTS = Portable(
    "documents", "documents", DocumentRecord, SQL["exported"], _documents, is_derived=True
)
