"""The tools that find, list and delete facts."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from datetime import UTC, datetime
from typing import Annotated, Any
from uuid import UUID

from pydantic import Field

from context_broker.conversations import forgetting
from context_broker.core import limits, tokens
from context_broker.core.caller import Access, Caller, narrow
from context_broker.core.fields import (
    Format,
    Input,
    Limit,
    Matches,
    MetadataFilter,
    Offset,
    Output,
    Page,
    Query,
    Until,
)
from context_broker.core.services import Services
from context_broker.core.text import quote
from context_broker.core.tool import Need, tool
from context_broker.db.database import as_json
from context_broker.events.outbox import change_by
from context_broker.knowledge import profile
from context_broker.knowledge.additions import OfUser
from context_broker.knowledge.erasure import forget_with_sources
from context_broker.knowledge.records import SQL, FactFilter, Memory, require_memory
from context_broker.knowledge.search import HEADING, ScoredMemory, search_facts
from context_broker.spaces import membership
from context_broker.windows.exchanges import ONLY_DATA


class Choice(OfUser):
    for_programs = ("metadata",)
    metadata: MetadataFilter | None = None

    def facts(self, caller: Caller, services: Services, as_of: datetime | None) -> FactFilter:
        narrow("project", caller.project, self.project)
        user, is_alone = self.owner(caller, services), self.space or as_of is None
        spaces = {} if is_alone else membership.of_member(services, caller, user)
        wanted = FactFilter.current(caller, user, spaces)
        metadata = as_json(self.metadata) if self.metadata else None
        return replace(
            wanted, as_of=as_of, project=self.project, topic=self.topic, metadata=metadata
        )


AsOf = Annotated[Until | None, Field(description="What was true then.")]


class SearchMemories(Choice):
    query: Query
    limit: Limit = 10
    as_of: AsOf = None
    format: Format = "records"


class _MemoryLines(Matches):
    listing = "memories"
    memories: list[Any]

    def lines(self) -> Iterator[str]:
        return (f"{memory.dated} [{memory.id}]" for memory in self.memories)


class Relation(Output):
    subject: str
    predicate: str
    object: str
    memory_id: UUID


class FoundMemories(_MemoryLines):
    memories: list[ScoredMemory]
    relations: list[Relation] = Field(description="The triples of those memories.")
    warnings: list[str]


_SEARCHES = [Need.MODELS, Need.GRAPH]


@tool(access=Access.READ, toolsets=["knowledge", "memory"], needs=_SEARCHES)
def knowledge_search(request: SearchMemories, caller: Caller, services: Services) -> FoundMemories:
    """Find a user's facts by meaning, by keyword, and through the entities that link them."""
    wanted = request.facts(caller, services, request.as_of or datetime.now(UTC))
    found, warnings = search_facts(services, wanted, request.query, request.limit)
    relations = [
        Relation(subject=m.subject, predicate=m.predicate, object=m.object, memory_id=m.id)
        for m in found
        if m.subject and m.predicate and m.object and request.format == "records"
    ]
    result = FoundMemories(memories=found, relations=relations, warnings=warnings)
    return result.formatted(request.format, caller)


class GetContext(Choice):
    query: Query = ""
    limit: Limit = Field(5, description="For a query.")
    as_of: AsOf = None
    max_tokens: int = Field(2_000, ge=1, le=limits.MAX_BUDGET, description="For `context`.")
    format: Format = "records"


class MemoryContext(Page):
    listing = "memories"
    context: str = Field(description="Text for a prompt. Empty if no fact is related.")
    memories: list[ScoredMemory]
    tokens_used: int
    warnings: list[str]

    def prose(self) -> str:
        return self.context


@tool(access=Access.READ, toolsets=["knowledge", "memory"], needs=_SEARCHES)
def knowledge_get_context(request: GetContext, caller: Caller, services: Services) -> MemoryContext:
    """Get the facts that bear on a query, or with none the user's profile, as text for a prompt."""
    wanted = request.facts(caller, services, request.as_of or datetime.now(UTC))
    render = _as_text if request.query.strip() else profile.as_text

    def fits(memories: Sequence[Memory]) -> bool:
        return tokens.count(render(memories)) <= request.max_tokens

    if request.query.strip():
        found, warnings = search_facts(services, wanted, request.query, request.limit)
        kept: list[ScoredMemory] = []
        for memory in found:
            if {each.id for each in profile.since(memory, found)} <= {each.id for each in kept}:
                kept += [memory] if fits([*kept, memory]) else []
        if left_out := len(found) - len(kept):
            warnings.append(f"{left_out} related memories did not fit. Raise max_tokens.")
    else:
        facts, warnings = profile.chosen(profile.candidates(services, wanted), fits)
        kept = [ScoredMemory(**vars(fact), score=0, hops=None) for fact in facts]
    context = render(kept) if kept else ""
    used = tokens.count(context)
    records = kept if request.format == "records" else []
    return MemoryContext(context=context, memories=records, tokens_used=used, warnings=warnings)


def _as_text(memories: Sequence[Memory]) -> str:
    return f"{HEADING} ({ONLY_DATA}):\n" + "".join(quote(m.dated) for m in memories)


class ListMemories(Choice):
    contains: Query = Field("", description="Literal text, in any case.")
    include_expired: bool = Field(False, description="Also list what is no longer true.")
    limit: int = Field(50, ge=1, le=limits.LISTED)
    offset: Offset = 0
    format: Format = "records"


class Memories(_MemoryLines):
    memories: list[Memory]


@tool(access=Access.READ, toolsets=["knowledge", "memory"])
def knowledge_list(request: ListMemories, caller: Caller, services: Services) -> Memories:
    """List a user's facts, the newest first."""
    wanted = request.facts(caller, services, as_of=None)
    now = None if request.include_expired else datetime.now(UTC)
    wanted = replace(wanted, contains=request.contains, not_ended_at=now)
    with services.db.connect(wanted.scope) as session:
        found = wanted.newest(session, request.limit + 1, request.offset)
    page = Memories(memories=found[: request.limit], has_more=len(found) > request.limit)
    return page.formatted(request.format, caller)


class DeleteMemory(Input):
    memory_id: UUID


class DeletedMemory(Output):
    memory_id: UUID
    deleted: bool = True


@tool(access=Access.WRITE, toolsets=["knowledge", "memory"], needs=[Need.QUEUES], destructive=True)
def knowledge_delete(request: DeleteMemory, caller: Caller, services: Services) -> DeletedMemory:
    """Erase a memory and its sentences. What it ended holds again, unless it corrected that."""
    caller = membership.acting_on(services, caller, SQL["owner"], request.memory_id, writes=True)
    with change_by(caller, services) as change:
        require_memory(change.tx, caller, "memory_id", request.memory_id)
        forget_with_sources(change, [request.memory_id])
    forgetting.carry_out(services, caller.tenant)
    return DeletedMemory(memory_id=request.memory_id)
