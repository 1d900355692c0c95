"""A kind of record that a capability exports and imports. What is derived is made again."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from datetime import UTC, datetime
from typing import Annotated, Any, NamedTuple
from uuid import UUID

from pydantic import AfterValidator, AwareDatetime, BaseModel, ConfigDict, Field

from context_broker.core import limits
from context_broker.core.caller import Caller
from context_broker.core.fields import YEARS, Input, Name
from context_broker.core.services import Services
from context_broker.db.database import Session, as_json

_INSERT = """INSERT INTO {table} (tenant, {columns})
SELECT %(tenant)s, {columns}
FROM json_populate_recordset(NULL::{table}, %(rows)s::json) WITH ORDINALITY ORDER BY ordinality"""


def _in_range(moment: datetime) -> datetime:
    with suppress(OverflowError):
        if (moment := moment.astimezone(UTC)).year in range(YEARS[0] - 1, YEARS[-1] + 1):
            return moment
    raise ValueError(f"use a year from {YEARS[0]} to {YEARS[-1]}")


Time = Annotated[AwareDatetime, AfterValidator(_in_range)]
# With room to count on from it.
Number = Annotated[int, Field(ge=0, le=limits.INTEGER // 2)]
Minutes = Annotated[int, Field(gt=-24 * 60, lt=24 * 60)]
Text = Annotated[str, Field(max_length=limits.GUIDANCE_CHARS)]


class Record(Input):
    """A field that this release does not know is passed over."""

    model_config = ConfigDict(extra="ignore")
    id: UUID

    def tombstones(self) -> list[str]:
        """Those that keep it out, whatever its date."""
        return []


class Owned(Record):
    user_id: Name | None = None
    project: Name | None = None
    agent: Name | None = None
    created_at: Time


class Target(NamedTuple):
    tx: Session
    services: Services
    caller: Caller
    # Those of some users who were erased after a record of that date.
    erased_users: Callable[[Iterable[str], datetime], set[str]]

    def insert(self, table: str, rows: Sequence[dict[str, Any]]) -> None:
        """The table and the columns are ours, never the bundle's."""
        sql = _INSERT.format(table=table, columns=", ".join(rows[0]))
        self.tx.run(sql, {"rows": as_json(rows)})


Step = Callable[[Target, Sequence[Any]], None]


@dataclass(frozen=True)
class Portable:
    plural: str
    table: str
    model: type[BaseModel]
    # Gives `place`, which orders its rows and is the cursor, and then the record's fields. It takes
    # `user`, and the last place as `id`, `number` and `time`.
    rows: str
    # Puts records back under their own ids. Without it, each is a row of the table.
    restore: Step | None = None
    # The column that holds a record's id.
    key: str = "id"
    # Its fields that name a record of an earlier kind. Where that was erased, so was this.
    refers: Mapping[str, str] = field(default_factory=dict)
    # Whether an erasure takes the lock on changes to remove it.
    is_derived: bool = False
    # In a tenant that has had erasures, mends what the records that they kept out leave behind.
    without: Step | None = None
