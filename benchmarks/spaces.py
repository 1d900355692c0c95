"""What a search costs as a space grows, and what a member's spaces add to a window."""

import argparse
import random
import time
from collections.abc import Sequence
from functools import partial
from itertools import accumulate, takewhile
from pathlib import Path

import psycopg

from benchmarks import datasets
from benchmarks.client import Client
from benchmarks.datasets import Dialogue
from benchmarks.recall import LOAD_SECONDS
from benchmarks.report import table
from benchmarks.search_speed import (
    SCORE_EVERY_ROW,
    SMALL,
    SYNTHETIC_VECTORS,
    timings,
    with_room_to_index,
)
from benchmarks.serving import UPKEEP_SECONDS, Tunable, scratch_broker, scratch_database
from context_broker.search.passages import sentences

QUERIES, SPACES, FACTS, TURNS = 100, 20, 10, 100
PASSAGE_CHARS, DOCUMENT_PASSAGES = 600, 25
NO_FACTS = {"knowledge": {"extraction": "none"}}
USERS = {
    "outsider": "A member of none",
    "member": f"A member of {SPACES} small spaces",
    "reader": "The same, and of the large one",
}
FILTERS = {"Search in one space": None, "Filtered to one document": {"is_first": True}}


def add_space(broker: Client, name: str, said: Sequence[str], size: int, *members: str) -> None:
    """Each passage is a run of sentences from a random place, under a heading of its own."""
    chance = random.Random(name)

    def passage(number: int) -> str:
        run = said[(start := chance.randrange(len(said))) : start + 30]
        fitting = takewhile(PASSAGE_CHARS.__ge__, accumulate(map(len, run)))
        return f"# {number}\n\n" + " ".join(text for text, _ in zip(run, fitting, strict=False))

    broker.call("space_put", name=name, members=members)
    for first in range(0, size, DOCUMENT_PASSAGES):
        text = "\n\n".join(map(passage, range(min(DOCUMENT_PASSAGES, size - first))))
        metadata = {"is_first": not first}
        broker.call("doc_put", space=name, name=f"{first}.md", content=text, metadata=metadata)


def fill(broker: Tunable, db: psycopg.Connection, beam: Sequence[Dialogue], size: int) -> None:
    every = (s for each in beam for turn in each.messages for s in sentences(turn["content"]))
    said = [s for s in dict.fromkeys(every) if s[0].isalpha() and 20 < len(s) < PASSAGE_CHARS / 2]
    filling = NO_FACTS | {"ranking": SCORE_EVERY_ROW}  # The vector index is faster built last.
    broker.configure(**filling)
    for name in (teams := [f"team-{number}" for number in range(SPACES)]):
        add_space(broker, name, said, SMALL // SPACES, "member", "reader")
    for owner in [*({"space": name} for name in teams), *({"user_id": user} for user in USERS)]:
        for fact in random.Random(str(owner)).sample(said, FACTS):
            broker.call("knowledge_add", content=fact, **owner)
    for user in USERS:
        for start in (0, TURNS):
            texts = enumerate(said[start : start + TURNS])
            turns = [{"role": ("user", "assistant")[n % 2], "content": text} for n, text in texts]
            broker.conversation(turns, user_id=user)
    broker.settle(LOAD_SECONDS)
    broker.configure(**filling, embeddings={"provider": "none"})
    add_space(broker, "small", said, SMALL)
    add_space(broker, "large", said, size, "reader")
    broker.settle(LOAD_SECONDS)
    db.execute(SYNTHETIC_VECTORS)
    db.execute("VACUUM ANALYZE")
    broker.configure(**NO_FACTS)
    time.sleep(UPKEEP_SECONDS)
    broker.settle(LOAD_SECONDS)
    db.execute("CHECKPOINT")


def compare(title: str, names: Sequence[str], times: Sequence[tuple[float, float]]) -> None:
    rows = [
        [name, p50, p95, f"{p50 / times[0][0]:.2f}", f"{p95 / times[0][1]:.2f}"]
        for name, (p50, p95) in zip(names, times, strict=True)
    ]
    table(title, ["", "p50, ms", "p95, ms", "p50 ratio", "p95 ratio"], rows)


def searches(broker: Client, size: int, queries: Sequence[str]) -> None:
    names = [f"{each:,} passages" for each in (SMALL, size)]
    for title, metadata in FILTERS.items():
        search = partial(broker.call, "doc_search", metadata=metadata)
        calls = [partial(search, space=name) for name in ("small", "large")]
        compare(title, names, timings(calls, queries, queries))


def windows(broker: Client, queries: Sequence[str]) -> None:
    calls = []
    for user in USERS:
        [latest] = broker.call("conv_search", user_id=user, limit=1)["conversations"]
        window = broker.window(latest["id"], "knowledge-enriched", 8_192)
        calls.append(partial(broker.retrieve, window))
    broker.settle(LOAD_SECONDS)
    compare("A knowledge-enriched window", [*USERS.values()], timings(calls, queries, queries))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, help="a folder that holds beam/")
    parser.add_argument("--keep", type=Path, help="a data directory to reuse between runs")
    parser.add_argument("--passages", type=int, default=100_000, help="in the large space")
    options = parser.parse_args()
    if not (beam := datasets.beam(options.data)):
        parser.error(f"{options.data} needs BEAM; see docs/measurements/benchmarks.md")
    questions = [question.text for each in beam for question in each.questions]
    queries = questions[:: len(questions) // QUERIES or 1][:QUERIES]
    with (
        scratch_database(options.keep) as postgres,
        with_room_to_index(postgres.url) as db,
        scratch_broker({"DATABASE_URL": postgres.url}, None, **NO_FACTS) as broker,
    ):
        if not broker.call("space_list")["spaces"]:
            fill(broker, db, beam, options.passages)
        searches(broker, options.passages, queries)
        windows(broker, queries)


if __name__ == "__main__":
    main()
