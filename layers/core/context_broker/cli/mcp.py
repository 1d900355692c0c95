"""`context-broker mcp`."""

import getpass
import json
import os
import signal
import sys
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from typing import IO, Annotated, Any

import typer

from context_broker.cli import presence
from context_broker.cli.hooks.connection import without_a_key
from context_broker.cli.remote import (
    DEFAULT_URL,
    DataDir,
    Key,
    Url,
    config_option,
    data_directory,
    reporting,
)
from context_broker.core import limits
from context_broker.core.errors import InvalidInput, InvalidSettings, Unavailable

# The client has its own patience, and a brokered call or a chat can be long.
REPLY_SECONDS = 900


def mcp(
    user: Annotated[
        str | None,
        typer.Option(
            help="Keep to this user's memory. Without it, what is stored goes under your login "
            "name, and search covers every conversation."
        ),
    ] = None,
    project: Annotated[str | None, typer.Option(help="The project that it works in.")] = None,
    toolsets: Annotated[
        list[str] | None,
        typer.Option(help="List only these, such as memory or memory,lessons. Default: all."),
    ] = None,
    url: Url = DEFAULT_URL,
    key: Key = None,
    data_dir: DataDir = None,
    config: Annotated[
        Path | None,
        config_option("For a broker that this starts. Default: config.yml in the data directory."),
    ] = None,
    linger: Annotated[
        float,
        typer.Option(min=0, help="Seconds that such a broker outlives its last client."),
    ] = 5,
    connection: Annotated[
        Path | None,
        typer.Option(
            help="Take the broker, key and user from this file, which `connect` writes, "
            "and work in this repository's project."
        ),
    ] = None,
) -> None:
    """Speak MCP over stdio. With no --url, it joins the broker on this machine or starts one.

    Example: claude mcp add context-broker -- context-broker mcp --toolsets memory
    """
    from context_broker.cli.bridge import Bridge
    from context_broker.cli.client import Remote
    from context_broker.cli.on_demand import OnDemand

    signal.signal(signal.SIGINT, signal.SIG_DFL)  # Nothing here needs tidying.
    with reporting(), ExitStack() as stack:
        login, claim = login_name(), None
        if connection:
            url, key, data_dir, user, login, excluded = _connected(connection)
            claim = None if project else _repository(excluded)
        is_local = url == DEFAULT_URL
        remote = stack.enter_context(Remote("127.0.0.1" if is_local else url, key))
        http = remote.http
        http.timeout.read = REPLY_SECONDS
        http.params = {"toolsets": ",".join(toolsets)} if toolsets else {}
        bearer = [(b"Authorization", f"Bearer {remote.key}".encode())] if remote.key else []
        http.headers = [*http.headers.raw, *bearer, *_scopes(user, login, project)]
        local = OnDemand(data_directory(data_dir), config and config.expanduser().resolve(), linger)
        if is_local:
            try:
                stack.enter_context(presence.attending(local.data_dir))
            except OSError as error:
                raise InvalidSettings(
                    f"Cannot use {local.data_dir} for data: {error.strerror}."
                ) from None
            stack.callback(local.recover)

        def locate() -> tuple[str, dict[str, str]]:
            address = local.url() if is_local else str(http.base_url).rstrip("/")
            return (address, {}) if remote.key else without_a_key(address, str(local.data_dir))

        def enter_project(address: str, headers: dict[str, str]) -> None:
            """The one that the hooks use. A key that may not claim one goes by the name."""
            if claim and "X-Project" not in http.headers:
                asked = claim | {"default_user_id": login}
                reply = http.post(f"{address}/v1/tools/project_claim", json=asked, headers=headers)
                if reply.is_server_error or reply.status_code == 429:
                    raise Unavailable("The broker could not name this project. Try again.")
                name = reply.json()["project"] if reply.is_success else claim["name"]
                if "X-Project" not in (known := http.headers):
                    http.headers = [*known.raw, (b"X-Project", name.encode())]

        output = stack.enter_context(_protocol_output())
        Bridge(http, locate, restarts=is_local, output=output, prepare=enter_project).run(
            sys.stdin.buffer
        )


def login_name() -> str:
    try:
        return getpass.getuser()
    except (KeyError, OSError):  # As in a container whose user has no name.
        return "user"


def checked_name(flag: str, value: str) -> str:
    if not 0 < len(value := value.strip()) <= limits.NAME_CHARS or min(value) < " ":
        raise InvalidInput(f"{flag}: give 1 to {limits.NAME_CHARS} characters, on one line.")
    return value


def _connected(file: Path) -> tuple[str, str | None, Path | None, str | None, str, list[str]]:
    try:
        given = json.loads(file.read_bytes())
        data_dir = Path(named) if (named := given["data_dir"] or given.get("key_dir")) else None
        url, excluded = given["url"] or DEFAULT_URL, given.get("exclude", [])
        return url, given["key"], data_dir, given["user"], given["login"], excluded
    except (OSError, ValueError, LookupError, TypeError):
        raise InvalidInput(f"{file} cannot be read. Run `context-broker connect` again.") from None


def _repository(excluded: list[str]) -> dict[str, Any]:
    """The one that the agent works in. The name of one that is excluded is not sent."""
    from context_broker.transfer.sessions.places import Exclusions
    from context_broker.transfer.sessions.repository import claim_of

    folder = os.environ.get("CLAUDE_PROJECT_DIR") or str(Path.cwd())
    unnamed = {"name": "excluded", "old_name": None}
    return claim_of(folder) | (unnamed if Exclusions(excluded).has_folder(folder) else {})


def _scopes(user: str | None, login: str, project: str | None) -> Iterator[tuple[bytes, bytes]]:
    # A default must not confine: that would hide history that has no user, and clash with a key's.
    headers = [
        ("X-Default-User-Id", "--user", login if user is None else None),
        ("X-User-Id", "--user", user),
        ("X-Project", "--project", project),
    ]
    for header, flag, value in headers:
        if value is not None:
            yield header.encode(), checked_name(flag, value).encode(errors="surrogateescape")


@contextmanager
def _protocol_output() -> Iterator[IO[bytes]]:
    """The real stdout. From here on, whatever else is printed goes to stderr."""
    with suppress(BrokenPipeError), os.fdopen(os.dup(1), "wb") as output:
        os.dup2(2, 1)
        yield output
