"""Does memory add what a turn needs, and nothing else? Measured on what a provider is sent."""

import argparse
import json
import random
import re
from collections import Counter, defaultdict
from collections.abc import Callable, Iterator, Sequence
from contextlib import closing
from functools import partial
from pathlib import Path
from statistics import mean
from typing import NamedTuple, TextIO

from benchmarks import agents, datasets
from benchmarks.client import Client
from benchmarks.datasets import Dialogue, Message, Preference
from benchmarks.proxy import MODEL, running_provider
from benchmarks.recall import LOAD_SECONDS, Loaded, load
from benchmarks.report import table
from benchmarks.serving import Tunable, scratch_broker
from benchmarks.transcripts import Scripted
from context_broker.core import tokens

MODEL_TOKENS, RUN_TOKENS = 200_000, 8_192
EACH_USER = 5
PAST, ADVICE, NOTHING = "About their past", "For advice", "Needing no memory"
SMALL_TALK = (
    *("hey", "Good evening!", "thanks a lot", "How's it going?", "That's funny.", "See you!"),
    *("Never mind.", "Are you a robot?", "What's 17 * 23?", "Sing me a song", "cool", "Hmm."),
)
# A shorter sentence, such as "Thanks!", could have come from anywhere.
TELLING_CHARS = 20
_SENTENCE = re.compile(r"[^.!?\n]+")
_HEADING = re.compile(r"^(?!>)(.+)$", re.M)


class Asked(NamedTuple):
    kind: str
    user: str
    text: str
    # The turns that should be quoted from, and the answer if they hold it word for word.
    evidence: Sequence[str] = ()
    answer: str = ""

    def score(self, added: str) -> float:
        if self.kind == NOTHING:
            return all(line.startswith("About the user") for line in _HEADING.findall(added))
        flat = _flat(added)
        return mean(any(each in flat for each in _sentences(turn)) for turn in self.evidence)


def _flat(text: str) -> str:
    return " ".join(text.replace("\n>", " ").casefold().split())


def _sentences(turn: str) -> list[str]:
    found = [_flat(each) for each in _SENTENCE.findall(turn)]
    return [each for each in found if len(each) >= TELLING_CHARS] or [_flat(turn)]


def requests_of(
    client: Client, dialogue: Dialogue, topics: Sequence[Sequence[Preference]], tasks: Sequence[str]
) -> Iterator[Asked]:
    """Stores the user's history, with each preference as a chat of its own at one of its dates."""
    user, chance = (
        Loaded.of(client, "LongMemEval", dialogue).where["user_id"],
        random.Random(dialogue.name),
    )
    [question] = dialogue.questions
    evidence = [dialogue.messages[place - 1]["content"] for place in question.evidence]
    is_literal = _flat(question.answer) in _flat(" ".join(evidence))
    yield Asked(PAST, user, question.text, evidence, question.answer if is_literal else "")
    for topic in topics:
        planted, when = chance.choice(topic), chance.choice(dialogue.messages)["created_at"]
        said = {"role": "user", "content": planted.statement, "created_at": when}
        load(client, f"{user}/{planted.statement}", [said | {"idempotency_key": "0"}], user_id=user)
        yield Asked(ADVICE, user, planted.request, [planted.statement])
    for text in [*chance.sample(tasks, EACH_USER - 1), chance.choice(SMALL_TALK)]:
        yield Asked(NOTHING, user, text)


def halves(client: Client, data: Path) -> dict[str, list[Asked]]:
    """No user, topic or task is in both. The thresholds were chosen on the first."""
    users, topics = datasets.longmemeval(data), datasets.prefeval(data)
    tasks = datasets.self_instruct(data)
    return {
        name: [
            asked
            for user in users[half::2]
            for asked in requests_of(client, user, topics[half::2][:EACH_USER], tasks[half::2])
        ]
        for half, name in enumerate(("Tuning", "Held out"))
    }


def sent_for(
    client: Client, user: str, messages: Sequence[Message], **more: object
) -> list[Message]:
    headers = {"X-User-Id": user, "X-No-Store": str("tools" not in more)}
    body = {"model": MODEL, "messages": messages} | more
    client.http.post("/memory/v1/chat/completions", json=body, headers=headers).raise_for_status()
    return list(json.loads(Scripted.body)["messages"])


