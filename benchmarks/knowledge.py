"""How fact search scales from 500 facts to 50,000, and what routing a task adds to it.

Run it with `make bench-knowledge`. The facts are generated: people, firms and towns that link up.
"""

import argparse
import random
import re
import time
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from statistics import quantiles

from benchmarks.client import Client
from benchmarks.report import table
from benchmarks.serving import UPKEEP_SECONDS, scratch_broker

SIZES = (500, 50_000)
GUIDANCE = 3_000
QUERIES = 400
SYLLABLES = [first + second for first in "bdfgklmnprstvz" for second in "aeiou"]
PASTIMES = ("sailing", "chess", "baking", "jazz", "climbing", "pottery", "cycling", "birds")
QUESTIONS = (
    "Where does {}'s employer have its office?",
    "What does {} enjoy doing?",
    "Who are the friends of {}?",
    "Which town is home to {}?",
    "Who is keen on sailing?",
)
KINDS = ("rule", "skill", "rule", "skill", "agent")
VERBS = ("Deploy", "Test", "Debug", "Document", "Migrate", "Review", "Secure", "Profile")
PARTS = ("parser", "queue", "cache", "login page", "invoice job", "search index", "mailer")
EXTENSIONS = ("py", "rs", "ts", "sql")


def name(kind: str, number: int) -> str:
    picks = random.Random(f"{kind}{number}").choices(SYLLABLES, k=4)
    return "".join(picks).capitalize()


def facts(size: int) -> Iterator[tuple[str, str, str]]:
    """Five a person. Firms and towns are shared, so the graph has hubs."""
    people, dice = size // 5, random.Random(size)
    for number in range(people):
        person, firm = name("person", number), name("firm", dice.randrange(people // 10))
        yield person, "works_at", firm
        yield person, "lives_in", name("town", dice.randrange(people // 20))
        yield person, "likes", dice.choice(PASTIMES)
        yield person, "knows", name("person", dice.randrange(people))
        yield firm, "has_office_in", name("district", number)


def fill(client: Client, size: int) -> None:
    def add(triple: tuple[str, str, str]) -> None:
        fields = dict(zip(("subject", "predicate", "object"), triple, strict=True))
        content = " ".join(triple).replace("_", " ") + "."
        client.call("knowledge_add", user_id=str(size), content=content, **fields)

    # Names can coincide, so a few facts supersede or repeat others.
    last = {"user_id": str(size), "offset": size - 1 - size // 1_000, "include_expired": True}
    if not client.call("knowledge_list", **last)["memories"]:
        with ThreadPoolExecutor(2) as pool:
            list(pool.map(add, facts(size)))


def subject(number: int) -> tuple[str, str]:
    """What a piece of guidance is for, and its folder. Ten pieces share a product."""
    dice, product = random.Random(number), name("product", number // 10)
    return f"{dice.choice(VERBS)} the {dice.choice(PARTS)} of {product}", product.lower()


def fill_guidance(client: Client) -> None:
    """A third of it has globs: mostly for its product's folder, and some for any."""

    def put(number: int) -> None:
        (task, folder), extension = subject(number), EXTENSIONS[number % len(EXTENSIONS)]
        globs = [f"{folder}/**/*.{extension}" if number % 33 else f"*.{extension}"]
        client.call(
            "guidance_put",
            kind=KINDS[number % len(KINDS)],
            name=f"g{number}",
            description=f"{task}.",
            globs=[] if number % 3 else globs,
        )

    if not client.call("list_skills", kind="agent", offset=GUIDANCE // len(KINDS) - 1)["skills"]:
        with ThreadPoolExecutor(2) as pool:
            list(pool.map(put, range(GUIDANCE)))


def timed(client: Client, tool: str, **arguments: object) -> tuple[float, str]:
    started = time.perf_counter()
    result = client.call(tool, **arguments)
    return (time.perf_counter() - started) * 1e3, str(result)


def route(client: Client, size: int, turn: int) -> tuple[float, bool]:
    """Its time, and whether it found the guidance for that task and a fact about the person."""
    dice = random.Random(turn)
    person, number = name("person", dice.randrange(size // 5)), dice.randrange(GUIDANCE)
    task, folder = subject(number)
    files = [f"{folder}/{each}/main.{EXTENSIONS[number % len(EXTENSIONS)]}" for each in "ab"]
    asked = {"user_message": f"{task} for {person}", "open_files": files, "user_id": str(size)}
    milliseconds, found = timed(client, "route_task", **asked)
    return milliseconds, person in found and bool(re.search(rf"\bg{number}\b", found))


def search(client: Client, size: int, turn: int) -> tuple[float, bool]:
    """Its time, and whether it found a fact about the person whom it named."""
    person = name("person", random.Random(turn).randrange(size // 5))
    query = QUESTIONS[turn % len(QUESTIONS)].format(person)
    milliseconds, found = timed(client, "knowledge_search", user_id=str(size), query=query)
    return milliseconds, (person if person in query else "sailing") in found


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--keep", type=Path, help="a data directory to keep, and to use again")
    with scratch_broker(data_dir=parser.parse_args().keep) as client:
        for size in SIZES:
            fill(client, size)
        fill_guidance(client)
        client.settle(3_600)
        client.configure(log_level="WARN")  # A change of settings has the vector index checked.
        time.sleep(UPKEEP_SECONDS)
        client.settle(3_600)
        calls = [(search, SIZES[0]), (search, SIZES[1]), (route, SIZES[1])]
        # The calls take turns, so that a busy moment falls on all of them.
        runs = [[call(client, size, turn) for call, size in calls] for turn in range(QUERIES + 20)]
    rows, above = [], None
    for (call, size), results in zip(calls, zip(*runs[20:], strict=True), strict=True):
        times, hits = zip(*results, strict=True)
        cuts = quantiles(times, n=20)
        tool = "knowledge_search" if call is search else f"route_task, {GUIDANCE:,} guidance"
        ratio = cuts[18] / (above or cuts[18])
        rows.append((tool, f"{size:,}", cuts[9], cuts[18], ratio, 100 * sum(hits) / len(hits)))
        above = cuts[18]
    headings = ("Call", "Facts", "p50 ms", "p95 ms", "p95 against the row above", "On topic %")
    table("Facts and routing", headings, rows)


if __name__ == "__main__":
    main()
