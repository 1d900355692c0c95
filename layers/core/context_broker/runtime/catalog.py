"""Every capability that the product has. Both wirings, and the CDK app, start from here."""

from importlib import import_module

from context_broker.core.capability import Catalog

# Each has a `capability` module. Tools are listed, and records erased and exported, in this order.
_FOLDERS = (
    "conversations",
    "windows",
    "spaces",
    "knowledge",
    "documents",
    "events",
    "knowledge.graph",
    "lessons",
    "gateway",
    "imperator",
    "chat",
    "transfer",
    "erasure",
    "jobs",
    "search",
    "access",
    "monitoring",
    "usage",
)

CATALOG = Catalog(*(import_module(f"context_broker.{n}.capability").CAPABILITY for n in _FOLDERS))
