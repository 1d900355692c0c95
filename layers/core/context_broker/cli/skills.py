"""`context-broker skills`."""

import os
from collections.abc import Iterator
from pathlib import Path
from typing import Annotated

import typer

from context_broker.cli.remote import DEFAULT_URL, AsJson, Key, Url, connected
from context_broker.cli.terminal import complain, say, say_json
from context_broker.core.errors import InvalidInput

SKILL_FILE = "skill.md"


def skills(
    folders: Annotated[
        list[Path], typer.Argument(exists=True, help="Searched for SKILL.md files.")
    ],
    project: Annotated[str | None, typer.Option(help="Keep them to one project.")] = None,
    url: Url = DEFAULT_URL,
    key: Key = None,
    as_json: AsJson = False,
) -> None:
    """Load skills from SKILL.md files. Loading one again replaces it.

    Example: context-broker skills .claude/skills ~/vendor/skills
    """
    from context_broker.lessons.skill_files import read_skill

    loaded: dict[tuple[str, str], str] = {}
    failed: dict[str, str] = {}
    with connected(url, key) as broker:
        if not (files := sorted({file for folder in folders for file in _skill_files(folder)})):
            raise InvalidInput("No SKILL.md file was found there.")
        for file in files:
            try:
                _require_skill(file, folders)
                skill = read_skill(file)
                if twin := loaded.get(name := (str(skill["kind"]), str(skill["name"]))):
                    raise InvalidInput(f"its name is taken by {twin}.")
                broker.call("guidance_put", project=project, **skill)
                loaded[name] = str(file)
            except InvalidInput as error:
                failed[str(file)] = error.message
                complain(f"Skipped {file}: {error.message}")
    if as_json:
        say_json({"loaded": [name for _, name in loaded], "failed": failed})
    else:
        say(f"Loaded {len(loaded)}, and skipped {len(failed)}.")
    raise typer.Exit(1 if failed else 0)


def _skill_files(place: Path) -> Iterator[Path]:
    """Links to folders are followed, each folder once, and never one that leads above `place`."""
    if not place.is_dir():
        yield place
    seen = set(place.resolve().parents)
    for folder, inner, names in os.walk(place, followlinks=True):
        if (real := Path(folder).resolve()) in seen:
            inner.clear()
            continue
        seen.add(real)
        inner.sort()
        yield from (Path(folder, name) for name in names if name.lower() == SKILL_FILE)


def _require_skill(file: Path, places: list[Path]) -> None:
    """A link in somebody else's repository could lead to any file of this machine."""
    target = Path(os.path.realpath(file))
    is_near = any(target.is_relative_to(each.resolve()) for each in (*places, file.parent))
    if not is_near and target.name.lower() != SKILL_FILE:
        raise InvalidInput(f"it is a link to {target}. Name that file, if it is a skill.")
