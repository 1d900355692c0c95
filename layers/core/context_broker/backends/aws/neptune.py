"""A copy of the graph in Neptune, through parameterised openCypher.

An entity is a node and a fact is an edge. They carry ids and times, never text: even tenants' and
users' names are digests. A cluster has one graph, so every query confines itself by those digests.
"""

import hashlib
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta
from typing import Any
from uuid import UUID, uuid4

from context_broker.backends.aws.clients import calling
from context_broker.core.errors import Unavailable
from context_broker.db.database import as_json
from context_broker.knowledge.graph.port import Edge, EdgeTimes, Step

# A reader has PostgreSQL to turn to, so it gives up early.
READ_SECONDS, WRITE_SECONDS = 2.0, 20.0
# Neptune rolls back one of two transactions that want the same locks, and expects it again.
CONFLICT_TRIES = 5
CLEARED_AT_ONCE = 1_000

# Times are whole microseconds, since Neptune's own dates stop at milliseconds.
EPOCH, MICROSECOND = datetime(1970, 1, 1, tzinfo=UTC), timedelta(microseconds=1)
NEVER = 2**62

STEPS = """
UNWIND $starts AS node
MATCH (a:Entity {`~id`: node})-[f:FACT]-(b:Entity)
WHERE f.tenant = $tenant AND f.owner = $owner AND f.valid_from <= $as_of AND f.invalid_at > $as_of
WITH DISTINCT a.entity AS origin, f.fact AS fact, b.entity AS far, f.confirmed_at AS confirmed
ORDER BY confirmed DESC
WITH origin, collect([fact, far, confirmed]) AS found
RETURN origin, found[0..$each] AS steps
"""

TAKE_TURN = "MERGE (t:Turn {`~id`: $turn}) SET t.token = $token"
# Every write starts with this, and so does nothing once another writer has taken the turn.
IN_TURN = "MATCH (t:Turn {`~id`: $turn}) WHERE t.token = $token"
END_TURN = "DELETE t RETURN count(*) AS count"

PUT_ENTITIES = """
UNWIND $rows AS row
MERGE (e:Entity {`~id`: row.node})
SET e.tenant = $tenant, e.entity = row.entity
"""
PUT_FACTS = """
UNWIND $rows AS row
MATCH (s:Entity {`~id`: row.subject})
MATCH (o:Entity {`~id`: row.object})
MERGE (s)-[f:FACT {fact: row.fact}]->(o)
SET f.tenant = $tenant, f.owner = row.owner, f.valid_from = row.valid_from,
    f.invalid_at = row.invalid_at, f.confirmed_at = row.confirmed_at
"""
REMOVE_FACTS = """
UNWIND $rows AS row
MATCH (s:Entity {`~id`: row.subject})-[f:FACT]->(o:Entity {`~id`: row.object})
WHERE f.fact = row.fact
DELETE f
"""
REMOVE_LONE_ENTITIES = """
UNWIND $rows AS row
MATCH (e:Entity {`~id`: row.node})
OPTIONAL MATCH (e)-[f:FACT]-()
WITH e, count(f) AS facts
WHERE facts = 0
DELETE e
"""
# Edges go first, so that deleting a hub is not one huge transaction.
CLEAR = (
    "MATCH ()-[x:FACT]->() WHERE x.tenant = $tenant "
    f"WITH x LIMIT {CLEARED_AT_ONCE} DELETE x RETURN count(*) AS count",
    "MATCH (x:Entity) WHERE x.tenant = $tenant "
    f"WITH x LIMIT {CLEARED_AT_ONCE} DETACH DELETE x RETURN count(*) AS count",
)


