"""What documents offer."""

from context_broker.core.capability import Capability

CAPABILITY = Capability(
    tools=[f"documents.tools:doc_{name}" for name in ("put", "search", "get", "delete")],
    records={"document_embedding": "documents.records:PASSAGES"},
    layers={"documents": "documents.layer:DocumentsLayer"},
    erasers=["documents.store:erase"],
    exports={"document": "documents.portable:DOCUMENTS"},
)
