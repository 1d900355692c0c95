"""What events offer."""

from context_broker.core.capability import Capability

CAPABILITY = Capability(
    tools=["events.tools:events_list"],
    jobs={"events": "events.publishing:PUBLISHING"},
)
