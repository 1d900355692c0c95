"""The size and the fingerprint of a part of a request.

A client sends the same history with every turn, so both are remembered. No text is.
"""

import hashlib
import json
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import orjson

from context_broker.core import tokens
from context_broker.core.text import Json, clean_json
from context_broker.protocols import cache_marks, thinking, wire

MOST_KEPT = 100_000
# What a model reads as it is written. Elsewhere a field that is null or empty says nothing.
_VERBATIM = ("input", "input_schema", "parameters")


class Measure(NamedTuple):
    tokens: int
    # Equal for two parts that a model reads alike, whatever their thinking.
    fingerprint: bytes


_kept: dict[int, Measure] = {}


def of_item(item: Json) -> Measure:
    return _measured(item, wire.cost_as_sent)


def of_schemas(schemas: list[Any]) -> Measure:
    return _measured(schemas, _cost_as_json)


def cost_of_items(items: Sequence[Json]) -> int:
    return sum([of_item(item).tokens for item in items])


def _cost_as_json(schemas: list[Any]) -> int:
    return tokens.count(json.dumps(schemas, ensure_ascii=False)) if schemas else 0


def _measured(value: Any, cost: Callable[[Any], int]) -> Measure:
    try:
        key = hash(orjson.dumps(value))
    except TypeError:  # It has half of a surrogate pair, or is nested too deeply.
        key = hash(orjson.dumps(clean_json(value)))
    if (measure := _kept.get(key)) is None:
        if len(_kept) >= MOST_KEPT:
            _kept.clear()
        plain = orjson.dumps(_canonical(clean_json(value)), option=orjson.OPT_SORT_KEYS)
        measure = _kept[key] = Measure(cost(value), hashlib.sha256(plain).digest()[:16])
    return measure


def _canonical(value: Any) -> Any:
    if isinstance(value, list):
        return [_canonical(each) for each in value if not thinking.is_bound(each)]
    if not isinstance(value, dict):
        return value
    if isinstance(text := value.get("content"), str) and text:
        value = value | {"content": [{"type": "text", "text": text}]}
    fields = {
        name: field if name in _VERBATIM else _canonical(field)
        for name, field in value.items()
        if name != cache_marks.MARK
    }
    return {name: field for name, field in fields.items() if field not in (None, "", [])}
