"""Reading text, Markdown and HTML. Each library is imported only for its own format."""

import re
from collections.abc import Iterator
from typing import Any

from context_broker.documents.sections import Block, tidy

_FRONT_MATTER = re.compile(
    r"\s*(---|\+\+\+)\n(?=[\w.-]+ *[:=])(?:(?:[\w.-]+ *[:=].*|[ \t#\[\]-].*|)\n)*?(?:\1|\.\.\.)$",
    re.M,
)
_TITLE = re.compile(r"""^title *[:=] *["']?(\w.*?)["']?$""", re.M)
_NOT_CONTENT = "title, script, style, template, noscript, svg, nav, [role=navigation], [hidden]"


def markdown_blocks(text: str) -> Iterator[Block]:
    """Front matter is left out, but for its title if the text has no top heading of its own."""
    from markdown_it import MarkdownIt

    front = found[0] if (found := _FRONT_MATTER.match(text)) else ""
    text, inline = text[len(front) :], MarkdownIt()
    tokens, lines = MarkdownIt().disable("inline").parse(text), text.split("\n")
    title = None if any(each.tag == "h1" for each in tokens) else _TITLE.search(front)
    last, start = (1, title[1] if title else ""), 0
    for at, token in enumerate(tokens):
        if token.type == "heading_open" and token.level == 0 and token.map:
            yield Block(*last, "\n".join(lines[start : token.map[0]]))
            parts = inline.parseInline(tokens[at + 1].content)[0].children or ()
            words = (" " if "break" in p.type else p.content for p in parts if "html" not in p.type)
            last, start = (int(token.tag[1]), "".join(words)), token.map[1]
    yield Block(*last, "\n".join(lines[start:]))


def html_blocks(html: str) -> Iterator[Block]:
    """Of its `main` if it has one, with lists and tables in Markdown."""
    from bs4 import BeautifulSoup
    from markdownify import MarkdownConverter

    class Converter(MarkdownConverter):
        def convert_hN(self, n: int, el: Any, text: str, parent_tags: Any) -> str:  # noqa: N802
            """Set off by NUL, which no text has, so that no paragraph can pass for a heading."""
            return text if "\0" in text else f"\0{min(n, 6)}{text}\0"

    soup = BeautifulSoup(html, "html.parser")
    anchors = [a for a in soup.select('a[href^="#"]') if not re.search(r"\w", a.get_text())]
    for element in (*soup.select(_NOT_CONTENT), *anchors):
        element.extract()
    mains = [each for each in soup.select("main, [role=main]") if each.get_text(strip=True)]
    converter = Converter(
        strip=["a", "img", "b", "strong", "i", "em"],
        escape_asterisks=False,
        escape_underscores=False,
        table_infer_header=True,
        wrap=True,
        wrap_width=None,
    )
    first, *rest = converter.convert_soup(mains[0] if len(mains) == 1 else soup).split("\0")
    yield Block(0, "", tidy(first))
    for heading, text in zip(rest[::2], rest[1::2], strict=True):
        yield Block(int(heading[0]), tidy(heading[1:]), tidy(text))
