"""The TypeScript client's methods and types."""

import json
import textwrap
from typing import Any

from context_broker.core.tool import Tool
from context_broker.core.tool_schemas import Schema, input_schema, output_schema
from context_broker.runtime.catalog import CATALOG
from generators import traits
from generators.traits import NOTICE, WIDTH

_SCALARS = {"integer": "number"}
_OPENING = f"""\
// {NOTICE}

import type {{ CallOptions, Rules }} from "./definitions.js";
"""
_CLASS = """\
export abstract class Tools {
  abstract call(tool: string, input?: object, options?: CallOptions): Promise<any>;
"""


def _indented(text: str) -> str:
    return textwrap.indent(text, "  ")


def _comment(text: str | None) -> str:
    if not text:
        return ""
    lines = textwrap.wrap(text.replace("*/", "*\\/"), WIDTH - len("    /**  */"))
    if len(lines) == 1:
        return f"/** {lines[0]} */\n"
    return "".join(["/**\n", *(f" * {line}\n" for line in lines), " */\n"])


def _type(schema: Any, *, is_input: bool) -> str:
    def inner(each: Any) -> str:
        return _type(each, is_input=is_input)

    match schema:
        case {"anyOf": list(options)}:
            return traits.union(map(inner, options))
        # In a result it is a plain string, since a newer broker may add a value.
        case {"enum": list(values)} if is_input:
            return traits.union(map(json.dumps, values))
        case {"type": "array"}:
            return f"{'ReadonlyArray' if is_input else 'Array'}<{inner(schema.get('items'))}>"
        # An SDK's own message must fit, and the broker takes those in several shapes.
        case {"type": "object"} if is_input:
            return "object"
        case {"properties": dict(fields)}:
            return _object([_field(name, each, inner(each)) for name, each in fields.items()])
        case {"type": "object"}:
            return f"Record<string, {inner(schema.get('additionalProperties'))}>"
        case {"type": str(kind)}:
            return _SCALARS.get(kind, kind)
    return "any"


def _field(name: str, schema: Schema, kind: str) -> str:
    return f"{_comment(schema.get('description'))}{name}: {kind};\n"


def _object(members: list[str]) -> str:
    return f"{{\n{_indented(''.join(members))}}}"


def _title(tool: Tool) -> str:
    return tool.name.title().replace("_", "")


def _types(tool: Tool) -> str:
    schema, members = input_schema(tool), []
    for name, field in schema["properties"].items():
        kind = "string | Date" if traits.is_time(tool, name) else _type(field, is_input=True)
        if name in schema.get("required", ()):
            members.append(_field(name, field, kind))
        else:
            members.append(_field(f"{name}?", field, f"{kind} | null | undefined"))
    if traits.takes_providers_fields(tool):
        members.append("[providersField: string]: unknown;\n")
    return (
        f"export type {_title(tool)}Input = {_object(members)};\n\n"
        f"export type {_title(tool)}Result = {_type(output_schema(tool), is_input=False)};\n"
    )


def _method(tool: Tool) -> str:
    default = "" if input_schema(tool).get("required") else " = {}"
    return _indented(
        f"{_comment(tool.description)}{tool.name}(\n"
        f"  input: {_title(tool)}Input{default},\n"
        "  options?: CallOptions,\n"
        f"): Promise<{_title(tool)}Result> {{\n"
        f'  return this.call("{tool.name}", input, options);\n'
        "}\n"
    )


def _list(tool: Tool) -> str:
    item = f"{_title(tool)}Result[{' | '.join(map(json.dumps, traits.listings(tool)))}][number]"
    return f"{tool.name}: {{ input: {_title(tool)}Input; item: {item} }};\n"


def _rules(tool: Tool) -> str:
    rules = traits.rules(tool) | ({"listing": traits.listings(tool)} if traits.paging(tool) else {})
    return f"{tool.name}: {json.dumps(rules)},\n"


def source() -> str:
    tools = CATALOG.tools.values()
    lists = _object([_list(tool) for tool in tools if traits.paging(tool)])
    rules = _object([_rules(tool) for tool in tools])
    return "\n".join(
        [
            _OPENING,
            *map(_types, tools),
            f"/** The tools that have pages. */\nexport interface Lists {lists}\n",
            f"export const RULES: Record<string, Rules> = {rules};\n",
            "\n".join([_CLASS, *map(_method, tools)]) + "}\n",
        ]
    )
