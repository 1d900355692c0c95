"""Traces and guidance as part of the graph."""

from context_broker.knowledge.graph.port import GraphView
from context_broker.lessons.visibility import Visibility, statements

_SQL = statements("graph.sql")

LESSONS = GraphView(
    _SQL["nodes"], _SQL["edges"], lambda caller, services: Visibility(caller, services).parameters
)
