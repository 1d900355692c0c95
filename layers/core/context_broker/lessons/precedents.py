"""Linking each new trace to the earlier ones that are like it."""

import math
import re
from dataclasses import replace

from context_broker.core.caller import Caller, Scope
from context_broker.core.services import Services
from context_broker.db.database import as_json
from context_broker.events.outbox import changing
from context_broker.jobs.kinds import Job
from context_broker.lessons import traces
from context_broker.lessons.settings import LessonSettings
from context_broker.lessons.traces import Trace
from context_broker.lessons.visibility import Visibility
from context_broker.search.terms import terms

LINKED_A_SLICE = 20
MOST_PRECEDENTS = 5
# Two traces repeat each other if they are this alike, and so are the words of their actions.
REPEAT_SIMILARITY, REPEAT_ACTION = 0.85, 0.85
# One such word turns an action into another, however many others they share.
_DECISIVE = re.compile(r"\d|^(?:no|not|never|without|avoid|skip|don't|instead)$")


def link_next(services: Services, visibility: Visibility, limit: int = LINKED_A_SLICE) -> bool:
    """Link some of the visible traces, and say whether more may be waiting."""
    tenant = visibility.caller.tenant
    with services.db.connect(visibility.scope) as session:
        page = visibility.parameters | {"limit": limit}
        waiting = session.records(Trace, traces.SQL["unlinked"], page)
    for trace in waiting:
        found = as_json(_precedents(services, tenant, trace))
        with (
            services.db.transaction(Scope(tenant, visibility.scope.user)) as tx,
            changing(tx, services),
        ):
            tx.run(traces.SQL["link"], {"id": trace.id, "found": found})
    return len(waiting) == limit


def _precedents(services: Services, tenant: str, trace: Trace) -> list[dict[str, object]]:
    """Among the earlier traces that its author could see."""
    author = Caller(tenant, "", user=trace.user_id, agent=trace.agent, project=trace.project)
    visibility, text = Visibility(author, services, all_users=False), traces.text_of(trace)
    links: list[dict[str, object]] = []
    earlier, _ = traces.find(services, visibility, text, 4 * MOST_PRECEDENTS, {}, trace.position)
    for other, hit in earlier:
        similarity = hit.signals["similarity"] or _alike(text, traces.text_of(other))
        if similarity >= LessonSettings.of(services).lessons.precedent_similarity:
            repeats = (
                other.owner == trace.owner
                and similarity >= REPEAT_SIMILARITY
                and _same_action(trace.action, other.action)
            )
            links.append({"id": other.id, "similarity": min(similarity, 1), "repeats": repeats})
    return sorted(links, key=lambda link: not link["repeats"])[:MOST_PRECEDENTS]


def _alike(one: str, other: str) -> float:
    """The cosine of their sets of terms, for when there are no vectors."""
    first, second = set(terms(one)), set(terms(other))
    return len(first & second) / math.sqrt(len(first) * len(second) or 1)


def _same_action(one: str, other: str) -> bool:
    """One may say a little more than the other, but in the same order, and nothing else."""
    shorter, longer = sorted((terms(one), terms(other)), key=len)
    rest = iter(longer)
    extra = set(longer).difference(shorter)
    is_within = all(term in rest for term in shorter)
    return (
        is_within and _alike(one, other) >= REPEAT_ACTION and not any(map(_DECISIVE.search, extra))
    )


def _link(job: Job, services: Services) -> bool:
    return link_next(services, Visibility.of_all(services, job.tenant))


LINKED_TRACES = replace(traces.TRACES, then=_link)
