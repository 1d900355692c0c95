"""What search costs beside embedding its query, and how that grows with the history."""

import argparse
import time
from collections.abc import Callable, Sequence
from datetime import UTC, datetime, timedelta
from functools import partial
from itertools import cycle, islice
from pathlib import Path
from statistics import mean, quantiles
from uuid import NAMESPACE_URL, uuid5

import psycopg

from benchmarks import datasets
from benchmarks.baselines import bare_routes
from benchmarks.client import Client
from benchmarks.datasets import Dialogue, Message
from benchmarks.recall import LOAD_SECONDS, load
from benchmarks.report import table
from benchmarks.serving import (
    STAYS_KEYLESS,
    UPKEEP_SECONDS,
    Tunable,
    scratch_broker,
    scratch_database,
)
from context_broker.search.passages import sentences

SMALL = 1_000
CONVERSATION = 500
QUERIES = 200
SCORE_EVERY_ROW = {"exact_scan_limit": 10**9}


# Each is the sum of three of the model's own, so that they lie as its vectors do.
SYNTHETIC_VECTORS = """
    WITH real AS (
        SELECT row_number() OVER () - 1 AS n, model, embedding FROM passages
        WHERE model IS NOT NULL LIMIT 1000
    )
    UPDATE passages p
    SET model = a.model, embedding = l2_normalize(a.embedding + b.embedding + c.embedding)
    FROM real a, real b, real c
    WHERE p.model IS NULL
      AND a.n = abs(hashtextextended(p.ctid::text, 1) % 1000)
      AND b.n = abs(hashtextextended(p.ctid::text, 2) % 1000)
      AND c.n = abs(hashtextextended(p.ctid::text, 3) % 1000);
    INSERT INTO embedding_marks
    SELECT tenant, id, (SELECT max(model) FROM embedding_marks), last_position, 0, passages
    FROM collections
    ON CONFLICT DO NOTHING
"""


def timings(
    calls: Sequence[Callable[..., object]], queries: Sequence[str], warming: Sequence[str]
) -> list[tuple[float, float]]:
    """Each call's p50 and p95 in ms. They take turns, so that all meet the same conditions."""
    times: list[list[float]] = [[] for _ in calls]
    for query in [*warming, *queries]:
        for call, taken in zip(calls, times, strict=True):
            started = time.perf_counter()
            call(query=query)
            taken.append(1e3 * (time.perf_counter() - started))
    cuts = [quantiles(taken[len(warming) :], n=20) for taken in times]
    return [(each[9], each[18]) for each in cuts]


