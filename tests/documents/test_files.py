"""Reading files, refusing bad ones, and `docs add`."""

import base64
import json
import random

import pytest
from typer.testing import CliRunner

from context_broker.cli.main import app
from context_broker.core import limits
from context_broker.core.errors import TooLarge
from context_broker.documents.parsing import parse
from tests.support.files import docx, pdf, zipped

MARKDOWN = """---
tags: [staff]
---
Leave
=====
Ask at the café, or write to Zoë – it’s “free”.
## For **part-timers** ##
```sh
# not a heading
```
# Parking
"""
SECTIONS = [
    ("Leave", None, "Ask at the café, or write to Zoë – it’s “free”."),
    ("Leave > For part-timers", None, "```sh\n# not a heading\n```"),
    ("Parking", None, "Parking"),
]


@pytest.mark.parametrize(
    "saved",
    [
        MARKDOWN,
        MARKDOWN.replace("\n", " \r\n").encode("utf-8-sig"),
        MARKDOWN.replace("\n", "\r").replace("é", "e\u0301").encode("utf-16"),
        MARKDOWN.encode("cp1252"),
    ],
    ids=["text", "windows", "utf-16", "cp1252"],
)
def test_markdown_reads_the_same_however_it_was_saved(saved):
    assert parse("a.md", saved).sections == SECTIONS


@pytest.mark.parametrize(
    ("text", "encoding"),
    [("La crème coûte £5.", "cp1252"), ("Отпуск длится двадцать пять дней в году.", "cp1251")],
)
def test_a_short_text_in_an_old_encoding_keeps_its_letters_and_loses_its_colours(text, encoding):
    assert parse("a.txt", text.encode(encoding)).sections == [("", None, text)]
    assert parse("a.txt", f"\x1b[32m{text}\x1b[0m".encode()).sections == [("", None, text)]


def test_html_gives_its_main_content_under_its_own_headings():
    page = """<!DOCTYPE html><title>Site</title><p>Cookies!</p><main><nav>Home</nav>
        <h1>Leave<a href="#leave">¶</a></h1><p># 25 <b>days</b>,
        <a href="/pay">paid</a>.<script>track()</script><h2>Rates</h2>
        <table><tr><td>Year<td>2</table></main>"""
    first, second = parse("page", page).sections
    assert first == ("Leave", None, "# 25 days, paid.")
    assert second.heading == "Leave > Rates" and "Year" in second.text
    assert parse("old.html", "<p>Line" * 1_500).sections[0].text.count("Line") == 1_500


def test_docx_is_read_with_its_changes_accepted():
    file = docx(
        '<p><pPr><pStyle w:val="Heading1"/></pPr><r><t>Leave</t></r></p>'
        "<p><del><r><delText>25</delText></r></del><ins><r><t>28</t></r></ins>"
        "<r><t> days</t></r></p>"
    )
    assert parse("a.docx", file)[:2] == ("docx", [("Leave", None, "28 days")])


def test_a_pdf_has_its_outlines_headings_and_names_its_pages_without_text():
    pages = ["Welcome\n1 Leave\nSee Rates below.\nRates\n25 days", "and more", "", "", "Free"]
    parsed = parse("scan", pdf(pages, [(0, "Leave", 1), (1, "Rates", 1), (0, "Parking", 5)]))
    assert parsed.sections == [
        ("", 1, "Welcome"),
        ("Leave", 1, "See Rates below."),
        ("Leave > Rates", 1, "25 days"),
        ("Leave > Rates", 2, "and more"),
        ("Parking", 5, "Free"),
    ]
    assert parsed.pages == 5 and "no text: 3-4." in parsed.warnings[0]


def test_a_long_path_is_clipped_and_a_long_heading_is_text():
    [section] = parse("a.md", f"# {'a' * 150}\n## {'b' * 150}\n{'c' * 300}\n---\n").sections
    assert (len(section.heading), section.heading[-1], section.text) == (200, "b", "c" * 300)


def test_a_bad_file_is_refused_with_its_cause_and_the_old_version_stays(broker):
    for name, data, cause in (
        ("a.pdf", pdf(["", ""]), "OCR"),
        ("a.pdf", pdf(["Secret"], locked=True), "password"),
        ("a.pdf", pdf(["Cut short"])[:150], "damaged"),
        ("a.pdf", pdf(["Page"] * 2_001), "2,001 pages"),
        ("a.docx", docx("<p/>")[:-30], "damaged"),
        ("a.docx", b"\xd0\xcf\x11\xe0" + "EncryptedPackage".encode("utf-16-le"), "password"),
        ("a.docx", docx(" " * limits.DOCX_XML_BYTES), "unpacks"),
        ("a.xlsx", zipped("xl/workbook.xml", "<a/>"), "unknown format"),
        ("a.png", b"\x89PNG\r\n" + random.Random(0).randbytes(5_000), "unknown format"),
        ("a.txt", b"word " * 600_001, "3,000,000 bytes"),
        ("a.md", f"# {'a' * 190}\n".encode() + b"## b\nc\n" * 21_000, "too many sections"),
        ("a.txt", b"", "no text"),
    ):
        old = broker.call("doc_put", user_id="ana", name=name, content="The old one.")
        sent = base64.b64encode(data).decode()
        refusal = broker.refusal("doc_put", user_id="ana", name=name, data=sent)
        assert refusal[0] in (400, 413) and cause in str(refusal), (cause, refusal)
        assert broker.call("doc_get", document_id=old["id"])["document"]["sha256"] == old["sha256"]


def test_a_reader_that_runs_out_of_time_is_stopped(monkeypatch):
    monkeypatch.setattr(limits, "PARSE_SECONDS", 0)
    with pytest.raises(TooLarge, match="cannot be read within"):
        parse("a.pdf", pdf(["Slow"]))


def test_docs_add_sends_what_changed_past_a_bad_file_under_names_that_differ(broker, tmp_path):
    def add(*paths):
        arguments = [str(tmp_path / each) for each in paths]
        flags = ["--user", "ana", "--url", broker.url, "--json"]
        environment = {"CONTEXT_BROKER_DATA_DIR": str(tmp_path / "data")}
        result = CliRunner().invoke(app, ["docs", "add", *arguments, *flags], env=environment)
        return result.exit_code, {k: list(v) for k, v in json.loads(result.stdout).items() if v}

    for name in ("hr/docs/a.pdf", "hr/docs/b.md", "hr/docs/.c.md", "hr/docs/d.png", "it/docs/b.md"):
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(f"This is {name}.")
    failed = [str(tmp_path / "hr/docs/a.pdf")]
    assert add("hr/docs") == (1, {"added": ["docs/b.md"], "failed": failed})
    assert add("it/docs") == (0, {"added": ["it/docs/b.md"]})
    (tmp_path / "hr/docs/b.md").write_text("Changed.")
    assert add("it", "hr/docs/b.md") == (
        0,
        {"replaced": ["docs/b.md"], "unchanged": ["it/docs/b.md"]},
    )
    assert tmp_path.name not in str(broker.call("doc_search", user_id="ana"))
    (tmp_path / "hr").rename(tmp_path / "people")
    assert add("people/docs")[1]["unchanged"] == ["docs/b.md"]
