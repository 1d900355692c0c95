"""`context-broker serve`."""

import json
import logging
import os
import signal
import sys
import threading
from collections.abc import Callable
from contextlib import closing
from pathlib import Path
from typing import IO, Annotated

import typer

from context_broker.cli.presence import Presence, look
from context_broker.cli.remote import DataDir, config_option, data_directory
from context_broker.core.errors import BrokerError, InvalidSettings

# What `serve` writes before the reason that it cannot start.
REFUSAL = "Cannot serve. "


def serve(
    host: Annotated[str, typer.Option(help="Any address but loopback needs keys.")] = "127.0.0.1",
    port: Annotated[int, typer.Option(min=0, max=65_535, help="0 picks a free one.")] = 8080,
    data_dir: DataDir = None,
    config: Annotated[Path | None, config_option("Default: ./config.yml, if it exists.")] = None,
) -> None:
    """Run everything on this machine. Set DATABASE_URL to use your own PostgreSQL.

    Example: context-broker serve --port 9000 --data-dir ./memory
    """
    raise typer.Exit(run(host, port, data_directory(data_dir), config))


def run(
    host: str,
    port: int,
    data_dir: Path,
    config: Path | None,
    claimed: IO[bytes] | None = None,
    linger: float | None = None,
) -> int:
    """The exit status. With `linger`, it stops that many seconds after its last client has gone."""
    logging.basicConfig(format="%(asctime)s %(levelname)s %(message)s")
    with closing(Presence(data_dir, claimed)) as presence:
        try:
            _run(host, port, data_dir, config, presence, linger)
        except BrokerError as error:
            typer.echo(REFUSAL + error.message, err=True)
            return 1
    return 0


def _run(
    host: str,
    port: int,
    data_dir: Path,
    config: Path | None,
    presence: Presence,
    linger: float | None,
) -> None:
    # A signal only asks. Start-up and shutdown always finish, so PostgreSQL is never left behind.
    stop = threading.Event()
    _when_told_to_stop(stop.set)
    signal.signal(signal.SIGHUP, lambda *_: None)

    from context_broker.backends import memory
    from context_broker.runtime import server
    from context_broker.runtime.local import open_broker

    memory.share_arenas()
    database_url = os.environ.get("DATABASE_URL")
    if not database_url:
        _refuse_beside_on_demand(data_dir)
    with server.listen(host, port) as listener:
        keyless = server.is_loopback(listener)
        key = server.operator_key(data_dir, required=not keyless)
        with open_broker(data_dir, config, database_url) as broker:
            signal.signal(signal.SIGHUP, lambda *_: broker.servers.follow_settings(forgive=True))
            url, nearby = server.url_of(host, listener), server.url_from_here(listener)
            key_place = data_dir / server.OPERATOR_KEY_FILE
            if os.environ.get(server.OPERATOR_KEY_VARIABLE):
                key_place = Path(server.OPERATOR_KEY_VARIABLE)
            access = f"by key; the operator's is in {key_place}"
            gate = server.gate_for(broker.services, data_dir, key, loopback=keyless)
            if keyless and not gate.why_key_is_needed():
                access = "no key needed from this machine"
            # A client can start this same broker again only if it is keyless and embedded.
            finding = ["--url", nearby] if database_url or not keyless else _flags(data_dir, config)
            if database_url and keyless:
                finding += ["--data-dir", str(data_dir)]  # Its key is there.
            http = server.http_server(gate)
            presence.announce(nearby, on_demand=linger is not None)
            typer.echo(
                f"Context Broker is serving on {url}\n"
                f"  Inspector {url}/\n"
                f"  MCP       {url}/mcp\n"
                f"  Proxy     {url}/memory/v1 for an OpenAI client, {url}/memory for Anthropic's\n"
                f"  REST      {url}/v1/tools/NAME (see {url}/openapi.json)\n"
                f"  Data      {'DATABASE_URL' if database_url else data_dir}\n"
                f"  Settings  {config or 'config.yml, whenever it exists'}\n"
                f"  Access    {access}\n\n"
                f"For an MCP client, such as in ~/.cursor/mcp.json or Claude Code's .mcp.json:\n"
                f"{_snippet(finding, keyless=keyless)}"
            )

            def stop_serving() -> None:
                http.should_exit = True

            def stop_when_unused(seconds: float) -> None:
                presence.withdraw_when_unused(seconds)
                stop_serving()

            # Before the last look at `stop`, since uvicorn hears signals only once it is running.
            _when_told_to_stop(stop_serving)
            if linger is not None:
                threading.Thread(target=stop_when_unused, args=[linger], daemon=True).start()
            try:
                if not stop.is_set():
                    memory.collect_seldom()
                    http.run([listener])
            finally:
                presence.withdraw()


def _when_told_to_stop(action: Callable[[], None]) -> None:
    for number in (signal.SIGINT, signal.SIGTERM):
        signal.signal(number, lambda *_: action())


def _refuse_beside_on_demand(data_dir: Path) -> None:
    """Nobody typed a command to start that one, so say where it came from."""
    if (seen := look(data_dir)).url and seen.address and seen.address.on_demand:
        raise InvalidSettings(
            f"Another broker is using {data_dir}: an MCP client started it, at {seen.url}. Use "
            "that one, or close the MCP clients, or choose another --data-dir."
        )


def _flags(data_dir: Path, config: Path | None) -> list[str]:
    settings_file = (config or Path("config.yml")).resolve()
    flags = ["--data-dir", str(data_dir)]
    return [*flags, "--config", str(settings_file)] if settings_file.exists() else flags


def installed_command() -> str:
    """A desktop client has a PATH of its own."""
    installed = Path(sys.executable).with_name("context-broker")
    return str(installed) if installed.exists() else installed.name


def _snippet(flags: list[str], *, keyless: bool) -> str:
    entry = {
        "command": installed_command(),
        "args": ["mcp", "--toolsets", "memory", *flags],
    } | ({} if keyless else {"env": {"CONTEXT_BROKER_KEY": "YOUR_KEY"}})
    fields = ",\n".join(f'    "{name}": {json.dumps(value)}' for name, value in entry.items())
    return f'  {{"mcpServers": {{"context-broker": {{\n{fields}\n  }}}}}}'
