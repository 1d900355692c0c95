"""The tools that list and find brokered tools, and all that the gateway offers."""

from collections import defaultdict
from collections.abc import Sequence
from typing import Any, Literal

from pydantic import Field

from context_broker.access.calls import may_call
from context_broker.core import limits, tokens
from context_broker.core.caller import Access, Caller
from context_broker.core.fields import Input, Name, Offset, Output, Page, Query
from context_broker.core.services import Services
from context_broker.core.text import one_line
from context_broker.core.tool import Need, tool
from context_broker.gateway import catalogue, intents
from context_broker.gateway.catalogue import Definition, server_for
from context_broker.gateway.matcher import match
from context_broker.gateway.settings import GatewaySettings, Server
from context_broker.lessons.guidance_tools import (
    ListSkills,
    SkillLine,
    is_unset,
    list_skills,
    skill_lines,
)
from context_broker.lessons.visibility import Visibility

_TOOLSETS = ["broker"]
# The servers' descriptions share this many tokens, each within these bounds.
DESCRIPTIONS_TOKENS = 900
LEAST_DESCRIPTION_TOKENS, MOST_DESCRIPTION_TOKENS = 8, 80
SKILLS_LISTED = 30


class ServerLine(Output):
    name: str
    tool_count: int
    description: str = Field(description="Its description, tags and tools' names, cut to fit.")
    status: Literal["filling", "failing"] | None = Field(None, exclude_if=is_unset)
    error: str | None = Field(None, exclude_if=is_unset)


class ServerCatalog(Output):
    servers: list[ServerLine]
    skills: list[SkillLine]
    warnings: list[str]


@tool(access=Access.READ, toolsets=_TOOLSETS, needs=[Need.QUEUES])
def broker_catalog(request: Input, caller: Caller, services: Services) -> ServerCatalog:
    """List the other servers whose tools you may call, and the skills that you may load."""
    view = catalogue.view(services, caller)
    names, errors = defaultdict(list), dict(view.errors)
    for entry in view.entries:
        names[entry.server].append(entry.name)
    share = max(DESCRIPTIONS_TOKENS // (len(view.servers) or 1), LEAST_DESCRIPTION_TOKENS)
    servers = [
        ServerLine(
            name=each.name,
            tool_count=len(names[each.name]),
            description=_described(each, names[each.name], min(share, MOST_DESCRIPTION_TOKENS)),
            status="filling" if each.name in view.filling else "failing" if error else None,
            error=error,
        )
        for each in view.servers
        for error in [errors.get(each.name)]
    ]
    if not may_call(caller, list_skills, GatewaySettings.of(services)):
        return ServerCatalog(servers=servers, skills=[], warnings=view.warnings)
    page = skill_lines(services, Visibility(caller, services), ListSkills(limit=SKILLS_LISTED))
    more = ["There are more skills. list_skills lists them all."] if page.has_more else []
    return ServerCatalog(servers=servers, skills=page.skills, warnings=view.warnings + more)


def _described(server: Server, tools: Sequence[str], most: int) -> str:
    parts = (one_line(server.description), ", ".join(server.tags), ", ".join(tools))
    whole = "; ".join(filter(None, parts))
    start = tokens.head(whole, most)
    return whole if start == whole else f"{start.rstrip(' ,;')}…"


class ExpandServer(Input):
    server: Name
    offset: Offset = 0


class ToolSchema(Output):
    name: str
    description: str
    input_schema: dict[str, Any]
    output_schema: dict[str, Any] | None = Field(None, exclude_if=is_unset)
    annotations: Any = Field(None, exclude_if=is_unset)


class ServerTools(Page):
    listing = "tools"
    tools: list[ToolSchema]
    warnings: list[str]


@tool(access=Access.READ, toolsets=_TOOLSETS, needs=[Need.QUEUES])
def broker_expand(request: ExpandServer, caller: Caller, services: Services) -> ServerTools:
    """List one server's tools, with their schemas."""
    view = catalogue.view(
        services, caller, server_for(caller, GatewaySettings.of(services), request.server)
    )
    with services.db.connect(catalogue.SCOPE) as session:
        found = catalogue.definitions(session, (e.position for e in view.entries[request.offset :]))
    tools = [ToolSchema(name=each["name"], **_schemas(each)) for _, each in sorted(found.items())]
    failing = [f"The last refresh of this list failed. {error}" for _, error in view.errors]
    return ServerTools(tools=tools, warnings=view.warnings + failing)


def _schemas(definition: Definition) -> dict[str, Any]:
    return {
        "description": definition["description"],
        "input_schema": definition["inputSchema"],
        "output_schema": definition.get("outputSchema"),
        "annotations": definition.get("annotations"),
    }


class MatchIntent(Input):
    intent: Query = Field(description="What you want to do.")
    limit: int = Field(5, ge=1, le=limits.RESULTS)


class ToolMatch(Output):
    server: str
    tool: str
    score: float
    description: str
    input_schema: dict[str, Any]
    output_schema: dict[str, Any] | None = Field(None, exclude_if=is_unset)
    annotations: Any = Field(None, exclude_if=is_unset)


class Matches(Page):
    listing = "matches"
    matches: list[ToolMatch]
    warnings: list[str]


@tool(access=Access.READ, toolsets=_TOOLSETS, needs=[Need.QUEUES, Need.MODELS])
def broker_match(request: MatchIntent, caller: Caller, services: Services) -> Matches:
    """Find other servers' tools for a task, best first. Empty when none fits."""
    view = catalogue.view(services, caller)
    found, warnings = match(services, caller.tenant, view, request.intent, request.limit, {})
    matches = [
        ToolMatch(server=server, tool=definition["name"], score=score, **_schemas(definition))
        for server, definition, score in found
    ]
    if matches:
        intents.note_offer(services, caller, request.intent, ((m.server, m.tool) for m in matches))
    return Matches(matches=matches, warnings=view.warnings + warnings)
