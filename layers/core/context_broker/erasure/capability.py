"""What erasure offers."""

from context_broker.core.capability import Capability

CAPABILITY = Capability(
    tools=["erasure.tools:conv_delete", "erasure.tools:user_erase"],
    tending=[
        "erasure.erase:apply_retention",
        "erasure.replies:sweep",
        "conversations.titles:remove_orphans",
    ],
    erasers=["conversations.titles:erase", "erasure.tombstones:erase", "erasure.users:erase"],
)
