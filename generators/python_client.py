"""The Python client's methods and models."""

import json
import textwrap
from collections.abc import Iterator
from typing import Any

from context_broker.core.tool import Tool
from context_broker.core.tool_schemas import Schema, input_schema
from context_broker.runtime.catalog import CATALOG
from generators import traits
from generators.traits import NOTICE, WIDTH

_SCALARS = {"string": "str", "integer": "int", "number": "float", "boolean": "bool", "null": "None"}

_MODELS = f'''"""Each tool's result. {NOTICE}"""

from datetime import datetime
from typing import Any

from context_broker_client.definitions import Result
'''
_METHODS = f'''"""A method for each tool. {NOTICE}"""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from datetime import date
from typing import Any, Literal, TypeVar
from uuid import UUID

from context_broker_client.definitions import JsonObject, Result
from context_broker_client.generated import models

R = TypeVar("R", bound=Result)


class {{name}}(ABC):
    @abstractmethod
    {{define}} _run(self, model: type[R], tool: str, given: dict[str, Any]) -> R: ...
'''
_RULES = f'''"""How each tool is repeated and paged. {NOTICE}"""

from context_broker_client.definitions import Rules

RULES = {{
'''


class _Models:
    """Classes in the order that they are needed. A name that is taken gets its tool's in front."""

    def __init__(self) -> None:
        self.bodies: dict[str, str] = {}

    def add_result(self, tool: Tool) -> str:
        schema = tool.output.model_json_schema(mode="serialization")
        listing = traits.listings(tool) if traits.paging(tool) else None
        return self._add(tool, schema, schema.get("$defs", {}), listing)

    def _add(
        self, tool: Tool, schema: Schema, definitions: Schema, listing: list[str] | None
    ) -> str:
        lines, types = [], {}
        for name, field in schema["properties"].items():
            types[name] = kind = self._type(tool, field, definitions)
            # A broker from before a field was added does not send it.
            default = " = None" if kind.endswith("| None") else ""
            lines.append(f"    {name}: {kind}{default}")
            lines += _docstring([field["description"]], 4) if "description" in field else []
        if listing:
            lines += ["", f"    def listed(self) -> {' | '.join(map(types.__getitem__, listing))}:"]
            lines.append("        return " + " or ".join(f"self.{name}" for name in listing))
        name, body = schema["title"], "\n".join(lines or ["    pass"])
        if self.bodies.setdefault(name, body) != body:
            name = tool.name.title().replace("_", "") + name
            self.bodies[name] = body
        return str(name)

    def _type(self, tool: Tool, schema: Any, definitions: Schema) -> str:
        def inner(each: Any) -> str:
            return self._type(tool, each, definitions)

        match schema:
            case {"$ref": str(reference)}:
                return inner(definitions[reference.rpartition("/")[2]])
            case {"anyOf": list(options)}:
                return traits.union(map(inner, options))
            case {"properties": dict()}:
                return self._add(tool, schema, definitions, None)
            case {"type": "array"}:
                return f"list[{inner(schema.get('items', True))}]"
            case {"type": "object"}:
                return f"dict[str, {inner(schema.get('additionalProperties', True))}]"
            case {"format": "date-time"}:
                return "datetime"
            # An enum is a plain string, so that a value which a newer broker adds is no error.
            case {"type": str(kind)}:
                return _SCALARS[kind]
        return "Any"


def _argument_type(schema: Schema) -> str:
    match schema:
        case {"anyOf": list(options)}:
            return traits.union(map(_argument_type, options))
        case {"enum": list(values)}:
            return f"Literal[{', '.join(map(json.dumps, values))}]"
        case {"type": "array"}:
            return f"Sequence[{_argument_type(schema.get('items', {}))}]"
        case {"type": "object"}:
            return "JsonObject"
        case {"format": "uuid"}:
            return "str | UUID"
        case {"type": str(kind)}:
            return _SCALARS[kind]
    return "Any"


def _parameters(tool: Tool) -> Iterator[str]:
    schema = input_schema(tool)
    yield from ["self", "*"] if schema["properties"] else ["self"]
    for name, field in schema["properties"].items():
        kind = "str | date" if traits.is_time(tool, name) else _argument_type(field)
        kind = "str | UUID" if name == "conversation_id" else kind
        yield f"{name}: {kind}" + ("" if name in schema.get("required", ()) else " | None = None")
    if traits.takes_providers_fields(tool):
        yield "**more: Any"


def _docstring(paragraphs: list[str], indent: int) -> list[str]:
    pad = " " * indent
    first, *rest = (each.replace("\\", "\\\\").replace('"', "'") for each in paragraphs)
    if not rest and len(line := f'{pad}"""{first}"""') <= WIDTH:
        return [line]
    lines = textwrap.wrap(f'"""{first}', WIDTH, initial_indent=pad, subsequent_indent=pad)
    lines += [""] * bool(rest)
    for each in rest:
        lines += textwrap.wrap(each, WIDTH, initial_indent=pad, subsequent_indent=pad + "    ")
    return [*lines, f'{pad}"""']


def _method(tool: Tool, result: str, *, is_async: bool) -> str:
    opening = f"    {'async def' if is_async else 'def'} {tool.name}("
    parameters, closing = list(_parameters(tool)), f") -> models.{result}:"
    lines = [opening + ", ".join(parameters) + closing]
    if len(lines[0]) > WIDTH:
        lines = [opening, *(f"        {each}," for each in parameters), f"    {closing}"]
    notes = [
        f"{name}: {field['description']}"
        for name, field in input_schema(tool)["properties"].items()
        if "description" in field
    ]
    lines += _docstring([tool.description, *notes], 8)
    call = f'self._run(models.{result}, "{tool.name}", locals())'
    return "\n".join([*lines, f"        return {'await ' * is_async}{call}\n"])


def _rules(tool: Tool) -> str:
    arguments = ", ".join(f"{name}={value!r}" for name, value in traits.rules(tool).items())
    return f"    {tool.name!r}: Rules({arguments}),\n".replace("'", '"')


def files() -> dict[str, str]:
    """The text of each file in the client's `generated` folder."""
    tools, models = CATALOG.tools.values(), _Models()
    results = {tool.name: models.add_result(tool) for tool in tools}

    def methods(name: str, *, is_async: bool) -> str:
        opening = _METHODS.format(name=name, define="async def" if is_async else "def")
        return "\n".join(
            [opening, *(_method(t, results[t.name], is_async=is_async) for t in tools)]
        )

    classes = (f"class {name}(Result):\n{body}\n" for name, body in models.bodies.items())
    return {
        "__init__.py": f'"""{NOTICE}"""\n',
        "models.py": "\n\n".join([_MODELS, *classes]),
        "tools.py": methods("Tools", is_async=False),
        "async_tools.py": methods("AsyncTools", is_async=True),
        "rules.py": "".join([_RULES, *map(_rules, tools), "}\n"]),
    }
