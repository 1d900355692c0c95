"""What chat offers, besides its routes."""

from context_broker.core.capability import Capability

CAPABILITY = Capability(
    tools=["chat.last_request:chat_last_request"],
    erasers=["chat.erasure:erase"],
    after_change=["chat.erasure:after_change"],
)
