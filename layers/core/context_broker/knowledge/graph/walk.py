"""Finding the facts within two hops of some entities."""

from collections import Counter
from collections.abc import Sequence
from datetime import datetime
from uuid import UUID

from context_broker.core.caller import Scope
from context_broker.core.errors import Unavailable
from context_broker.core.services import Services
from context_broker.db.database import Database, queries
from context_broker.knowledge.graph.port import Graph, Step

SQL = queries(__package__, "walk.sql")
_STEPS = SQL["steps"].format(
    outward=SQL["one_way"].format(near="subject_id", far="object_id"),
    inward=SQL["one_way"].format(near="object_id", far="subject_id"),
)

# These bound a walk's cost, however many facts the user has.
FACTS_AN_ENTITY = 50
ENTITIES_A_HOP = 50
FACTS_A_HOP = 150

UNREACHABLE = "Neptune is unavailable, so the graph was walked in PostgreSQL."
BEHIND = "Neptune is catching up, so the graph was walked in PostgreSQL."


class PostgresGraph:
    def __init__(self, db: Database) -> None:
        self._db = db

    def steps(
        self, tenant: str, user: str, starts: Sequence[UUID], as_of: datetime, each: int
    ) -> list[Step]:
        asked = {"user": user, "starts": [*starts], "as_of": as_of, "each": each}
        with self._db.connect(Scope(tenant, user)) as session:
            return session.records(Step, _STEPS, asked)


def walk(
    services: Services,
    tenant: str,
    user: str,
    seeds: Sequence[UUID],
    avoid: Sequence[UUID],
    as_of: datetime,
) -> tuple[dict[UUID, int], list[str]]:
    """Each fact that held at `as_of` with its hop, 1 or 2, and any warning.

    It reaches an entity in `avoid`, but goes on from one only if that is a seed.
    """

    def two_hops(graph: Graph) -> dict[UUID, int]:
        hops: dict[UUID, int] = {}
        closed, reached = {*seeds, *avoid}, seeds
        for hop in (1, 2):
            if not (starts := list(dict.fromkeys(reached))[:ENTITIES_A_HOP]):
                break
            steps = graph.steps(tenant, user, starts, as_of, FACTS_AN_ENTITY)
            taken = _in_turns([step for step in steps if step.fact not in hops])[:FACTS_A_HOP]
            hops |= {step.fact: hop for step in taken}
            reached = [step.end for step in taken if step.end not in closed]
        return hops

    warnings = []
    if seeds and (copy := services.graph):
        db, scope, where = services.db, Scope(tenant, user), {"user": user, "graph": copy.name}
        [(unreachable, behind)] = db.rows(scope, SQL["copy_state"], where) or [(False, True)]
        if not (unreachable or behind):
            try:
                return two_hops(copy), []
            except Unavailable:
                # Noted where every process sees it, so that no later read waits to find out.
                db.run(scope, SQL["note_unreachable"], where)
                unreachable = True
        warnings = [UNREACHABLE if unreachable else BEHIND]
    return two_hops(PostgresGraph(services.db)), warnings


def _in_turns(steps: Sequence[Step]) -> list[Step]:
    """Every entity's newest fact before any entity's second, so that a hub crowds nothing out."""
    seen: Counter[UUID] = Counter()
    turn = {}
    for step in sorted(steps, key=lambda step: (step.confirmed_at, step.fact), reverse=True):
        seen[step.start] += 1
        turn[step] = seen[step.start]
    return sorted(turn, key=turn.__getitem__)
