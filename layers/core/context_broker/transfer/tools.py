"""The tools behind `context-broker export`, and behind importing its bundle."""

from collections import Counter
from collections.abc import Sequence
from contextlib import suppress
from itertools import groupby
from typing import Any
from uuid import UUID

import orjson
import psycopg
from pydantic import Field, SkipValidation, TypeAdapter, ValidationError

from context_broker.core import limits
from context_broker.core.caller import Access, Caller
from context_broker.core.errors import Forbidden, InvalidInput, NotFound, describe
from context_broker.core.fields import Input, Name, Output
from context_broker.core.services import Services
from context_broker.core.text import suggest
from context_broker.core.tool import Need, tool
from context_broker.db.database import Session, as_json, queries
from context_broker.db.ownership import OF_TENANTS
from context_broker.db.portable import Portable, Time
from context_broker.transfer import restore
from context_broker.transfer.bundle import WITHIN_CONVERSATIONS
from context_broker.transfer.fence import Fence, Fenced

SQL = queries(__package__, "export.sql")

PAGE_BYTES = 1_000_000
# A row may be megabytes, and those past the end of a page are read again for the next. So a page
# starts with this many, and each further fetch is this many times the last.
FIRST_FETCH = GROWTH = 4
_START = {"id": UUID(int=0), "number": 0, "time": None}


class ExportRecords(Input):
    user_id: Name | None = Field(None, description="Only this user's. Default: the whole tenant.")
    cursor: Name | None = Field(None, description="The last page's `next_cursor`.")

    def position(self, kinds: list[str]) -> tuple[str, dict[str, Any]]:
        if self.cursor is None:
            return kinds[0], _START
        with suppress(ValidationError):
            kind, *place = TypeAdapter(tuple[str, UUID, int, Time | None]).validate_json(
                self.cursor
            )
            if kind in kinds and place[1] in range(limits.INTEGER if kind == "message" else 2**63):
                return kind, dict(zip(_START, place, strict=True))
        raise InvalidInput("cursor: send the last page's next_cursor as it was, or leave it out.")


class ExportedRecords(Output):
    records: SkipValidation[list[dict[str, Any]]]
    next_cursor: str | None = Field(description="Null after the last page.")
    other_tenants: list[str] = Field(
        default_factory=list,
        description="For the operator, on the last page: tenants whose data is not in this export.",
    )


@tool(access=Access.ADMIN, toolsets=["admin"], read_only=True)
def export_records(request: ExportRecords, caller: Caller, services: Services) -> ExportedRecords:
    """Get one page of all that is stored. `context-broker export` writes the pages to a file."""
    kinds = services.catalog.exports
    kind, after = request.position([*kinds])
    size = min(PAGE_BYTES, 2 * (caller.reply_tokens or PAGE_BYTES))
    whose = {"user": caller.user_for(request.user_id)}
    with services.db.transaction(caller.scope_for(request.user_id)) as tx:
        for name in [*kinds][[*kinds].index(kind) :]:
            if rows := _page(tx, kinds[name].rows, whose | after, size):
                records = [{"type": name} | record for record in rows]
                place = [record.pop("place") for record in records][-1]
                cursor = [name, *place, *list(_START.values())[len(place) :]]
                return ExportedRecords(records=records, next_cursor=as_json(cursor))
            after = _START
    others = {
        tenant
        for each in kinds.values()
        if OF_TENANTS[each.table].by_user
        for (tenant,) in services.db.rows(
            caller.oversight, SQL["tenants_with"].format(table=each.table), whose
        )
    }
    return ExportedRecords(
        records=[], next_cursor=None, other_tenants=sorted(others - {caller.tenant})
    )


def _page(tx: Session, query: str, parameters: dict[str, Any], size: int) -> list[dict[str, Any]]:
    """It stops one record past the size. A cursor would too, but would pin RDS Proxy."""
    sql = SQL["page"].format(rows=query)
    records: list[dict[str, Any]] = []
    fetch = FIRST_FETCH
    while size >= 0 and (limit := min(fetch, limits.BATCH_MESSAGES - len(records))):
        rows = tx.rows(sql, parameters | {"limit": limit, "bytes": size})
        records += [orjson.loads(text) for text, _ in rows]
        if len(rows) < limit:
            break
        parameters = parameters | dict(zip(_START, records[-1]["place"], strict=False))
        size, fetch = size - rows[-1][1], fetch * GROWTH
    return records


class ImportRecords(Fenced):
    records: list[dict[str, Any]] = Field(max_length=limits.BATCH_MESSAGES, description="In order.")


class Imported(Output):
    added: Counter[str] = Field(default_factory=Counter)
    already_there: Counter[str] = Field(default_factory=Counter)
    failures: list[str] = Field(default_factory=list)
    erased: int = Field(0, description="Records left out, because they were erased.")
    erased_conversations: list[UUID] = Field(
        default_factory=list, description="Those among them. Leave their messages out too."
    )
    since: int = Field(description="Send it with the rest of this import.")


@tool(access=Access.ADMIN, toolsets=["admin"], needs=[Need.QUEUES])
def import_records(request: ImportRecords, caller: Caller, services: Services) -> Imported:
    """Store a bundle's records under their own ids. One that is already there is left as it is."""
    if caller.user is not None:
        raise Forbidden("A bundle names its own users, so import it with a key that is for none.")
    with services.db.connect(caller.scope) as session:
        fence = request.fence(session)
    result, kinds = Imported(since=fence.since), services.catalog.exports
    for name, given in groupby(request.records, lambda record: str(record.get("type"))):
        if (kind := kinds.get(name)) is None:
            result.failures.append(f"type: '{name[:64]}' is not known. {suggest(name, kinds)}")
            continue
        valid: list[Any] = []
        for record in given:
            try:
                valid.append(kind.model.model_validate(record))
            except ValidationError as error:
                result.failures.append(f"{name} {str(record.get('id'))[:36]}: {describe(error)}")
        if name in WITHIN_CONVERSATIONS:
            gone = set(result.erased_conversations)
            result.erased += sum(each.conversation_id in gone for each in valid)
            valid = [each for each in valid if each.conversation_id not in gone]
        _restore(services, caller, kind, valid, fence, result)
    return result


def _restore(
    services: Services,
    caller: Caller,
    kind: Portable,
    records: Sequence[Any],
    fence: Fence,
    result: Imported,
) -> None:
    """A batch that fails is halved, until each failure is one record's own."""
    try:
        with services.db.transaction(caller.scope) as tx:
            new, erased = restore.restore_new(tx, services, caller, kind, records, fence)
    except (
        InvalidInput,
        NotFound,
        psycopg.IntegrityError,
        psycopg.DataError,
        psycopg.errors.CardinalityViolation,
    ) as error:
        if len(records) > 1:
            for half in (records[: len(records) // 2], records[len(records) // 2 :]):
                _restore(services, caller, kind, half, fence, result)
        else:
            result.failures.append(f"{kind.plural} {records[0].id}: {_cause(error)}")
        return
    result.added[kind.plural] += len(new)
    result.already_there[kind.plural] += len(records) - len(new) - len(erased)
    result.erased += len(erased)
    result.erased_conversations += [each.id for each in erased if kind.table == "conversations"]


def _cause(error: Exception) -> str:
    if isinstance(error, psycopg.errors.ForeignKeyViolation):
        return "it refers to a record that is not there"
    return (
        "it clashes with a record that is there" if isinstance(error, psycopg.Error) else str(error)
    )
