"""Clients that act at random and all at once, each checked against what it believes."""

import json
import os
import random
import re
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field
from itertools import count

import pytest

from context_broker.chat.recall import NAME
from tests.support.provider import failure
from tests.support.proxy import FIELDS, items_in, post, proxy_to
from tests.support.strict import Say, read
from tests.support.transcripts import begins_with

# Set it higher to search for longer.
SEEDS = int(os.environ.get("CONTEXT_BROKER_TEST_SEEDS", "1"))
ROUNDS = 14
# A few turns fill it, so that each chat is compacted.
SIZE, PADDING = 3_000, " It was ordered a long time ago, and paid for." * 16
OPENING = ("hi", "Hello!")
# A text of a client's, such as `ana_3_17`: its user or its anonymous chat, the client, a number.
TEXT = re.compile(r"\b(?!call)([a-z]+\d*)_\d+_\d+\b")


@dataclass
class Turn:
    # None for a turn that is not this client's alone, or that the broker need not keep.
    text: str | None
    items: list


@dataclass
class Client:
    broker: object
    protocol: str
    number: int
    owner: str
    headers: dict
    rng: random.Random
    actions: tuple
    # What it sends. After a trim or a summary, that is less than it has said.
    history: list = field(default_factory=list)
    # The turns that were acknowledged and that it has not replaced, and those that it has.
    kept: set = field(default_factory=set)
    replaced: set = field(default_factory=set)
    # Each that it has replaced or had erased, with the round in which it did.
    gone: set = field(default_factory=set)
    log: list = field(default_factory=list)
    # Turns that the broker cannot tell from another chat's, and so may copy.
    ambiguous: set = field(default_factory=set)
    # One of two overlapping answers. It is current once the client has gone on from it.
    unconfirmed: set = field(default_factory=set)
    branches: list = field(default_factory=list)
    has_cut: bool = False
    failures: int = 0
    greeted: bool = False
    # What it has had erased, and still sends.
    erased: set = field(default_factory=set)
    thread: str | None = None
    # By each answer, the request that the provider gave it to, and the round.
    answered: dict = field(default_factory=dict)
    # Each request that the provider got, after the one that it should begin with.
    pairs: list = field(default_factory=list)
    before: tuple | None = None
    numbers: count = field(default_factory=count)

    @property
    def is_named(self):
        return bool(self.headers.keys() - {"X-User-Id"})

    def text(self):
        return f"{self.owner}_{self.number}_{next(self.numbers)}"

    def question(self):
        text = self.text()
        return Turn(
            text, [{"role": "user", "content": f"Where has my parcel {text} got to?{PADDING}"}]
        )

    def provider_says(self, body):
        if self.before:
            self.pairs.append((*self.before, body, len(self.log)))
        if self.failures:
            self.failures -= 1
            return failure(503)
        if self.greeted:
            self.greeted = False
            return OPENING[1]
        if "tools" in body and "tool_choice" not in body and self.rng.random() < 0.3:
            return Say("One moment. ", [(NAME, {"query": "depot"})])
        self.answered[text := self.text()] = body, len(self.log)
        return f"Your parcel {text} has left the depot, and is on the road to you."

    def send(self, turns):
        items = [item for turn in turns for item in turn.items]
        metadata = {"user_id": str(self.number)}
        # A client that has cut its history has changed the past itself.
        is_whole = len(turns) > 1 and not self.has_cut
        self.before = self.answered.get(turns[-2].text) if is_whole else None
        return post(self.broker, self.protocol, items, self.headers, metadata=metadata)

    def answer_in(self, reply):
        items, self.thread = items_in(self.protocol, reply), reply.headers["x-conversation-id"]
        found = TEXT.search(json.dumps(items))
        return Turn(found and found[0], items)

    def ask(self, turns, reply=None):
        """Afterwards `turns` and their answer are its history, in place of whatever was."""
        history = [*turns, self.answer_in(reply or self.send(turns))]
        before, now = ({t.text for t in each} - {None} for each in (self.history, history))
        self.kept = (self.kept - before) | now
        self.replaced = (self.replaced | before) - now
        self.gone |= {(text, len(self.log)) for text in before - now}
        self.history, self.unconfirmed = history, set()
        if not self.is_named and history[0].items[0].get("content") == OPENING[0]:
            self.ambiguous |= {turn.text for turn in history[2:3]}

        if not self.headers and self.has_cut:  # Only a whole history matches, so it may be copied.
            self.ambiguous |= {turn.text for turn in history[:-1]}

    def act(self):
        self.log.append(None)
        if not self.history and self.rng.random() < 0.7:
            self.greeted = True
            return self.ask([Turn(None, [{"role": "user", "content": OPENING[0]}])])
        action = self.rng.choice(self.actions) if len(self.history) >= 4 else self.actions[0]
        self.log[-1] = action
        return getattr(self, action)()

    def go_on(self):
        self.ask([*self.history, self.question()])

    def send_only_what_is_new(self):
        question = self.question()
        self.history = [question, self.answer_in(self.send([question]))]
        self.kept |= {turn.text for turn in self.history}

    def retry(self):
        turns, self.failures = [*self.history, self.question()], 1
        assert self.send(turns).status_code == 503
        self.ask(turns)

    def retry_too_soon(self):
        turns = [*self.history, self.question()]
        with ThreadPoolExecutor(2) as pool:
            replies = list(pool.map(self.send, [turns, turns]))
        self.ask(turns, self.rng.choice(replies))
        self.unconfirmed = {self.history[-1].text}
        self.gone |= {(self.answer_in(reply).text, len(self.log) + 1) for reply in replies}

    def regenerate(self):
        self.branches.append(self.history)
        self.ask(self.history[:-1])

    def edit(self):
        self.branches.append(self.history)
        first = 0 if "X-OpenWebUI-Chat-Id" in self.headers else 2
        place = self.rng.randrange(first, len(self.history), 2)
        if self.has_cut:  # To edit from before a cut would replace turns that it no longer holds.
            place = len(self.history) - 2
        self.ask([*self.history[:place], self.question()])
        if not place:  # Until then it may as well be a request for a title.
            self.go_on()

    def switch_back(self):
        branch = self.rng.choice(self.branches or [self.history])
        self.ask([*(self.history if self.has_cut else branch), self.question()])

    def erase(self):
        """A question of its own, which its user's other chats may have recalled."""
        text = self.rng.choice(self.history[2::2]).text
        for message in self.broker.history(self.thread):
            if text and f"{text} " in message["content"] and self.is_named:
                self.broker.call(
                    "conv_delete", conversation_id=self.thread, message_ids=[message["id"]]
                )
                self.erased.add(text)
                self.gone.add((text, len(self.log)))
        self.actions = ("go_on", "retry", "erase")
        self.go_on()

    def cut_to(self, history):
        self.history, self.has_cut = history, True
        self.go_on()

    def trim(self):
        self.cut_to([*self.history[: self.rng.choice([0, 2])], *self.history[-2:]])

    def summarise(self):
        summary = Turn(
            None, [{"role": "user", "content": f"So far, in short: {self.rng.random()}"}]
        )
        self.cut_to([summary, self.history[-1]])


