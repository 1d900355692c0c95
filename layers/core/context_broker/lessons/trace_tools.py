"""The tools that record traces, report their outcomes, find them and consolidate them."""

from uuid import UUID

from pydantic import Field

from context_broker.core import limits
from context_broker.core.caller import Access, Caller
from context_broker.core.errors import Forbidden
from context_broker.core.fields import Input, Limit, Name, Output, Page, Query
from context_broker.core.services import Services
from context_broker.core.tool import Need, tool
from context_broker.events.outbox import change_by
from context_broker.lessons import guidance, lifecycle, traces
from context_broker.lessons.guidance import Guidance
from context_broker.lessons.precedents import link_next
from context_broker.lessons.traces import SQL, Decision, Trace
from context_broker.lessons.visibility import Visibility

_TOOLSETS = ["lessons"]


class Scoped(Input):
    user_id: Name | None = None
    project: Name | None = None

    def visibility(self, caller: Caller, services: Services) -> Visibility:
        return Visibility(caller, services).narrowed(self.user_id, self.project)


class RecordTrace(Scoped, Decision):
    pass


@tool(access=Access.WRITE, toolsets=_TOOLSETS, needs=[Need.QUEUES])
def trace_record(request: RecordTrace, caller: Caller, services: Services) -> Trace:
    """Record a decision and the reason for it. Report how it turned out with trace_validate."""
    visibility = request.visibility(caller, services)
    with change_by(visibility.caller, services) as change:
        return traces.get(change.tx, visibility, traces.add(change, request, visibility.caller))


class OneTrace(Input):
    trace_id: UUID


class ValidateTrace(OneTrace):
    success: bool


@tool(access=Access.WRITE, toolsets=_TOOLSETS, needs=[Need.QUEUES])
def trace_validate(request: ValidateTrace, caller: Caller, services: Services) -> Trace:
    """Report that a traced decision worked or failed, which moves its confidence."""
    with change_by(caller, services) as change:
        visibility = Visibility(caller, services)
        return lifecycle.validate(change, visibility, request.trace_id, request.success)


class SearchTraces(Scoped):
    query: Query = Field("", description="Leave out to list the newest.")
    limit: Limit = 10
    offset: int = Field(0, ge=0, le=limits.RANKED)


class ScoredTrace(Trace):
    score: float | None


class Traces(Page):
    listing = "traces"
    traces: list[ScoredTrace]
    warnings: list[str]


@tool(access=Access.READ, toolsets=_TOOLSETS, needs=[Need.MODELS])
def trace_search(request: SearchTraces, caller: Caller, services: Services) -> Traces:
    """Find earlier decisions by meaning, with their reasons and how they turned out."""
    visibility, limit, offset = request.visibility(caller, services), request.limit, request.offset
    warnings: list[str] = []
    if request.query.strip():
        hits, warnings = traces.find(services, visibility, request.query, offset + limit + 1, {})
        found = [ScoredTrace(**vars(trace), score=hit.score) for trace, hit in hits[offset:]]
    else:
        page = visibility.parameters | {"limit": limit + 1, "offset": offset}
        with services.db.connect(visibility.scope) as session:
            newest = session.records(Trace, SQL["newest"], page)
        found = [ScoredTrace(**vars(trace), score=None) for trace in newest]
    return Traces(traces=found[:limit], has_more=len(found) > limit, warnings=warnings)


class GetStats(Scoped):
    limit: Limit = 50


class ToolStats(Output):
    name: str
    calls: int
    failed_calls: int
    traces: int
    successes: int = Field(description="Of the traces that used it.")
    failures: int


class Stats(Output):
    tools: list[ToolStats]


@tool(access=Access.READ, toolsets=_TOOLSETS)
def trace_stats(request: GetStats, caller: Caller, services: Services) -> Stats:
    """Count each tool's use in traces, and how those traces turned out."""
    visibility = request.visibility(caller, services)
    where = visibility.parameters | {"limit": request.limit}
    with services.db.connect(visibility.scope) as session:
        return Stats(tools=session.records(ToolStats, SQL["tool_stats"], where))


class Consolidated(Page):
    listing = "rules"
    rules: list[Guidance] = Field(description="Those learnt so far, up to 100 of each kind.")
    anti_patterns: list[Guidance]
    skills: list[Guidance]
    changes: int


@tool(access=Access.WRITE, toolsets=_TOOLSETS, needs=[Need.QUEUES, Need.MODELS])
def trace_consolidate(request: Scoped, caller: Caller, services: Services) -> Consolidated:
    """Turn outcomes into rules, anti-patterns and skills now. Scheduled upkeep does so too."""
    visibility = request.visibility(caller, services)
    unlinked = link_next(services, visibility, lifecycle.SLICE)
    page = visibility.parameters | {"learnt_only": True, "limit": limits.RESULTS, "offset": 0}
    with change_by(visibility.caller, services) as change:
        changes = lifecycle.consolidate(change, visibility)
        learnt = {
            f"{kind}s": change.tx.records(Guidance, guidance.SQL["list"], page | {"kind": kind})
            for kind in ("rule", "anti_pattern", "skill")
        }
    more = {"changes": changes, "has_more": unlinked or changes >= lifecycle.SLICE}
    return Consolidated.model_validate(learnt | more)


class DeletedTrace(Output):
    trace_id: UUID
    deleted: bool = True


@tool(access=Access.ADMIN, toolsets=["admin"], needs=[Need.QUEUES], destructive=True)
def trace_delete(request: OneTrace, caller: Caller, services: Services) -> DeletedTrace:
    """Erase a trace with its repeats and copies, and the rule or anti-pattern that it became."""
    with change_by(caller, services) as change:
        trace = traces.get(change.tx, Visibility(caller, services), request.trace_id)
        is_theirs = caller.user in (None, trace.user_id)
        if not is_theirs or caller.key_project not in (None, trace.project):
            raise Forbidden("trace_id: it is shared, so one user or project cannot erase it.")
        doomed = change.tx.rows(SQL["repeats_and_copies"], {"id": trace.id})
        lifecycle.erase_traces(change, [id_ for (id_,) in doomed])
    return DeletedTrace(trace_id=trace.id)
