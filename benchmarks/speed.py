"""Storing, retrieving, ingesting, embedding and load, each beside its baseline in one run.

A whole run writes its table into docs/measurements/speed.md.
"""

import json
import re
import time
from argparse import ArgumentParser, Namespace
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from itertools import chain, count, islice
from pathlib import Path
from statistics import median, quantiles

import psycopg

from benchmarks import load
from benchmarks.baselines import BARE_TABLE, bare_routes
from benchmarks.datasets import Message
from benchmarks.report import machine, markdown
from benchmarks.serving import Tunable, scratch_broker, scratch_database
from benchmarks.talk import talk
from context_broker.models.local import LocalEmbedder
from context_broker.models.settings import Endpoint

PAGE = Path(__file__).parents[1] / "docs/measurements/speed.md"
HEADER = ("Measure", "Context Broker", "Baseline", "Result", "Target")
ROUNDS, WARM_ROUNDS = 400, 50
INGESTED, BACKLOG, EMBEDDED_AT_ONCE = 10_000, 1_024, 64
LONG_SECONDS = 3_600
NO_VECTORS = {"provider": "none"}
# Nothing else at work: no vectors are made, and nothing is read for facts.
ALONE = {"embeddings": NO_VECTORS, "knowledge": {"extraction": "none"}}
BUDGET = 8_192
COPIED_TABLE = """
    CREATE TABLE copied (id bigserial PRIMARY KEY, role text, content text);
    CREATE INDEX ON copied USING gin (to_tsvector('english', content))
"""

Row = tuple[str, str, str, str, str]


@contextmanager
def fresh() -> Iterator[tuple[Tunable, str]]:
    """A broker with nothing else at work, and the database that it shares with the baselines."""
    with scratch_database() as postgres:
        with psycopg.connect(postgres.url) as db:
            db.execute(f"{BARE_TABLE}; {COPIED_TABLE}")
        with scratch_broker({"DATABASE_URL": postgres.url}, None, **ALONE) as broker:
            yield broker, postgres.url


def timings(*calls: Callable[[int], object]) -> list[list[float]]:
    """In milliseconds. The calls take turns, so that all meet the same conditions."""
    times: list[list[float]] = [[] for _ in calls]
    for turn in range(ROUNDS + WARM_ROUNDS):
        for call, taken in zip(calls, times, strict=True):
            taken.append(1e3 * seconds_for(call, turn))
    return [taken[WARM_ROUNDS:] for taken in times]


def seconds_for(call: Callable[..., object], *arguments: object) -> float:
    started = time.perf_counter()
    call(*arguments)
    return time.perf_counter() - started


def against(measure: str, ours: float, base: float, unit: str, target: str) -> Row:
    digits = 2 if unit == "ms" else 0
    shown = [f"{value:,.{digits}f} {unit}" for value in (ours, base)]
    return measure, shown[0], shown[1], f"{ours / base:.2f}×", target


def copy(url: str, table: str, turns: Sequence[Message]) -> None:
    with (
        psycopg.connect(url) as db,
        db.cursor().copy(f"COPY {table} (role, content) FROM STDIN") as rows,
    ):
        for turn in turns:
            rows.write_row((turn["role"], turn["content"]))


def storing(broker: Tunable, url: str, options: Namespace) -> Iterator[Row]:
    conversation, turns = broker.conversation(), talk(ROUNDS + WARM_ROUNDS)
    with bare_routes(url) as bare:
        ours, base = timings(
            lambda n: broker.call("conv_store_message", conversation_id=conversation, **turns[n]),
            lambda n: bare.call("commit", **turns[n]),
        )
    yield against("`conv_store_message` p50", median(ours), median(base), "ms", "at most 1.5×")


def _beside_its_rows(broker: Tunable, url: str, window: str, name: str, target: str) -> Row:
    broker.settle(LONG_SECONDS)
    shown = broker.retrieve(window)["context_messages"]
    rows = [each | {"content": each["content"] or json.dumps(each["tool_calls"])} for each in shown]
    copy(url, "bare", rows)
    with bare_routes(url) as bare:
        ours, base = timings(
            lambda _: broker.retrieve(window), lambda _: bare.call("rows", count=len(rows))
        )
    return against(f"{name} p50, {len(rows)} messages", median(ours), median(base), "ms", target)


def retrieving(broker: Tunable, url: str, options: Namespace) -> Iterator[Row]:
    short = broker.window(broker.conversation(talk(1_000)), "standard-tiered", BUDGET)
    yield _beside_its_rows(broker, url, short, "A `standard-tiered` window", "at most 1.7×")
    long = broker.window(broker.conversation(talk(options.messages)), "standard-tiered", BUDGET)
    broker.settle(LONG_SECONDS)
    times = timings(lambda _: broker.retrieve(long), lambda _: broker.retrieve(short))
    large, small = (quantiles(each, n=20)[18] for each in times)
    name = f"Its p95 at {options.messages:,} messages, against 1,000"
    yield against(name, large, small, "ms", "at most 1.2×")


def _step(number: int) -> list[Message]:
    function = {"name": "read_file", "arguments": json.dumps({"path": f"src/{number}.py"})}
    call = {"id": f"call_{number}", "type": "function", "function": function}
    result = " ".join(turn["content"] for turn in talk(3, number))
    return [
        {"role": "assistant", "tool_calls": [call]},
        {"role": "tool", "tool_call_id": call["id"], "content": result},
    ]


