"""`context-broker connect`."""

import json
import os
import shlex
import shutil
from pathlib import Path
from typing import Annotated, Any, Literal

import typer

from context_broker.cli import presence
from context_broker.cli.hooks.connection import SETTINGS_FILE
from context_broker.cli.mcp import checked_name, login_name
from context_broker.cli.remote import (
    DEFAULT_URL,
    AsJson,
    DataDir,
    Exclude,
    Key,
    data_directory,
    named_data_dir,
    reporting,
)
from context_broker.cli.terminal import complain, say, say_json
from context_broker.core.errors import InvalidInput, Unavailable

# What a session's progress is kept in, by the hooks.
PROGRESS = ("open", "read", "owed")
DESTINATION_FILE = "destination.json"
_DESTINATION = ("url", "data_dir", "user", "login")

Settings = dict[str, Any]


def connect(
    tool: Annotated[Literal["claude-code", "codex"], typer.Argument(help="The coding agent.")],
    user: Annotated[
        str | None, typer.Option(help="Whose memory. Default: the key's user, or your login name.")
    ] = None,
    exclude: Exclude = None,
    include: Annotated[list[str] | None, typer.Option(help="Take back an --exclude.")] = None,
    remove: Annotated[
        bool, typer.Option("--remove", help="Undo it. What was stored stays in the broker.")
    ] = False,
    dry_run: Annotated[
        bool, typer.Option("--dry-run", help="Show the changes, and make none.")
    ] = False,
    url: Annotated[
        str | None,
        typer.Option(
            envvar="CONTEXT_BROKER_URL",
            help="The broker's address. Default: `local`, which the agent starts when it must.",
        ),
    ] = None,
    key: Key = None,
    data_dir: DataDir = None,
    as_json: AsJson = False,
) -> None:
    """Give a coding agent memory: its sessions are stored, and each new one is briefed.

    It adds an MCP server and hooks to your settings for that agent. Run it again to change an
    option; those that you leave out stay as they are.

    Example: context-broker connect claude-code --exclude ~/clients --exclude .env
    """
    with reporting():
        if os.name != "posix":
            raise InvalidInput("The hooks need Linux or macOS. On Windows, connect inside WSL.")
        from context_broker.cli.connect.agents import Agent

        agent, notes = Agent.named(tool), list[str]()
        settings_file = agent.folder / SETTINGS_FILE
        before = _load(settings_file, must_open=not remove)
        settings: Settings = {}
        if not remove:
            settings = {"tool": tool, "user": None, "login": login_name(), "exclude": []} | before
            settings |= _broker(before, url, key, data_dir)
            settings["user"] = settings["user"] if user is None else checked_name("--user", user)
            settings["exclude"] = _patterns(settings["exclude"], exclude or [], include or [])
            notes += _try(settings)
        # Read only now, since the agent may have written to them while the broker was tried.
        files = [
            agent.with_hooks(wanted=not remove),
            agent.with_server(wanted=not remove, notes=notes),
        ]
        changes = {str(file.path): file.changes for file in files if file.changes}
        for file in files:
            file.require_writable()
        if files[0].root.get("disableAllHooks") and not remove:
            notes.append(f"No hook runs while {agent.hooks_file} has disableAllHooks.")
        if settings != before:
            changes[str(settings_file)] = _described(before, settings)
        if not dry_run:
            if not remove:
                _save(settings_file, settings)
            for file in files:
                file.save()
            if remove:
                _clear(agent.folder)

    if as_json:
        say_json({"changes": changes, "notes": notes, "dry_run": dry_run})
        return
    for path, lines in changes.items():
        say("\n  ".join([path, *lines]))
    for note in notes:
        complain(note)
    if dry_run or not changes:
        say("Nothing was changed.")
    elif remove:
        say(f"{agent.title} is disconnected. What was stored is still in the broker.")
    else:
        say(f"\n{agent.title} is connected. {agent.next_step}")
        if _destination(before) != _destination(settings) and agent.sessions.is_dir():
            say(f"To bring in earlier sessions: {_import_command(agent.sessions, settings)}")


def _load(file: Path, *, must_open: bool = False) -> Settings:
    try:
        return dict(json.loads(file.read_bytes()))
    except (OSError, ValueError, TypeError) as error:
        if must_open and file.exists():
            raise InvalidInput(
                f"{file} cannot be read: {error}. It has your exclusions, so mend it, or start "
                "again with --remove."
            ) from None
        return {}


def _destination(settings: Settings) -> Settings:
    return {name: settings.get(name) for name in _DESTINATION}


