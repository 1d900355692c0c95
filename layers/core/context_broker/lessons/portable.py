"""Traces and guidance in a bundle. One user's leaves out those that are shared."""

from collections.abc import Sequence
from typing import Annotated
from uuid import UUID

from pydantic import AfterValidator, ConfigDict, Field

from context_broker.core.fields import Name
from context_broker.db.database import queries
from context_broker.db.portable import Number, Owned, Portable, Target, Text, Time
from context_broker.events.outbox import changing
from context_broker.lessons import guidance, lifecycle, traces, upgrade
from context_broker.lessons.globs import checked
from context_broker.lessons.guidance import Guidance
from context_broker.lessons.traces import Decision

SQL = queries(__package__, "portable.sql")


class TraceRecord(Decision, Owned):
    model_config = ConfigDict(extra="ignore")
    confidence: float = Field(ge=0, le=1)
    successes: Number
    failures: Number
    merged_into: UUID | None = None
    copy_of: UUID | None = None
    reported_at: Time | None = None
    method: Text
    conversation_id: UUID | None = None
    message_ids: list[UUID]


class GuidanceRecord(Guidance):
    id: UUID
    name: Name
    tags: list[Name] = Field(default_factory=list)
    globs: list[Annotated[Name, AfterValidator(checked)]]
    updated_at: Time

    def tombstones(self) -> list[str]:
        return []


def _traces(target: Target, given: Sequence[TraceRecord]) -> None:
    tx, services, caller, _ = target
    with changing(tx, services, caller.correlation_id) as change:
        places = [traces.indexed(change, each) for each in given]
        target.insert(
            "traces", [e.model_dump() | place for e, place in zip(given, places, strict=True)]
        )
        upgrade.separate_anonymous(tx)
        for each in given:
            change.announce("trace.added", each.user_id, each.id)


def _guidance(target: Target, given: Sequence[GuidanceRecord]) -> None:
    tx, services, caller, _ = target
    with changing(tx, services, caller.correlation_id) as change:
        for each in given:
            guidance.put(change, each)
        upgrade.separate_anonymous(tx)


def _make_skills_again(target: Target, erased: Sequence[GuidanceRecord]) -> None:
    with changing(target.tx, target.services, target.caller.correlation_id) as change:
        lifecycle.bundle(change)


TRACES = Portable("traces", "traces", TraceRecord, SQL["trace"], _traces, is_derived=True)
GUIDANCE = Portable(
    "guidance",
    "guidance",
    GuidanceRecord,
    SQL["guidance"],
    _guidance,
    refers={"trace_id": "trace"},
    is_derived=True,
    without=_make_skills_again,
)
