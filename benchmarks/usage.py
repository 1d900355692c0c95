"""What recording usage adds to a proxied turn, and how long a month's report takes."""

import argparse
import time
from collections.abc import Callable
from functools import partial
from pathlib import Path
from statistics import median
from tempfile import TemporaryDirectory
from uuid import UUID, uuid4

import psycopg

from benchmarks.client import Client
from benchmarks.proxy import ANSWER, first_token, running_provider, turn
from benchmarks.report import table
from benchmarks.serving import scratch_broker, scratch_database
from context_broker.core.caller import DEFAULT_TENANT, Caller
from context_broker.core.services import Services
from context_broker.models.usage import Usage
from context_broker.runtime.local import open_broker

ROUNDS = 30
# A broker on one machine saves once a second, so a busy one has about this many rows to save.
BATCH = 20
_FILL = """
    INSERT INTO model_usage (
        tenant, at, id, user_id, model, purpose, input_tokens, cached_input_tokens,
        cache_write_tokens, output_tokens, memory_tokens, estimated, cost
    )
    SELECT 'default', '2030-01-01Z'::timestamptz + interval '30 days' * n / %(calls)s,
           gen_random_uuid(), 'user ' || n %% 997, 'model ' || n %% 5, 'chat', n %% 9000, n %% 700,
           n %% 90, n %% 800, n %% 300, false, n %% 1000 / 1e5
    FROM generate_series(1, %(calls)s) AS n
"""
_BARE = """
    SELECT {0}, count(*), sum(input_tokens), sum(cached_input_tokens), sum(output_tokens),
           sum(memory_tokens), sum(cost)
    FROM model_usage GROUP BY {0}
"""


def milliseconds(work: Callable[[], object]) -> float:
    start = time.perf_counter()
    work()
    return (time.perf_counter() - start) * 1e3


def record(services: Services, conversation: UUID, calls: int) -> None:
    """All that the broker does for these calls: it reads, prices and saves their counts."""
    for _ in range(calls):
        turns = services.charging(Caller(DEFAULT_TENANT, "agent", "ana"))
        turns = turns.charging(conversation_id=conversation, message_id=uuid4())
        usage = Usage.read({"input_tokens": 900, "output_tokens": 80})
        services.usage.add(turns, "chat", "", "claude-sonnet-4-6", usage)
    services.usage.save(services)


def recording(broker: Client, services: Services) -> list[list[object]]:
    history = [turn(n) for n in range(300)]
    conversation = UUID(broker.conversation(history, user_id="ana"))
    times = []
    for _ in range(ROUNDS):
        broker.settle(600)
        history.append(turn(len(history)))
        ask = partial(first_token, broker, "/memory/v1/chat/completions", history, user="ana")
        saves = [milliseconds(partial(record, services, conversation, n)) / n for n in (BATCH, 1)]
        times.append([milliseconds(ask), *saves])
        history.append({"role": "assistant", "content": ANSWER})
    whole, *ways = map(median, zip(*times, strict=True))
    names = f"Recording a call, {BATCH} rows a save", "Recording a call, saved alone"
    return [
        [name, f"{each:.2f}", whole, f"{each / whole:.1%}"]
        for name, each in zip(names, ways, strict=True)
    ]


def reports(broker: Client, url: str, calls: int) -> list[list[object]]:
    rows: list[list[object]] = []
    month = {"date_from": "2030-01-01", "date_to": "2030-01-31"}
    with psycopg.connect(url, autocommit=True) as connection:
        connection.execute(_FILL, {"calls": calls})
        connection.execute("VACUUM ANALYZE model_usage")
        for groups, columns in ((["user"], "user_id"), (["day", "model"], "day, model")):
            ours = partial(broker.call, "usage_get", group_by=groups, **month)
            bare = partial(connection.execute, _BARE.format(columns))
            pairs = [(milliseconds(ours), milliseconds(bare)) for _ in range(7)]
            taken, least = map(median, zip(*pairs, strict=True))
            name = f"A month of {calls:,} calls, by {' and '.join(groups)}"
            rows.append([name, taken, least, f"{taken / least:.2f}×"])
    return rows


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--calls", type=int, default=1_000_000)
    calls = parser.parse_args().calls
    with running_provider() as provider, scratch_database() as db, TemporaryDirectory() as scratch:
        chat = {"upstreams": {"openai": {"base_url": f"{provider.url}/v1"}}}
        settings = Path(scratch) / "config.yml"
        settings.write_text("{}")
        with scratch_broker({"DATABASE_URL": db.url}, chat=chat) as broker:
            with open_broker(Path(scratch), settings, db.url) as local:
                local.workers.stop()
                rows = recording(broker, local.services)
            rows += reports(broker, db.url, calls)
    table("Usage, in milliseconds", ["Measure", "Time", "Baseline", "Result"], rows)


if __name__ == "__main__":
    main()
