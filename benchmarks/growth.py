"""What one unit of work costs at a usual size, and at ten times that.

Costs are the CPU time of the broker and PostgreSQL together, which other work on the machine
disturbs far less than it does a clock. Each size gets a new broker and a new database.
"""

import argparse
import json
import random
import threading
import time
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from typing import Any, NamedTuple
from uuid import uuid4

import psutil
import psycopg

from benchmarks.client import Client, ToolFailed
from benchmarks.report import table
from benchmarks.serving import (
    STAYS_KEYLESS,
    UPKEEP_SECONDS,
    Tunable,
    scratch_broker,
    scratch_database,
)
from benchmarks.talk import talk

LONG_SECONDS = 3_600
NO_VECTORS = {"provider": "none"}
# The CPU time that a broker with nothing to do stays under, in each second.
RESTING_MS = 30
NO_FACTS = {"extraction": "none"}
ERASED, JOBS, CALLS = 250, 500, 200


@dataclass(frozen=True, slots=True)
class Bench:
    broker: Tunable
    db: psycopg.Connection[Any]
    processes: list[psutil.Process]

    def cpu_seconds(self) -> float:
        total = 0.0
        for parent in self.processes:
            for process in (parent, *parent.children()):
                with suppress(psutil.NoSuchProcess):
                    total += sum(process.cpu_times()[:4])  # With its children that have ended.
        return total

    def cost(self, work: Callable[[], object], units: float) -> float:
        """Milliseconds for each unit."""
        started = self.cpu_seconds()
        work()
        return 1e3 * (self.cpu_seconds() - started) / units

    def count(self, sql: str) -> int:
        return int(self.db.execute(sql).fetchall()[0][0])

    def drain(self) -> None:
        """Unlike `jobs_status`, this costs the same however much is waiting."""
        while self.count("SELECT count(*) FROM (SELECT FROM jobs WHERE NOT dead LIMIT 1) AS one"):
            time.sleep(0.1)

    def rest(self) -> None:
        """Finish what the setting-up left to do, so that none of it is measured."""
        self.drain()
        self.db.execute("VACUUM ANALYZE")

    def tenant(self, name: str) -> Client:
        key = self.broker.call("key_create", tenant=name)["key"]
        return Client(self.broker.url, {"x-api-key": key})


@contextmanager
def fresh() -> Iterator[Bench]:
    with (
        scratch_database() as postgres,
        scratch_broker(
            {"DATABASE_URL": postgres.url, **STAYS_KEYLESS}, embeddings=NO_VECTORS
        ) as broker,
        psycopg.connect(postgres.url, autocommit=True) as db,
    ):
        postmaster = psutil.Process(db.info.backend_pid).parent()
        assert postmaster
        yield Bench(broker, db, [psutil.Process(broker.pid), postmaster])


class _Provider(BaseHTTPRequestHandler):
    """Embeds at once. A chat is held until it is released."""

    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True
    released = threading.Event()

    def do_POST(self) -> None:
        asked = json.loads(self.rfile.read(int(self.headers["content-length"])))
        if "input" not in asked:
            self.released.wait()
            self.close_connection = True
            return
        data = [{"index": n, "embedding": [0.6, 0.8]} for n in range(len(asked["input"]))]
        body = json.dumps({"data": data}).encode()
        self.send_response(200)
        self.send_header("content-type", "application/json")
        self.send_header("content-length", str(len(body)))
        self.end_headers()
        self.wfile.write(body)

    def log_message(self, *arguments: Any) -> None:
        pass


@contextmanager
def provider() -> Iterator[str]:
    _Provider.released.clear()
    with ThreadingHTTPServer(("127.0.0.1", 0), _Provider) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        try:
            yield f"http://127.0.0.1:{server.server_port}/v1"
        finally:
            _Provider.released.set()
            server.shutdown()


