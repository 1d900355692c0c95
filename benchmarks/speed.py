"""Windows, ingest, embedding and load, each beside its baseline in one run."""

import json
import time
from argparse import ArgumentParser, Namespace
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from itertools import chain, count, islice
from statistics import median, quantiles

import psycopg

from benchmarks import load, proxy
from benchmarks.baselines import BARE_TABLES, bare_routes
from benchmarks.datasets import Message
from benchmarks.report import against, table
from benchmarks.serving import Tunable, scratch_broker, scratch_database
from benchmarks.talk import talk
from context_broker.models.local import LocalEmbedder
from context_broker.models.settings import Endpoint

HEADER = ("Measure", "Context Broker", "Baseline", "Ratio")
ROUNDS, WARM_ROUNDS = 400, 50
INGESTED, BACKLOG, EMBEDDED_AT_ONCE = 10_000, 1_024, 64
LONG_SECONDS = 3_600
NO_VECTORS = {"provider": "none"}
# Nothing else at work: no vectors are made, and nothing is read for facts.
ALONE = {"embeddings": NO_VECTORS, "knowledge": {"extraction": "none"}}
BUDGET = 8_192

Row = tuple[str, str, str, str]


@contextmanager
def fresh(**sections: object) -> Iterator[tuple[Tunable, str]]:
    """A broker with these settings, and the database that it shares with the baselines."""
    with scratch_database() as postgres:
        with psycopg.connect(postgres.url) as db:
            db.execute(BARE_TABLES)
        with scratch_broker({"DATABASE_URL": postgres.url}, None, **sections) as broker:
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


def copy(url: str, table: str, turns: Sequence[Message]) -> None:
    with (
        psycopg.connect(url) as db,
        db.cursor().copy(f"COPY {table} (role, content) FROM STDIN") as rows,
    ):
        for turn in turns:
            rows.write_row((turn["role"], turn["content"]))


def _beside_its_rows(broker: Tunable, url: str, window: str, name: str) -> Row:
    broker.settle(LONG_SECONDS)
    shown = broker.retrieve(window)["context_messages"]
    rows = [each | {"content": each["content"] or json.dumps(each["tool_calls"])} for each in shown]
    copy(url, "bare", rows)
    with bare_routes(url) as bare:
        ours, base = timings(
            lambda _: broker.retrieve(window), lambda _: bare.call("rows", count=len(rows))
        )
    return against(f"{name} p50, {len(rows)} messages", median(ours), median(base), "ms")


def _tiered(broker: Tunable, messages: int) -> str:
    return broker.window(broker.conversation(talk(messages)), "standard-tiered", BUDGET)


def retrieving(broker: Tunable, url: str, options: Namespace) -> Iterator[Row]:
    yield _beside_its_rows(broker, url, _tiered(broker, 1_000), "A `standard-tiered` window")


def lengthening(broker: Tunable, url: str, options: Namespace) -> Iterator[Row]:
    short, long = _tiered(broker, 1_000), _tiered(broker, options.messages)
    broker.settle(LONG_SECONDS)
    times = timings(lambda _: broker.retrieve(long), lambda _: broker.retrieve(short))
    large, small = (quantiles(each, n=20)[18] for each in times)
    name = f"A tiered window's p95 at {options.messages:,} messages, against 1,000"
    yield against(name, large, small, "ms")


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
    yield _beside_its_rows(broker, url, window, "An `agent` window")


def _ingest_rates(broker: Tunable, url: str) -> tuple[float, float]:
    """Each round's messages are erased after it, so that the next one meets idle workers."""
    ours, base = [], []
    for number in range(3):
        turns = [*talk(INGESTED - 1, f"ingest {number}"), {"role": "user", "content": "needle"}]
        conversation = broker.conversation(talk(2))
        broker.settle(LONG_SECONDS)
        base.append(INGESTED / seconds_for(copy, url, "copied", turns))
        started = time.perf_counter()
        broker.store(conversation, turns)
        found = broker.call("conv_search_messages", conversation_id=conversation, query="needle")
        ours.append(INGESTED / (time.perf_counter() - started))
        assert any(each["content"] == "needle" for each in found["messages"])
        broker.call("conv_delete", conversation_id=conversation)
    return median(ours), median(base)


def ingesting(broker: Tunable, url: str, options: Namespace) -> Iterator[Row]:
    yield against("Batch ingest with default settings", *_ingest_rates(broker, url), "a second")


def indexing(broker: Tunable, url: str, options: Namespace) -> Iterator[Row]:
    broker.conversation(talk(3 * INGESTED))
    yield "Disk for a message stored in a batch", _bytes_a_message(url), "", ""
    yield against("Batch ingest with no vectors or facts", *_ingest_rates(broker, url), "a second")


def chatting(broker: Tunable, url: str, options: Namespace) -> Iterator[Row]:
    tools, chats = proxy.compared(broker, messages=300, rounds=9, budget=BUDGET)
    added = median(through - plain for through, plain in chats)
    yield against("The proxy's added time on a turn with memory", added, tools, "ms")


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
    broker.configure(**ALONE)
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
    yield against("Embedding backlog", next(rates), next(rates), "a second")


def loading(broker: Tunable, url: str, options: Namespace) -> Iterator[Row]:
    broker.conversation(talk(1))
    broker.settle(LONG_SECONDS)  # The embedder has loaded.
    seen = load.run(broker, url, 60 * (minutes := options.minutes))
    calls, errors = f"{seen.outcomes.total():,} calls", f"{seen.outcomes['error']} errors"
    yield f"{load.CLIENTS} clients for {minutes:g} minutes", f"{calls}, {errors}", "", ""
    late, early = seen.late_megabytes, seen.early_megabytes
    yield against("Memory at the end, against early on", late, early, "MB")
    yield "Most database connections", str(seen.most_connections), "", ""
    yield "Peak memory of `serve`", f"{seen.peak_megabytes:.0f} MB", "", ""


# Each with the settings that its broker starts with.
_SETTINGS: dict[Callable[..., Iterator[Row]], dict[str, dict[str, str]]] = {
    retrieving: ALONE,
    lengthening: ALONE,
    working: ALONE,
    ingesting: {},
    indexing: ALONE,
    chatting: {},
    embedding: {},
    loading: {},
}
MEASURES = {each.__name__: each for each in _SETTINGS}


def main() -> None:
    parser = ArgumentParser(description=__doc__)
    parser.add_argument("--only", nargs="+", choices=list(MEASURES), default=list(MEASURES))
    parser.add_argument("--minutes", type=float, default=5, help="how long the load lasts")
    parser.add_argument("--messages", type=int, default=1_000_000, help="in the long conversation")
    options = parser.parse_args()
    rows: list[Row] = []
    for measure in map(MEASURES.__getitem__, options.only):
        with fresh(**_SETTINGS[measure]) as (broker, url):
            rows += measure(broker, url, options)
    table("Speed and scale", HEADER, rows)


if __name__ == "__main__":
    main()
