"""What the Imperator offers, besides its model."""

from context_broker.core.capability import Capability

CAPABILITY = Capability(tools=["imperator.tools:imperator_chat"])
