"""What lessons offer."""

from context_broker.core import late
from context_broker.core.capability import Capability
from context_broker.core.services import Services
from context_broker.jobs.kinds import JobKind
from context_broker.lessons.settings import LessonSettings


def _is_capturing(services: Services) -> bool:
    settings = LessonSettings.of(services)
    return settings.lessons.capture and settings.llm.model is not None


OBSERVING = JobKind(
    "observing",
    queue="extraction",
    handle=late.function("lessons.observer:observe"),
    is_on=_is_capturing,
    batch_seconds=lambda services: LessonSettings.of(services).tuning.extraction_batch_seconds,
)

CAPABILITY = Capability(
    tools=[
        "lessons.trace_tools:trace_record",
        "lessons.trace_tools:trace_validate",
        "lessons.trace_tools:trace_search",
        "lessons.trace_tools:trace_stats",
        "lessons.trace_tools:trace_consolidate",
        "lessons.trace_tools:trace_delete",
        "lessons.guidance_tools:guidance_put",
        "lessons.guidance_tools:guidance_delete",
        "lessons.guidance_tools:guidance_review",
        "lessons.guidance_tools:list_skills",
        "lessons.guidance_tools:load_skill",
        "lessons.router:route_task",
    ],
    jobs={"generalising": "lessons.generalisation:GENERALISING", OBSERVING.name: OBSERVING},
    after_messages=[OBSERVING.name],
    records={
        "lesson_indexing": "lessons.precedents:LINKED_TRACES",
        "guidance_embedding": "lessons.guidance:GUIDANCE",
    },
    layers={"lessons": "lessons.layer:LessonsLayer"},
    tending=["lessons.erasure:expire", "lessons.upgrade:tend", "lessons.lifecycle:tend"],
    erasers=["lessons.erasure:erase"],
    graph_views=["lessons.graph:LESSONS"],
    exports={"trace": "lessons.portable:TRACES", "guidance": "lessons.portable:GUIDANCE"},
)
