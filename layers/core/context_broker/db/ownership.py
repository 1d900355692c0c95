"""How each table is owned, which decides the rows that a scope reaches.

A test holds this list to the schema, so a new table must be declared here.
"""

from dataclasses import dataclass
from enum import Enum, auto


class InProject(Enum):
    """The rows that a key for one project reaches."""

    ALL = auto()
    OWN = auto()
    NONE = auto()


@dataclass(frozen=True, slots=True)
class Owned:
    # Whether `user_id` names a row's owner. If not, it is found through a row that has one.
    by_user: bool = False
    # Whether a space may be that owner. Its members then read the row.
    or_space: bool = False
    # Whether a row with no user is for every user to read.
    or_shared: bool = False
    in_project: InProject = InProject.ALL
    # A user's projects share the row, and one reads it if this is true of a fact `f` of its own.
    through_facts: str | None = None


OF_DEPLOYMENT = (
    *("embedding_models", "chosen_embedder", "speech_fits", "provider_problems"),
    *("brokered_servers", "brokered_tools"),
)

_DECLARED = {
    Owned(): (
        *("tenants", "spaces", "counters", "deletion_counts", "tombstones", "graph_copies"),
        *("jobs", "job_turns", "leases", "passed_over"),
        *("background_days", "request_counts", "token_days"),
        *("messages", "attachments", "message_scores", "context_windows", "summaries"),
        *("chat_records", "chat_requests", "last_requests", "thinking_seals"),
        *("extraction_marks", "observation_marks", "embedding_marks", "forgettings"),
        *("collections", "passages", "postings", "posting_buckets", "sentences"),
        *("shelves", "tool_shelves", "precedents", "document_passages"),
    ),
    # No tool lists these for a project's key.
    Owned(by_user=True): (
        *("events", "graph_changes", "pending_replies", "window_states"),
        *("tool_intents", "tool_links", "tool_offers", "former_ids"),
    ),
    Owned(by_user=True, or_space=True): ("libraries",),
    Owned(by_user=True, in_project=InProject.NONE): ("broker_audit_log",),
    Owned(by_user=True, in_project=InProject.OWN): (
        *("conversations", "keys", "project_claims", "relationships", "model_usage"),
    ),
    Owned(by_user=True, or_space=True, in_project=InProject.OWN): (
        *("facts", "statements", "documents"),
    ),
    Owned(by_user=True, or_shared=True, in_project=InProject.OWN): ("traces", "guidance"),
    Owned(
        by_user=True,
        in_project=InProject.OWN,
        through_facts="f.subject_id = {row}.id OR f.object_id = {row}.id",
    ): ("entities",),
    Owned(
        by_user=True,
        or_space=True,
        in_project=InProject.NONE,
        through_facts="f.collection = {row}.collection",
    ): ("memories",),
}
OF_TENANTS = {table: owned for owned, tables in _DECLARED.items() for table in tables}