class NeptuneGraph:
    def __init__(self, endpoint: str) -> None:
        self.name = endpoint

    def steps(
        self, tenant: str, user: str, starts: Sequence[UUID], as_of: datetime, each: int
    ) -> list[Step]:
        owner = _digest(tenant, user)
        asked = {
            "tenant": _digest(tenant),
            "owner": owner,
            "starts": [_node(owner, start) for start in starts],
            "as_of": _micros(as_of),
            "each": each,
        }
        return [
            Step(UUID(row["origin"]), UUID(fact), UUID(end), EPOCH + confirmed * MICROSECOND)
            for row in _query(self.name, READ_SECONDS, STEPS, asked)
            for fact, end, confirmed in row["steps"]
        ]

    @contextmanager
    def turn(self, tenant: str) -> Iterator["_Writer"]:
        writer = _Writer(self.name, tenant, token=uuid4().hex)
        writer.run(TAKE_TURN)
        yield writer
        if not writer.count(END_TURN):
            raise Unavailable("Another worker began to write to Neptune. This one's turn is void.")


@dataclass(frozen=True, slots=True)
class _Writer:
    endpoint: str
    tenant: str
    token: str

    def put(self, edges: Mapping[Edge, EdgeTimes]) -> None:
        rows = [
            self._row(edge)
            | {
                "valid_from": _micros(times.valid_from),
                "invalid_at": _micros(times.invalid_at) if times.invalid_at else NEVER,
                "confirmed_at": _micros(times.confirmed_at),
            }
            for edge, times in edges.items()
        ]
        self._for_each(self._ends([*edges]), PUT_ENTITIES)
        self._for_each(rows, PUT_FACTS)

    def remove(self, edges: Sequence[Edge]) -> None:
        self._for_each([self._row(edge) for edge in edges], REMOVE_FACTS)
        self._for_each(self._ends(edges), REMOVE_LONE_ENTITIES)

    def clear_some(self) -> bool:
        return any(self.count(query) for query in CLEAR)

    def _row(self, edge: Edge) -> dict[str, Any]:
        owner = _digest(self.tenant, edge.user)
        ends = {"subject": _node(owner, edge.subject), "object": _node(owner, edge.object)}
        return {"owner": owner, "fact": edge.fact, **ends}

    def _ends(self, edges: Sequence[Edge]) -> list[dict[str, Any]]:
        ends = {
            _node(_digest(self.tenant, edge.user), entity): entity
            for edge in edges
            for entity in (edge.subject, edge.object)
        }
        return [{"node": node, "entity": entity} for node, entity in ends.items()]

    def _for_each(self, rows: list[dict[str, Any]], query: str) -> None:
        if rows:
            self.run(f"{IN_TURN} {query}", rows=rows)

    def count(self, query: str) -> int:
        return sum(row["count"] for row in self.run(f"{IN_TURN} {query}"))

    def run(self, query: str, **parameters: Any) -> list[dict[str, Any]]:
        tenant = _digest(self.tenant)
        scope = {"tenant": tenant, "turn": f"turn/{tenant}", "token": self.token}
        return _query(self.endpoint, WRITE_SECONDS, query, scope | parameters)


def _query(
    endpoint: str, seconds: float, query: str, parameters: Mapping[str, Any]
) -> list[dict[str, Any]]:
    from tenacity import (
        Retrying,
        retry_if_exception_type,
        stop_after_attempt,
        wait_random_exponential,
    )

    with calling("neptunedata", endpoint, seconds) as neptune:
        reply = Retrying(
            retry=retry_if_exception_type(neptune.exceptions.ConcurrentModificationException),
            stop=stop_after_attempt(CONFLICT_TRIES),
            wait=wait_random_exponential(multiplier=0.05),
            reraise=True,
        )(
            neptune.execute_open_cypher_query,
            # Without the hint, Neptune would work on for two minutes after the caller has left.
            openCypherQuery=f"USING QUERY:TIMEOUTMILLISECONDS {seconds * 1e3:.0f} {query}",
            parameters=as_json(parameters),
        )
    return list(reply["results"])


def _digest(*names: str) -> str:
    return hashlib.sha256(as_json(names).encode()).hexdigest()[:32]


def _node(owner: str, entity: UUID) -> str:
    return f"{owner}/{entity}"


def _micros(moment: datetime) -> int:
    return (moment - EPOCH) // MICROSECOND