BRANCHING = ("go_on", "retry", "retry_too_soon", "regenerate", "edit", "switch_back")
CUTTING = (*BRANCHING, "trim", "summarise")
GOING_ON = ("go_on",) * 4 + ("retry", "regenerate", "erase")
ANA, BEN, CY = ({"X-User-Id": name} for name in ("ana", "ben", "cy"))
SHARED = {"X-Conversation-Id": "shared"}
CAST = [
    ("ana", ANA, BRANCHING),
    ("ana", ANA, CUTTING),
    ("ben", BEN, CUTTING),
    ("ana", ANA | {"X-Conversation-Id": "own"}, CUTTING),
    ("ben", BEN | {"X-OpenWebUI-Chat-Id": "own"}, BRANCHING),
    ("ben", BEN | SHARED, ("send_only_what_is_new",)),
    ("ben", BEN | SHARED, ("send_only_what_is_new",)),
    ("cy", CY | {"X-Conversation-Id": "one"}, GOING_ON),
    ("cy", CY | {"X-Conversation-Id": "other"}, GOING_ON),
    ("nobody1", {}, BRANCHING),
    ("nobody2", {}, CUTTING),
    ("nobody3", {"X-Conversation-Id": "own"}, BRANCHING),
]


def check(broker, clients):
    rows = broker.sql("SELECT content, discarded, conversation_id FROM messages")
    stored = [(found, *rest) for text, *rest in rows if (found := TEXT.search(text or ""))]
    copies = Counter(found[0] for found, *_ in stored)
    current = {found[0] for found, discarded, _ in stored if not discarded}
    for client in clients:
        # An erasure stops an answer that was sent its text, until the client brings that back.
        kept = (
            client.kept
            - client.erased
            - {turn.text for turn in client.history[-1:] if client.owner == "cy"}
        )
        assert kept - client.unconfirmed <= current and kept <= copies.keys(), client.log
        assert not client.erased & copies.keys()
        assert {t for t in client.kept | client.replaced if copies[t] > 1} <= client.ambiguous, (
            client.log
        )
        if client.is_named and not client.has_cut:
            assert not client.replaced & current
    owners = {(conversation, found[1]) for found, _, conversation in stored}
    assert len(owners) == len(dict(owners)), "A conversation holds two owners' turns."


def check_growth(client, gone):
    """Gives the cause of each change to the past, or None where there was none."""
    for before, first, after, last in client.pairs:
        texts = {found[0] for found in TEXT.finditer(json.dumps(before))}
        if begins_with(after, before):
            yield None
        elif any(text in texts and first <= when <= last for text, when in gone) or (
            "tools" in before and client.erased
        ):
            yield "something that it quoted has gone"
        elif OPENING[1] in json.dumps(before) and not client.is_named:
            yield "it opens as another chat does"
        else:
            assert read(before) > SIZE / 4, client.log
            yield "compaction"


@pytest.mark.parametrize("seed", range(SEEDS))
@pytest.mark.parametrize("protocol", FIELDS)
def test_requests_only_grow_and_no_turn_is_lost_doubled_or_shown_to_another(
    broker, provider, protocol, seed
):
    profile = {"chat": "openrouter", "responses": "openai", "messages": "anthropic"}[protocol]
    model = proxy_to(broker, provider, profile, size=SIZE, told=SIZE)
    clients = [
        Client(broker.with_headers(), protocol, n, owner, headers, rng, actions)
        for n, (owner, headers, actions) in enumerate(CAST)
        for rng in [random.Random(f"{seed} {protocol} {n}")]
    ]

    def sender(body):
        return clients[int(body["metadata"]["user_id"])]

    model.script = lambda body: sender(body).provider_says(body)
    with ThreadPoolExecutor(len(clients)) as pool:
        for _ in range(ROUNDS):
            list(pool.map(Client.act, clients))
            check(broker, clients)
    gone = {each for client in clients for each in client.gone}
    causes = Counter(cause for client in clients for cause in check_growth(client, gone))
    assert causes[None] > causes["compaction"] > 0 and model.refusals == [], causes
    assert "One moment." in str(broker.dump()["chat_records"])
    assert broker.sql("SELECT id FROM pending_replies") == []
    for body in model.accepted:
        assert set(TEXT.findall(json.dumps(body))) <= {sender(body).owner}
