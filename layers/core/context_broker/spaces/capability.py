"""What spaces offer."""

from context_broker.core.capability import Capability

CAPABILITY = Capability(
    tools=["spaces.tools:space_put", "spaces.tools:space_list", "spaces.tools:space_delete"],
    erasers=["spaces.membership:erase"],
    exports={"space": "spaces.portable:SPACES"},
)
