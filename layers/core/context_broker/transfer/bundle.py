"""The export format: a header, records in the order that they depend on each other, and an end."""

from collections.abc import Callable, Iterator
from datetime import UTC, datetime
from typing import Any

FORMAT = "context-broker"
# A field may be added within a version. Anything else makes a new one, and the old stays readable.
VERSION = 1
# The types of record that cannot be stored without their conversation.
WITHIN_CONVERSATIONS = ("message", "window")


def is_header(value: Any) -> bool:
    return isinstance(value, dict) and value.get("format") == FORMAT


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
