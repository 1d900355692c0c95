"""The time that the memory proxy adds before the first token, beside the two tools that it uses."""

import argparse
import json
import random
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import closing, contextmanager
from dataclasses import dataclass
from functools import partial
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from itertools import product
from statistics import median
from typing import Any

from benchmarks.client import Client
from benchmarks.report import table
from benchmarks.serving import Tunable, scratch_broker

MODEL = "instant"
BUILD_TYPE = "knowledge-enriched"
ANSWER = "Noted."
WARM_ROUNDS = 2
SETTLE_SECONDS = 3_600
# Word n is said 1/n as often as the first, as in real text.
WORDS = [f"{a}{b}{c}" for a in "bdfgklmnprst" for b in "aeiou" for c in ("n", "ll", "ter", "ck")]
WEIGHTS = [1 / rank for rank in range(1, len(WORDS) + 1)]

Message = dict[str, str]

_SAID = {"type": "output_text", "text": ANSWER}
_ITEM = {"type": "message", "role": "assistant", "content": [_SAID]}
# By each protocol's path.
REPLIES: dict[str, list[dict[str, Any]]] = {
    "chat/completions": [
        {"choices": [{"delta": {"content": ANSWER}}]},
        {"choices": [{"delta": {}, "finish_reason": "stop"}]},
    ],
    "responses": [
        {"type": "response.output_text.delta", "delta": ANSWER},
        {"type": "response.completed", "response": {"output": [_ITEM]}},
    ],
    "messages": [
        {"type": "message_start", "message": {"content": []}},
        {"type": "content_block_start", "index": 0, "content_block": _SAID | {"type": "text"}},
        {"type": "message_stop"},
    ],
}


class Provider(BaseHTTPRequestHandler):
    """Reads the whole request, as any provider must, and answers at once."""

    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def do_GET(self) -> None:
        self._send("application/json", json.dumps({"data": [{"id": MODEL}]}))

    def do_POST(self) -> None:
        self.rfile.read(int(self.headers["content-length"]))
        events = map(json.dumps, REPLIES[self.path.removeprefix("/v1/")])
        self._send("text/event-stream", "".join(f"data: {event}\n\n" for event in events))

    def _send(self, kind: str, body: str) -> None:
        self.send_response(200)
        self.send_header("content-type", kind)
        self.send_header("content-length", str(len(body)))
        self.end_headers()
        self.wfile.write(body.encode())

    def log_message(self, *arguments: Any) -> None:
        pass


@contextmanager
def running_provider(handler: type[Provider] = Provider) -> Iterator[Client]:
    with ThreadingHTTPServer(("127.0.0.1", 0), handler) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        client = Client(f"http://127.0.0.1:{server.server_port}")
        with closing(client.http):
            yield client
        server.shutdown()


def turn(number: int) -> Message:
    words = random.Random(number).choices(WORDS, WEIGHTS, k=20)
    return {"role": ("user", "assistant")[number % 2], "content": f"{number}: {' '.join(words)}."}


def first_token(client: Client, url: str, messages: list[Message], **fields: Any) -> float:
    """Milliseconds from sending to the first word of the answer."""
    field = "input" if url.endswith("responses") else "messages"
    body = json.dumps({"model": MODEL, field: messages, "stream": True} | fields)
    start = time.perf_counter()
    with client.http.stream("POST", url, content=body) as reply:
        lines = reply.iter_lines()
        is_answered, elapsed = any(ANSWER in line for line in lines), time.perf_counter() - start
        if not is_answered or any('"error"' in line for line in lines):
            raise RuntimeError(f"The chat at {url} failed, with status {reply.status_code}.")
    return elapsed * 1e3


