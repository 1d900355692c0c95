"""What usage offers."""

from context_broker.core.capability import Capability

CAPABILITY = Capability(
    tools=["usage.tools:usage_get"],
    tending=["usage.retention:expire"],
    erasers=["usage.retention:erase"],
)
