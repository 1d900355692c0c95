import json
import threading
import time
from contextlib import contextmanager

import psycopg
import pytest
import yaml

from benchmarks.client import Client, ToolFailed
from context_broker.runtime import server
from context_broker.runtime.local import open_broker

OPERATOR_KEY = "the-operator-key-for-tests"
QUICK = {
    "embeddings": {"provider": "none"},
    # Most tests make keys, and go on as the operator with none.
    "http": {"keyless": True},
    "tuning": {
        "retry_backoff_seconds": 0.02,
        "worker_poll_interval_seconds": 0.2,
        "extraction_batch_seconds": 0.05,
    },
}
# For tests of other work for the language model.
BY_RULES = {"extraction": "rules"}


class Caller(Client):
    def refusal(self, tool, /, **arguments):
        """The status and message of a call that must fail."""
        with pytest.raises(ToolFailed) as failure:
            self.call(tool, **arguments)
        return failure.value.status, json.loads(str(failure.value))["error"]["message"]

    def history(self, conversation_id, **options):
        return self.call("conv_get_history", conversation_id=conversation_id, **options)["messages"]

    def search(self, query, **options):
        found = self.call("conv_search_messages", query=query, **options)["messages"]
        return [message["content"] for message in found]

    def memories(self, **options):
        return self.call("knowledge_list", **options)["memories"]

    def health(self):
        return self.http.get("/health").json()


class Broker(Caller):
    def __init__(self, url, local, settings_file, database_url):
        super().__init__(url)
        self.services = local.services
        self.workers = local.workers
        self.settings_file = settings_file
        self.database_url = database_url
        self.clients = [self]

    def configure(self, **sections):
        tuning = QUICK["tuning"] | sections.get("tuning", {})
        http = QUICK["http"] | sections.get("http", {})
        merged = QUICK | sections | {"tuning": tuning, "http": http}
        self.settings_file.write_text(yaml.safe_dump(merged))

    def with_headers(self, **headers):
        named = {name.replace("_", "-"): value for name, value in headers.items()}
        self.clients.append(client := Caller(self.url, named))
        return client

    def with_key(self, tenant="acme", role="admin", **fields):
        key = self.call("key_create", tenant=tenant, role=role, **fields)["key"]
        return self.with_headers(authorization=f"Bearer {key}")

    def sql(self, statement, *parameters):
        with psycopg.connect(self.database_url, autocommit=True) as connection:
            cursor = connection.execute(statement, parameters or None)
            return cursor.fetchall() if cursor.description else None

    def dump(self):
        """Every table's rows as text, by table."""
        tables = self.sql("SELECT tablename FROM pg_tables WHERE schemaname = 'public'")
        return {
            t: sorted(row for (row,) in self.sql(f"SELECT t::text FROM {t} t")) for (t,) in tables
        }

    @contextmanager
    def workers_paused(self):
        self.workers.stop()
        yield
        self.workers.start(self.services, lambda: None)


@contextmanager
def running_broker(database_url, directory, *, keyless=True):
    settings_file = directory / "config.yml"
    settings_file.write_text(yaml.safe_dump(QUICK))
    with (
        server.listen("127.0.0.1", 0) as listener,
        open_broker(directory, settings_file, database_url) as local,
    ):
        url = f"http://127.0.0.1:{listener.getsockname()[1]}"
        gate = server.gate_for(local.services, directory, OPERATOR_KEY, loopback=keyless)
        http = server.http_server(gate)
        thread = threading.Thread(target=http.run, args=([listener],))
        thread.start()
        broker = Broker(url, local, settings_file, database_url)
        try:
            yield broker
        finally:
            for client in broker.clients:
                client.http.close()
            http.should_exit = True
            thread.join()


def eventually(condition, seconds=30):
    """Wait for a condition to hold, and give its value."""
    deadline = time.monotonic() + seconds
    while not (value := condition()):
        assert time.monotonic() < deadline, "the condition never held"
        time.sleep(0.02)
    return value


def said(*texts, role="user", **fields):
    return [{"role": role, "content": text, **fields} for text in texts]


def chatter(count, start=0):
    """Turns of about 30 tokens that all differ."""
    return [
        {
            "role": ("user", "assistant")[n % 2],
            "content": f"Note {n}: the shipment to depot {n * 7} left on time, and the driver "
            "reported clear roads all the way.",
        }
        for n in range(start, start + count)
    ]


def call(call_id, name="lookup", arguments="{}"):
    return {"id": call_id, "type": "function", "function": {"name": name, "arguments": arguments}}
