"""A tool's JSON Schemas, in the plain form that every client accepts."""

from functools import cache
from typing import Any

from context_broker.core.tool import Tool

Schema = dict[str, Any]
# All that a brief schema says. A refusal names any bound that it leaves out.
_BRIEF = ("type", "description", "enum", "properties", "items", "required", "anyOf")


@cache
def input_schema(tool: Tool) -> Schema:
    schema = tool.input.model_json_schema()
    return _plain(schema, schema.get("$defs", {}), nullable=False)


@cache
def model_schema(tool: Tool, *, brief: bool = False) -> Schema:
    """The input schema for a language model. A brief one has no arguments for programs."""
    schema = input_schema(tool)
    if brief:
        fields = schema["properties"].items()
        kept = {name: each for name, each in fields if name not in tool.input.for_programs}
        schema = schema | {"properties": kept}
    return _for_model(schema, brief)


def _for_model(schema: Schema, brief: bool) -> Schema:
    """Vertex AI refuses `anyOf` beside other keywords, so they go into its first option."""
    kept = dict(schema)
    if brief:
        kept = {key: each for key, each in kept.items() if key in _BRIEF}
    if "anyOf" in kept:
        first, *others = kept.pop("anyOf")
        return {"anyOf": [_for_model(each, brief) for each in (first | kept, *others)]}
    if "properties" in kept:
        fields = kept["properties"].items()
        kept["properties"] = {name: _for_model(each, brief) for name, each in fields}
    if "items" in kept:
        kept["items"] = _for_model(kept["items"], brief)
    return kept


@cache
def output_schema(tool: Tool) -> Schema:
    schema = tool.output.model_json_schema(mode="serialization")
    return _plain(schema, schema.get("$defs", {}), nullable=True)


def _plain(schema: Schema, definitions: Schema, *, nullable: bool) -> Schema:
    """Without `$ref` and titles. Unless `nullable`, an optional field is only its own type."""

    def plain(each: Schema) -> Schema:
        return _plain(each, definitions, nullable=nullable)

    kept = {key: value for key, value in schema.items() if key not in ("title", "$defs")}
    if "properties" in kept:
        kept.pop("description", None)  # A model's docstring is for those who read the code.
        kept["properties"] = {name: plain(each) for name, each in kept["properties"].items()}
    for key in ("items", "additionalProperties"):
        if isinstance(kept.get(key), dict):
            kept[key] = plain(kept[key])
    if "$ref" in kept:
        return plain(definitions[kept.pop("$ref").rpartition("/")[2]]) | kept
    if not nullable and kept.get("default", ...) is None:
        del kept["default"]
    if "anyOf" in kept:
        options = [plain(o) for o in kept.pop("anyOf") if nullable or o != {"type": "null"}]
        return (options[0] if len(options) == 1 else {"anyOf": options}) | kept
    return kept
