"""The manual's links lead somewhere, its recipes work, and it is true of the tree."""

import re
import tomllib
from contextlib import contextmanager
from pathlib import Path

from benchmarks.serving import scratch_broker
from generators import outputs
from tests.support.broker import chatter, said

ROOT = Path(__file__).parents[1]
ARCHITECTURE = ROOT / "docs/reference/architecture.md"


def blocks(page, language):
    return re.findall(rf"^```{language}\n(.*?)^```", (ROOT / page).read_text(), re.S | re.M)


def test_the_tool_reference_and_both_clients_are_current():
    stale = [path.name for path, text in outputs.files().items() if path.read_text() != text]
    assert stale == [], "run `make reference`"


def prose(page):
    return re.sub(r"^```.*?^```", "", page.read_text(), flags=re.S | re.M)


def anchors(page):
    """As GitHub makes them from headings."""
    headings = re.findall(r"^#+ (.+)", prose(page), re.M)
    return {re.sub(r"[^\w\- ]", "", heading.lower()).replace(" ", "-") for heading in headings}


def test_every_link_leads_to_a_file_and_a_heading_that_exist():
    broken = []
    for page in [ROOT / "README.md", *ROOT.glob("docs/**/*.md")]:
        for link in re.findall(r"\]\((?!https?:)([^)]+)\)", prose(page)):
            path, _, anchor = link.partition("#")
            target = page.parent / path if path else page
            if not target.exists() or (anchor and anchor not in anchors(target)):
                broken.append((page.name, link))
    assert broken == []


def test_the_architecture_shows_the_rows_that_are_enforced():
    contracts = tomllib.loads((ROOT / "pyproject.toml").read_text())["tool"]["importlinter"]
    [rows] = [each["layers"] for each in contracts["contracts"] if each["type"] == "layers"]
    table = ARCHITECTURE.read_text().partition("| Row | Job |")[2].partition("\n\n")[0]
    shown = re.findall(r"^\| (`.+?`) \|", table, re.M)
    assert [row.replace("`", "").replace(",", " |") for row in shown] == rows


def test_the_architecture_names_only_files_and_tables_that_exist(broker):
    package = ROOT / "layers/core/context_broker"
    paths = re.findall(r"`([a-z_]+/[a-z_/.]*)`", prose(ARCHITECTURE))
    assert paths and [p for p in paths if not ((package / p).exists() or (ROOT / p).exists())] == []
    [diagram] = blocks(ARCHITECTURE, "mermaid")
    tables = {name for pair in re.findall(r"(\w+) \S+--\S+ (\w+)", diagram) for name in pair}
    assert tables and tables <= set(broker.dump())


def test_the_readme_links_to_every_page():
    readme = (ROOT / "README.md").read_text()
    pages = [page.relative_to(ROOT).as_posix() for page in ROOT.glob("docs/**/*.md")]
    assert [page for page in pages if f"]({page})" not in readme] == []


@contextmanager
def broker_with_example(page, folder):
    """The page's Python is a package, with its TOML's entry point and its last YAML's settings."""
    [(group, entries)] = tomllib.loads(blocks(page, "toml")[0])["project"]["entry-points"].items()
    [(name, target)] = entries.items()
    module, _, class_name = target.partition(":")
    [code] = [block for block in blocks(page, "python") if f"class {class_name}(" in block]
    (folder / f"{module}.py").write_text(code)
    (info := folder / f"{module}-1.dist-info").mkdir()
    (info / "METADATA").write_text(f"Name: {module}\nVersion: 1\n")
    (info / "entry_points.txt").write_text(f"[{group}]\n{name} = {target}")
    settings = folder / "config.yml"
    settings.write_text(blocks(page, "yaml")[-1] + "embeddings: {provider: none}\n")
    with scratch_broker(
        {"PYTHONPATH": str(folder), "CONTEXT_BROKER_CONFIG": str(settings)}
    ) as client:
        yield client


def test_the_example_builder_works_from_its_entry_point(tmp_path):
    with broker_with_example("docs/guides/build-types.md", tmp_path) as client:
        conversation = client.conversation([*said("Who has the keys?"), *chatter(10)])
        window = client.retrieve(client.window(conversation, "terse", 1_000))
    assert "> Who has the keys?" in window["context_messages"][0]["content"]
    assert window["context_messages"][1:] == chatter(10)[-4:]


def test_the_recipe_for_a_layer_works_from_its_entry_point(tmp_path):
    with broker_with_example("docs/reference/architecture.md", tmp_path) as client:
        conversation = client.conversation([*chatter(4), *said("What is a SKU?")])
        window = client.retrieve(client.window(conversation, "adaptive", 1_000))
    *_, layer, question = window["context_messages"]
    assert "> SKU: stock keeping unit" in layer["content"] and "ETA" not in layer["content"]
    assert question["content"] == "What is a SKU?"
