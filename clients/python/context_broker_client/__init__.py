"""A client for Context Broker.

What is exported here is supported, and so are `models` and the adapters. The rest is internal.
"""

from context_broker_client.client import AsyncClient, Client
from context_broker_client.conversation import AsyncConversation, Conversation
from context_broker_client.errors import (
    BadReply,
    BrokerError,
    Forbidden,
    InvalidInput,
    NotFound,
    RateLimited,
    TooLarge,
    Unauthenticated,
    Unavailable,
    Unreachable,
)
from context_broker_client.generated import models

__version__ = "0.3.0"
__all__ = [
    "AsyncClient",
    "AsyncConversation",
    "BadReply",
    "BrokerError",
    "Client",
    "Conversation",
    "Forbidden",
    "InvalidInput",
    "NotFound",
    "RateLimited",
    "TooLarge",
    "Unauthenticated",
    "Unavailable",
    "Unreachable",
    "__version__",
    "models",
]
