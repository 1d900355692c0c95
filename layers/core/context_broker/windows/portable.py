"""Windows in a bundle."""

from context_broker.conversations.portable import Within
from context_broker.core.fields import Name
from context_broker.core.settings import Budget
from context_broker.db.database import queries
from context_broker.db.portable import Number, Portable, Time
from context_broker.windows.settings import Strategy

SQL = queries(__package__, "portable.sql")


class WindowRecord(Within):
    participant_id: Name
    build_type: Name
    requested_tokens: Number
    max_token_budget: Budget
    compressed_through: Number = 0
    strategy: Strategy | None = None
    created_at: Time


WINDOWS = Portable("windows", "context_windows", WindowRecord, SQL["window"])
