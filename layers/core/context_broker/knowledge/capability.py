"""What facts offer."""

from context_broker.core import late
from context_broker.core.capability import Capability
from context_broker.core.services import Services
from context_broker.jobs.kinds import JobKind
from context_broker.knowledge.settings import KnowledgeSettings


def _batch_seconds(services: Services) -> float:
    """A model call is worth waiting to fill."""
    settings = KnowledgeSettings.of(services)
    calls_a_model = settings.llm.model and settings.knowledge.extraction == "auto"
    return settings.tuning.extraction_batch_seconds if calls_a_model else 0.1


EXTRACTION = JobKind(
    "extraction",
    queue="extraction",
    handle=late.function("knowledge.extraction:extract"),
    batch_seconds=_batch_seconds,
    lease_seconds=lambda services: (
        KnowledgeSettings.of(services).tuning.extraction_lock_ttl_seconds
    ),
)


CAPABILITY = Capability(
    tools=[
        "knowledge.additions:knowledge_add",
        "knowledge.tools:knowledge_search",
        "knowledge.tools:knowledge_get_context",
        "knowledge.tools:knowledge_list",
        "knowledge.tools:knowledge_delete",
    ],
    jobs={EXTRACTION.name: EXTRACTION},
    after_messages=[EXTRACTION.name],
    records={"fact_embedding": "knowledge.records:FACTS"},
    layers={
        "profile": "knowledge.layer:ProfileLayer",
        "knowledge_graph": "knowledge.layer:FactsLayer",
    },
    tending=["knowledge.upkeep:tend"],
    erasers=["knowledge.erasure:erase"],
    exports={
        "entity": "knowledge.portable:ENTITIES",
        "statement": "knowledge.portable:STATEMENTS",
        "relationship": "knowledge.portable:RELATIONSHIPS",
    },
)
