"""The settings of brokered MCP servers."""

import re
from fnmatch import fnmatchcase
from typing import Annotated, Any, Literal, Self

from pydantic import BeforeValidator, Field, field_validator, model_validator

from context_broker.access.audit import OWN_SERVER
from context_broker.access.settings import AccessSettings
from context_broker.core.caller import DEFAULT_TENANT, Caller
from context_broker.core.fields import Input, Name
from context_broker.search.settings import SearchSettings

NO_STDIO_ON_AWS = (
    "The server '{name}' uses stdio, which does not work on AWS: a Lambda function is frozen "
    "between calls, and cannot keep a child process. Host the server elsewhere and give its `url`."
)
_UNITS = {"ms": 0.001, "s": 1, "m": 60, "h": 3_600}


def _seconds(given: Any) -> Any:
    if isinstance(given, str) and (found := re.fullmatch(r"([\d.]+) ?(ms|s|m|h)", given)):
        return float(found[1]) * _UNITS[found[2]]
    return given


def _as_text(given: Any) -> Any:
    """YAML reads `8080` and `true` as other things than a command line takes."""
    return str(given).lower() if isinstance(given, bool | int | float) else given


Duration = Annotated[float, BeforeValidator(_seconds), Field(gt=0, le=86_400)]
Text = Annotated[str, BeforeValidator(_as_text)]


class Grant(Input):
    """Lets a role of a tenant call some tools. Each may be a pattern with `*`."""

    role: Name
    tenant: Name = DEFAULT_TENANT
    tools: list[Name] = Field(default_factory=lambda: ["*"])

    def is_for(self, caller: Caller) -> bool:
        return fnmatchcase(caller.tenant, self.tenant) and fnmatchcase(caller.role, self.role)


class HealthCheck(Input):
    interval: Duration = 30
    timeout: Duration = 5


class ServerAudit(Input):
    enabled: bool = True
    truncate_args: Annotated[int, Field(ge=1)] | None = None
    truncate_result: Annotated[int, Field(ge=1)] | None = None


class Server(Input):
    """`${NAME}` in a command, an argument, a variable, a URL or a header is a secret's name."""

    name: Annotated[str, Field(pattern=r"^[A-Za-z0-9][\w.-]{0,63}$")]
    description: str = ""
    tags: list[Name] = Field(default_factory=list)
    transport: Literal["stdio", "http", "sse"]
    command: str | None = None
    args: list[Text] = Field(default_factory=list)
    env: dict[str, Text] = Field(default_factory=dict)
    cwd: str | None = None
    url: Annotated[str, Field(pattern=r"^(https?://|\$\{)")] | None = None
    headers: dict[str, Text] = Field(default_factory=dict)
    send_caller: bool = False
    timeout: Duration = 30
    health_check: HealthCheck = Field(default_factory=HealthCheck)
    audit: ServerAudit = Field(default_factory=ServerAudit)
    access: list[Grant] = Field(default_factory=list)

    @model_validator(mode="before")
    @classmethod
    def _implied_transport(cls, given: Any) -> Any:
        if isinstance(given, dict) and not given.get("transport"):
            return given | {"transport": "http" if given.get("url") else "stdio"}
        return given

    @model_validator(mode="after")
    def _fits_its_transport(self) -> Self:
        local, remote = ("command", "args", "env", "cwd"), ("url", "headers")
        own, other = (local, remote) if self.transport == "stdio" else (remote, local)
        if not getattr(self, own[0]):
            raise ValueError(f"a {self.transport} server needs `{own[0]}`; add it")
        for name in other:
            if getattr(self, name):
                raise ValueError(f"a {self.transport} server has no `{name}`; remove it")
        if self.name == OWN_SERVER:
            raise ValueError(f"the name '{OWN_SERVER}' is the broker's own; choose another")
        return self

    def tool_patterns(self, caller: Caller) -> list[str]:
        """The tools that a caller may reach. None by default, and all for the operator."""
        if caller.is_operator:
            return ["*"]
        return [pattern for grant in self.access if grant.is_for(caller) for pattern in grant.tools]

    def allows(self, caller: Caller, tool: str) -> bool:
        return any(fnmatchcase(tool, pattern) for pattern in self.tool_patterns(caller))


class Gateway(Input):
    egress_proxy: Annotated[str, Field(pattern=r"^(https?://|\$\{)")] | None = None
    refresh_seconds: Duration = 300
    least_similarity: Annotated[float, Field(ge=0, le=1)] = 0.15


class GatewaySettings(SearchSettings, AccessSettings):
    servers: list[Server] = Field(default_factory=list)
    gateway: Gateway = Field(default_factory=Gateway)

    @field_validator("servers")
    @classmethod
    def _names_differ(cls, servers: list[Server]) -> list[Server]:
        names = [server.name for server in servers]
        for name in {name for name in names if names.count(name) > 1}:
            raise ValueError(f"two servers are named '{name}'; rename one")
        return servers