def corpus(locomo: Sequence[Dialogue], beam: Sequence[Dialogue], size: int) -> list[Message]:
    """LoCoMo's turns, then BEAM's distinct sentences and their first halves, as messages."""
    texts = [s for each in beam for message in each.messages for s in sentences(message["content"])]
    halves = [
        " ".join(words[: len(words) // 2]) for text in texts if len(words := text.split()) > 5
    ]
    filler = [
        {
            "role": ("user", "assistant")[n % 2],
            "content": text,
            "created_at": (
                datetime(2021, 1, 1, tzinfo=UTC) + timedelta(minutes=15 * n)
            ).isoformat(),
        }
        for n, text in enumerate(islice(cycle(dict.fromkeys(texts + halves)), size))
    ]
    messages = [message for each in locomo for message in each.messages] + filler
    return [message | {"idempotency_key": str(n)} for n, message in enumerate(messages[:size])]


def tenant(operator: Client, messages: Sequence[Message]) -> Client:
    key = operator.call("key_create", tenant=str(len(messages)))["key"]
    client = Client(operator.url, {"x-api-key": key})
    stored = client.call("conv_search", limit=1)["conversations"]
    starts = range(0, len(messages), CONVERSATION)
    if not (stored and stored[0]["id"] == str(uuid5(NAMESPACE_URL, str(starts[-1])))):
        for start in starts:
            load(client, str(start), messages[start : start + CONVERSATION])
    return client


def within_a_conversation(broker: Client, dialogue: Dialogue) -> None:
    conversation, _ = load(broker, dialogue.name, dialogue.messages)
    broker.settle(LOAD_SECONDS)
    search = partial(broker.call, "conv_search_messages", conversation_id=conversation)
    with bare_routes() as bare:
        queries = [question.text for question in dialogue.questions]
        (base, _), (ours, _) = timings([partial(bare.call, "embed"), search], queries, queries)
    table(
        f"Search within {len(dialogue.messages)} messages, p50",
        ["Embedding the query, ms", "Search, ms", "Ratio"],
        [[base, ours, f"{ours / base:.2f}"]],
    )


def across_a_tenant(
    small: Client, large: Client, size: int, queries: Sequence[str], warming: Sequence[str]
) -> None:
    searches = [partial(each.call, "conv_search_messages") for each in (small, large)]
    rows = []
    for name, before in (("New", warming), ("Asked again", ())):
        (small_p50, small_p95), (large_p50, large_p95) = timings(searches, queries, before)
        rows.append(
            [name, small_p50, small_p95, large_p50, large_p95, f"{large_p95 / small_p95:.2f}"]
        )
    header = ["Questions", f"p50 in {SMALL:,}", "p95", f"p50 in {size:,}", "p95", "p95 ratio"]
    table("Search across one tenant's messages, in milliseconds", header, rows)


def agreement(broker: Tunable, large: Client, queries: Sequence[str]) -> None:
    def top_tens() -> list[set[str]]:
        results = (large.call("conv_search_messages", query=query) for query in queries)
        return [{message["id"] for message in result["messages"]} for result in results]

    ours = top_tens()
    broker.configure(ranking=SCORE_EVERY_ROW)
    kept = mean(len(a & b) / len(b) for a, b in zip(ours, top_tens(), strict=True))
    print(f"\nThe top ten has {kept:.1%} of the top ten from scoring every row.")


def with_room_to_index(url: str) -> psycopg.Connection:
    """HNSW is built several times faster while it fits in memory, at about 2 KB a vector."""
    db = psycopg.connect(url, autocommit=True)
    db.execute(f"ALTER DATABASE {db.info.dbname} SET maintenance_work_mem = '2GB'")
    db.execute(f"ALTER DATABASE {db.info.dbname} SET max_parallel_maintenance_workers = 0")
    return db


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, help="a folder that holds locomo/ and beam/")
    parser.add_argument("--keep", type=Path, help="a data directory to reuse between runs")
    parser.add_argument("--messages", type=int, default=100_000, help="in the large tenant")
    parser.add_argument("--synthetic", action="store_true", help="make up that tenant's vectors")
    options = parser.parse_args()
    locomo, beam = datasets.locomo(options.data), datasets.beam(options.data)
    if not locomo or not beam:
        parser.error(f"{options.data} needs both data sets; see docs/measurements/benchmarks.md")
    questions = [question.text for each in locomo + beam for question in each.questions]
    queries = questions[:: len(questions) // QUERIES or 1][:QUERIES]
    # Other questions warm the caches, so no timed one finds its own pages waiting.
    warming = [each for each in questions[::3] if each not in queries]
    no_facts = {"knowledge": {"extraction": "none"}}
    # The vector index is built afterwards, which is faster.
    filling = no_facts | {"ranking": SCORE_EVERY_ROW}
    with (
        scratch_database(options.keep) as postgres,
        with_room_to_index(postgres.url) as db,
        scratch_broker({"DATABASE_URL": postgres.url, **STAYS_KEYLESS}, None, **filling) as broker,
    ):
        small = tenant(broker, corpus(locomo, beam, SMALL))
        broker.settle(LOAD_SECONDS)
        if options.synthetic:
            broker.configure(**filling, embeddings={"provider": "none"})
        large = tenant(broker, corpus(locomo, beam, options.messages))
        broker.settle(LOAD_SECONDS)
        if options.synthetic:
            db.execute(SYNTHETIC_VECTORS)
        db.execute("VACUUM ANALYZE")
        broker.configure(**no_facts)
        time.sleep(UPKEEP_SECONDS)
        broker.settle(LOAD_SECONDS)
        db.execute("CHECKPOINT")  # Or it would be written out while the searches are timed.
        within_a_conversation(broker, max(locomo, key=lambda each: len(each.messages)))
        across_a_tenant(small, large, options.messages, queries, warming)
        if not options.synthetic:
            agreement(broker, large, queries)


if __name__ == "__main__":
    main()
