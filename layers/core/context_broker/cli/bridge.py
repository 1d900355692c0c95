"""Carrying MCP between a client's stdio and a broker's HTTP route."""

import json
import threading
import time
from collections.abc import Callable, Iterable
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from dataclasses import dataclass, field
from typing import IO, Any

import httpx2

from context_broker.api.mcp_revisions import INTERNAL_ERROR, headers_for
from context_broker.cli.terminal import complain
from context_broker.core.errors import BrokerError, InvalidInput, Unavailable, as_broker_error
from context_broker.core.text import parse_json

CONCURRENT_REQUESTS = 32
# A local broker that is stopping refuses connections for a while before it gives up its address.
RECONNECT_SECONDS = 30
RETRY_SECONDS = 0.1

RequestId = str | int


@dataclass(frozen=True, slots=True)
class Bridge:
    http: httpx2.Client
    # Its address, and headers for it. Asked before every request: it may have been replaced.
    locate: Callable[[], tuple[str, dict[str, str]]]
    restarts: bool
    output: IO[bytes]
    # Run before every request, with the same address and headers.
    prepare: Callable[[str, dict[str, str]], None] = lambda url, headers: None
    _writing: threading.Lock = field(default_factory=threading.Lock)
    # The requests under way, and whether each is still wanted.
    _wanted: dict[RequestId, bool] = field(default_factory=dict)

    def run(self, lines: Iterable[bytes]) -> None:
        """Returns when the input has ended and every request has its answer."""
        with ThreadPoolExecutor(CONCURRENT_REQUESTS) as pool:
            for line in filter(bytes.strip, lines):
                try:
                    message = parse_json(line)
                except InvalidInput:
                    message = None  # The broker words the complaint.
                match message:
                    case {"method": str(), "id": str() | int() as id_}:
                        self._wanted[id_] = True
                    case {"jsonrpc": "2.0", "method": str()} if "id" not in message:
                        self._notice(message)
                        continue
                pool.submit(self._answer, line, message)

    def _notice(self, notification: dict[str, Any]) -> None:
        """The broker keeps no session, so it has no use for any notification."""
        match notification:
            case {"method": "notifications/cancelled", "params": {"requestId": str() | int() as n}}:
                with self._writing:
                    if n in self._wanted:
                        self._wanted[n] = False

    def _answer(self, line: bytes, message: Any) -> None:
        own_id = _id_of(message)
        reply = None
        try:
            if own_id is None or self._wanted.get(own_id, True):
                reply = _as_line(self._post(line, message), message)
        except Exception as error:
            failure = as_broker_error(error, "over stdio")
            complain(failure.message)
            reply = _failed(message, {"code": INTERNAL_ERROR, "message": failure.message})
        with self._writing, suppress(BrokenPipeError):
            if (own_id is None or self._wanted.pop(own_id, True)) and reply:
                self.output.write(reply + b"\n")
                self.output.flush()

    def _post(self, line: bytes, message: Any) -> httpx2.Response:
        """A tool call is sent again only if it cannot have arrived."""
        is_harmless = isinstance(message, dict) and message.get("method") != "tools/call"
        deadline = time.monotonic() + (RECONNECT_SECONDS if self.restarts else 0)
        while True:
            url, headers = self.locate()
            try:
                self.prepare(url, headers)
                headers = {**headers_for(message), **headers}
                return self.http.post(f"{url}/mcp", content=line, headers=headers)
            except httpx2.TransportError as error:
                cause = type(error).__name__
                unsent = isinstance(error, httpx2.ConnectError | httpx2.ConnectTimeout)
            if not (unsent or is_harmless):
                raise Unavailable(
                    f"The broker did not finish its answer ({cause}). The call may have run, so "
                    "check before you repeat it."
                )
            if time.monotonic() >= deadline:
                raise Unavailable(
                    f"No broker answered at {url} ({cause}). Start it, or correct --url."
                )
            time.sleep(RETRY_SECONDS)


def _as_line(response: httpx2.Response, message: Any) -> bytes | None:
    """HTTP ties a refusal to its request by the connection. Over stdio it needs the id."""
    if response.status_code == httpx2.codes.ACCEPTED:
        return None
    try:
        body = parse_json(response.content)
    except InvalidInput:
        body = None
    match body:
        case {"jsonrpc": "2.0", "error": dict(error), **rest} if rest.get("id") is None:
            return _failed(message, error)
        case {"jsonrpc": "2.0"} | [{"jsonrpc": "2.0"}, *_]:
            # In JSON a line break can only be white space.
            return response.content.translate(None, b"\r\n")
        case {"error": {"type": "unauthenticated", "message": str(words)}}:
            raise BrokerError(f"{words} Here, give it with --key or CONTEXT_BROKER_KEY.")
        case {"error": {"message": str(words)}}:
            raise BrokerError(words)
    raise BrokerError(
        f"{response.url} answered {response.status_code}, unlike a broker. Check --url."
    )


def _id_of(message: Any) -> RequestId | None:
    match message:
        case {"method": str(), "id": str() | int() as id_}:
            return id_
    return None


def _failed(message: Any, error: dict[str, Any]) -> bytes:
    def reply(request: Any) -> dict[str, Any]:
        return {"jsonrpc": "2.0", "id": _id_of(request), "error": error}

    batch = message if isinstance(message, list) else []
    replies = [reply(each) for each in batch if _id_of(each) is not None]
    return json.dumps(replies or reply(message)).encode()
