"""What a capability offers, and the catalog of everything that is offered."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property, partial
from typing import TYPE_CHECKING, Any

from context_broker.core import late
from context_broker.core.errors import NotFound
from context_broker.core.text import suggest
from context_broker.core.tool import Tool

if TYPE_CHECKING:
    from context_broker.conversations.erasure import Eraser
    from context_broker.core.services import Services
    from context_broker.db.portable import Portable
    from context_broker.events.outbox import Change
    from context_broker.jobs.kinds import Job, JobKind
    from context_broker.knowledge.graph.port import GraphView
    from context_broker.search.kinds import RecordKind
    from context_broker.windows.layers.builder import LayerBuilder


@dataclass(frozen=True, slots=True)
class Capability:
    """Each part is given by its `late` path, so that a function imports only those that it uses."""

    tools: Sequence[Tool | str] = ()
    jobs: Mapping[str, "JobKind | str"] = field(default_factory=dict)
    # What it keeps in the search index, each by the name of the job that it brings to embed it.
    records: Mapping[str, "RecordKind | str"] = field(default_factory=dict)
    # The names of the jobs that storing a message requests, with the conversation as their subject.
    after_messages: Sequence[str] = ()
    # What it can put in a window, by the name that a build type gives a share to.
    layers: Mapping[str, "type[LayerBuilder] | str"] = field(default_factory=dict)
    # Quick chores, run about once a minute. Anything slow requests a job.
    upkeep: Sequence["Callable[[Services], None] | str"] = ()
    # Slower care of one tenant, on the schedule under `upkeep`. Each says whether more is left.
    tending: Sequence["Callable[[Job, Services], bool] | str"] = ()
    erasers: Sequence["Eraser | str"] = ()
    # Its records in a bundle, by their `type`. One may refer only to those that come before it.
    exports: Mapping[str, "Portable | str"] = field(default_factory=dict)
    # Run at the end of each change to memory, in its transaction.
    after_change: Sequence["Callable[[Change], None] | str"] = ()
    # Its records as nodes and edges, for `inspect_schema` and `query_graph`.
    graph_views: Sequence["GraphView | str"] = ()


class Catalog:
    def __init__(self, *capabilities: Capability) -> None:
        self._all = capabilities
        tools = {_name_of(tool): tool for each in capabilities for tool in each.tools}
        self.tools: Mapping[str, Tool] = _named(tools)
        self.layers: Mapping[str, type[LayerBuilder]] = _named(self._merged("layers"))
        self.exports: Mapping[str, Portable] = _named(self._merged("exports"))
        self._records: Mapping[str, RecordKind] = _named(self._merged("records"))
        self.jobs: Mapping[str, JobKind] = late.Named(
            {name: partial(self._embedding_job, name) for name in self._records}
            | {name: partial(late.load, job) for name, job in self._merged("jobs").items()}
        )

    def load(self) -> None:
        """Import every part now, for a process that lives long and may use them all."""
        for part in ("tools", "jobs", "layers", "exports"):
            dict(getattr(self, part))
        for part in ("upkeep", "tending", "erasers", "after_change", "graph_views"):
            getattr(self, part)

    def require_tool(self, name: str) -> None:
        if name not in self.tools:
            raise NotFound(f"The tool '{name[:64]}' was not found. {suggest(name, self.tools)}")

    def tool(self, name: str) -> Tool:
        self.require_tool(name)
        return self.tools[name]

    @cached_property
    def after_messages(self) -> list["JobKind"]:
        return [self.jobs[name] for each in self._all for name in each.after_messages]

    @cached_property
    def upkeep(self) -> list[Callable[["Services"], None]]:
        return [*(kind.catch_up for kind in self._records.values()), *self._loaded("upkeep")]

    @cached_property
    def tending(self) -> list[Callable[["Job", "Services"], bool]]:
        return self._loaded("tending")

    @cached_property
    def erasers(self) -> list["Eraser"]:
        return self._loaded("erasers")

    @cached_property
    def after_change(self) -> list[Callable[["Change"], None]]:
        return self._loaded("after_change")

    @cached_property
    def graph_views(self) -> list["GraphView"]:
        return self._loaded("graph_views")

    def _embedding_job(self, name: str) -> "JobKind":
        return self._records[name].job

    def _merged(self, part: str) -> dict[str, Any]:
        return {name: given for each in self._all for name, given in getattr(each, part).items()}

    def _loaded(self, part: str) -> list[Any]:
        return [late.load(given) for each in self._all for given in getattr(each, part)]


def _name_of(tool: Tool | str) -> str:
    return tool.rpartition(":")[2] if isinstance(tool, str) else tool.name


def _named(things: Mapping[str, Any]) -> late.Named[Any]:
    return late.Named({name: partial(late.load, thing) for name, thing in things.items()})
