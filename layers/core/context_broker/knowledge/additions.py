"""The tool that adds a fact, or changes the pin and the metadata of one."""

import re
from dataclasses import replace
from datetime import UTC, datetime
from typing import Annotated, Any, NamedTuple, Self
from uuid import NAMESPACE_URL, UUID, uuid4, uuid5

from pydantic import Field, PlainValidator, StringConstraints, WithJsonSchema, model_validator

from context_broker.core import limits
from context_broker.core.caller import Access, Caller, narrow
from context_broker.core.fields import Metadata, Name, Output, moment_from
from context_broker.core.secrets import redact
from context_broker.core.services import Services
from context_broker.core.tool import Need, tool
from context_broker.db.database import Session
from context_broker.events.outbox import change_by
from context_broker.knowledge import ledger, matters
from context_broker.knowledge.records import SQL, FactFilter, Memory, load, require_memory
from context_broker.knowledge.search import may_contradict
from context_broker.knowledge.statements import UNKNOWN_START, Category, Statement, Triple, folded
from context_broker.search.dates import Precision, partial_date
from context_broker.spaces import membership
from context_broker.spaces.membership import OfAnOwner


class _Date(NamedTuple):
    moment: datetime
    precision: Precision | None


def _date(given: Any) -> _Date:
    text, precision = partial_date(given) if isinstance(given, str) else (given, None)
    return _Date(moment_from(text), precision)


Date = Annotated[_Date, PlainValidator(_date), WithJsonSchema({"type": "string"})]
Part = Annotated[Name, StringConstraints(strip_whitespace=True)]
Content = Annotated[
    str, StringConstraints(strip_whitespace=True, min_length=1, max_length=limits.FACT_CHARS)
]


class OfUser(OfAnOwner):
    project: Name | None = None
    topic: Name | None = None


class AddMemory(OfUser):
    for_programs = ("metadata", "idempotency_key", "category")
    content: Content | None = Field(None, description="One fact, worded to stand by itself.")
    subject: Part | None = Field(None, description="With predicate and object, makes it an edge.")
    predicate: Part | None = Field(None, description="Such as lives_in, works_at or likes.")
    object: Part | None = None
    valid_from: Date | None = Field(
        None, description="When it became true: a year, a month, a day or a time. Default: now."
    )
    invalid_at: Date | None = Field(None, description="When it stops being true.")
    category: Category = Field("factual", description="Sets how fast its rank fades.")
    replaces: UUID | None = Field(None, description="A memory that this one corrects or ends.")
    pinned: bool | None = Field(None, description="Keeps it in the user's profile.")
    metadata: Metadata | None = None
    memory_id: UUID | None = Field(
        None, description="In place of content: set `pinned` or `metadata` on this memory."
    )
    idempotency_key: Name | None = Field(None, description="Makes a retry add nothing.")

    @model_validator(mode="after")
    def _holds_together(self) -> Self:
        if self.memory_id:
            allowed = {"memory_id", "user_id", "space", "pinned", "metadata"}
            if stated := self.model_fields_set - allowed:
                raise ValueError(
                    f"{min(stated)}: with memory_id only `pinned` and `metadata` change. To "
                    "correct a memory, send its id as `replaces`"
                )
        elif self.content is None:
            raise ValueError("content: it is required, unless memory_id names a memory to change")
        missing = [name for name in Triple._fields if getattr(self, name) is None]
        if 0 < len(missing) < len(Triple._fields):
            raise ValueError(f"{missing[0]}: give subject, predicate and object together, or none")
        if self.valid_from and self.invalid_at and self.invalid_at[0] <= self.valid_from[0]:
            raise ValueError("invalid_at: it must be after valid_from")
        return self

    def statement(self, caller: Caller, services: Services) -> Statement:
        from context_broker.knowledge import rules  # These are slow to import.
        from context_broker.search.speech import Judge

        owner = self.owner(caller, services, writes=True)
        now, content = datetime.now(UTC), redact(self.content or "")
        if self.subject and self.predicate and self.object:
            given = Triple(redact(self.subject), redact(self.predicate), redact(self.object))
            stated: rules.Found | None = rules.Found(content, given)
        else:
            stated = rules.read_whole(content, now)
        triple, began = (stated.triple, stated[2:]) if stated else (None, (None, None))
        section, about = matters.of_fact(Judge(services), content, self.category)
        if self.space:  # It says nothing of whoever reads it.
            section, about = "none", None
        start, start_precision = self.valid_from or began
        end, end_precision = self.invalid_at or (None, None)
        is_over = not self.valid_from and end and end <= (start or now)
        key = repr((owner, caller.project, self.idempotency_key or uuid4()))
        return Statement(
            user=owner,
            content=content,
            triple=triple,
            section=section,
            matters=about,
            # A given start is all that it vouches for, so history can come in any order.
            said_at=min(self.valid_from.moment, now) if self.valid_from else now,
            valid_from=UNKNOWN_START if is_over else start or now,
            valid_from_precision=None if is_over else start_precision,
            invalid_at=end,
            invalid_at_precision=end_precision,
            category=self.category,
            project=narrow("project", caller.project, self.project),
            topic=self.topic,
            method="direct",
            pinned=bool(self.pinned),
            metadata=self.metadata or {},
            key=uuid5(NAMESPACE_URL, key),
        )


