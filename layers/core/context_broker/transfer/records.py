"""The records of a bundle. A field that this release does not know is passed over."""

from contextlib import suppress
from datetime import UTC, datetime
from typing import Annotated, Any
from uuid import UUID

from pydantic import AfterValidator, AwareDatetime, ConfigDict, Field

from context_broker.conversations.new_message import NewMessage
from context_broker.conversations.store import Placed
from context_broker.core import limits
from context_broker.core.fields import YEARS, Input, Metadata, Name, local
from context_broker.core.settings import Budget
from context_broker.knowledge.matters import Section
from context_broker.knowledge.statements import Category, Stance
from context_broker.lessons.globs import checked
from context_broker.lessons.guidance import Guidance
from context_broker.lessons.traces import Decision
from context_broker.protocols import wire
from context_broker.search.dates import Precision
from context_broker.windows.settings import Strategy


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
    model_config = ConfigDict(extra="ignore")
    id: UUID


class Owned(Record):
    user_id: Name | None = None
    project: Name | None = None
    agent: Name | None = None
    created_at: Time


class ConversationRecord(Owned):
    flow_id: Name | None = None
    title: Text | None = None
    updated_at: Time
    metadata: Metadata | None = None
    extracted_through: Number = 0
    observed_through: Number = 0
    pretending_at: Time | None = None
    erased_through: Number = 0
    forgotten_through: Number = 0
    title_source: UUID | None = None


class AsSaid(Input):
    content: wire.Content
    tool_calls: wire.Parts | None = None
    original: dict[str, Any] | None = None


class MessageRecord(NewMessage, Record):
    model_config = ConfigDict(extra="ignore")
    conversation_id: UUID
    sequence_number: Annotated[Number, Field(ge=1)]
    repeat_count: Number = 1
    discarded: bool = False
    aside: bool = False
    digest: Name | None = None
    follows: UUID | None = None
    aliases: list[Name] | None = None
    as_said: Annotated[AsSaid, AfterValidator(vars)] | None = None
    utc_offset: Minutes = 0

    def placed(self) -> Placed:
        said_at = self.created_at and local(self.created_at, self.utc_offset)
        place = self.digest, self.follows, self.aliases, self.discarded or self.aside, self.aside
        return Placed(
            self.model_copy(update={"created_at": said_at}), self.id, self.repeat_count, *place
        )


class WindowRecord(Record):
    conversation_id: UUID
    participant_id: Name
    build_type: Name
    requested_tokens: Number
    max_token_budget: Budget
    compressed_through: Number = 0
    strategy: Strategy | None = None
    created_at: Time


class EntityRecord(Owned):
    label: Name
    # A folded name, which may be empty.
    key: Annotated[str, Field(max_length=limits.NAME_CHARS)] | None = None
    properties: dict[str, Any]


class RelationshipRecord(Owned):
    source_id: UUID
    target_id: UUID
    relationship_type: Name = Field(serialization_alias="type")
    properties: dict[str, Any]


class FactRecord(Record):
    """Its validity is in the bundle for a reader, and is worked out again on import."""

    created_at: Time


class StatementRecord(Record):
    user_id: Name
    project: Name | None = None
    topic: Name | None = None
    content: Text
    category: Category
    subject: Text | None = None
    predicate: Text | None = None
    object: Text | None = None
    relation: Text
    denies: bool
    about: Name
    value: Name
    said_at: Time
    valid_from: Time
    invalid_at: Time | None = None
    method: Text
    conversation_id: UUID | None = None
    message_ids: list[UUID]
    replaced_by: UUID | None = None
    replaces: list[UUID]
    fact: FactRecord
    metadata: dict[str, Any] = Field(default_factory=dict)
    pinned: bool = False
    utc_offset: Minutes = 0
    valid_from_precision: Precision | None = None
    invalid_at_precision: Precision | None = None
    quote: Text | None = None
    section: Section | None = None
    matters: list[Name] | None = None
    stance: Stance = "states"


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
