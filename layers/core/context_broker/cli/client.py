"""The Python client as the commands use it: with their errors, and their advice."""

from pathlib import Path
from typing import Any

import httpx2

import context_broker_client
from context_broker.cli.hooks.connection import without_a_key
from context_broker.core.errors import BrokerError, InvalidInput, Unavailable, revive
from context_broker_client import Client

START_ONE = "Start one with `context-broker serve`, or give its address with --url."


class Remote(Client):
    def __init__(
        self, url: str, key: str | None, retries: int = 0, data_dir: Path | None = None
    ) -> None:
        """With no key, it takes the one in `data_dir`, if this is that directory's broker."""
        address = url.strip().partition("?")[0].rstrip("/").removesuffix("/mcp")
        self.key = (key or "").strip() or None
        headers: dict[str, str] = {}
        if data_dir and not self.key:
            address, headers = without_a_key(address, str(data_dir))
        try:
            super().__init__(address, self.key, retries=retries)
        except context_broker_client.InvalidInput:
            raise InvalidInput("--url or --key has a character that it cannot have.") from None
        self.http.headers.update(headers)

    def call(self, tool: str, /, **arguments: Any) -> dict[str, Any]:
        try:
            return super().call(tool, **arguments)
        except context_broker_client.BrokerError as error:
            raise _as_ours(error) from None

    def health(self) -> dict[str, Any]:
        """The report, which an unhealthy broker gives too."""
        try:
            reply = self.http.get("health")
            match report := reply.json():
                case {"status": str(), "checks": dict()}:
                    return dict(report)
        except httpx2.RequestError as error:
            cause = type(error).__name__
            raise Unavailable(f"No broker answered at {self.url} ({cause}). {START_ONE}") from None
        except ValueError:
            pass
        raise InvalidInput(
            f"{self.url} answered {reply.status_code}, unlike a broker. Check --url."
        )


def _as_ours(error: context_broker_client.BrokerError) -> BrokerError:
    if error.type:
        return revive(error.type, error.message, None)
    if isinstance(error, context_broker_client.Unreachable):
        return Unavailable(f"{error.message} {START_ONE}")
    if isinstance(error, context_broker_client.InvalidInput):
        return InvalidInput(error.message)
    return Unavailable(f"{error.message} Check --url.")
