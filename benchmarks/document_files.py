"""Adding a long PDF until keyword search finds it, against extracting its text alone."""

import argparse
import base64
import random
import statistics
import textwrap
import time
from itertools import accumulate

import pypdfium2

from benchmarks.client import Client
from benchmarks.report import table
from benchmarks.serving import scratch_broker
from tests.support.files import pdf

ROUNDS, PAGE_WORDS, VOCABULARY = 7, 450, 12_000
COMMON = ["the", "of", "and", "to", "a", "in", "is", "that", "for", "it", "key", "pass"]


def book(pages: int, seed: int) -> bytes:
    """Made-up words in Zipf's proportions, new in each book, and a heading every other page."""
    dice = random.Random(seed)
    words = COMMON + [
        "".join(dice.choices("etaoinshrdlucmfwyp", k=dice.randint(3, 9))) for _ in range(VOCABULARY)
    ]
    weights = list(accumulate(1 / rank for rank in range(1, len(words) + 1)))

    def page() -> str:
        sentences = (
            dice.choices(words, cum_weights=weights, k=15) for _ in range(PAGE_WORDS // 15)
        )
        return textwrap.fill(" ".join(" ".join(each).capitalize() + "." for each in sentences), 90)

    texts = [f"Topic {n}\n{page()}" if n % 2 else page() for n in range(1, pages + 1)]
    texts[-1] += "\nThe zeppelin leaves at noon."
    return pdf(texts, [(0, f"Topic {n}", n) for n in range(1, pages + 1, 2)])


def measure(client: Client, pages: int, seed: int) -> tuple[float, float, float]:
    data, user = book(pages, seed), f"reader-{seed}"
    started = time.perf_counter()
    with pypdfium2.PdfDocument(data) as document:
        assert all(page.get_textpage().get_text_range() for page in document)
    extracted = time.perf_counter()
    client.call("doc_put", user_id=user, name="book.pdf", data=base64.b64encode(data).decode())
    found = client.call("doc_search", user_id=user, query="zeppelin")["passages"]
    alone, whole = extracted - started, time.perf_counter() - extracted
    assert found[0]["page"] == pages
    return alone * 1e3, whole * 1e3, whole / alone


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--pages", type=int, default=300)
    pages = parser.parse_args().pages
    with scratch_broker(embeddings={"provider": "none"}) as client:
        rounds = [measure(client, pages, seed) for seed in range(ROUNDS)]
    table(
        f"A PDF of {pages} pages",
        ("Round", "Extracting, ms", "Adding and finding, ms", "Times"),
        [("First", *rounds[0]), ("Median", *map(statistics.median, zip(*rounds, strict=True)))],
    )


if __name__ == "__main__":
    main()
