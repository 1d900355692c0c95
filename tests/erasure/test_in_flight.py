"""An erasure races each way in. Then every table, and an export, is searched for what it erased."""

import json
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress

import pytest

from benchmarks.client import ToolFailed
from context_broker.transfer.bundle import exported
from context_broker.transfer.files import Source
from context_broker.transfer.importer import Importer
from tests.support.broker import BY_RULES, said
from tests.support.proxy import FIELDS, post
from tests.support.strict import Strict

# It is its own stem, so the keyword index holds it as it is.
MARKER = "Qzmark"
SECRET = f"I live in {MARKER}."
CHATS = [*FIELDS, "imperator"]


def holders(broker):
    """The database lists its own tables, so a new one is searched too."""
    assert broker.settle()["failed"] == 0
    places = broker.dump() | {"an export": list(exported(broker.call, None))}
    places["pg_stats"] = broker.sql("SELECT s::text FROM pg_stats s WHERE schemaname = 'public'")
    words = (MARKER.lower(), MARKER.lower().encode().hex())
    return {name for name, rows in places.items() if any(w in str(rows).lower() for w in words)}


class Chats:
    """One way of chatting, whose model repeats the marker."""

    def __init__(self, broker, provider, way):
        self.broker, self.way = broker, way
        self.model = Strict(provider, "anthropic" if way == "messages" else "openai", reasons=False)
        self.model.script = lambda body: "Noted."
        upstream = {"anthropic" if way == "messages" else "openai": self.model.upstream()}
        llm = {"llm": self.model.settings()} if way == "imperator" else {}
        broker.configure(chat={"upstreams": upstream}, knowledge=BY_RULES, **llm)

    def ask(self, turns, conversation=None, user="ana"):
        headers = {"X-User-Id": user} if user else {}
        headers |= {"X-Conversation-Id": conversation} if conversation else {}
        if self.way == "imperator":
            body = {"model": "context-broker", "messages": turns}
            reply = self.broker.http.post("/v1/chat/completions", json=body, headers=headers)
        else:
            reply = post(self.broker, self.way, turns, headers)
        assert reply.status_code == 200, reply.text
        return reply.headers["x-conversation-id"]

    @contextmanager
    def answering(self, ask):
        asked, may_answer = threading.Event(), threading.Event()

        def slow(body):
            asked.set()
            assert may_answer.wait(60)
            return f"So you live in {MARKER}."

        self.model.script = slow
        with ThreadPoolExecutor(1) as pool:
            answer = pool.submit(ask)
            try:
                assert asked.wait(60)
                self.model.script = lambda body: "Noted."
                yield
            finally:
                may_answer.set()
            answer.result()


def erase(broker, how, conversation):
    if how == "user":
        return broker.call("user_erase", user_id="ana")
    ids = [m["id"] for m in broker.history(conversation) if MARKER in str(m["content"])]
    chosen = {"message_ids": ids} if how == "message" else {}
    return broker.call("conv_delete", conversation_id=conversation, **chosen)


@pytest.mark.parametrize("way", CHATS)
def test_a_reply_on_its_way_brings_back_nothing_that_is_erased(broker, provider, way):
    chats = Chats(broker, provider, way)
    for how in ("message", "conversation", "user"):
        # The question itself goes.
        own = chats.ask(said("Hello."), f"own {how}")
        with chats.answering(lambda own=own: chats.ask(said(SECRET), own)):
            erase(broker, how, own)
        assert holders(broker) == set(), how

        # What it knows from another chat goes, while a first turn is answered.
        source = chats.ask(said(f"{SECRET} It is day {len(how)}."))
        assert {"conversations", "messages", "postings", "facts", "an export"} <= holders(broker)
        with chats.answering(lambda how=how: chats.ask(said(f"Where do I live, {how}?"))):
            erase(broker, how, source)
        assert holders(broker) == set(), how
        assert bool(broker.search("Where do I live")) == (how != "user")
    assert broker.sql("SELECT id FROM conversations UNION SELECT id FROM pending_replies") == []


def test_the_imperators_tool_brings_back_nothing_of_any_user(broker, provider):
    chats = Chats(broker, provider, "imperator")
    for how in ("message", "conversation", "user"):
        source = broker.conversation(said(SECRET), user_id="ana")
        with chats.answering(lambda: broker.call("imperator_chat", message="Where is Ana?")):
            erase(broker, how, source)
        assert holders(broker) == set(), how


def test_another_users_reply_is_stored_all_the_same(broker, provider):
    chats = Chats(broker, provider, "chat")
    with chats.answering(lambda: chats.ask(said("Guess."), user="ben")):
        erase(broker, "user", broker.conversation(said("Hello."), user_id="ana"))
    assert broker.search(MARKER, user_id="ben") == [f"So you live in {MARKER}."]


@pytest.mark.parametrize("named", [True, False], ids=["id", "no id"])
def test_a_client_that_still_holds_erased_turns_does_not_store_them_again(broker, provider, named):
    chats, history = Chats(broker, provider, "chat"), []

    def turn(text, answer):
        chats.model.script = lambda body: answer
        conversation = chats.ask([*history, *said(text)], "mine" if named else None)
        history.extend([*said(text), *said(answer, role="assistant")])
        return conversation

    turn("Hello.", "Hello to you.")
    conversation = turn(SECRET, f"{MARKER} is lovely.")
    erase(broker, "message", conversation)
    assert turn("Next?", "This.") == turn("And?", "That.") == conversation
    assert len(broker.history(conversation)) == 6 and holders(broker) == set()


@pytest.mark.parametrize("how", ["conversation", "user"])
def test_tools_that_store_while_an_erasure_runs_leave_nothing(broker, how):
    conversation = broker.conversation(said(SECRET), user_id="ana")
    storing, erased = threading.Barrier(4), threading.Event()

    def store(number):
        client, turn = broker.with_headers(), 0
        storing.wait(60)
        while not erased.is_set():
            with suppress(ToolFailed):
                client.store(conversation, said(f"{SECRET} {number}.{(turn := turn + 1)}"))

    with ThreadPoolExecutor(3) as pool:
        stores = pool.map(store, range(3))
        storing.wait(60)
        try:
            broker.store(conversation, said("One more."))
            assert erase(broker, how, conversation)["messages"] >= 2
        finally:
            erased.set()
        list(stores)
    assert holders(broker) == set()


def test_an_import_brings_back_nothing_and_its_title_goes_with_its_message(broker, tmp_path):
    turns = [*said(SECRET), *said("Noted.", role="assistant")]
    keyed = [turn | {"idempotency_key": str(n)} for n, turn in enumerate(turns)]
    conversation = "7f0c1c1e-6f0a-4a57-9d55-0e1f2a3b4c5d"
    for how in ("message", "conversation", "user"):
        batch = {"conversation_id": conversation, "user_id": "ana", "messages": keyed}
        broker.call("import_messages", **batch, restore_erased=True)
        assert {"conversations", "facts"} <= holders(broker)
        bundle = tmp_path / "bundle.jsonl"
        bundle.write_text("".join(f"{json.dumps(each)}\n" for each in exported(broker.call, None)))
        waiting = [how]

        def call(tool, /, waiting=waiting, **arguments):
            reply = broker.call(tool, **arguments)
            if waiting and "since" in reply:
                erase(broker, waiting.pop(), conversation)
            return reply

        Importer(call, None).run(Source(bundle))
        assert (waiting, holders(broker)) == ([], set()), how
        with suppress(ToolFailed):
            erase(broker, "user", conversation)