class Rival(Output):
    id: UUID
    content: str


class AddedMemory(Memory):
    was_collapsed: bool = Field(description="Its idempotency_key was known, so nothing changed.")
    may_contradict: list[Rival] = Field(
        default_factory=list,
        description="Facts on the same matter. To end one, add this again with it as `replaces`.",
    )


@tool(access=Access.WRITE, toolsets=["knowledge", "memory"], needs=[Need.QUEUES, Need.MODELS])
def knowledge_add(request: AddMemory, caller: Caller, services: Services) -> AddedMemory:
    """Remember a fact. A repeat joins the memory that is there, and a change supersedes it."""
    if request.memory_id:
        return _labelled(request, request.memory_id, caller, services)
    statement = request.statement(caller, services)
    with change_by(replace(caller, user=statement.user), services) as change:
        membership.hold(change.tx, statement.user)
        if known := ledger.made_by(change, statement):
            return AddedMemory(**vars(known[0]), was_collapsed=True)
        if request.replaces:
            require_memory(change.tx, caller, "replaces", request.replaces)
            [old] = load(change.tx, [request.replaces])
            # A correction keeps the labels of what it corrects.
            statement = replace(
                _in_place_of(old, statement, change.tx),
                replaces=[old.id],
                pinned=old.pinned if request.pinned is None else request.pinned,
                metadata=old.metadata if request.metadata is None else request.metadata,
            )
        ledger.record(change, [statement])
        [memory] = ledger.made_by(change, statement)
        if request.pinned is False:
            ledger.label(change, memory.id, pinned=False, metadata=None)
            [memory] = load(change.tx, [memory.id])
    wanted = FactFilter.current(replace(caller, project=statement.project), statement.user)
    rivals = [Rival(id=m.id, content=m.content) for m in may_contradict(services, wanted, memory)]
    return AddedMemory(**vars(memory), was_collapsed=False, may_contradict=rivals)


def _in_place_of(old: Memory, new: Statement, tx: Session) -> Statement:
    """A correction stands where the old fact stood, so that later words can outdate it."""
    new = replace(new, project=new.project or old.project, topic=new.topic or old.topic)
    if new.project != old.project or (old.invalid_at and old.invalid_at <= new.valid_from):
        return new
    [(relation, denies, about, value)] = tx.rows(ledger.SQL["slot_of"], {"fact": old.id})
    if new.triple:  # "Porto, Portugal" is still Porto.
        is_narrower = folded(new.triple.object).startswith(f"{folded(old.object or '')},")
        is_same = is_narrower and new.columns()["about"] == about
        return replace(new, slot={"value": value}) if is_same else new
    slot = {} if denies else {"relation": relation, "about": about}
    if re.match(rf"{re.escape(folded(old.content))}\b", folded(new.content)):  # It adds a detail.
        slot = {"relation": relation, "denies": denies, "about": about, "value": value}
    return replace(
        new,
        slot=slot,
        section=old.section or new.section,
        matters=sorted(old.subject_matters.union(new.matters or ())) or None,
    )


def _labelled(request: AddMemory, id_: UUID, caller: Caller, services: Services) -> AddedMemory:
    caller = replace(caller, user=caller.user_for(request.user_id))
    caller = membership.acting_on(services, caller, SQL["owner"], id_, writes=True)
    with change_by(caller, services) as change:
        require_memory(change.tx, caller, "memory_id", id_)
        ledger.label(change, id_, pinned=request.pinned, metadata=request.metadata)
        [memory] = load(change.tx, [id_])
    return AddedMemory(**vars(memory), was_collapsed=False)
