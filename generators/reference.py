"""The reference page for the tools, from their definitions."""

import json

from context_broker.core.tool import Tool
from context_broker.core.tool_schemas import Schema, input_schema, output_schema
from context_broker.runtime.catalog import CATALOG

_OPENING = """\
# Tools

`make reference` writes this page from the tool definitions. Call a tool over MCP, or as
`POST /v1/tools/NAME`; [the API page](api.md) has the rules that all of them share.
"""


def _kind(schema: Schema) -> str:
    if "anyOf" in schema:
        return " or ".join(map(_kind, schema["anyOf"]))
    if "enum" in schema:
        return ", ".join(f"`{value}`" for value in schema["enum"])
    return str(schema.get("format") or schema.get("type", "any"))


def _fields(schema: Schema) -> str:
    def field(name: str, value: Schema) -> str:
        inner = value.get("items", {})
        return f"`{name}` (each with {_fields(inner)})" if "properties" in inner else f"`{name}`"

    return ", ".join(field(*each) for each in schema["properties"].items())


def _section(tool: Tool) -> str:
    schema = input_schema(tool)
    lines = [f"## {tool.name}", "", tool.description, ""]
    if schema["properties"]:
        lines += ["| Argument | Type | Default | Notes |", "|---|---|---|---|"]
        for name, field in schema["properties"].items():
            default = f"`{json.dumps(field['default'])}`" if "default" in field else ""
            default = "required" if name in schema.get("required", ()) else default
            lines.append(
                f"| `{name}` | {_kind(field)} | {default} | {field.get('description', '')} |"
            )
        lines.append("")
    toolsets = ", ".join(sorted(tool.toolsets))
    result = "the server's own result" if tool.is_brokered else _fields(output_schema(tool))
    lines += [f"Returns {result}.", ""]
    return "\n".join([*lines, f"Access: {tool.access.name.lower()}. Toolsets: {toolsets}.", ""])


def page() -> str:
    return "\n".join([_OPENING, *map(_section, CATALOG.tools.values())])
