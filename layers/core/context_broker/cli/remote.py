"""What every command that talks to a running broker shares: its options, its client, its errors."""

import os
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer
from platformdirs import user_data_path

from context_broker.cli import presence
from context_broker.cli.terminal import complain
from context_broker.core.errors import BrokerError, Unavailable

if TYPE_CHECKING:
    from context_broker.cli.client import Remote

DATA_DIR_VARIABLE = "CONTEXT_BROKER_DATA_DIR"

DataDir = Annotated[
    Path | None, typer.Option(envvar=DATA_DIR_VARIABLE, help="Default: your user data folder.")
]


def config_option(help: str) -> Any:
    return typer.Option(envvar="CONTEXT_BROKER_CONFIG", help=help)


def named_data_dir(given: Path | None = None) -> Path | None:
    named = given or os.environ.get(DATA_DIR_VARIABLE)
    return Path(named).expanduser().resolve() if named else None


def data_directory(given: Path | None = None) -> Path:
    return named_data_dir(given) or user_data_path("context-broker").resolve()


# Stands for the broker that has noted its address in the data directory.
DEFAULT_URL = "local"
# Tried when none has, and no data directory was named.
USUAL_URL = "http://127.0.0.1:8080"

Url = Annotated[str, typer.Option(envvar="CONTEXT_BROKER_URL", help="The broker's address.")]
Key = Annotated[
    str | None,
    typer.Option(envvar="CONTEXT_BROKER_KEY", help="Not needed for a broker on this machine."),
]
Exclude = Annotated[
    list[str] | None,
    typer.Option(help="A project, folder or file to keep out of coding sessions. Repeat it."),
]
AsJson = Annotated[bool, typer.Option("--json", help="Print JSON, for a program to read.")]


@contextmanager
def reporting() -> Iterator[None]:
    """A failure inside it ends the command with its message, and status 1."""
    try:
        yield
    except BrokerError as error:
        complain(error.message)
        raise typer.Exit(1) from None


@contextmanager
def reached(
    url: str, key: str | None, data_dir: Path | None = None, retries: int = 0
) -> Iterator["Remote"]:
    from context_broker.cli.client import START_ONE, Remote

    directory = data_directory(data_dir)
    with ExitStack() as stack:
        if url == DEFAULT_URL:
            if presence.look(directory).is_alive:
                with suppress(OSError):  # Another account's broker can be used, but not kept up.
                    stack.enter_context(presence.attending(directory))
            if not (noted := presence.look(directory).url) and named_data_dir(data_dir):
                raise Unavailable(f"No broker is serving {directory}. {START_ONE}")
            url = noted or USUAL_URL
        yield stack.enter_context(Remote(url, key, retries, directory))


@contextmanager
def connected(url: str, key: str | None, retries: int = 0) -> Iterator["Remote"]:
    """A failure inside it ends the command with its message, and status 1."""
    with reporting(), reached(url, key, retries=retries) as broker:
        yield broker
