"""Every bound in every tool's schema, at it and one past it. A new tool joins by itself."""

import random

import pytest

from context_broker.core import limits
from context_broker.core.tool_schemas import input_schema
from tests.hostile.generating import TOOLS
from tests.support.broker import said

pytestmark = pytest.mark.xdist_group("bounds")
STEPS = {
    "minimum": -1,
    "maximum": 1,
    "minLength": -1,
    "maxLength": 1,
    "minItems": -1,
    "maxItems": 1,
}
# These must name something that exists, whatever their length.
CHOSEN = {"build_type", "cursor", "role", "kind", "server", "tool", "tenant", "confirm"}
INDEXED = {
    "conv_create_conversation",
    "conv_store_message",
    "conv_store_messages",
    "conv_create_context_window",
    "knowledge_add",
    "create_entity",
    "create_relationship",
    "trace_record",
    "guidance_put",
    "doc_put",
}


def widest(seed, length=limits.NAME_CHARS):
    """Letters of four bytes each, which do not compress: the most that an index must hold."""
    return "".join(map(chr, random.Random(seed).choices(range(0x20000, 0x2A6D0), k=length)))


def least(schema, values):
    if "enum" in schema:
        return schema["enum"][-1]  # Of the roles, the one that may carry a `tool_call_id`.
    if schema.get("type") == "object":
        return {
            name: least(schema["properties"][name], values) for name in schema.get("required", [])
        }
    return values["memory_id"] if schema.get("format") == "uuid" else "x"


def edges(schema, values):
    """For each bound in a schema: its name, a value at it, and a value one past it."""
    for bound in sorted(STEPS.keys() & schema.keys()):
        sizes = int(schema[bound]), int(schema[bound]) + STEPS[bound]
        if bound.endswith("Length"):
            yield bound, *(("ab " * size)[: size - 1] + "c" if size else "" for size in sizes)
        elif bound.endswith("Items"):
            yield bound, *([least(schema["items"], values)] * size for size in sizes)
        else:
            yield bound, *sizes
    if "exclusiveMaximum" in schema:
        yield "exclusiveMaximum", schema["exclusiveMaximum"] - 1, schema["exclusiveMaximum"]
    for name, field in schema.get("properties", {}).items():
        for bound, *pair in edges(field, values):
            yield f"{name}.{bound}", *(least(schema, values) | {name: each} for each in pair)
    for bound, *pair in edges(schema["items"], values) if "items" in schema else ():
        yield bound, *([each] for each in pair)


@pytest.mark.parametrize("tool", TOOLS, ids=lambda tool: tool.name)
def test_a_value_at_a_bound_is_taken_and_one_past_it_is_refused_by_name(world, tool):
    for name, field in input_schema(tool)["properties"].items():
        for bound, at, past in edges(field, world.values):
            others = world.arguments(tool) | ({"user_id": None} if name == "space" else {})
            if name == "quote":
                others["message_ids"] = [world.values["message_id"]]
            refused = world.post(tool.name, others | {name: past})
            assert refused.status_code == 400, (name, bound, refused.text[:300])
            assert name in refused.json()["error"]["message"]
            taken = world.post(tool.name, others | {name: at})
            has_grammar = name in CHOSEN or (tool.name, name) == ("query_graph", "query")
            allowed = (200, 404, 400) if has_grammar else (200, 404)
            assert taken.status_code in allowed, (name, bound, taken.text[:300])


def test_the_longest_names_fit_every_index_together(broker):
    scopes = {name: widest(name).encode() for name in ("X-User-Id", "X-Agent", "X-Project")}
    caller = broker.with_key(tenant=widest("tenant"))
    caller.http.headers.update(scopes)
    values = {
        "conversation_id": caller.conversation(said(f"I live in {widest('place', 60)}.")),
        "messages": said("Hello", sender=widest("sender"), idempotency_key=widest("key")),
        "kind": "skill",
        "role": "user",
    }
    values["source_id"] = values["target_id"] = caller.call("create_entity", label="Depot")["id"]
    for tool in TOOLS:
        schema = input_schema(tool)
        arguments = {
            name: widest(name, min(field["maxLength"], 1_000))
            for name, field in schema["properties"].items()
            if "maxLength" in field
            and name != "space"
            and name not in {*CHOSEN, "user_id", "project", "agent", "tool_call_id", "contains"}
        }
        needed = [*schema.get("required", []), *["conversation_id"] * ("store" in tool.name)]
        arguments |= {"content": "Text."} if tool.name == "doc_put" else {}
        arguments |= {name: values[name] for name in needed if name in values}
        if tool.name != "imperator_chat":
            reply = caller.http.post(f"/v1/tools/{tool.name}", json=arguments)
            allowed = (200,) if tool.name in INDEXED else (200, 400, 403, 404)
            assert reply.status_code in allowed, (tool.name, reply.text)
        if tool.name == "guidance_put":
            assert broker.settle()["failed"] == 0
