"""What a client in any language must know of a tool, beyond its schemas."""

from collections.abc import Iterable

from context_broker.conversations.new_message import NewMessage
from context_broker.core.tool import Tool
from context_broker.core.tool_schemas import output_schema

WIDTH = 100
NOTICE = "`make reference` writes this from the tool definitions."
# The arguments that ask for a next page. A tool pages by the first that it has.
_PAGING = ("after_sequence", "before_id", "cursor", "offset")
# Writes that have no idempotency key, because an id in their arguments does its work.
_KEYS = {"conv_create_conversation": "conversation_id"}
_SELF_KEYED = ("conv_create_context_window", "import_records", "import_messages")


def union(kinds: Iterable[str]) -> str:
    return " | ".join(dict.fromkeys(kinds))


def paging(tool: Tool) -> str | None:
    return next((name for name in _PAGING if name in tool.input.model_fields), None)


def listings(tool: Tool) -> list[str]:
    """The fields of its result that hold a page's items. Only one of them is filled."""
    fields = output_schema(tool)["properties"]
    lists = (name for name, field in fields.items() if field.get("type") == "array")
    first = getattr(tool.output, "listing", None) or next(lists)
    return [first, *getattr(tool.output, "other_listings", ())]


def rules(tool: Tool) -> dict[str, bool | str]:
    """How it is repeated and paged, without the rules that do not apply."""
    has_key = "idempotency_key" in tool.input.model_fields
    given = {
        "is_repeatable": tool.read_only or tool.name in _SELF_KEYED,
        "key": "idempotency_key" if has_key else _KEYS.get(tool.name),
        "paging": paging(tool),
    }
    return {name: value for name, value in given.items() if value}


def is_time(tool: Tool, argument: str) -> bool:
    return "datetime" in repr(tool.input.model_fields[argument].annotation)


def takes_providers_fields(tool: Tool) -> bool:
    return issubclass(tool.input, NewMessage)
