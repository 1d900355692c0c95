"""`context-broker backup` and `restore`."""

import os
import signal
import tempfile
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import Annotated

import typer

from context_broker.cli import presence
from context_broker.cli.remote import AsJson, DataDir, config_option, data_directory, reporting
from context_broker.cli.terminal import complain, say, say_json
from context_broker.core.errors import InvalidInput

_OWN = "With DATABASE_URL, use your server's own backups, or pg_dump and psql."


def backup(file: Path, data_dir: DataDir = None, as_json: AsJson = False) -> None:
    """Write every tenant's data to one new file, whether or not the broker is serving.

    Example: context-broker backup monday.zip --data-dir ./memory
    """
    from context_broker.backends.embedded_postgres import serving_url
    from context_broker.runtime import backups

    directory = data_directory(data_dir)
    with _guarded(), ExitStack() as stack:
        if presence.look(directory).url:
            stack.enter_context(presence.attending(directory))
            if not serving_url(directory / "postgres"):
                raise InvalidInput(f"The broker of {directory} runs no database there. {_OWN}")
        backups.back_up(directory, file.absolute())
    if as_json:
        say_json({"file": str(file), "bytes": file.stat().st_size})
    else:
        say(f"Backed up to {file}.")


def restore(
    file: Annotated[Path, typer.Argument(help="A backup, a data directory, or an SQL dump.")],
    data_dir: DataDir = None,
    erasures_from: Annotated[
        list[Path] | None,
        typer.Option(
            help="The old data directory, or a later backup. What it erased stays erased."
        ),
    ] = None,
    erase_user: Annotated[
        list[str] | None, typer.Option(help="USER or TENANT/USER, to be erased. Repeat it.")
    ] = None,
    check: Annotated[bool, typer.Option("--check", help="Try it, and keep nothing.")] = False,
    config: Annotated[Path | None, config_option("The broker's settings.")] = None,
    as_json: AsJson = False,
) -> None:
    """Make a new data directory from a backup.

    Example: context-broker restore monday.zip --data-dir ./new --erasures-from ./memory
    """
    from context_broker.runtime import backups

    with _guarded(is_trial=check), ExitStack() as stack:
        named = Path(stack.enter_context(tempfile.TemporaryDirectory())) if check else data_dir
        directory = data_directory(named)
        report = backups.restore(file, directory, config, erasures_from or [], erase_user or [])
    for warning in report["warnings"]:
        complain(warning)
    if as_json:
        say_json(report)
        return
    held = ", ".join(f"{table} {report[table]:,}" for table in backups.COUNTED)
    say(f"{file} can be restored: {held}." if check else f"Restored to {directory}: {held}.")
    if erasures_from or erase_user:
        erased = ", ".join(f"{kind} {count:,}" for kind, count in report["erased"].items())
        say(f"Erased again: {erased or 'nothing'}.")
    elif not check:
        say("Whatever was erased after this backup is back. --erasures-from keeps it erased.")


@contextmanager
def _guarded(*, is_trial: bool = False) -> Iterator[None]:
    """Being told to stop unwinds as Ctrl-C does, so that no draft or PostgreSQL is left."""
    with reporting(), ExitStack() as stack:
        if os.environ.get("DATABASE_URL") and not is_trial:
            raise InvalidInput(f"This is for the embedded database. {_OWN}")
        for number in (signal.SIGTERM, signal.SIGHUP):
            if signal.getsignal(number) is signal.SIG_DFL:
                signal.signal(number, signal.default_int_handler)
                stack.callback(signal.signal, number, signal.SIG_DFL)
        try:
            yield
        except OSError as error:
            raise InvalidInput(f"Nothing was changed: {error}") from None
