"""From outcomes to guidance: merging, promoting, demoting and bundling."""

from collections.abc import Sequence
from dataclasses import replace
from uuid import UUID

from context_broker.core.errors import Forbidden
from context_broker.core.services import Services
from context_broker.core.text import one_line
from context_broker.events.outbox import Change, changing
from context_broker.jobs.kinds import Job
from context_broker.jobs.outbox import JobRequest
from context_broker.lessons import guidance, traces
from context_broker.lessons.guidance import Guidance, slug
from context_broker.lessons.settings import LessonSettings
from context_broker.lessons.traces import Trace
from context_broker.lessons.visibility import Visibility, statements
from context_broker.search.kinds import WHOLE_TENANT

SQL = statements("lifecycle.sql")

SUCCESS_STEP, FAILURE_STEP = 0.10, -0.15
# The tenant's other changes wait while a slice commits.
SLICE = 200
GENERALISING_JOB = "generalising"


def validate(change: Change, visibility: Visibility, trace_id: UUID, success: bool) -> Trace:
    """A lesson that no longer holds is withdrawn at once. A new one waits for consolidation."""
    trace = traces.get(change.tx, visibility, trace_id)
    if visibility.caller.key_project not in (None, trace.project):
        raise Forbidden("trace_id: it is for every project, so one project's key cannot change it.")
    if trace.user_id is None and (user := visibility.caller.user):
        # Otherwise one user's reports would make and unmake rules for all the others.
        trace = traces.get(change.tx, visibility, traces.copy_for(change, trace, user))
    outcome = {"success": success, "step": SUCCESS_STEP if success else FAILURE_STEP}
    change.tx.run(traces.SQL["validate"], {"id": trace.id} | outcome)
    change.announce("trace.updated", trace.user_id, trace.id)
    if _demote(change, visibility.parameters | {"only": trace.id}):
        bundle(change)
    return traces.get(change.tx, visibility, trace.id)


def consolidate(change: Change, visibility: Visibility) -> int:
    """One slice of the visible traces. Gives the number of changes, which is 0 once settled."""
    # It does only what upkeep would, so a project's key may settle shared lessons too.
    change = replace(change, tx=change.tx.within(replace(change.tx.scope, project=None)))
    where = visibility.parameters | {"limit": SLICE, "only": None}
    changes = 0
    while changes < SLICE and (merged := change.tx.rows(SQL["merge_one"], where)):
        changes += 1
        for id_, user in merged:
            change.announce("trace.updated", user, id_)
    changes += _demote(change, where)
    for trace_id, kind in change.tx.rows(SQL["to_promote"], where):
        guidance.put(change, _lesson(traces.get(change.tx, visibility, trace_id), kind))
        changes += 1
    waiting = change.tx.of_every_user().rows(guidance.SQL["to_generalise"])
    if waiting and LessonSettings.of(change.services).llm.model:
        kinds = [change.services.catalog.jobs[GENERALISING_JOB]]
        JobRequest(change.services, kinds, change.tx.tenant, WHOLE_TENANT).add(change.tx)
    return changes + bundle(change)


def tend(job: Job, services: Services) -> bool:
    with job.commit() as tx, changing(tx, services) as change:
        return consolidate(change, Visibility.of_all(services, job.tenant)) >= SLICE


def erase_traces(change: Change, ids: Sequence[UUID]) -> int:
    """With what was learnt from them."""
    if ids:
        traces.delete(change, ids)
        bundle(change)
    return len(ids)


def bundle(change: Change) -> int:
    """Keep one skill for each concept that two learnt rules of a project share."""
    change = replace(change, tx=change.tx.of_every_user())
    differences = change.tx.rows(SQL["bundles_due"])
    guidance.delete(change, [id_ for id_, _, _ in differences if id_])
    for id_, project, concept in differences:
        if id_ is None:
            skill = Guidance(
                kind="skill",
                name=bundle_name(concept),
                description=f"What has worked for {concept}.",
                tags=[concept],
                project=project,
                origin="bundled",
            )
            guidance.put(change, skill)
    return len(differences)


def bundle_name(concept: str) -> str:
    return f"{slug(concept)}-playbook"


def _demote(change: Change, where: dict[str, object]) -> int:
    return guidance.delete(change, [id_ for (id_,) in change.tx.rows(SQL["to_demote"], where)])


def _lesson(trace: Trace, kind: guidance.Kind) -> Guidance:
    intent, action, why = (
        one_line(text).rstrip(".") for text in (trace.intent, trace.action, trace.justification)
    )
    given = f" ({'; '.join(trace.constraints)})" if trace.constraints else ""
    advice = f"Do: {action}. Why: {why}." if kind == "rule" else f"This failed: {action}."
    return Guidance(
        kind=kind,
        name=slug(action),
        description=f"Task: {intent}{given}. {advice}",
        tags=trace.concepts,
        user_id=trace.user_id,
        project=trace.project,
        agent=trace.agent,
        origin="learnt",
        trace_id=trace.id,
    )
