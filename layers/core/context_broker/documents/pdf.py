"""Reading a PDF: its pages' text, under the headings of its outline. Not for two threads."""

import re
from collections import defaultdict
from collections.abc import Iterator
from itertools import groupby

import pypdfium2

from context_broker.core import limits
from context_broker.core.errors import InvalidInput, TooLarge
from context_broker.documents.sections import PATH_CHARS, Block, Parsed, sections, tidy

_LOCKED = (pypdfium2.raw.FPDF_ERR_PASSWORD, pypdfium2.raw.FPDF_ERR_SECURITY)


def read(data: bytes) -> Parsed:
    try:
        pdf = pypdfium2.PdfDocument(data)
    except pypdfium2.PdfiumError as error:
        if error.err_code in _LOCKED:
            raise InvalidInput("needs a password. Save a copy that has none.") from None
        raise
    if len(pdf) > limits.DOCUMENT_PAGES:
        raise TooLarge(
            f"has {len(pdf):,} pages, and the limit is {limits.DOCUMENT_PAGES:,}. Split it."
        )
    outline, blank = _outline(pdf), []

    def blocks() -> Iterator[Block]:
        for number, page in enumerate(pdf, 1):
            if not (text := tidy(page.get_textpage().get_text_range())).strip():
                blank.append(number)
            page.close()
            yield from _blocks(text, number, outline[number])

    found = sections(blocks())
    if len(blank) == len(pdf):
        raise InvalidInput("has no text on any page. If it is a scan, run OCR on it first.")
    warning = f"These pages have no text: {_ranges(blank)}. If they are scans, run OCR on them."
    return Parsed("pdf", found, len(pdf), (warning,) if blank else ())


def _outline(pdf: pypdfium2.PdfDocument) -> defaultdict[int, list[tuple[int, str]]]:
    """Levels and titles, by page. An entry that leads nowhere starts where the next one does."""
    by_page, waiting = defaultdict[int, list[tuple[int, str]]](list), []
    for entry in pdf.get_toc():
        waiting.append((entry.level + 1, tidy(entry.get_title())[:PATH_CHARS]))
        if (target := entry.get_dest()) and (index := target.get_index()) is not None:
            by_page[index + 1] += waiting
            waiting = []
    return by_page


def _blocks(text: str, page: int, headings: list[tuple[int, str]]) -> Iterator[Block]:
    """A section starts at the line that has its title, or else as early as it can."""
    last, start = (0, ""), 0
    for level, title in headings:
        words = r"\W*".join(re.findall(r"\w+", title))
        line = re.compile(rf"^[^\w\n]*(?:\d[\d.]* +)?{words}(?:[^\w\n]*$|[.:] )", re.I | re.M)
        end, after = hit.span() if words and (hit := line.search(text, start)) else (start, start)
        yield Block(*last, text[start:end], page)
        last, start = (level, title), after
    yield Block(*last, text[start:], page)


def _ranges(numbers: list[int]) -> str:
    runs = ([n for _, n in run] for _, run in groupby(enumerate(numbers), lambda at: at[1] - at[0]))
    return ", ".join(f"{run[0]}-{run[-1]}" if run[1:] else str(run[0]) for run in runs)