def working(broker: Tunable, url: str, options: Namespace) -> Iterator[Row]:
    """A run of 500 steps is compacted, and then goes on until its window is three quarters full."""
    steps = map(_step, count())
    conversation = broker.conversation([*talk(1), *chain(*islice(steps, 500))], user_id="ana")
    window = broker.window(conversation, "agent", BUDGET)
    broker.settle(LONG_SECONDS)
    while broker.retrieve(window)["total_tokens_used"] < 0.75 * BUDGET:
        broker.store(conversation, next(steps))
    yield _beside_its_rows(broker, url, window, "An `agent` window", "at most 2×")


def ingesting(broker: Tunable, url: str, options: Namespace) -> Iterator[Row]:
    turns = talk(INGESTED, "ingest")
    turns[-1] = {"role": "user", "content": "needle"}

    def ingest() -> None:
        asked = {"conversation_id": broker.conversation(turns), "query": "needle"}
        assert broker.call("conv_search_messages", **asked)["messages"]

    def rates() -> tuple[float, float]:
        ours, base = [], []
        for _ in range(3):
            base.append(INGESTED / seconds_for(copy, url, "copied", turns))
            ours.append(INGESTED / seconds_for(ingest))
            broker.settle(LONG_SECONDS)
        return median(ours), median(base)

    yield against("Batch ingest, until found", *rates(), "a second", "at least 0.3×")
    yield "Disk for a message stored in a batch", "", "", _bytes_a_message(url), "at most 1,100"
    broker.configure(embeddings=NO_VECTORS)
    yield against("Batch ingest while facts are read by rules", *rates(), "a second", "")


def _bytes_a_message(url: str) -> str:
    """Of the tables that grow with messages, with their indexes."""
    with psycopg.connect(url) as db:
        [(size,)] = db.execute(
            "SELECT sum(pg_total_relation_size(name)) / (SELECT count(*) FROM messages) "
            "FROM unnest('{messages,passages,postings,posting_buckets}'::regclass[]) AS name"
        )
    return f"{size:,.0f} bytes"


def embedding(broker: Tunable, url: str, options: Namespace) -> Iterator[Row]:
    """Both rates are counted from the end of the first batch, when the model is loaded."""
    broker.conversation(turns := talk(BACKLOG))
    broker.settle(LONG_SECONDS)
    embedder, texts = (
        LocalEmbedder("embeddings", Endpoint(), None),
        [turn["content"] for turn in turns],
    )
    batches = [texts[n : n + EMBEDDED_AT_ONCE] for n in range(0, BACKLOG, EMBEDDED_AT_ONCE)]
    base = sum([seconds_for(embedder.embed, batch, "document") for batch in batches][1:])

    def wait_for(vectors: int) -> None:
        while db.execute("SELECT count(model) FROM passages").fetchall()[0][0] < vectors:
            time.sleep(0.05)

    broker.configure(knowledge=ALONE["knowledge"])
    with psycopg.connect(url, autocommit=True) as db:
        wait_for(EMBEDDED_AT_ONCE)
        ours = seconds_for(wait_for, BACKLOG)
    rates = ((BACKLOG - EMBEDDED_AT_ONCE) / seconds for seconds in (ours, base))
    yield against("Embedding backlog", next(rates), next(rates), "a second", "at least 0.8×")


def loading(broker: Tunable, url: str, options: Namespace) -> Iterator[Row]:
    broker.configure()
    broker.conversation(talk(1))
    broker.settle(LONG_SECONDS)  # The embedder has loaded.
    seen = load.run(broker, url, 60 * (minutes := options.minutes))
    calls, errors = f"{seen.outcomes.total():,} calls", f"{seen.outcomes['error']} errors"
    yield f"{load.CLIENTS} clients for {minutes:g} minutes", calls, "", errors, "none"
    late, early = seen.late_megabytes, seen.early_megabytes
    yield against("Memory at the end, against early on", late, early, "MB", "flat")
    yield "Most database connections", "", "", str(seen.most_connections), "the pool's 10"
    yield "Peak memory of `serve`", "", "", f"{seen.peak_megabytes:.0f} MB", "under 400 MB"


MEASURES = {
    each.__name__: each for each in (storing, retrieving, working, ingesting, embedding, loading)
}


def main() -> None:
    parser = ArgumentParser(description=__doc__)
    parser.add_argument("--only", nargs="+", choices=list(MEASURES), default=list(MEASURES))
    parser.add_argument("--minutes", type=float, default=5, help="how long the load lasts")
    parser.add_argument("--messages", type=int, default=1_000_000, help="in the long conversation")
    options = parser.parse_args()
    rows: list[Row] = []
    for name in options.only:
        with fresh() as (broker, url):
            rows += MEASURES[name](broker, url, options)
    print(text := f"{markdown(HEADER, rows)}\n\n{machine()}")
    if set(options.only) == MEASURES.keys():
        old_table = re.compile(
            rf"^\| {HEADER[0]} \|.*?(?=\n\n)(?:\n\nLoad over .*?$)?", re.M | re.S
        )
        PAGE.write_text(old_table.sub(lambda _: text, PAGE.read_text(), count=1))


if __name__ == "__main__":
    main()
