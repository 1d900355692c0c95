"""The program that answers one Cypher query on a copy of a graph, then exits.

It is run as a script, and imports nothing of the broker's. Its input is one JSON line with the
query, then a line for each node and edge. Its output is one JSON object: `rows` and `has_more`,
or `error`.
"""

import importlib
import json
import math
import os
import resource
import sys
from collections import defaultdict
from collections.abc import Iterable
from datetime import date, time
from decimal import Decimal
from typing import Any

Json = dict[str, Any]

# The engine marks nodes and edges with these, so a property of the same name is left out of it.
MARKS = frozenset({"_id", "_labels", "_type", "_source", "_target"})
# With a node's own nesting, this stays within what the reply's serialiser takes.
DEPTH = 100
ERROR_CHARS = 1_000


def confine(seconds: int, memory_bytes: int) -> None:
    """From here on no file or socket can be opened, so every import must come before."""
    os.environ.clear()
    limits = {
        resource.RLIMIT_NOFILE: 0,
        resource.RLIMIT_FSIZE: 0,
        resource.RLIMIT_CORE: 0,
        # The broker stops this process sooner. This is for when the broker itself was killed.
        resource.RLIMIT_CPU: seconds + 1,
    }
    if sys.platform != "darwin":  # macOS does not limit address space.
        limits[resource.RLIMIT_AS] = memory_bytes
    for kind, most in limits.items():
        _, inherited = resource.getrlimit(kind)
        allowed = most if inherited == resource.RLIM_INFINITY else min(most, inherited)
        resource.setrlimit(kind, (allowed, allowed))


class Copy:
    """The graph in the engine, and each element's line for showing it whole."""

    def __init__(self, db: Any, lines: Iterable[bytes]) -> None:
        self.nodes: dict[int, bytes] = {}
        labelled, edges = defaultdict(list), []
        for line in lines:
            element = _decode(line)
            if "label" in element:
                labelled[element["label"]].append((line, element))
            else:
                edges.append((line, element))
        number = {}
        for label, nodes in labelled.items():
            made = db.batch_create_nodes_with_props(label, [_properties(n) for _, n in nodes])
            for made_as, (line, node) in zip(made, nodes, strict=True):
                number[node["id"]], self.nodes[made_as] = made_as, line
        made = db.batch_create_edges(
            [
                (number[e["source_id"]], number[e["target_id"]], e["type"], _properties(e))
                for _, e in edges
            ]
        )
        self.edges = {made_as: line for made_as, (line, _) in zip(made, edges, strict=True)}

    def shown(self, value: Any, depth: int = 0) -> Any:
        """A value as JSON, with nodes and edges under the broker's ids and not the engine's."""
        if depth > DEPTH:
            raise ValueError(f"a result is nested more than {DEPTH} levels deep. Flatten it.")
        if isinstance(value, dict):
            lines = self.nodes if "_labels" in value else self.edges if "_type" in value else {}
            if isinstance(number := value.get("_id"), int) and number in lines:
                return _decode(lines[number])
            return {key: self.shown(item, depth + 1) for key, item in value.items()}
        if isinstance(value, list | tuple):
            return [self.shown(item, depth + 1) for item in value]
        if isinstance(value, float | Decimal):
            return float(value) if math.isfinite(value) else None
        if isinstance(value, date | time):
            return value.isoformat()
        return value if value is None or isinstance(value, int | str) else str(value)


def _integer(literal: str) -> float:
    """PostgreSQL writes 1e300 out in full, and the engine's integers have 64 bits."""
    return number if -(2**63) <= (number := int(literal)) < 2**63 else float(literal)


_DECODER = json.JSONDecoder(parse_int=_integer)


def _decode(line: bytes) -> Json:
    decoded: Json = _DECODER.decode(line.decode())
    return decoded


def _properties(element: Json) -> Json:
    given = {"id": element["id"], "user_id": element.get("user_id"), **element["properties"]}
    return {name: value for name, value in given.items() if value is not None and name not in MARKS}


def answer(db: Any, request: Json, lines: Iterable[bytes]) -> Json:
    copy = Copy(db, lines)
    result = db.execute_cypher(request["query"], request["parameters"])
    rows: list[Json] = []
    size = 0
    for row in result:
        if len(rows) == request["rows"]:
            break
        shown = {column: copy.shown(value) for column, value in row.items()}
        size += len(json.dumps(shown, ensure_ascii=False).encode())
        if size > request["bytes"]:
            if not rows:
                raise ValueError(
                    f"one row is over {request['bytes']:,} bytes. Return less in a row."
                )
            break
        rows.append(shown)
    return {"rows": rows, "has_more": len(rows) < len(result)}


def main(packages: str, seconds: str, memory_bytes: str) -> None:
    sys.path.append(packages)
    grafeo = importlib.import_module("grafeo")
    db = grafeo.GrafeoDB()
    confine(int(seconds), int(memory_bytes))
    request = _decode(sys.stdin.buffer.readline())
    try:
        reply = answer(db, request, sys.stdin.buffer)
    except MemoryError:
        os.abort()  # As the engine does when it runs out.
    except (grafeo.GrafeoError, ValueError, OverflowError) as error:
        reply = {"error": str(error)[:ERROR_CHARS]}
    except BaseException as error:
        # A panic in the engine has no class that can be imported.
        if type(error).__name__ != "PanicException":
            raise
        reply = {
            "error": f"the engine failed on this query ({str(error)[:ERROR_CHARS]}). Narrow the "
            "pattern, or match one hop at a time with WITH between them."
        }
    sys.stdout.buffer.write(json.dumps(reply, ensure_ascii=False).encode())
    sys.stdout.buffer.flush()
    os._exit(0)  # Freeing a large graph piece by piece would only delay the reply.


if __name__ == "__main__":
    main(*sys.argv[1:])
