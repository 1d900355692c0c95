"""The one definition of a tool, from which every transport and every Lambda derives."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass
from enum import StrEnum
from typing import TYPE_CHECKING, Any, NamedTuple, get_type_hints

from context_broker.core.caller import Access, Caller
from context_broker.core.fields import Input, Output
from context_broker.core.text import one_line

if TYPE_CHECKING:
    from context_broker.core.services import Services

Body = Callable[[Any, Caller, "Services"], Output]


class Need(StrEnum):
    """What a tool or job uses besides the database and the settings. On AWS, each is a grant."""

    QUEUES = "queues"
    MODELS = "models"
    GRAPH = "graph"
    EVENTS = "events"
    SERVERS = "servers"
    # To write them.
    SETTINGS = "settings"
    # Room for a second process, which reads a file.
    MEMORY = "memory"


class Target(NamedTuple):
    """A call as the audit trail records it."""

    server: str
    tool: str
    arguments: Any
    enabled: bool = True
    truncate_args: int | None = None
    truncate_result: int | None = None


@dataclass(frozen=True, slots=True)
class Tool:
    name: str
    description: str
    input: type[Input]
    output: type[Output]
    run: Body
    access: Access
    needs: frozenset[Need]
    toolsets: frozenset[str]
    read_only: bool
    destructive: bool
    # For a tool that passes a call on to another server: which call, given its arguments.
    target: Callable[[Any, "Services"], Target | None] | None

    @property
    def is_brokered(self) -> bool:
        """Its result is another server's, and goes to an MCP client as it is."""
        return self.target is not None


def tool(
    *,
    access: Access,
    toolsets: Iterable[str],
    needs: Iterable[Need] = (),
    read_only: bool | None = None,
    destructive: bool = False,
    target: Callable[[Any, "Services"], Target | None] | None = None,
) -> Callable[[Body], Tool]:
    """Make a tool of a function: its name, docstring and annotations are the definition."""

    def define(body: Body) -> Tool:
        hints = get_type_hints(body)
        return Tool(
            name=body.__name__,
            description=one_line(body.__doc__ or ""),
            input=hints["request"],
            output=hints["return"],
            run=body,
            access=access,
            needs=frozenset(needs),
            toolsets=frozenset(toolsets),
            read_only=access is Access.READ if read_only is None else read_only,
            destructive=destructive,
            target=target,
        )

    return define
