"""Telling a document's format, and reading it. As a program, it reads one within limits."""

import io
import json
import pickle
import re
import sys
from contextlib import suppress
from pathlib import PurePath

from context_broker.core import limits
from context_broker.core.errors import InvalidInput, TooLarge
from context_broker.documents.markup import html_blocks, markdown_blocks
from context_broker.documents.sections import UNSEEN, Parsed, require_short, sections, tidy

SUFFIXES = {
    ".txt": "text",
    ".md": "markdown",
    ".markdown": "markdown",
    ".mdx": "markdown",
    ".html": "html",
    ".htm": "html",
    ".xhtml": "html",
    ".pdf": "pdf",
    ".docx": "docx",
}
# One byte in nine of compressed data is a control character. A text may have a stray few.
MOST_CONTROLS = 0.05
# Each tag that is never closed, as `<p>` and `<li>` need not be, nests the rest a level deeper.
STACK_FRAMES = 50_000
TOO_COSTLY = (
    f"cannot be read within {limits.PARSE_SECONDS} seconds and {limits.PARSE_BYTES:,} bytes of "
    "memory. Split it, or save it afresh."
)
_UNKNOWN = "is in an unknown format. Send text, Markdown, HTML, PDF or DOCX."
_PAGE = re.compile(r"\s*(?:<\?xml[^>]*>\s*|(?><!--.*?-->)\s*)*+<(?:!doctype )?html\b", re.I | re.S)
_FRAGMENT = re.compile(r"\s*<.*?</(?:p|div|h[1-6]|li|td|body)>", re.I | re.S)
# Office wraps an encrypted file in the container of its older formats.
_OLD_OFFICE, _ENCRYPTED = b"\xd0\xcf\x11\xe0", "EncryptedPackage".encode("utf-16-le")


def read(name: str, given: bytes | str) -> Parsed:
    """An error's message goes on from the document's name."""
    named = SUFFIXES.get(PurePath(name).suffix.lower())
    if isinstance(given, bytes):
        if given.startswith(_OLD_OFFICE) and _ENCRYPTED in given:
            raise InvalidInput("needs a password. Save a copy that has none.")
        if given.startswith((_OLD_OFFICE, b"{\\rtf", b"%!PS")):
            raise InvalidInput(_UNKNOWN)
        if given.startswith(b"%PDF-") or named == "pdf":
            from context_broker.documents import pdf

            return pdf.read(given)
        if given.startswith(b"PK\x03\x04") or named == "docx":
            return Parsed("docx", sections(html_blocks(tidy(_docx_as_html(given)))))
        given = _decoded(given, is_html=named == "html")
    text = tidy(given)
    if is_html(name, text):
        return Parsed("html", sections(html_blocks(text)))
    require_short(len(text.encode()))
    found = sections(markdown_blocks(text))
    is_markdown = named == "markdown" or any(each.heading for each in found)
    return Parsed("markdown" if is_markdown else "text", found)


def is_html(name: str, text: str) -> bool:
    """Markdown may open with a tag too, so only a whole page overrules a name."""
    named = SUFFIXES.get(PurePath(name).suffix.lower())
    may_be_part = named not in ("text", "markdown")
    return named == "html" or bool(_PAGE.match(text) or (may_be_part and _FRAGMENT.match(text)))


def _decoded(data: bytes, *, is_html: bool) -> str:
    """A short text fits several old encodings equally well, and Windows' Western one is usual."""
    from bs4 import UnicodeDammit
    from charset_normalizer import from_bytes

    fits = [
        (g.chaos, -g.coherence, "cp1252" not in g.could_be_from_charset) for g in from_bytes(data)
    ]
    first = ["utf-8", "cp1252"] if fits and not min(fits)[-1] else ["utf-8"]
    text = UnicodeDammit(data, user_encodings=first, is_html=is_html).unicode_markup or ""
    start = text[:10_000].replace("\x1b[", "")  # A terminal's colours are no sign.
    if len(UNSEEN.findall(start)) > 1 + MOST_CONTROLS * len(start):
        raise InvalidInput(_UNKNOWN)
    return text


def _docx_as_html(data: bytes) -> str:
    import zipfile

    import mammoth

    parts = zipfile.ZipFile(file := io.BytesIO(data)).infolist()
    if not (word := [each for each in parts if re.match(r"word/[^/]*\.xml$", each.filename)]):
        raise InvalidInput(_UNKNOWN)
    if any(each.flag_bits & 1 for each in word):
        raise InvalidInput("needs a password. Save a copy that has none.")
    if sum(each.file_size for each in word) > limits.DOCX_XML_BYTES:
        raise TooLarge(f"unpacks to over {limits.DOCX_XML_BYTES:,} bytes of XML. Split it.")
    options = {"convert_image": lambda image: [], "include_embedded_style_map": False}
    return str(mammoth.convert_to_html(file, **options).value)


def main() -> None:
    """Reads a name and a body on stdin, and prints the result or a refusal."""
    with suppress(ImportError, ValueError):  # Only Linux has and enforces both.
        import resource

        # For a process whose parent was killed, and so cannot stop it.
        resource.setrlimit(resource.RLIMIT_CPU, (2 * limits.PARSE_SECONDS,) * 2)
        resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
        resource.setrlimit(resource.RLIMIT_DATA, (limits.PARSE_BYTES,) * 2)
    sys.setrecursionlimit(STACK_FRAMES)
    reply: object
    try:
        reply = read(*pickle.load(sys.stdin.buffer))
    except InvalidInput as error:
        reply = {"type": error.type, "message": error.message}
    except (MemoryError, RecursionError):
        reply = {"type": TooLarge.type, "message": TOO_COSTLY}
    except ImportError as error:
        reply = {"type": "internal_error", "message": f"cannot be read here: {error}."}
    except Exception:
        reply = {"type": InvalidInput.type, "message": "is damaged. Save or download it afresh."}
    print(json.dumps(reply))


if __name__ == "__main__":
    main()
