"""`context-broker docs`."""

import base64
import hashlib
import os
from collections.abc import Iterable, Iterator
from contextlib import suppress
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from context_broker.cli.remote import DEFAULT_URL, AsJson, Key, Url, connected, data_directory
from context_broker.cli.terminal import as_sent, complain, say, say_json
from context_broker.core import limits
from context_broker.core.errors import BrokerError, Forbidden, InvalidInput

if TYPE_CHECKING:
    from context_broker.cli.client import Remote

# Putting a document twice is the same as putting it once.
RETRIES = 3

docs = typer.Typer(no_args_is_help=True, help="Add documents.")


@docs.command()
def add(
    paths: Annotated[list[Path], typer.Argument(help="Files, and folders of them.")],
    user: Annotated[str | None, typer.Option(help="Whose they become.")] = None,
    space: Annotated[str | None, typer.Option(help="Or the space that shares them.")] = None,
    url: Url = DEFAULT_URL,
    key: Key = None,
    as_json: AsJson = False,
) -> None:
    """Add text, Markdown, HTML, PDF and DOCX files. Running it again sends only what changed.

    Example: context-broker docs add handbook/ prices.pdf --space company
    """
    if bool(user) == bool(space):
        raise typer.BadParameter("Give either --user or --space.")
    owner = {"space": space} if space else {"user_id": user}
    done: dict[str, list[str]] = {"added": [], "replaced": [], "unchanged": []}
    failed: dict[str, str] = {}
    with connected(url, key, RETRIES) as broker:
        files: dict[Path, str] = {}
        for path in paths:
            for file, name in _files(Path(os.path.abspath(path)), failed):  # noqa: PTH100
                files.setdefault(file, name)
        if not (files or failed):
            raise InvalidInput("No text, Markdown, HTML, PDF or DOCX file was found there.")
        stored = {each["name"]: each for each in _stored(broker, owner)}
        sources = {name: str(each["metadata"].get("path_sha256")) for name, each in stored.items()}
        known = _known_paths(files)
        names = {source: name for name, source in sources.items()}
        for number, (file, name) in enumerate(files.items(), 1):
            name = names.get(_digest(file)) or _free_name(file, name, sources, known)
            sources[name], place = _digest(file), f"[{number}/{len(files)}]"
            try:
                outcome = _put(broker, owner, file, name, stored.get(name, {}))
                done[outcome].append(name)
                complain(f"{place} {outcome.capitalize()} {name}")
            except Forbidden:
                raise
            except (BrokerError, OSError) as error:
                failed[str(file)] = getattr(error, "strerror", None) or str(error)
                complain(f"{place} Failed {file}: {failed[str(file)]}")
    if as_json:
        say_json(done | {"failed": failed})
    else:
        say(", ".join(f"{len(each)} {what}" for what, each in (done | {"failed": failed}).items()))
    raise typer.Exit(1 if failed else 0)


def _files(place: Path, failed: dict[str, str]) -> Iterator[tuple[Path, str]]:
    """Each with its name. Of a folder, not what is hidden, nor a link that leads out of it."""
    from context_broker.documents.formats import SUFFIXES

    def unreadable(error: OSError) -> None:
        failed[error.filename] = str(error.strerror)
        complain(f"Failed {error.filename}: {error.strerror}")

    if not place.is_dir():
        yield place, place.name
        return
    for folder, inner, names in os.walk(place, onerror=unreadable):
        inner[:] = sorted(each for each in inner if not each.startswith("."))
        # Word keeps a lock file, `~$NAME`, beside a document that is open.
        for file in (Path(folder, n) for n in sorted(names) if not n.startswith((".", "~$"))):
            if file.suffix.lower() not in SUFFIXES:
                complain(f"Left out {file}: name it, if it is a document.")
            elif not Path(os.path.realpath(file)).is_relative_to(place.resolve()):
                complain(f"Left out {file}: it is a link out of the folder.")
            else:
                yield file, file.relative_to(place.parent).as_posix()


def _stored(broker: "Remote", owner: dict[str, Any]) -> Iterator[dict[str, Any]]:
    """A user's list also has their spaces' documents, which are not theirs."""
    listed = map(as_sent, broker.paginate(broker.doc_search, **owner, limit=limits.RESULTS))
    return (each for each in listed if each["space"] == owner.get("space"))


def _digest(file: Path) -> str:
    return hashlib.sha256(bytes(file)).hexdigest()


def _known_paths(files: Iterable[Path]) -> dict[str, Path]:
    """By digest. All of a document's readers see its metadata, so paths stay on this machine."""
    paths, note = {*map(bytes, files)}, data_directory() / "document-paths"
    with suppress(OSError):
        note.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
        with note.open("ab") as added:
            before = set(note.read_bytes().split(b"\0"))
            added.write(b"".join(each + b"\0" for each in paths - before))
        paths |= before
    return {_digest(path := Path(os.fsdecode(each))): path for each in paths}


def _free_name(file: Path, name: str, sources: dict[str, str], known: dict[str, Path]) -> str:
    """With more of its folders, for as long as the name is that of another file which exists."""
    for parent in file.parents[name.count("/") + 1 :]:
        if not os.path.exists(other := known.get(sources.get(name, ""), "")):  # noqa: PTH110
            break
        if os.path.realpath(other) == os.path.realpath(file):
            break
        name = file.relative_to(parent).as_posix()
    return name


def _put(
    broker: "Remote", owner: dict[str, Any], file: Path, name: str, old: dict[str, Any]
) -> str:
    if file.stat().st_size > limits.FILE_BYTES:
        raise InvalidInput(f"It is over {limits.FILE_BYTES:,} bytes. Split it.")
    if not file.is_file():
        raise InvalidInput("It is not a regular file.")
    if hashlib.sha256(data := file.read_bytes()).hexdigest() == old.get("sha256"):
        return "unchanged"
    document = broker.call(
        "doc_put",
        **owner,
        name=name,
        data=base64.b64encode(data).decode(),
        metadata=old.get("metadata", {}) | {"path_sha256": _digest(file)},
    )
    for warning in document["warnings"]:
        complain(f"{name}: {warning}")
    return "replaced" if old else "added"
