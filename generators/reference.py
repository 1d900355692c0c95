"""The reference page for the tools, from their definitions."""

import json
import re
from collections import defaultdict
from collections.abc import Iterable, Iterator
from typing import get_args, get_origin

from pydantic import BaseModel, RootModel

from context_broker.core.tool import Tool
from context_broker.core.tool_schemas import Schema, input_schema
from context_broker.runtime.catalog import CATALOG

Model = type[BaseModel]

_OPENING = """\
# Tools

`make reference` writes this page from the tool definitions. Call a tool over MCP, or as
`POST /v1/tools/NAME`; [the API page](api.md) has the rules that all of them share.

Under each name are the access that the tool needs and then its toolsets. An argument in **bold** is
required. One that shows no type is a string, or has the type of its default, which follows `=`.
In a result, the fields of a list's items are in parentheses, and a link stands for those of a
[record](#records).
"""


def _kind(schema: Schema) -> str:
    if "anyOf" in schema:
        return " or ".join(map(_kind, schema["anyOf"]))
    if "enum" in schema:
        return ", ".join(f"`{value}`" for value in schema["enum"])
    return str(schema.get("format") or schema.get("type", "any"))


def _argument(name: str, field: Schema, is_required: bool) -> str:
    default = f"={json.dumps(field['default'])}" if "default" in field else ""
    shown = f"**`{name}`**" if is_required else f"`{name}{default}`"
    is_evident = _kind(field) == "string" or (default and "enum" not in field)
    return shown if is_evident else f"{shown} ({_kind(field)})"


def _arguments(tool: Tool, explained_by: dict[str, str]) -> list[str]:
    """A line for each that has a note, unless an earlier tool has several of the same lines."""
    schema = input_schema(tool)
    bare, lines = [], {}
    by_tool: defaultdict[str, list[str]] = defaultdict(list)
    for name, field in schema["properties"].items():
        shown = _argument(name, field, name in schema.get("required", ()))
        if "description" in field:
            lines[name] = f"{shown}: {field['description']}"
            by_tool[explained_by.setdefault(lines[name], tool.name)].append(name)
        else:
            bare.append(shown)
    repeated = []
    for other, names in by_tool.items():
        if other != tool.name and len(names) > 1:
            listed = ", ".join(f"`{name}`" for name in names)
            repeated.append(f"{listed}: As in [{other}](#{other}).")
            lines = {name: line for name, line in lines.items() if name not in names}
    return [f"- {line}" for line in (", ".join(bare), *lines.values(), *repeated) if line]


def _item(kind: object) -> Model | None:
    """The model of a list's items, if they have fields of their own."""
    item = get_args(kind)[0] if get_origin(kind) is list else None
    if isinstance(item, type) and issubclass(item, BaseModel) and not issubclass(item, RootModel):
        return item
    return None


def _fields(model: Model) -> dict[str, Model | None]:
    stored = model.model_fields.items()
    fields = {name: _item(field.annotation) for name, field in stored if not field.exclude}
    return fields | dict.fromkeys(model.model_computed_fields)


def _models(model: Model) -> Iterator[Model]:
    yield model
    for item in filter(None, _fields(model).values()):
        yield from _models(item)


def _records(tools: Iterable[Tool]) -> list[Model]:
    """The models with an id that several results hold or extend, less those that extend another."""
    used = [each for tool in tools for each in _models(tool.output) if "id" in each.model_fields]
    shared = [
        model for model in dict.fromkeys(used) if sum(issubclass(each, model) for each in used) > 1
    ]
    return [model for model in shared if not issubclass(model.__mro__[1], tuple(shared))]


def _title(record: Model) -> str:
    return re.sub(r"(?<=.)(?=[A-Z])", " ", record.__name__).capitalize()


def _result(model: Model, records: list[Model]) -> str:
    fields, parts = _fields(model), []
    if record := next((each for each in records if issubclass(model, each)), None):
        parts.append(f"[{_title(record)}](#records)")
        fields = {name: item for name, item in fields.items() if name not in _fields(record)}
    for name, item in fields.items():
        parts.append(f"`{name}` ({_result(item, records)})" if item else f"`{name}`")
    return ", ".join(parts)


def page() -> str:
    records = _records(CATALOG.tools.values())
    explained_by: dict[str, str] = {}
    blocks = [_OPENING.rstrip()]
    for tool in CATALOG.tools.values():
        result = "the server's own result" if tool.is_brokered else _result(tool.output, records)
        toolsets = ", ".join(sorted(tool.toolsets))
        blocks += [
            f"## {tool.name}",
            f"*{tool.access.name.capitalize()}; {toolsets}.* {tool.description}",
            "\n".join(_arguments(tool, explained_by)),
            f"Returns {result}.",
        ]
    listed = (f"- **{_title(each)}**: {_result(each, [])}" for each in records)
    return "\n\n".join(filter(None, [*blocks, "## Records", "\n".join(listed)])) + "\n"
