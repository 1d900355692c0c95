"""Can an agent carry on from its window? Real runs are replayed, with a window before each call."""

import argparse
import json
import re
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from itertools import takewhile
from pathlib import Path

from langchain.agents.middleware import ClearToolUsesEdit
from langchain_core.messages import convert_to_messages, convert_to_openai_messages

from benchmarks import datasets, validity
from benchmarks.client import Client
from benchmarks.report import table
from benchmarks.serving import scratch_broker
from benchmarks.validity import Message
from benchmarks.windows import trimmed
from context_broker.windows.replay import READ_PRICE, WRITE_PRICE

BUDGETS = (8_192, 16_384)
OURS = "Context Broker, `agent`"
HALF = "The same, on every second run"
RECENT_CALLS, RECENT_SHARE = 3, 0.3
# How far through a run the window for a reader is taken.
LATE = 0.9
_RUN = re.compile(r"[A-Za-z0-9_.-]{4,}")
_TELLING = re.compile(r"[\d_.]|[a-z][A-Z]")

# Gives the window for each history in turn.
Policy = Callable[[Sequence[Sequence[Message]], int], Iterator[list[Message]]]


def names(text: str) -> set[str]:
    runs = (run.strip(".-") for run in _RUN.findall(text))
    return {run for run in runs if len(run) >= 4 and _TELLING.search(run)}


def arguments_of(message: Message) -> str:
    """Decoded, so that an escaped line break is no part of a name."""
    texts = (call["function"]["arguments"] for call in message.get("tool_calls") or ())
    return re.sub(r"\\(?:u[0-9a-f]{4}|.)", " ", " ".join(texts))


def text_of(messages: Sequence[Message]) -> str:
    return "\n".join(f"{each.get('content') or ''} {arguments_of(each)}" for each in messages)


def said(message: Message) -> tuple[object, ...]:
    calls = (call["function"] for call in message.get("tool_calls") or ())
    made = [(call["name"], json.loads(call["arguments"] or "{}")) for call in calls]
    return message["role"], message.get("content") or "", made


def cached_cost(before: Sequence[Message], after: Sequence[Message]) -> float:
    pairs = takewhile(lambda pair: pair[0] == pair[1], zip(before, after, strict=False))
    repeated = validity.count([message for message, _ in pairs])
    return READ_PRICE * repeated + WRITE_PRICE * (validity.count(after) - repeated)


def judge(run: Sequence[Message], budget: int, policy: Policy) -> Counter[str]:
    """Only the steps at which the whole history no longer fits are counted."""
    steps = [n for n, message in enumerate(run) if message.get("tool_calls")]
    tally: Counter[str] = Counter()
    if validity.count(run) <= budget:
        return tally
    before: Sequence[Message] = []
    for last, step, window in zip(
        [0, *steps], steps, policy([run[:n] for n in steps], budget), strict=False
    ):
        if validity.count(history := run[:step]) > budget:
            shown = list(map(said, window))
            request = next(each for each in reversed(history) if each["role"] == "user")
            known = names(arguments_of(run[step])) & names(text_of(history))
            first = [n for n in steps if n < step][-RECENT_CALLS:]
            latest = (
                [m for m in history[first[0] :] if m["role"] == "tool" or m.get("tool_calls")]
                if first
                else []
            )
            fits = validity.count(latest) <= RECENT_SHARE * budget
            tally.update(
                steps=1,
                task=said(request) in shown,
                named=bool(known),
                grounded=bool(known) and known <= names(text_of(window)),
                fits=fits,
                recent=fits and all(said(each) in shown for each in latest),
                faulty=bool(validity.faults(window)) or validity.count(window) > budget,
                cost=round(cached_cost(before, window)),
                whole=round(cached_cost(run[:last], history)),
            )
        before = window
    return tally


def by_broker(
    client: Client, histories: Sequence[Sequence[Message]], budget: int, file: Path | None = None
) -> Iterator[list[Message]]:
    """With a file, one late window is also written to it as text."""
    window = client.window(conversation := client.conversation(), "agent", budget)
    stored = 0
    for place, history in enumerate(histories):
        stored += len(client.store(conversation, history[stored:]))
        if file and place == int(LATE * len(histories)):
            file.write_text(client.retrieve(window, format="text")["context_text"], "utf-8")
        yield client.retrieve(window)["context_messages"]


def by_trimming(histories: Sequence[Sequence[Message]], budget: int) -> Iterator[list[Message]]:
    return (trimmed(history, budget, include_system=True) for history in histories)


def by_clearing(histories: Sequence[Sequence[Message]], budget: int) -> Iterator[list[Message]]:
    """As LangChain's middleware does: on a fresh copy of the history at each step."""
    for history in histories:
        messages = convert_to_messages([m | {"content": m["content"] or ""} for m in history])
        size = validity.count(history)
        ClearToolUsesEdit(trigger=budget).apply(messages, count_tokens=lambda _, n=size: n)  # type: ignore[arg-type,misc]
        yield convert_to_openai_messages(messages)


def row(tallies: Sequence[Counter[str]]) -> list[object]:
    if not (tally := sum(tallies, Counter[str]()))["steps"]:
        return [0, *["-"] * 5]
    shares = (("task", "steps"), ("grounded", "named"), ("recent", "fits"), ("faulty", "steps"))
    task, grounded, recent, faulty = (100 * tally[a] / (tally[b] or 1) for a, b in shares)
    cost = f"{tally['cost'] / tally['whole']:.2f}"
    return [tally["steps"], task, grounded, recent, cost, faulty]


def write_windows(client: Client, data: Path, budget: int, folder: Path) -> list[list[object]]:
    """Writes a late window of each run, for a reader to be asked about. Gives the runs' figures."""
    folder.mkdir(parents=True, exist_ok=True)
    tallies = [
        judge(run, budget, partial(by_broker, client, file=folder / f"run-{n:02}.txt"))
        for n, run in enumerate(datasets.transcripts(data / "agent-runs"))
    ]
    return [[OURS, budget, *row(tallies)], [HALF, budget, *row(tallies[1::2])]]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, help="a folder that holds agent-runs/ and taubench/")
    parser.add_argument("--budgets", type=int, nargs="+", default=BUDGETS)
    parser.add_argument(
        "--windows",
        type=Path,
        help="measure only `agent`, at the first budget, and write a late window of each run here",
    )
    options = parser.parse_args()
    header = ["Method", "Budget", "Steps", "Task kept", "Grounded", "Recent results kept"]
    header += ["Cached cost", "Invalid or over budget"]
    with scratch_broker() as client:
        if options.windows:
            figures = write_windows(client, options.data, options.budgets[0], options.windows)
            table("agent-runs: per cent, and cost against the whole history", header, figures)
            return
        policies: dict[str, Policy] = {
            OURS: partial(by_broker, client),
            "`trim_messages`": by_trimming,
            "`ClearToolUsesEdit`": by_clearing,
        }
        for name in ("agent-runs", "taubench"):
            runs, rows = datasets.transcripts(options.data / name), []
            for budget in options.budgets:
                for method, policy in policies.items():
                    tallies = [judge(run, budget, policy) for run in runs]
                    rows.append([method, budget, *row(tallies)])
                    if name == "agent-runs" and policy is policies[OURS]:
                        rows.append([HALF, budget, *row(tallies[1::2])])
            table(f"{name}: per cent, and cost against the whole history", header, rows)


if __name__ == "__main__":
    main()
