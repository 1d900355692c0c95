"""The commands, gathered."""

import atexit
import gc
from typing import Annotated

import typer

from context_broker import __version__
from context_broker.cli.backups import backup, restore
from context_broker.cli.connect.command import connect
from context_broker.cli.docs import docs
from context_broker.cli.doctor import doctor
from context_broker.cli.jobs import jobs
from context_broker.cli.keys import keys
from context_broker.cli.mcp import mcp
from context_broker.cli.search import search
from context_broker.cli.serve import serve
from context_broker.cli.skills import skills
from context_broker.cli.transfer import export, import_
from context_broker.cli.usage import usage
from context_broker.cli.window import window

# Collecting every module's objects on the way out would take a fifth of a short command's time.
atexit.register(gc.freeze)

# A traceback's locals would show users' text and keys.
app = typer.Typer(no_args_is_help=True, add_completion=False, pretty_exceptions_enable=False)
app.command()(serve)
app.command()(mcp)
app.command()(connect)
app.command()(search)
app.command()(window)
app.command("import")(import_)
app.command()(export)
app.command()(backup)
app.command()(restore)
app.command()(skills)
app.add_typer(docs, name="docs")
app.command()(keys)
app.command()(jobs)
app.command()(usage)
app.command()(doctor)


def _show_version(asked: bool) -> None:
    if asked:
        typer.echo(__version__)
        raise typer.Exit


@app.callback()
def main(
    version: Annotated[
        bool, typer.Option("--version", callback=_show_version, help="Show the version.")
    ] = False,
) -> None:
    """The memory of an LLM agent, as a service."""