def _clear(folder: Path) -> None:
    """How far each session was read stays, so that connecting again brings back nothing erased."""
    if not any(folder.glob("read/*")):
        shutil.rmtree(folder, ignore_errors=True)
    for each in folder.glob("*"):
        if each.name not in ("read", DESTINATION_FILE, ".gitignore"):
            shutil.rmtree(each) if each.is_dir() else each.unlink()


def _broker(before: Settings, url: str | None, key: str | None, data_dir: Path | None) -> Settings:
    """A key is kept only for the broker that it was given for."""
    from context_broker.cli.client import Remote

    named = named_data_dir(data_dir)
    with Remote(url or before.get("url") or DEFAULT_URL, key) as remote:
        is_local = url == DEFAULT_URL or not (url or (before.get("url") and not named))
        if not is_local and remote.http.base_url.scheme not in ("http", "https"):
            raise InvalidInput("--url: give an address that starts with http:// or https://.")
    folder = str(named or before.get("data_dir") or data_directory())
    place = {"url": None, "data_dir": folder} if is_local else {"url": remote.url, "data_dir": None}
    is_same = all(before.get(name) == value for name, value in place.items())
    if named and not is_local:  # If that address is this directory's broker, its key serves.
        place["key_dir"] = str(named)
    return place | {"key": remote.key or (before.get("key") if is_same else None)}


def _patterns(kept: list[str], exclude: list[str], include: list[str]) -> list[str]:
    from context_broker.transfer.sessions.places import as_pattern

    if not all(map(str.strip, [*exclude, *include])):
        raise InvalidInput("--exclude and --include: give a project, a folder or a file.")
    patterns = dict.fromkeys([*kept, *map(as_pattern, exclude)])
    for pattern in map(as_pattern, include):
        if patterns.pop(pattern, True):
            raise InvalidInput(f"--include: {pattern} is not among the exclusions {kept}.")
    return list(patterns)


def _try(settings: Settings) -> list[str]:
    """A hook cannot say much, so a key that the broker refuses is refused here."""
    from context_broker.cli.client import Remote

    if not (url := settings["url"] or presence.look(Path(settings["data_dir"])).url):
        return []
    data_dir = Path(settings["data_dir"] or settings.get("key_dir") or data_directory())
    with Remote(url, settings["key"], data_dir=data_dir) as broker:
        broker.http.timeout = 10
        try:
            # With no messages, it stores nothing.
            nothing = {"conversation_id": "0" * 32, "messages": []}
            broker.call("import_messages", **nothing, user_id=settings["user"])
        except Unavailable:
            return [f"No broker answers at {url} now. Sessions will be stored once one does."]
    return []


def _save(file: Path, settings: Settings) -> None:
    from context_broker.cli.connect.files import write_whole

    try:
        # Some people keep their agent's settings in a repository, and this folder has the key.
        write_whole(file.with_name(".gitignore"), b"*\n")
        noted, destination = file.with_name(DESTINATION_FILE), _destination(settings)
        for folder in map(file.with_name, PROGRESS):
            # What was meant for one broker or user must not go to another.
            if _load(noted) != destination:
                shutil.rmtree(folder, ignore_errors=True)
            folder.mkdir(mode=0o700, exist_ok=True)
        write_whole(noted, json.dumps(destination).encode())
        write_whole(file, json.dumps(settings, indent=2).encode() + b"\n")
    except OSError as error:
        raise InvalidInput(f"{file.parent} cannot be written: {error.strerror}.") from None


def _described(before: Settings, after: Settings) -> list[str]:
    def lines(settings: Settings) -> list[str]:
        if not settings:
            return []
        user, key = settings.get("user"), settings.get("key")
        login = f"{settings.get('login')}{', unless the key has one' if key else ''}"
        return [
            f"broker: {settings.get('url') or settings.get('data_dir')}",
            f"user: {user or login}",
            *(["key: (not shown)"] if key else []),
            *(f"exclude: {pattern}" for pattern in settings.get("exclude", ())),
        ]

    old, new = lines(before), lines(after)
    changed = [f"- {each}" for each in old if each not in new]
    changed += [f"+ {each}" for each in new if each not in old]
    return changed or ["~ key: (not shown)"]


def _import_command(sessions: Path, settings: Settings) -> str:
    words = ["context-broker", "import", str(sessions)]
    words += ["--user", settings["user"] or settings["login"]]
    words += ["--url", settings["url"]] if settings["url"] else []
    if settings["data_dir"] not in (None, str(data_directory())):
        words = ["env", f"CONTEXT_BROKER_DATA_DIR={settings['data_dir']}", *words]
    return shlex.join(words + [f"--exclude={pattern}" for pattern in settings["exclude"]])
