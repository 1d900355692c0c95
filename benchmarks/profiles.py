"""What reaches a user's profile with no language model, and what should not have."""

import argparse
import random
from collections.abc import Iterator, Sequence
from pathlib import Path
from statistics import mean

from benchmarks import datasets
from benchmarks.client import Client
from benchmarks.datasets import Dialogue
from benchmarks.recall import LOAD_SECONDS, load
from benchmarks.report import table
from benchmarks.serving import scratch_broker
from context_broker.core import tokens

SAMPLED = 100


def profile_of(client: Client, user: str) -> str:
    return str(client.call("knowledge_get_context", user_id=user, max_tokens=20_000)["context"])


def invented(client: Client) -> Iterator[list[object]]:
    """Each line is one user's. The turns on it are said in separate chats."""
    blocks = Path(__file__).with_suffix(".txt").read_text(encoding="utf-8").split("\n\n")[1:]
    for heading, *lines in map(str.splitlines, blocks):
        chats = {f"{heading} {n}": line.split(" | ") for n, line in enumerate(lines)}
        for user, turns in chats.items():
            for turn in turns:
                client.conversation([{"role": "user", "content": turn}], user_id=user)
        client.settle(LOAD_SECONDS)
        shown = {user: profile_of(client, user) for user in chats}
        if heading == "[changes]":
            stale = [
                new for u, (old, new) in chats.items() if old in shown[u] and new not in shown[u]
            ]
            unseen = [old for user, (old, _) in chats.items() if old not in shown[user]]
            yield ["The old sentence is shown at all", len(lines) - len(unseen), len(lines), unseen]
            yield ["The old sentence is shown without the new", len(stale), len(lines), stale]
        else:
            missed = [turn for user, [turn] in chats.items() if not shown[user]]
            yield [
                f"{heading.strip('[]').title()} in the profile",
                len(lines) - len(missed),
                len(lines),
                missed,
            ]


def real(client: Client, name: str, dialogues: Sequence[Dialogue]) -> list[str]:
    """Each user's profile. Only their own turns are stored, which saves embedding the rest."""
    for each in dialogues:
        for number, messages in enumerate(each.conversations):
            own = [
                {"role": "user", "content": m["content"], "idempotency_key": str(n)}
                | ({"created_at": m["created_at"]} if "created_at" in m else {})
                for n, m in enumerate(messages)
                if m["role"] == "user"
            ]
            load(client, f"{name}/{each.name}/{number}", own, user_id=f"{name}/{each.name}")
    client.settle(LOAD_SECONDS)
    return [profile_of(client, f"{name}/{each.name}") for each in dialogues]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, help="holds longmemeval/ and beam/")
    parser.add_argument("--log", type=argparse.FileType("w"), help="a file for the lines to judge")
    options = parser.parse_args()
    with scratch_broker() as client:
        rows = list(invented(client))
        # The examples and thresholds were chosen on the others.
        sets = {
            "LongMemEval": datasets.longmemeval(options.data)[28::2],
            "BEAM": datasets.beam(options.data)[::2],
        }
        profiles = {name: real(client, name, users) for name, users in sets.items()}
    table("Invented turns", ["Measure", "Count", "Of"], [row[:3] for row in rows])
    sizes = [
        [name, len(each), round(mean(map(tokens.count, each)))] for name, each in profiles.items()
    ]
    table("Real users' profiles", ["Set", "Users", "Mean tokens"], sizes)
    if options.log:
        lines = [
            line for each in profiles.values() for text in each for line in text.splitlines()[1:]
        ]
        print(f"Lines to sample: {len(lines)}", file=options.log)
        sample = random.Random(0).sample(lines, min(SAMPLED, len(lines)))
        print(*sample, *(f"{row[0]}, failed: {row[3]}" for row in rows), sep="\n", file=options.log)


if __name__ == "__main__":
    main()
