"""Printing stored text so that it stays text."""

import io
import json
import re
import sys
from collections.abc import Iterable, Sequence
from typing import TYPE_CHECKING, Any

import typer

if TYPE_CHECKING:
    from pydantic import BaseModel
    from rich.console import Console

# Escape sequences can move the cursor or set the clipboard, and direction marks can reorder a line.
_CONTROLS = re.compile("[\x00-\x08\x0b-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069\ud800-\udfff]")


def plain(text: object) -> str:
    return _CONTROLS.sub("\ufffd", str(text).replace("\r\n", "\n"))


def one_line(text: object) -> str:
    return " ".join(plain(text).split())


def _tolerate_any_text() -> None:
    """A terminal that is not UTF-8 cannot show every character."""
    if isinstance(sys.stdout, io.TextIOWrapper) and sys.stdout.errors != "replace":
        sys.stdout.reconfigure(errors="replace")


def console() -> "Console":
    """It reads no markup. What it is given must still pass through `plain`."""
    from rich.console import Console

    _tolerate_any_text()
    return Console(markup=False, emoji=False, highlight=False)


def say_passage(heading: str, text: object) -> None:
    """The text is indented, so that none of its lines can pass for a heading."""
    from rich.padding import Padding
    from rich.text import Text

    screen = console()
    screen.print(Text(one_line(heading), "bold"), soft_wrap=True)
    screen.print(Padding(Text(plain(text).strip()), (0, 0, 0, 4), expand=False))
    screen.print()


def say_table(headings: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
    from rich.table import Column, Table
    from rich.text import Text

    table = Table(*(Column(name, overflow="fold") for name in headings), box=None, pad_edge=False)
    for row in rows:
        table.add_row(*(Text("" if cell is None else one_line(cell)) for cell in row))
    console().print(table)


def say(text: object) -> None:
    _tolerate_any_text()
    typer.echo(plain(text))


def complain(text: object) -> None:
    typer.echo(plain(text), err=True)


def as_sent(result: "BaseModel") -> dict[str, Any]:
    return result.model_dump(mode="json", exclude_unset=True)


def say_json(value: Any) -> None:
    typer.echo(json.dumps(value, indent=2, default=as_sent))
