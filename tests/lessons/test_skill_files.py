import json
import subprocess

import pytest
from typer.testing import CliRunner

from context_broker.cli.main import app
from context_broker.core.errors import InvalidInput
from context_broker.lessons.skill_files import read_skill

SKILL = "---\nname: {}\ndescription: >\n  Tidy a\n  report\nglobs: '*.md, docs/'\n---\n"
SKILL += "# Steps\n\nÉcrire.\n"


def test_a_folder_loads_with_its_provenance_and_a_bad_file_stops_no_other(broker, tmp_path):
    folder = tmp_path / "skills"
    files = {
        "plain": SKILL.format("plain").encode(),
        "windows": SKILL.format("windows").replace("\n", "\r\n").encode("utf-16"),
        "bare": b"# No front matter",
        "colon": b"---\ndescription: a: b\n---\n",
        "latin": SKILL.format("latin").encode("latin-1"),
        "twin": SKILL.format("plain").encode(),
    }
    for name, content in files.items():
        (folder / name).mkdir(parents=True)
        (folder / name / "SKILL.md").write_bytes(content)
    (folder / "LICENSE").write_text("MIT License\n\nThe rest.")
    script = (
        "git init -q && git remote add origin https://me:token@example.com/skills.git && git add ."
        " && git -c user.name=t -c user.email=t@example.com commit -qm skills && git rev-parse HEAD"
    )
    commit = subprocess.check_output(script, shell=True, cwd=folder, text=True).strip()

    result = CliRunner().invoke(app, ["skills", str(folder), "--url", broker.url, "--json"])
    report = json.loads(result.stdout)
    assert (result.exit_code, report["loaded"]) == (1, ["plain", "windows"])
    for cause, message in zip(
        ("---", "line 2", "UTF-8", "taken"), report["failed"].values(), strict=True
    ):
        assert cause in message
    skill = broker.call("load_skill", name="windows")
    assert (skill["body"], skill["globs"]) == ("# Steps\n\nÉcrire.", ["*.md", "docs/"])
    assert skill["provenance"] == {
        "repository": "https://example.com/skills.git",
        "commit": commit,
        "license": "MIT License",
        "path": "windows/SKILL.md",
    }


def read(tmp_path, front):
    (file := tmp_path / "SKILL.md").write_text(f"---\n{front}\n---\n")
    return read_skill(file)


def test_braces_and_no_break_spaces_are_read_as_editors_write_them(tmp_path):
    skill = read(tmp_path, "description:\N{NO-BREAK SPACE}Types\npaths: src/*.{ts,tsx}, docs/")
    assert (skill["description"], skill["globs"]) == ("Types", ["src/*.ts", "src/*.tsx", "docs/"])


@pytest.mark.parametrize(
    ("front", "cause"),
    [("description: [beta]", "`description` must be text"), ("description: \x1b[1m", "control")],
)
def test_bad_front_matter_is_refused_with_its_cause(tmp_path, front, cause):
    with pytest.raises(InvalidInput, match=cause):
        read(tmp_path, front)


def test_a_linked_folder_loads_once_and_a_link_to_another_file_is_reported(broker, tmp_path):
    folder, shared = tmp_path / "skills", tmp_path / "shared"
    for each in (folder / "stray", shared / "review", tmp_path / "private"):
        each.mkdir(parents=True)
    for file in ("shared/review/SKILL.md", "private/SKILL.md", "notes.md"):
        (tmp_path / file).write_text(SKILL.format(file.partition("/")[0]))
    links = {"team": shared, "again": shared, "loop": folder, "up": tmp_path}
    for name, target in (links | {"stray/SKILL.md": tmp_path / "notes.md"}).items():
        (folder / name).symlink_to(target)
    result = CliRunner().invoke(app, ["skills", str(folder), "--url", broker.url, "--json"])
    report = json.loads(result.stdout)
    assert report["loaded"] == ["shared"]
    assert list(report["failed"]) == [str(folder / "stray/SKILL.md")]