def added_to(client: Client, user: str, text: str) -> str:
    Scripted.reply = _answer({"role": "assistant", "content": "Done."})
    [sent] = sent_for(client, user, [{"role": "user", "content": text}])
    return str(sent["content"].removesuffix(text))


def ask(client: Client, requests: Sequence[Asked], log: TextIO | None) -> Iterator[list[object]]:
    scores, sizes, answers = (defaultdict[str, list[float]](list) for _ in range(3))
    for each in requests:
        added = added_to(client, each.user, each.text)
        scores[each.kind].append(100 * each.score(added))
        sizes[each.kind].append(tokens.count(added))
        answers[each.kind] += [100 * (_flat(each.answer) in _flat(added))] if each.answer else []
        if log:
            print(f"## {each.kind}: {scores[each.kind][-1]:.0f}\n{added}{each.text}\n", file=log)
    for kind, found in scores.items():
        whole = float(mean(answers[kind])) if answers[kind] else ""
        yield [
            kind,
            len(found),
            float(mean(found)),
            round(mean(sizes[kind])),
            max(sizes[kind]),
            whole,
        ]


def _answer(message: Message) -> Message:
    return {"choices": [{"message": message, "finish_reason": "stop"}]}


def by_proxy(client: Client, run: Sequence[Message]) -> Counter[str]:
    tools = [{"type": "function", "function": {"name": "bash", "parameters": {}}}]

    def policy(histories: Sequence[Sequence[Message]], budget: int) -> Iterator[list[Message]]:
        for history in histories:
            Scripted.reply = _answer(run[len(history)])
            yield sent_for(client, "by proxy", history, tools=tools, max_tokens=1)

    return agents.judge(run, RUN_TOKENS, policy)


def by_windows(client: Client, run: Sequence[Message]) -> Counter[str]:
    own = Client(client.url, {"X-User-Id": "by windows"})
    with closing(own.http):
        return agents.judge(run, RUN_TOKENS, partial(agents.by_broker, own))


Way = Callable[[Client, Sequence[Message]], Counter[str]]
WAYS: dict[str, Way] = {"Windows": by_windows, "The proxy": by_proxy}


def replay(client: Client, runs: Sequence[Sequence[Message]], way: Way) -> list[object]:
    """As one user's, who has all the earlier ones. The first has none, and is not counted."""
    tallies = []
    for run in runs:
        tallies.append(way(client, run))
        client.settle(LOAD_SECONDS)
    steps, _, grounded, _, cost, _ = agents.row(tallies[1:])
    return [steps, grounded, cost, f"{max(t['cost'] / t['whole'] for t in tallies[1:]):.2f}"]


def use(client: Tunable, provider: Client, size: int) -> None:
    upstream = {"base_url": f"{provider.url}/v1", "context_tokens": size}
    client.configure(chat={"upstreams": {"openai": upstream}})


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument(
        "data", type=Path, help="holds longmemeval/, prefeval/, self-instruct/ and agent-runs/"
    )
    parser.add_argument("--keep", type=Path, help="a data directory to reuse between runs")
    parser.add_argument("--log", type=argparse.FileType("w"), help="a file for the requests sent")
    parser.add_argument("--embedder", help="a local model, in place of the default")
    parser.add_argument("--no-runs", action="store_true", help="leave out the coding runs")
    options = parser.parse_args()
    embedder = {"model": options.embedder}
    with (
        running_provider(Scripted) as provider,
        scratch_broker(None, options.keep, embeddings=embedder) as client,
    ):
        use(client, provider, MODEL_TOKENS)
        requests = halves(client, options.data)
        client.settle(LOAD_SECONDS)
        header = [
            "Users",
            "Asked",
            "Requests",
            "Right, %",
            "Mean tokens",
            "Most",
            "Answer shown, %",
        ]
        rows = [
            [name, *row] for name in requests for row in ask(client, requests[name], options.log)
        ]
        table("What memory adds to a first turn", header, rows)
    if not options.no_runs:
        runs = datasets.transcripts(options.data / "agent-runs")
        with running_provider(Scripted) as provider, scratch_broker(embeddings=embedder) as client:
            use(client, provider, RUN_TOKENS)
            rows = [[name, *replay(client, runs, way)] for name, way in WAYS.items()]
        header = ["Through", "Steps", "Grounded, %", "Cost against the whole history", "Worst run"]
        table(f"Coding runs at {RUN_TOKENS:,} tokens, for a user who has others", header, rows)


if __name__ == "__main__":
    main()
