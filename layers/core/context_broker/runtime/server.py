"""The HTTP server for one machine."""

import asyncio
import os
import socket
from contextlib import suppress
from functools import partial
from importlib import import_module
from ipaddress import ip_address
from pathlib import Path

import uvicorn

from context_broker.access import keys
from context_broker.access.calls import call_tool
from context_broker.api.app import create_app
from context_broker.api.capacity import Capacity
from context_broker.api.gate import Gate
from context_broker.backends import memory
from context_broker.core.errors import InvalidSettings
from context_broker.core.services import Services

OPERATOR_KEY_VARIABLE = "CONTEXT_BROKER_OPERATOR_KEY"
OPERATOR_KEY_FILE = "operator.key"
LEAST_KEY_CHARS = 16
GRACE_SECONDS = 10
# Chats are ended sooner, which leaves time to tell their clients and to store what came.
CHAT_GRACE_SECONDS = 5
# Longer than clients keep an idle connection, so that it is never closed under a new request.
KEEP_ALIVE_SECONDS = 75


def listen(host: str, port: int) -> socket.socket:
    """Bound before anything else starts, so that a taken port fails at once."""
    try:
        family = socket.AF_INET6 if ":" in host else socket.AF_INET
        return socket.create_server((host, port), family=family, backlog=1_024)
    except OSError as error:
        cause = os.strerror(error.errno) if error.errno and error.errno > 0 else error.strerror
        raise InvalidSettings(
            f"Cannot listen on {host}:{port}: {cause}. Choose another --port or --host."
        ) from None


def is_loopback(listener: socket.socket) -> bool:
    return ip_address(listener.getsockname()[0]).is_loopback


def url_of(host: str, listener: socket.socket) -> str:
    return f"http://{f'[{host}]' if ':' in host else host}:{listener.getsockname()[1]}"


def url_from_here(listener: socket.socket) -> str:
    """Where another process on this machine reaches it."""
    host = listener.getsockname()[0]
    return url_of({"0.0.0.0": "127.0.0.1", "::": "::1"}.get(host, host), listener)


def gate_for(services: Services, data_dir: Path, key: str | None, *, loopback: bool) -> Gate:
    """`key` is from `operator_key`."""
    keys.any_made(services.db)  # Now, since the database may be away at the first request.
    local_key = None
    if loopback:
        with suppress(OSError):  # With DATABASE_URL, the directory may not be ours to write.
            local_key = _stored_key(data_dir)
    return Gate(services, lambda: key, keyless=loopback, local_key=local_key)


def operator_key(data_dir: Path, *, required: bool) -> str | None:
    """From the environment, or else if one is `required`, from the data directory."""
    if key := os.environ.get(OPERATOR_KEY_VARIABLE):
        if len(key) < LEAST_KEY_CHARS:
            raise InvalidSettings(f"{OPERATOR_KEY_VARIABLE} needs {LEAST_KEY_CHARS} characters.")
        return key
    try:
        return _stored_key(data_dir) if required else None
    except OSError as error:
        raise InvalidSettings(
            f"Cannot keep the operator's key in {data_dir}: {error.strerror}. "
            f"Choose another --data-dir, or set {OPERATOR_KEY_VARIABLE}."
        ) from None


def _stored_key(data_dir: Path) -> str:
    path = data_dir / OPERATOR_KEY_FILE
    if not (path.exists() and path.read_text().strip()):
        data_dir.mkdir(mode=0o700, parents=True, exist_ok=True)
        path.touch(mode=0o600)
        path.write_text(keys.generate() + "\n")
    return path.read_text().strip()


def http_server(gate: Gate) -> uvicorn.Server:
    services = gate.services
    # Now, so that no request waits for an import, or meets code that was upgraded since the start.
    services.catalog.load()
    for module in ("api.chat", "api.openapi", "monitoring.health"):
        import_module(f"context_broker.{module}")
    app = create_app(services, gate, partial(call_tool, services))
    app.state.stopping = stopping = asyncio.Event()
    config = uvicorn.Config(
        Capacity(app, memory.most_bytes),
        log_config=None,
        access_log=False,
        proxy_headers=False,
        server_header=False,
        lifespan="off",
        timeout_keep_alive=KEEP_ALIVE_SECONDS,
        timeout_graceful_shutdown=GRACE_SECONDS,
    )

    class Server(uvicorn.Server):
        async def shutdown(self, sockets: list[socket.socket] | None = None) -> None:
            asyncio.get_running_loop().call_later(CHAT_GRACE_SECONDS, stopping.set)
            await super().shutdown(sockets)

    return Server(config)