def erasing(bench: Bench, size: int) -> float:
    conversation = bench.broker.conversation(user_id="ana")
    ids = [each["id"] for each in bench.broker.store(conversation, talk(size))]
    bench.rest()
    asked = {"conversation_id": conversation, "message_ids": random.Random(0).sample(ids, ERASED)}
    return bench.cost(lambda: bench.broker.call("conv_delete", **asked), ERASED)


def _beside(
    bench: Bench, size: int, stuck: Callable[[int], object], free: Callable[[], object]
) -> float:
    """A neighbour's stores while `size` calls are stuck. It fails if any one is refused."""
    neighbour = bench.tenant("neighbour")
    conversation = neighbour.conversation(talk(1))

    def attempt(number: int) -> None:
        with suppress(ToolFailed):
            stuck(number)

    def store() -> None:
        for turn in talk(CALLS, 1):
            neighbour.call("conv_store_message", conversation_id=conversation, **turn)

    with ThreadPoolExecutor(size) as threads:
        calls = threads.map(attempt, range(size))
        try:
            for _ in range(10):  # Until each has got as far as it can.
                if bench.cost(lambda: time.sleep(3), 3) < RESTING_MS:
                    break
            assert neighbour.http.get("/health").json()["checks"]["database"]["status"] == "ok"
            return bench.cost(store, CALLS)
        finally:
            free()
            list(calls)


def locked(bench: Bench, size: int) -> float:
    tenant = bench.tenant("stuck")
    conversation, turns = tenant.conversation(), talk(size)
    bench.db.execute("BEGIN; SELECT FROM conversations FOR UPDATE")
    return _beside(
        bench,
        size,
        lambda n: tenant.call("conv_store_message", conversation_id=conversation, **turns[n]),
        lambda: bench.db.execute("COMMIT"),
    )


def chatting(bench: Bench, size: int) -> float:
    with provider() as url:
        llm = {"base_url": url, "model": "slow"}
        bench.broker.configure(embeddings=NO_VECTORS, llm=llm, knowledge={"extraction": "rules"})
        tenant = bench.tenant("stuck")
        conversations = [tenant.conversation() for _ in range(size)]
        return _beside(
            bench,
            size,
            lambda n: tenant.call("imperator_chat", conversation_id=conversations[n], message="Hi"),
            _Provider.released.set,
        )


def taking(bench: Bench, size: int) -> float:
    """The jobs name conversations that are gone, so taking them is all the work that there is."""
    bench.db.execute(
        "INSERT INTO jobs (tenant, kind, subject, correlation_id, run_at) "
        "SELECT 'tenant-' || n %% 4, 'embedding', gen_random_uuid(), '', now() "
        "FROM generate_series(1, %s) AS n",
        [size],
    )
    bench.db.execute("VACUUM ANALYZE")
    taken = "SELECT last_value FROM job_epochs"
    first, started = bench.count(taken), bench.cpu_seconds()
    while (last := bench.count(taken)) < first + JOBS:
        time.sleep(0.1)
    return 1e3 * (bench.cpu_seconds() - started) / (last - first)


def _import(bench: Bench, conversations: int) -> None:
    for number in range(conversations):
        turns = [turn | {"idempotency_key": str(n)} for n, turn in enumerate(talk(4, number))]
        fields = {"conversation_id": str(uuid4()), "user_id": "ana", "messages": turns}
        bench.broker.call("import_messages", **fields)
    bench.drain()


def importing(bench: Bench, size: int) -> float:
    _import(bench, 5)
    return bench.cost(lambda: _import(bench, size), size)


def adding(bench: Bench, size: int) -> float:
    def add(numbers: range) -> None:
        for n in numbers:
            since = datetime(2010, 1, 1, tzinfo=UTC) + timedelta(days=n)
            town = "".join(random.Random(n).choices("bdklmnprstaeiou", k=8)).capitalize()
            fact = {"content": f"I live in {town}.", "valid_from": since.isoformat()}
            bench.broker.call("knowledge_add", user_id="ana", **fact)

    add(range(size))
    bench.rest()
    return bench.cost(lambda: add(range(size, size + 50)), 50)


