"""`context-broker doctor`."""

import os
import shutil
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from context_broker.cli import presence
from context_broker.cli.remote import (
    DEFAULT_URL,
    AsJson,
    DataDir,
    Key,
    Url,
    config_option,
    data_directory,
    reached,
)
from context_broker.cli.terminal import console, one_line, say_json
from context_broker.core.errors import BrokerError, Forbidden, InvalidSettings, Unauthenticated

if TYPE_CHECKING:
    from context_broker.cli.client import Remote

Check = dict[str, str]

# PostgreSQL stops when it cannot write its log.
LEAST_FREE_BYTES = 500_000_000
CONNECT_SECONDS = 10
_STYLES = {"ok": "green", "off": "dim", "skipped": "yellow", "degraded": "yellow", "down": "red"}
# What to do about a failure in /health, whose own words give only the cause.
_FIXES = {
    "database": "Check that PostgreSQL runs and that the broker can reach it; its log has more.",
    "jobs": "Run `context-broker jobs`, mend the cause, then `context-broker jobs retry`.",
}


def doctor(
    url: Url = DEFAULT_URL,
    key: Key = None,
    data_dir: DataDir = None,
    config: Annotated[Path | None, config_option("A settings file to check.")] = None,
    as_json: AsJson = False,
) -> None:
    """Check the settings, database, providers and embedding dimensions, and name the fix.

    If no broker answers, it checks this machine's settings file and data directory.

    Example: context-broker doctor --config config.yml
    """
    try:
        with reached(url, key, data_dir) as broker:
            checks = _of_broker(broker)
        if config:
            checks["settings_file"] = _settings_file(config)
    except BrokerError as error:
        checks = {"broker": _check("down", error.message)}
        checks |= _of_machine(data_directory(data_dir), config)
    is_well = all(check["status"] not in ("down", "degraded") for check in checks.values())
    if as_json:
        say_json({"ok": is_well, "checks": checks})
    else:
        _show(checks)
    raise typer.Exit(0 if is_well else 1)


def _check(status: str, detail: str) -> Check:
    return {"status": status, "detail": detail}


def _of_broker(broker: "Remote") -> dict[str, Check]:
    health = broker.health()
    checks = {"broker": _check("ok", f"Version {health.get('version')} at {broker.url}")}
    for name, check in health["checks"].items():
        if name in _FIXES and check["status"] in ("down", "degraded"):
            check["detail"] += f" {_FIXES[name]}"
        checks[name] = check
    if health["status"] == "unhealthy":
        return checks
    try:
        checks |= broker.providers_check().model_dump()["checks"]
    except (Unauthenticated, Forbidden) as error:
        is_refused = isinstance(error, Unauthenticated) and broker.key
        advice = "To try the providers and dimensions, give an admin's key with --key."
        checks["providers"] = (
            _check("down", f"{error.message} {advice}") if is_refused else _check("skipped", advice)
        )
    except BrokerError as error:
        checks["providers"] = _check("down", error.message)
    return checks


def _of_machine(data_dir: Path, config: Path | None) -> dict[str, Check]:
    # `serve` reads the first of these, and a broker that `mcp` starts reads the second.
    usual = (Path("config.yml"), data_dir / "config.yml")
    checks = {"settings": _settings_file(config or next(filter(os.path.exists, usual), None))}
    try:
        checks["data"] = _data(data_dir)
    except OSError as error:
        checks["data"] = _check("down", f"{data_dir}: {error.strerror}. Choose another --data-dir.")
    if database_url := os.environ.get("DATABASE_URL"):
        checks["database"] = _database(database_url)
    return checks


def _settings_file(path: Path | None) -> Check:
    from context_broker.runtime.settings import load

    source = path or "With no config.yml, the defaults and the environment"
    try:
        _, warnings = load(path.read_bytes() if path else b"")
    except OSError as error:
        return _check("down", f"Cannot read {path}: {error.strerror}. Correct --config.")
    except InvalidSettings as error:
        return _check("down", f"{source}: {error.message}")
    return _check("ok", " ".join([f"{source}: valid.", *warnings]))


def _data(data_dir: Path) -> Check:
    from context_broker.backends.embedded_postgres import MAJOR_VERSION

    nearest = next(place for place in (data_dir, *data_dir.parents) if place.exists())
    if not nearest.is_dir() or not os.access(nearest, os.W_OK | os.X_OK):
        return _check(
            "down", f"{nearest} is not a folder that you may write in. Choose another --data-dir."
        )
    if (free := shutil.disk_usage(nearest).free) < LEAST_FREE_BYTES:
        return _check("degraded", f"Only {free // 10**6} MB are free at {nearest}. Make room.")
    if (seen := presence.look(data_dir)).is_alive:
        state = (
            f"is served at {seen.url}" if seen.url else "has a broker that is starting or stopping"
        )
        return _check("ok", f"{data_dir} {state}.")
    if seen.has_crashed:
        return _check("degraded", f"The broker of {data_dir} was killed. Start it to recover.")
    if not (stamp := data_dir / "postgres" / "PG_VERSION").exists():
        return _check("ok", f"{data_dir} has no database yet. The first start makes one.")
    if (version := stamp.read_text(errors="replace").strip()) != str(MAJOR_VERSION):
        return _check(
            "down",
            f"{data_dir} was made by PostgreSQL {version}, and this release runs {MAJOR_VERSION}. "
            "Export with the release that made it, and import into another --data-dir.",
        )
    return _check("ok", f"{data_dir} holds a database.")


def _database(url: str) -> Check:
    import psycopg

    offered = "SELECT default_version FROM pg_available_extensions WHERE name = 'vector'"
    try:
        with psycopg.connect(url, connect_timeout=CONNECT_SECONDS) as connection:
            major = connection.info.server_version // 10_000
            pgvector: Any = (connection.execute(offered).fetchone() or ["0"])[0]
    except psycopg.OperationalError as error:
        return _check("down", f"{one_line(error)} Start PostgreSQL, or correct DATABASE_URL.")
    except psycopg.Error:  # The driver's own complaint would quote the password.
        return _check("down", "Write DATABASE_URL as postgresql://USER:PASSWORD@HOST/DATABASE.")
    if major < 16 or [int(part) for part in pgvector.split(".")[:2]] < [0, 8]:
        return _check("down", "DATABASE_URL needs PostgreSQL 16 and pgvector 0.8, or later ones.")
    return _check("ok", f"PostgreSQL {major} with pgvector {pgvector}.")


def _show(checks: dict[str, Check]) -> None:
    from rich.table import Column, Table
    from rich.text import Text

    table = Table.grid(Column(), Column(), Column(overflow="fold"), padding=(0, 2))
    for name, check in checks.items():
        status = Text(one_line(check["status"]), _STYLES.get(check["status"], ""))
        table.add_row(status, Text(one_line(name), "bold"), Text(one_line(check["detail"])))
    console().print(table)
