"""What the graph stands on: each capability's view of its records, and a graph database."""

from collections.abc import Callable, Mapping, Sequence
from contextlib import AbstractContextManager
from dataclasses import dataclass
from datetime import datetime
from typing import Protocol
from uuid import UUID

from context_broker.core.caller import Caller
from context_broker.core.services import Services


@dataclass(frozen=True, slots=True)
class GraphView:
    """Two SELECT statements, which run in the caller's scope and must keep to its project.

    They may use `%(user)s`, `%(project)s` and `%(agent)s`, each of which is null
    where the caller is not confined. An edge may end at another view's node, and is left out
    unless the caller sees both of its ends. `properties` is always a jsonb object.
    """

    # Columns: id uuid, label text, properties jsonb, user_id text.
    nodes: str | None = None
    # Columns: id uuid, type text, properties jsonb, source_id uuid, target_id uuid.
    edges: str | None = None
    # Any further parameters. All views run as one statement, so give these a prefix.
    parameters: Callable[[Caller, Services], Mapping[str, object]] | None = None


@dataclass(frozen=True, slots=True)
class Step:
    """A fact, seen from one of its two entities."""

    start: UUID
    fact: UUID
    end: UUID
    confirmed_at: datetime


class Graph(Protocol):
    def steps(
        self, tenant: str, user: str, starts: Sequence[UUID], as_of: datetime, each: int
    ) -> list[Step]:
        """The newest `each` facts at each entity that held at `as_of`, in either direction."""


@dataclass(frozen=True, slots=True)
class Edge:
    """A fact between two of a user's entities. With another user or end, it is another edge."""

    user: str
    fact: UUID
    subject: UUID
    object: UUID


@dataclass(frozen=True, slots=True)
class EdgeTimes:
    valid_from: datetime
    invalid_at: datetime | None
    confirmed_at: datetime


class GraphWriter(Protocol):
    """Changes one tenant's copy. Any call may be repeated."""

    def put(self, edges: Mapping[Edge, EdgeTimes]) -> None: ...

    def remove(self, edges: Sequence[Edge]) -> None:
        """Also removes the entities that this leaves with no edge."""

    def clear_some(self) -> bool:
        """Delete a bounded part of the copy, and say whether there was any."""


class GraphCopy(Graph, Protocol):
    """A graph database that holds a copy of the edges. When it fails, it raises Unavailable."""

    # Identifies the database. One with a new name is filled afresh.
    name: str

    def turn(self, tenant: str) -> AbstractContextManager[GraphWriter]:
        """Ends any earlier turn, whose writes then do nothing, and which raises as it closes."""