def enriching(bench: Bench, size: int, provider: str = "none") -> float:
    bench.broker.configure(embeddings={"provider": provider}, knowledge=NO_FACTS)
    _import(bench, size)
    conversation = bench.broker.conversation(talk(21, "now"), user_id="ana")
    window = bench.broker.window(conversation, "knowledge-enriched", 4_096)
    bench.rest()
    bench.broker.configure(embeddings={"provider": provider}, knowledge=NO_FACTS, log_level="WARN")
    time.sleep(UPKEEP_SECONDS)
    bench.rest()

    def read() -> None:
        for turn in talk(CALLS, "asked"):
            bench.broker.retrieve(window, query=turn["content"][:60])

    read()
    return bench.cost(read, CALLS)


def enriching_with_vectors(bench: Bench, size: int) -> float:
    return enriching(bench, size, "local")


def chinese(bench: Bench, size: int) -> float:
    """Random characters, whose pairs hardly ever recur: the most that there can be to index."""

    def store(length: int) -> None:
        text = "".join(map(chr, random.Random(length).choices(range(0x4E00, 0x9FA5), k=length)))
        bench.broker.conversation([{"role": "user", "content": text}])

    store(1_000)
    bench.rest()
    return bench.cost(lambda: store(size), size / 1_000)


def changing(bench: Bench, size: int) -> float:
    """It fails if `jobs_status` says that nothing is pending while a vector is the old model's."""
    old = "SELECT count(*) FROM passages JOIN embedding_models ON id = model WHERE name <> 'new'"

    def change() -> None:
        bench.broker.configure(embeddings={"base_url": url, "model": "new"}, knowledge=NO_FACTS)
        while bench.broker.call("jobs_status")["pending"]:
            time.sleep(1)

    with provider() as url:
        bench.broker.configure(embeddings={"base_url": url, "model": "old"}, knowledge=NO_FACTS)
        _import(bench, size)
        bench.rest()
        assert bench.count(old)
        cost = bench.cost(change, size)
    assert not bench.count(old)
    return cost


class Case(NamedTuple):
    measure: Callable[[Bench, int], float]
    unit: str
    grows: str
    usual: int


CASES = [
    Case(erasing, f"Erasing a message, {ERASED} at a time", "Stored messages", 10_000),
    Case(locked, "A store", "Another tenant's calls that wait for a lock", 4),
    Case(chatting, "A store", "Another tenant's slow `imperator_chat` calls", 4),
    Case(taking, "Taking and finishing a job", "Jobs waiting", 10_000),
    Case(importing, "Importing a conversation, with its jobs", "Conversations imported", 200),
    Case(adding, "Adding a fact", "Earlier statements on its subject", 200),
    Case(enriching, "A `knowledge-enriched` window", "The user's conversations", 500),
    Case(enriching_with_vectors, "The same, with the embedder", "The user's conversations", 500),
    Case(chinese, "Storing 1,000 characters of Chinese", "Characters in the message", 60_000),
    Case(changing, "Embedding a conversation with a new model", "Conversations", 100),
]


def row(case: Case) -> list[object]:
    costs = []
    for size in (case.usual, 10 * case.usual):
        with fresh() as bench:
            costs.append(case.measure(bench, size))
    growth = f"{costs[1] / costs[0]:.2f}×"
    return [case.unit, case.grows, f"{case.usual:,}", *(f"{each:.2f}" for each in costs), growth]


def main() -> None:
    names = [case.measure.__name__ for case in CASES]
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", nargs="+", choices=names, default=names)
    chosen = parser.parse_args().only
    table(
        "CPU time for each unit of work",
        ["Unit of work", "What grows", "Usual size", "CPU ms", "At ten times", "Growth"],
        [row(case) for case in CASES if case.measure.__name__ in chosen],
    )


if __name__ == "__main__":
    main()
