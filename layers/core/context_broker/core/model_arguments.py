"""Reading arguments as a language model meant them, by the tool's own schema."""

from contextlib import suppress
from typing import Any

from context_broker.core.caller import Access
from context_broker.core.errors import InvalidInput
from context_broker.core.text import parse_json
from context_broker.core.tool import Tool
from context_broker.core.tool_schemas import Schema, input_schema


def as_meant(tool: Tool, arguments: Any, *, knows_user: bool) -> Any:
    """JSON that came as text is decoded, and a blank is an argument left out.

    Where leaving it out would reach further, a blank stays, to be refused: in a deletion, in an
    admin's change, and for a user whom nothing else names.
    """
    schema = input_schema(tool)
    deletes = tool.destructive and not tool.is_brokered
    administers = tool.access is Access.ADMIN and not tool.read_only
    given = _decoded(arguments, schema)
    meant = _read(given, schema, keeps_blanks=deletes or administers)
    if not isinstance(meant, dict):
        return meant
    if not knows_user and "user_id" in given:
        meant["user_id"] = given["user_id"]
    # A model that is told to give searches a format gives it to their neighbours too.
    offered = schema["properties"].get("format", {}).get("enum", ())
    if meant.get("format") in ("text", "records") and meant["format"] not in offered:
        del meant["format"]
    return meant


def _read(value: Any, schema: Schema, *, keeps_blanks: bool) -> Any:
    """What the schema does not describe, such as metadata, is the caller's own, and untouched."""
    value = _decoded(value, schema)
    if isinstance(value, list) and "items" in schema:
        return [_read(each, schema["items"], keeps_blanks=keeps_blanks) for each in value]
    if not isinstance(value, dict) or "properties" not in schema:
        return value
    fields = schema["properties"]
    optional = set() if keeps_blanks else fields.keys() - schema.get("required", ())
    read = {
        name: _read(each, fields.get(name, {}), keeps_blanks=keeps_blanks)
        for name, each in value.items()
    }
    return {
        name: each
        for name, each in read.items()
        if not (name in optional and _is_blank(each, fields[name]))
    }


def _decoded(value: Any, schema: Schema) -> Any:
    types = {option.get("type") for option in schema.get("anyOf", [schema])}
    if isinstance(value, str) and types <= {"array", "object"}:
        with suppress(InvalidInput):
            if isinstance(decoded := parse_json(value), list | dict):
                return decoded
        # One item, without its list.
        is_item = value.strip() not in ("", "null") and not value.lstrip().startswith(("[", "{"))
        if is_item and schema.get("items", {}).get("type") == "string":
            return [value]
    return value


def _is_blank(value: Any, schema: Schema) -> bool:
    if value == "null":
        is_text = schema.get("type", "string") == "string"
        return not is_text or "format" in schema or "enum" in schema
    if isinstance(value, str):
        # Text or parts, as a message's content is, may well be empty text.
        return not value.strip() and {"type": "string"} not in schema.get("anyOf", ())
    return value == [] and ("minItems" in schema or schema.get("type") == "object")
