"""`context-broker import` and `context-broker export`."""

import gzip
import json
import os
import re
import shlex
from collections import Counter
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from context_broker.cli.mcp import login_name
from context_broker.cli.remote import DEFAULT_URL, AsJson, Exclude, Key, Url, connected
from context_broker.cli.terminal import complain, say, say_json
from context_broker.core.errors import BrokerError, InvalidInput

if TYPE_CHECKING:
    from rich.progress import Progress

    from context_broker.transfer.detection import Report

# Every call of an import or an export is safe to repeat.
RETRIES = 6


def import_(
    file: Annotated[Path, typer.Argument(help="An export or a session file, or a folder of them.")],
    user: Annotated[
        str | None, typer.Option(help="Whose memory it becomes. `mcp` uses your login name.")
    ] = None,
    exclude: Exclude = None,
    dry_run: Annotated[
        bool, typer.Option("--dry-run", help="Count and estimate; store nothing.")
    ] = False,
    restore_erased: Annotated[
        bool, typer.Option("--restore-erased", help="Also bring back what was erased here.")
    ] = False,
    url: Url = DEFAULT_URL,
    key: Key = None,
    as_json: AsJson = False,
) -> None:
    """Bring in a history from another product, or a bundle from `export`.

    It reads ChatGPT, Claude, Open WebUI, LibreChat, Claude Code, Codex, OpenAI, ShareGPT and mem0.
    Running it again adds only what is new, so that is also how to resume.

    Example: context-broker import chatgpt-export.zip --user ana
    """
    from context_broker.transfer.files import Source
    from context_broker.transfer.importer import Importer
    from context_broker.transfer.sessions.places import Exclusions, as_pattern

    source = Source(file)
    user = (user or "").strip() or None
    with connected(url, key, RETRIES) as broker, _progress() as progress:
        task = progress.add_task("Reading")

        def tick() -> None:
            seen = importer.report.added + importer.report.already_there
            progress.update(
                task, description=_listed(seen), completed=source.done, total=source.size
            )

        importer = Importer(
            None if dry_run else broker.call, user, tick, restores_erased=restore_erased
        )
        importer.exclusions = Exclusions(map(as_pattern, exclude or ()))
        try:
            importer.run(source)
        except InvalidInput as error:
            importer.report.fail(file.name, error.message)
        except (BrokerError, KeyboardInterrupt) as error:
            importer.report.fail(
                "Stopped", f"{str(error) or 'Interrupted.'} Run it again to resume."
            )
    if importer.has_unowned:
        importer.report.warnings.append(_no_user_hint(dry_run))
    (_report_json if as_json else _report)(importer.report, dry_run)
    raise typer.Exit(1 if importer.report.failed else 0)


def export(
    file: Annotated[Path, typer.Argument(help="JSON Lines, gzipped if the name ends in .gz.")],
    user: Annotated[
        str | None, typer.Option(help="Only this user's. Default: the tenant's.")
    ] = None,
    url: Url = DEFAULT_URL,
    key: Key = None,
    as_json: AsJson = False,
) -> None:
    """Write all that is stored, but for keys, to a bundle that `import` reads.

    Example: context-broker export memory.jsonl.gz --user ana
    """
    from context_broker.transfer.bundle import exported

    counts: Counter[str] = Counter()
    with (
        connected(url, key, RETRIES) as broker,
        _replacing(file) as output,
        _progress() as progress,
    ):
        task = progress.add_task("Exporting", total=None)
        for record in exported(broker.call, user):
            output.write(json.dumps(record, ensure_ascii=False).encode() + b"\n")
            counts[record["type"]] += 1
            progress.update(task, description=f"{counts.total():,} records")
    del counts["header"], counts["end"]
    if others := record.get("other_tenants", []):
        complain(
            f"Other tenants are left out: {', '.join(others)}. "
            "Export each with --key and an admin's key of that tenant."
        )
    if as_json:
        say_json({"file": str(file), "records": counts, "other_tenants": others})
    else:
        by_kind = {f"{kind} records": count for kind, count in counts.items()}
        say(f"Wrote {_listed(by_kind)} to {file}.")


def _no_user_hint(dry_run: bool) -> str:
    again = "add" if dry_run else "import a second copy with"
    return (
        "With no --user, conversations and their facts belong to no one. "
        "`context-broker mcp` will find the messages, but it recalls only the facts of your login "
        f"name. For it to recall these, {again} `--user {shlex.quote(login_name())}`."
    )


@contextmanager
def _replacing(file: Path) -> Iterator[Any]:
    """An earlier file stays until the new one is whole. Only its owner can read it."""
    if file.exists() and not file.is_file():
        raise InvalidInput(f"{file} is not a regular file. Name one, such as memory.jsonl.gz.")
    draft = file.with_name(f"{file.name}.{os.getpid()}.part")
    try:
        draft.touch(mode=0o600, exist_ok=False)
        try:
            with (gzip.open if file.suffix == ".gz" else open)(draft, "wb") as output:
                yield output
            draft.replace(file)
        finally:
            draft.unlink(missing_ok=True)
    except OSError as error:
        raise InvalidInput(f"{file} cannot be written: {error.strerror}.") from None


def _progress() -> "Progress":
    from rich.console import Console
    from rich.progress import BarColumn, Progress, TaskProgressColumn, TextColumn

    console = Console(stderr=True)
    columns = BarColumn(), TaskProgressColumn(), TextColumn("{task.description}", markup=False)
    return Progress(*columns, console=console, transient=True, disable=not console.is_terminal)


def _listed(counts: Mapping[str, int]) -> str:
    def counted(name: str, count: int) -> str:
        singular = re.sub(r"s\b", "", name.replace("entities", "entity"), count=1)
        return f"{count:,} {singular if count == 1 else name}"

    return ", ".join(counted(*each) for each in counts.items() if each[1]) or "nothing"


def _report_json(report: "Report", dry_run: bool) -> None:
    fields = {
        name: +value if isinstance(value, Counter) else value
        for name, value in vars(report).items()
    }
    say_json(fields | {"formats": sorted(report.formats), "dry_run": dry_run})


def _report(report: "Report", dry_run: bool) -> None:
    lines = {"Format": ", ".join(sorted(report.formats)) or "not recognised"}
    lines["Would read" if dry_run else "Added"] = _listed(report.added)
    if not dry_run:
        lines["Already there"] = _listed(report.already_there)
    lines["Skipped"] = _listed(report.skipped)
    if dry_run:
        tokens = report.estimated_tokens
        lines["Model tokens"] = (
            f"about {tokens['embedding']:,} to embed, and {tokens['extraction']:,} to extract "
            "facts if a language model is set"
        )
    if report.failed:
        lines["Failed"] = f"{report.failed:,}"
    for label, text in lines.items():
        say(f"{label:<14} {text}")
    for line in (*report.failures, *report.warnings):
        complain(line)
