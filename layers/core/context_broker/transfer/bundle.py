"""The export format: a header, records in the order that they depend on each other, and an end."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from datetime import UTC, datetime
from typing import Any

from context_broker.core.caller import ANONYMOUS, unreserved

FORMAT = "context-broker"
# A field may be added within a version. Anything else makes a new one, and the old stays readable.
VERSION = 2
# The types of record that cannot be stored without their conversation.
WITHIN_CONVERSATIONS = ("message", "window")


def is_header(value: Any) -> bool:
    return isinstance(value, dict) and value.get("format") == FORMAT


@dataclass
class Renamed:
    """Version 1 may have users whose ids are now reserved. They are renamed, as in a database."""

    applies: bool = False
    # The owners that stand for a conversation of no user, or for an import of none.
    unnamed: set[str] = field(default_factory=lambda: {f"{ANONYMOUS}import"})

    def of(self, record: dict[str, Any]) -> dict[str, Any]:
        user = record.get("user_id")
        if self.applies and record.get("type") == "conversation" and user is None:
            self.unnamed.add(f"{ANONYMOUS}{record.get('id')}")
        if not self.applies or not isinstance(user, str) or user in self.unnamed:
            return record
        is_unnamed = user == f"{ANONYMOUS}{record.get('conversation_id')}"
        return record if is_unnamed else record | {"user_id": unreserved(user)}


def exported(call: Callable[..., Any], user: str | None) -> Iterator[dict[str, Any]]:
    now = datetime.now(UTC).isoformat()
    yield {
        "type": "header",
        "format": FORMAT,
        "version": VERSION,
        "exported_at": now,
        "user_id": user,
    }
    page = call("export_records", user_id=user)
    yield from page["records"]
    while page["next_cursor"]:
        page = call("export_records", user_id=user, cursor=page["next_cursor"])
        yield from page["records"]
    others = page.get("other_tenants")
    yield {"type": "end"} | ({"other_tenants": others} if others else {})
