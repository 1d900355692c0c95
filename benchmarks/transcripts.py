"""What a prompt cache would serve of a long chat and a long run, and what the proxy adds."""

import argparse
import json
import random
import time
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from itertools import pairwise, product, takewhile
from statistics import median
from typing import Any

import orjson

from benchmarks.client import Client
from benchmarks.proxy import MODEL, WEIGHTS, WORDS, Provider, running_provider
from benchmarks.report import table
from benchmarks.serving import Tunable, scratch_broker
from context_broker.protocols import PROTOCOLS, wire
from context_broker.protocols.base import Protocol

Json = dict[str, Any]
PROMPT = "You are a careful assistant."
EARLIER_CHATS, EARLIER_TURNS = 20, 20
# One turn in so many is timed, once the workers are idle.
TIMED_EVERY = 6


def words(seed: str, count: int) -> str:
    return " ".join(random.Random(seed).choices(WORDS, WEIGHTS, k=count)) + "."


class Scripted(Provider):
    """Gives the reply that it is told to, and keeps the last request."""

    reply: Json
    body: bytes

    def do_POST(self) -> None:  # noqa: N802
        Scripted.body = self.rfile.read(int(self.headers["content-length"]))
        self._send("application/json", json.dumps(self.reply))


def chat_turns(count: int) -> Iterator[tuple[Json, Json]]:
    """Each message that is sent, with its reply."""
    for n in range(count):
        question = {"role": "user", "content": words(f"asked {n}", 25)}
        yield question, {"role": "assistant", "content": words(f"answered {n}", 120)}


def run_steps(count: int) -> Iterator[tuple[Json, Json]]:
    said: Json = {"role": "user", "content": words("task", 60)}
    for n in range(count):
        function = {"name": "read", "arguments": json.dumps({"path": f"src/part_{n}.py"})}
        call = {"id": f"call_{n}", "type": "function", "function": function}
        yield said, {"role": "assistant", "content": words(f"step {n}", 12), "tool_calls": [call]}
        said = {"role": "tool", "tool_call_id": call["id"], "content": words(f"result {n}", 150)}


def as_reply(protocol: Protocol, message: Json, signature: str) -> tuple[Json, list[Json]]:
    """The provider's body, and the items that a client sends again."""
    items = protocol.written(message)
    if protocol.name == "chat":
        return {"choices": [{"message": message, "finish_reason": "stop"}]}, items
    if protocol.name == "responses":
        return {"id": f"resp_{signature}", "output": items}, items
    thought = {"type": "thinking", "thinking": words(signature, 15), "signature": signature}
    items = [items[0] | {"content": [thought, *items[0]["content"]]}]
    return items[0], items


