"""The layer of lessons for this turn: rules, warnings, precedents, skills and the graph's shape."""

from dataclasses import replace
from itertools import chain, zip_longest

from context_broker.core.text import one_line
from context_broker.knowledge.graph.view import VisibleGraph
from context_broker.lessons import traces
from context_broker.lessons.search import bears_on
from context_broker.lessons.selection import select, wordings
from context_broker.lessons.settings import LessonSettings
from context_broker.lessons.visibility import Visibility
from context_broker.search.terms import terms
from context_broker.windows.draft import Draft, Item
from context_broker.windows.layers.builder import LayerBuilder

MOST = {"rule": 8, "anti_pattern": 5, "skill": 8}
MOST_PRECEDENTS = 3
_LEADS = {"rule": "Rule", "anti_pattern": "Avoid"}


class LessonsLayer(LayerBuilder):
    heading = "Lessons from earlier work"
    is_dated = True

    def items(self, history: Draft) -> list[Item]:
        """The kinds take turns, so that a small share holds the best of each."""
        source = self.source
        services, window, topic = source.services, source.window, source.topic
        reader = replace(source.caller, user=window.user_id, project=source.project)
        visibility = Visibility(reader, services, all_users=False)
        found, warnings = select(services, visibility, topic, [], MOST, source.query_vectors)
        orders = {item.id for item in found["rule"] if item.is_an_admins}
        sections = [
            [(f"{lead}: {wordings(item)[0]}", item.id) for item in found[kind]]
            for kind, lead in _LEADS.items()
        ]
        taught = {item.trace_id for items in found.values() for item in items}
        asked, floor = set(terms(topic)), LessonSettings.of(services).lessons.least_similarity
        precedents = [
            (_precedent(trace), trace.id)
            for trace, hit in traces.find(
                services, visibility, topic, 2 * MOST_PRECEDENTS, source.query_vectors
            )[0]
            if trace.id not in taught
            and bears_on(asked, hit, traces.text_of(trace), " ".join(trace.concepts), floor)
        ]
        sections.append(precedents[:MOST_PRECEDENTS])
        sections.append(
            [(f"Skill {item.name}: {item.description}", item.id) for item in found["skill"]]
        )
        offered = [
            [
                Item(one_line(text), [str(id_)], place, is_instruction=id_ in orders)
                for text, id_ in section
            ]
            for place, section in enumerate(sections)
        ]
        # A proxied model has no tool with which to query the graph.
        graph = VisibleGraph(reader, services, reader.own_scope)
        if any(offered) and not source.live and (overview := graph.overview()):
            offered.append([Item(f"The graph has: {overview}", order=-1)])
        source.warnings += warnings
        return list(filter(None, chain.from_iterable(zip_longest(*offered))))


def _precedent(trace: traces.Trace) -> str:
    outcome = f"worked {trace.successes} times, failed {trace.failures}"
    return (
        f"Precedent ({outcome}): {trace.intent} | Did: {trace.action} | Why: {trace.justification}"
    )
