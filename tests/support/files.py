"""PDF and DOCX files, made in code."""

import io
import zipfile
from collections.abc import Sequence


def pdf(
    pages: Sequence[str], outline: Sequence[tuple[int, str, int]] = (), *, locked: bool = False
) -> bytes:
    """An outline's entry is its level from 0, its title, and its page from 1."""
    first = 5 + 2 * len(pages)
    children: dict[int, list[int]] = {4: []}
    parents, above = {}, [4]
    for number, (level, _, _) in enumerate(outline, first):
        parents[number], above = above[level], [*above[: level + 1], number]
        children.setdefault(parents[number], []).append(number)

    def ends(number: int) -> str:
        return f"/First {own[0]} 0 R/Last {own[-1]} 0 R" if (own := children.get(number)) else ""

    kids = " ".join(f"{number} 0 R" for number in range(5, first, 2))
    objects = [
        "<</Type/Catalog/Pages 2 0 R/Outlines 4 0 R>>",
        f"<</Type/Pages/Count {len(pages)}/Kids[{kids}]/MediaBox[0 0 612 792]>>",
        "<</Type/Font/Subtype/Type1/BaseFont/Helvetica>>",
        f"<<{ends(4)}>>",
    ]
    for text in pages:
        lines = "".join(f"({line})'" for line in text.splitlines())
        stream = f"BT /F 10 Tf 14 TL 50 760 Td {lines} ET"
        objects += [
            f"<</Type/Page/Parent 2 0 R/Resources<</Font<</F 3 0 R>>>>"
            f"/Contents {len(objects) + 2} 0 R>>",
            f"<</Length {len(stream)}>>stream\n{stream}\nendstream",
        ]
    for number, (_, title, page) in enumerate(outline, first):
        later = "".join([f"/Next {n} 0 R" for n in children[parents[number]] if n > number][:1])
        objects.append(f"<</Title({title})/Dest[{3 + 2 * page} 0 R/Fit]{later}{ends(number)}>>")
    body, places = "%PDF-1.4\n", ""
    for number, each in enumerate(objects, 1):
        places += f"{len(body):010} 00000 n \n"
        body += f"{number} 0 obj\n{each}\nendobj\n"
    lock = f"/Encrypt<</Filter/Standard/V 1/R 2/P -4/O({'o' * 32})/U({'u' * 32})>>/ID[(a)(a)]"
    size = len(objects) + 1
    return (
        f"{body}xref\n0 {size}\n0000000000 65535 f \n{places}trailer\n"
        f"<</Size {size}/Root 1 0 R{lock if locked else ''}>>\nstartxref\n{len(body)}\n%%EOF"
    ).encode()


def zipped(name: str, text: str) -> bytes:
    with zipfile.ZipFile(file := io.BytesIO(), "w", zipfile.ZIP_DEFLATED) as archive:
        archive.writestr(name, text)
    return file.getvalue()


def docx(body: str) -> bytes:
    """`body` is WordprocessingML, with no prefix on its elements."""
    space = "http://schemas.openxmlformats.org/wordprocessingml/2006/main"
    document = f'<document xmlns="{space}" xmlns:w="{space}"><body>{body}</body></document>'
    return zipped("word/document.xml", document)
