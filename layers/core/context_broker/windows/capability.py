"""What windows offer."""

from context_broker.core import late
from context_broker.core.capability import Capability
from context_broker.jobs.kinds import JobKind
from context_broker.windows.settings import WindowSettings

ASSEMBLY = JobKind(
    "assembly",
    queue="assembly",
    handle=late.function("windows.assembly:assemble"),
    batch_seconds=lambda services: 0.1,
    lease_seconds=lambda services: WindowSettings.of(services).tuning.assembly_lock_ttl_seconds,
)

CAPABILITY = Capability(
    tools=[
        "windows.tools:conv_create_context_window",
        "windows.tools:conv_retrieve_context",
        "windows.tools:conv_search_context_windows",
        "windows.tools:conv_compress",
    ],
    jobs={ASSEMBLY.name: ASSEMBLY},
    after_messages=[ASSEMBLY.name],
    layers={
        "semantic_messages": "windows.layers.recall:RecallLayer",
        "persistent": "windows.layers.persistent:PersistentLayer",
    },
    tending=["windows.state:drop_idle", "windows.seals:sweep"],
    erasers=["windows.assembly:erase"],
    after_change=["windows.state:drop_after_deletion"],
    exports={"window": "windows.portable:WINDOWS"},
)
