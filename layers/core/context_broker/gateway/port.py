"""The port for reaching the MCP servers that the settings name."""

from typing import Any, Protocol

from context_broker.core.errors import BrokerError
from context_broker.gateway.settings import Server

# Where in a call's `_meta` a server finds the caller's correlation id.
CORRELATION_META = "context-broker/correlationId"
# And who calls, if its entry has `send_caller`.
CALLER_META = "context-broker/caller"


class ServerFailed(BrokerError):
    """A brokered server failed. Not worth a blind retry, since the call may have run."""

    type = "server_failed"
    status = 502


class ServerTimedOut(ServerFailed):
    """A brokered server did not answer in time."""

    type = "server_timed_out"
    status = 504


class ToolServers(Protocol):
    """Every call raises ServerFailed, and none outlasts the server's `timeout` by much."""

    # The servers that have said that their tools changed. Whoever acts on a name removes it.
    changed: set[str]

    def list_tools(self, server: Server) -> list[dict[str, Any]]:
        """Every page of its tools, in MCP's own form."""

    def call(
        self,
        server: Server,
        tool: str,
        arguments: dict[str, Any],
        correlation_id: str,
        meta: dict[str, Any] | None = None,
    ) -> dict[str, Any]:
        """The result in MCP's own form, unchanged. A call that may have run is never sent again."""

    def read(
        self, server: Server, uri: str, correlation_id: str, meta: dict[str, Any] | None = None
    ) -> list[dict[str, Any]]:
        """A resource's contents, in MCP's own form."""