@dataclass
class Replay:
    """One conversation: through the proxy, straight to the provider, and stored by the tools."""

    broker: Client
    provider: Client
    protocol: Protocol
    user: str
    added: list[float] = field(default_factory=list)
    storing: list[float] = field(default_factory=list)
    compacting: list[float] = field(default_factory=list)
    # Each request as the provider got it: the hash and the tokens of each part.
    requests: list[list[tuple[int, int]]] = field(default_factory=list)

    def play(self, turns: Iterator[tuple[Json, Json]], tools: list[Json]) -> None:
        protocol, broker, items = self.protocol, self.broker, []
        options, prompts = protocol.with_opening(
            {"tools": tools} if tools else {}, [{"role": "system", "content": PROMPT}]
        )
        options |= {"model": MODEL, protocol.reply_limits[-1]: 1_000}
        plain = broker.conversation(user_id=f"{self.user}, by the tools")
        for number, (said, reply) in enumerate(turns):
            items += protocol.written(said)
            Scripted.reply, answer = as_reply(protocol, reply, f"{self.user} {number}")
            body = orjson.dumps(options | {protocol.field: [*prompts, *items]})
            if is_timed := number % TIMED_EVERY == 1:
                broker.settle(600)
                straight = _timed(self._post, self.provider, "/v1", body)
                self.storing.append(_timed(self._store, plain, said, reply))
            taken = _timed(self._post, broker, "/memory/v1", body)
            self.requests.append(self._parts(orjson.loads(Scripted.body)))
            if is_timed:
                self.added.append(taken - straight)
            if number and len(self.requests[-1]) <= len(self.requests[-2]):
                self.compacting.append(taken)
            items += answer

    def _post(self, client: Client, base: str, body: bytes) -> None:
        url, headers = f"{base}/{self.protocol.path}", {"X-User-Id": self.user}
        client.http.post(url, content=body, headers=headers).raise_for_status()

    def _store(self, conversation: str, *messages: Json) -> None:
        for each in messages:
            self.broker.call("conv_store_message", conversation_id=conversation, **each)

    def _parts(self, body: Json) -> list[tuple[int, int]]:
        parts = [body.get("tools"), body.get("system"), *body[self.protocol.field]]
        plain = json.loads(json.dumps(parts), object_hook=_unmarked)
        return [(hash(orjson.dumps(part)), wire.cost_as_sent(part)) for part in plain]

    def figures(self) -> list[object]:
        """A compaction is a request that is shorter than the one before."""
        cached, sent, between = [], [], []
        for before, after in pairwise([[], *self.requests]):
            same = takewhile(lambda pair: pair[0] == pair[1], zip(before, after, strict=False))
            cached.append(sum(tokens for (_, tokens), _ in same))
            sent.append(sum(tokens for _, tokens in after))
            between.append(len(after) > len(before))
        kept = [(a, b) for a, b, counts in zip(cached, sent, between, strict=True) if counts]
        added, storing = median(self.added), median(self.storing)
        return [
            between.count(False),
            100 * sum(a for a, _ in kept) / sum(b for _, b in kept),
            100 * sum(cached) / sum(sent),
            added,
            storing,
            f"{added / storing:.2f}",
            median(self.compacting) if self.compacting else "",
        ]


def _timed(work: Callable[..., None], *arguments: Any) -> float:
    start = time.perf_counter()
    work(*arguments)
    return (time.perf_counter() - start) * 1e3


def _unmarked(fields: Json) -> Json:
    return {name: value for name, value in fields.items() if name != "cache_control"}


def replayed(
    broker: Tunable, provider: Client, protocol: Protocol, kind: str, count: int, context: int
) -> list[object]:
    upstream = {"base_url": f"{provider.url}/v1", "context_tokens": context}
    broker.configure(
        chat={"upstreams": {"openai": upstream, "anthropic": upstream}},
        embeddings={"provider": "none"},
    )
    replay = Replay(broker, provider, protocol, f"{protocol.name} {kind} {context}")
    for chat in range(EARLIER_CHATS):
        texts = (words(f"earlier {chat} {n}", 30) for n in range(EARLIER_TURNS))
        broker.conversation([{"role": "user", "content": t} for t in texts], user_id=replay.user)
    broker.call("knowledge_add", user_id=replay.user, content="The user is allergic to peanuts.")
    if kind == "Chat":
        replay.play(chat_turns(count), [])
    else:
        replay.play(run_steps(count), [protocol.tool("read", "Read a file.", {"type": "object"})])
    return [f"{kind} of {count}", f"{context:,}", protocol.path, *replay.figures()]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--turns", type=int, default=50)
    parser.add_argument("--steps", type=int, default=300)
    parser.add_argument("--contexts", type=int, nargs="+", default=[200_000, 32_000])
    options = parser.parse_args()
    kinds = [(kind, n) for kind, n in (("Chat", options.turns), ("Run", options.steps)) if n]
    with running_provider(Scripted) as provider, scratch_broker() as broker:
        rows = [
            replayed(broker, provider, protocol, kind, count, context)
            for (kind, count), context, protocol in product(
                kinds, options.contexts, PROTOCOLS.values()
            )
        ]
    table(
        "The share of input that repeats the request before, and median milliseconds",
        [
            *("Conversation", "Model's size", "Route", "Compactions"),
            *("Cached between them, %", "Cached in all, %"),
            *("Added", "Storing two messages", "Ratio", "A compaction"),
        ],
        rows,
    )


if __name__ == "__main__":
    main()
