"""What erasure offers."""

from context_broker.core import late
from context_broker.core.capability import Capability
from context_broker.jobs.kinds import JobKind
from context_broker.knowledge.settings import KnowledgeSettings

# It is not in extraction's queue, whose workers may all be waiting for the model.
REQUESTS = JobKind(
    "forgetting_requests",
    queue="upkeep",
    handle=late.function("erasure.requests:obey"),
    is_on=lambda services: bool(KnowledgeSettings.of(services).llm.model),
)

CAPABILITY = Capability(
    tools=[
        "erasure.tools:conv_delete",
        "erasure.tools:user_erase",
        "erasure.merge:user_merge",
        "erasure.tenants:tenant_erase",
    ],
    jobs={REQUESTS.name: REQUESTS, "graph_erasure": "erasure.tenants:CLEARING"},
    upkeep=["erasure.tenants:sweep"],
    after_messages=[REQUESTS.name],
    tending=[
        "erasure.retention:expire_messages",
        "erasure.retention:expire_facts",
        "erasure.replies:sweep",
        "conversations.titles:remove_orphans",
    ],
    erasers=["conversations.titles:erase", "conversations.tombstones:erase", "erasure.users:erase"],
)
