"""Erasure, regeneration in chat, window calls and workers, all on one conversation."""

import random
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from uuid import uuid4

import psycopg
import pytest

from benchmarks.client import ToolFailed
from tests.faults.writers import PATIENCE
from tests.support.broker import BY_RULES, chatter, eventually, said
from tests.support.provider import speak

BLOCKED = """
    SELECT count(*) FROM pg_stat_activity
    WHERE datname = current_database() AND wait_event_type = 'Lock'
"""


class Thread:
    """One user's chat, and all that may be done to it. Any of it may find it erased."""

    def __init__(self, broker):
        self.broker, self.id = broker, str(uuid4())
        self.history = [*chatter(30), *said("I live in Oslo.")]
        self.erasures = {
            "conversation": partial(broker.call, "conv_delete", conversation_id=self.id),
            "message": self.erase_a_message,
            "user": partial(broker.call, "user_erase", user_id="ana"),
            "regeneration": self.chat,
        }
        self.others = [self.create_window, self.retrieve, self.compress, self.store]
        self.chat()
        self.create_window()

    def chat(self):
        body = {"model": "memory/scripted", "messages": self.history, "user": "ana"}
        headers = {"X-Conversation-Id": self.id}
        response = self.broker.http.post("/v1/chat/completions", json=body, headers=headers)
        if response.is_error:
            raise ToolFailed(response)

    def erase_a_message(self):
        ids = [message["id"] for message in self.broker.history(self.id)]
        if ids:
            self.broker.call("conv_delete", conversation_id=self.id, message_ids=ids[-2:])

    def create_window(self):
        self.window = self.broker.window(self.id, "standard-tiered", 400)

    def retrieve(self):
        self.broker.retrieve(self.window)

    def compress(self):
        self.broker.call("conv_compress", context_window_id=self.window)

    def store(self):
        self.broker.store(self.id, said(f"I like depot {uuid4().hex[:6]}."))


def attempt(action):
    try:
        action()
    except ToolFailed as failure:
        if failure.status != 404:
            raise


@pytest.fixture
def thread(broker, provider, caplog):
    provider.routes["/chat/completions"] = lambda body: speak(body, "A reply.")
    broker.configure(
        llm=provider.settings(),
        embeddings=provider.settings(),
        knowledge=BY_RULES,
        tuning={"idle_window_days": 1},
    )
    yield Thread(broker)
    assert broker.settle(PATIENCE)["failures"] == []
    # A worker would hide its deadlock, or its crash, by trying again.
    logged = [record.getMessage() for record in caplog.get_records("call")]
    assert [line for line in logged if "Deadlock" in line or "Unexpected" in line] == []


@pytest.mark.parametrize("erasure", ["conversation", "message", "user", "regeneration"])
def test_calls_that_arrive_in_the_middle_of_an_erasure_wait_for_it(broker, thread, erasure):
    broker.settle(PATIENCE)
    broker.sql("UPDATE context_windows SET read_at = now() - interval '12 hours'")
    with (
        broker.workers_paused(),
        ThreadPoolExecutor(8) as pool,
        psycopg.connect(broker.database_url) as holder,
    ):
        thread.store()
        # An erasure needs this row once it has the conversation and its jobs.
        holder.execute("SELECT FROM tenants FOR NO KEY UPDATE")
        calls = []
        for action in [thread.erasures[erasure], *thread.others]:
            calls.append(pool.submit(attempt, action))
            eventually(
                lambda: broker.sql(BLOCKED)[0][0] >= sum(not call.done() for call in calls),
                PATIENCE,
            )
        assert not calls[0].done()
        holder.rollback()
        for call in calls:
            call.result(PATIENCE)


def test_all_of_it_at_once_beside_the_workers_ends_without_a_failure(broker, thread):
    def act(seed):
        actions = [*thread.erasures.values(), *thread.others, thread.chat] * 3
        random.Random(seed).shuffle(actions)
        for action in actions:
            attempt(action)

    with ThreadPoolExecutor(4) as pool:
        list(pool.map(act, range(4)))
    thread.history += [*said("A reply.", role="assistant"), *said("And now?")]
    thread.chat()
    assert [each["content"] for each in broker.history(thread.id)][-1] == "A reply."