@dataclass
class Trial:
    """Users with the same conversation: through the tools, and two for each protocol."""

    broker: Client
    provider: Client
    history: list[Message]

    def prepare(self, budget: int) -> None:
        self.named = {
            path: self.broker.conversation(self.history, user_id=f"named {path}")
            for path in REPLIES
        }
        self.direct = self.broker.conversation(self.history, user_id="tools")
        self.window = self.broker.window(self.direct, BUILD_TYPE, budget)

    def tools(self, question: Message) -> list[float]:
        store = partial(self.broker.call, "conv_store_message", conversation_id=self.direct)
        start = time.perf_counter()
        store(**question)
        self.broker.retrieve(self.window)
        elapsed = time.perf_counter() - start
        store(role="assistant", content=ANSWER)
        return [elapsed * 1e3]

    def by_id(self, path: str, question: Message) -> list[float]:
        fields = {"user": f"named {path}", "conversation_id": self.named[path]}
        return self._both_ways(path, [question], **fields)

    def resending(self, path: str, question: Message) -> list[float]:
        return self._both_ways(path, [*self.history, question], user=f"resends {path}")

    def _both_ways(self, path: str, messages: list[Message], **fields: Any) -> list[float]:
        return [
            first_token(self.broker, f"/memory/v1/{path}", messages, **fields),
            first_token(self.provider, f"/v1/{path}", messages, **fields),
        ]


def measure(trial: Trial, rounds: int) -> list[list[float]]:
    """The medians of each case's times. Cases take turns, each once the workers are idle."""
    cases: list[Callable[[Message], list[float]]] = [trial.tools]
    cases += [partial(way, path) for path in REPLIES for way in (trial.by_id, trial.resending)]
    times: list[list[list[float]]] = [[] for _ in cases]
    for _ in range(WARM_ROUNDS + rounds):
        question = turn(len(trial.history))
        for case, taken in zip(cases, times, strict=True):
            trial.broker.settle(SETTLE_SECONDS)
            taken.append(case(question))
        trial.history += [question, {"role": "assistant", "content": ANSWER}]
    threads = trial.broker.call("conv_search")["conversations"]
    if [thread["total_messages"] for thread in threads] != [len(trial.history)] * len(cases):
        raise RuntimeError("A history was not stored once, as one conversation.")
    return [[median(each) for each in zip(*taken[WARM_ROUNDS:], strict=True)] for taken in times]


def compared(
    broker: Tunable, *, messages: int, rounds: int, budget: int
) -> tuple[float, list[list[float]]]:
    """The time of the two tools, and each chat's time through the proxy and straight."""
    reply_tokens = 256
    with running_provider() as provider:
        upstream = {"base_url": f"{provider.url}/v1"}
        broker.configure(
            chat={
                "upstreams": {"openai": upstream, "anthropic": upstream},
                "build_type": BUILD_TYPE,
                "max_context_tokens": budget + reply_tokens,
            },
            tuning={"reply_reserve_tokens": reply_tokens, "extraction_batch_seconds": 0.05},
        )
        trial = Trial(broker, provider, [turn(n) for n in range(messages // 2 * 2)])
        trial.prepare(budget)
        [tools], *chats = measure(trial, rounds)
    return tools, chats


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--messages", type=int, default=300)
    parser.add_argument("--rounds", type=int, default=9)
    parser.add_argument("--budget", type=int, default=8_192)
    parser.add_argument("--keywords", action="store_true", help="Use no embedding model.")
    options = parser.parse_args()
    with scratch_broker(embeddings={"provider": "none"} if options.keywords else {}) as broker:
        tools, chats = compared(
            broker, messages=options.messages, rounds=options.rounds, budget=options.budget
        )
    clients = product(REPLIES, ("Sends an id and the new turn", "Resends everything"))
    table(
        f"Milliseconds to the first token on {options.messages:,} messages, at a budget of "
        f"{options.budget:,}, median of {options.rounds}",
        [
            "Route",
            "Client",
            "Through the proxy",
            "Straight",
            "Added",
            "Store and retrieve",
            "Ratio",
        ],
        [
            [*names, through, plain, through - plain, tools, f"{(through - plain) / tools:.2f}"]
            for names, (through, plain) in zip(clients, chats, strict=True)
        ],
    )


if __name__ == "__main__":
    main()
