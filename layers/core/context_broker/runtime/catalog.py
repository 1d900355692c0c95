"""Every capability that the product has. Both wirings, and the CDK app, start from here."""

from context_broker.access import capability as access
from context_broker.chat import capability as chat
from context_broker.conversations import capability as conversations
from context_broker.core.capability import Catalog
from context_broker.documents import capability as documents
from context_broker.erasure import capability as erasure
from context_broker.events import capability as events
from context_broker.gateway import capability as gateway
from context_broker.imperator import capability as imperator
from context_broker.jobs import capability as jobs
from context_broker.knowledge import capability as knowledge
from context_broker.knowledge.graph import capability as graph
from context_broker.lessons import capability as lessons
from context_broker.monitoring import capability as monitoring
from context_broker.search import capability as search
from context_broker.spaces import capability as spaces
from context_broker.transfer import capability as transfer
from context_broker.usage import capability as usage
from context_broker.windows import capability as windows

CATALOG = Catalog(
    conversations.CAPABILITY,
    windows.CAPABILITY,
    spaces.CAPABILITY,
    knowledge.CAPABILITY,
    documents.CAPABILITY,
    events.CAPABILITY,
    graph.CAPABILITY,
    lessons.CAPABILITY,
    gateway.CAPABILITY,
    imperator.CAPABILITY,
    chat.CAPABILITY,
    transfer.CAPABILITY,
    erasure.CAPABILITY,
    jobs.CAPABILITY,
    search.CAPABILITY,
    access.CAPABILITY,
    monitoring.CAPABILITY,
    usage.CAPABILITY,
)
