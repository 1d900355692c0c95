"""`broker_call`: one call to a brokered server, with its result unchanged."""

from typing import Any, Self

from pydantic import ConfigDict, Field, model_validator

from context_broker.access.audit import OWN_SERVER
from context_broker.core.caller import Access, Caller
from context_broker.core.fields import Input, Name, Output
from context_broker.core.services import Services
from context_broker.core.tool import Need, Target, tool
from context_broker.gateway import links
from context_broker.gateway.catalogue import note_changes, server_for
from context_broker.gateway.intents import note_success
from context_broker.gateway.port import CALLER_META
from context_broker.gateway.settings import GatewaySettings, ServerAudit


class CallTool(Input):
    server: Name
    tool: Name
    arguments: dict[str, Any] = Field(default_factory=dict)
    intent: str | None = Field(
        None, max_length=1_000, description="What you gave broker_match, so that it learns."
    )
    link: str | None = Field(
        None, description="The uri of a resource_link from this tool, to read in place of a call."
    )

    @model_validator(mode="after")
    def _calls_or_reads(self) -> Self:
        if self.link is not None and self.arguments:
            raise ValueError("reading a link calls no tool; leave out `arguments` or `link`")
        return self


class ServerResult(Output):
    """MCP's own `content`, `structuredContent` and `isError`."""

    model_config = ConfigDict(extra="allow")

    @property
    def is_failure(self) -> bool:
        return bool((self.model_extra or {}).get("isError"))


def _target(arguments: Any, services: Services) -> Target | None:
    match arguments:
        # A server of the broker's own name would let a caller forge a call of any of its tools.
        case {"server": str(server), "tool": str(name)} if server != OWN_SERVER:
            servers = GatewaySettings.of(services).servers
            rules = next((each.audit for each in servers if each.name == server), ServerAudit())
            link = arguments.get("link")
            sent = {"uri": link} if link else arguments.get("arguments") or {}
            return Target(server, name, sent, **vars(rules))
    return None


@tool(
    access=Access.READ,
    toolsets=["broker"],
    needs=[Need.SERVERS, Need.QUEUES],
    read_only=False,
    destructive=True,
    target=_target,
)
def broker_call(request: CallTool, caller: Caller, services: Services) -> ServerResult:
    """Call a tool of another server. Find it, and its arguments, with broker_match first."""
    server = server_for(caller, GatewaySettings.of(services), request.server, request.tool)
    assert services.servers
    who = {name: getattr(caller, name) for name in ("tenant", "role", "user", "agent", "project")}
    meta = {CALLER_META: who} if server.send_caller else {}
    if request.link is not None:
        links.require(services, caller, server.name, request.tool, request.link)
        contents = services.servers.read(server, request.link, caller.correlation_id, meta)
        blocks = [{"type": "resource", "resource": each} for each in contents]
        return ServerResult.model_validate({"content": blocks, "isError": False})
    result = services.servers.call(
        server, request.tool, request.arguments, caller.correlation_id, meta
    )
    note_changes(services)
    links.note(services, caller, server.name, request.tool, result)
    reply = ServerResult.model_validate(result)
    if not reply.is_failure:
        note_success(services, caller, server.name, request.tool, request.intent)
    return reply
