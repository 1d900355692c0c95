"""How much of each question's evidence does search find, and how much reaches a window?"""

import argparse
import time
from collections import defaultdict
from collections.abc import Collection, Sequence
from pathlib import Path
from statistics import mean, median
from typing import Any, NamedTuple
from uuid import NAMESPACE_URL, uuid5

from benchmarks import datasets
from benchmarks.client import Client
from benchmarks.datasets import Dialogue, Question
from benchmarks.report import table
from benchmarks.serving import Tunable, scratch_broker

DEPTHS = (10, 20, 50)
BUDGET = 4_096
LOAD_SECONDS = 4 * 3_600
_BOOSTS = (
    "neighbour_weight",
    "sitting_weight",
    "speaker_boost",
    "first_person_boost",
    "date_boost",
    "coverage_weight",
    "form_weight",
    "spread_weight",
)
_PLAIN = dict.fromkeys(_BOOSTS, 0)
OURS = "Context Broker"
METHODS: dict[str, dict[str, object]] = {
    "Keywords alone (BM25)": _PLAIN | {"keyword_weight": 1},
    "Vectors alone": _PLAIN | {"keyword_weight": 0},
    "RRF of the two": {"fusion": "rrf"},
    OURS: {},
}


def load(
    client: Client, name: str, messages: Sequence[datasets.Message], **fields: Any
) -> tuple[str, list[str]]:
    """The conversation's id and its messages' ids. A second load adds nothing."""
    conversation = client.conversation(conversation_id=str(uuid5(NAMESPACE_URL, name)), **fields)
    return conversation, [stored["id"] for stored in client.store(conversation, messages)]


class Loaded(NamedTuple):
    dialogue: Dialogue
    # The arguments that confine a search to it.
    where: dict[str, str]
    last_conversation: str
    ids: list[str]

    @classmethod
    def of(cls, client: Client, title: str, dialogue: Dialogue) -> "Loaded":
        name = f"{title}/{dialogue.name}"
        if len(dialogue.starts) == 1:
            conversation, ids = load(client, name, dialogue.messages)
            return cls(dialogue, {"conversation_id": conversation}, conversation, ids)
        parts = [
            load(client, f"{name}/{n}", messages, user_id=name)
            for n, messages in enumerate(dialogue.conversations)
        ]
        ids = [id_ for _, each in parts for id_ in each]
        return cls(dialogue, {"user_id": name}, parts[-1][0], ids)

    def found_share(self, question: Question, ids: Collection[str]) -> float:
        return 100 * mean(self.ids[place - 1] in ids for place in question.evidence)


class Study:
    def __init__(self, client: Tunable, title: str, dialogues: Sequence[Dialogue]) -> None:
        self.client, self.title = client, title
        self.loaded = [Loaded.of(client, title, each) for each in dialogues]
        self.categories = [question.category for each in dialogues for question in each.questions]

    def search(self) -> tuple[list[list[float]], float]:
        """Each question's recall at every depth, and the median time in milliseconds."""
        rows, times = [], []
        for each in self.loaded:
            for question in each.dialogue.questions:
                arguments = {"query": question.text, "limit": max(DEPTHS), **each.where}
                started = time.perf_counter()
                found = self.client.call("conv_search_messages", **arguments)
                times.append(1e3 * (time.perf_counter() - started))
                ids = [message["id"] for message in found["messages"]]
                rows.append([each.found_share(question, ids[:depth]) for depth in DEPTHS])
        return rows, median(times)

    def in_window(self, build_type: str) -> list[float]:
        """Evidence counts if it is verbatim or recalled. Being summarised does not count."""
        shares = []
        for each in self.loaded:
            window = self.client.window(each.last_conversation, build_type, BUDGET)
            self.client.settle(LOAD_SECONDS)
            for question in each.dialogue.questions:
                read = self.client.retrieve(window, query=question.text)
                shown = {id_ for tier in read["context_tiers"].values() for id_ in tier["ids"]}
                # A turn that the profile quotes whole is not recalled as well.
                text = "\n".join(message["content"] for message in read["context_messages"])
                for place in question.evidence:
                    if each.dialogue.messages[place - 1]["content"].strip() in text:
                        shown.add(each.ids[place - 1])
                shares.append(each.found_share(question, shown))
        return shares

    def report(self, methods: Sequence[str]) -> None:
        self.client.settle(LOAD_SECONDS)
        header = [*(f"At {depth}" for depth in DEPTHS), f"In {BUDGET:,} tokens"]
        lines: list[list[object]] = []
        for method in methods:
            self.client.configure(ranking=METHODS[method])
            searched, milliseconds = self.search()
            windows = self.in_window("knowledge-enriched")
            rows = [[*row, share] for row, share in zip(searched, windows, strict=True)]
            lines.append([method, *map(mean, zip(*rows, strict=True)), milliseconds])
        lines.insert(0, ["Newest turns only", "", "", "", mean(self.in_window("passthrough")), ""])
        table(f"{self.title}: evidence recall, %", ["Method", *header, "p50, ms"], lines)
        grouped = defaultdict(list)
        for category, row in zip(self.categories, rows, strict=True):
            grouped[category].append(row)
        table(
            f"{self.title}: {methods[-1]}, by category",
            ["Category", "Questions", *header],
            [
                [name, len(g), *map(mean, zip(*g, strict=True))]
                for name, g in sorted(grouped.items())
            ],
        )


def read_sets(parser: argparse.ArgumentParser, data: Path) -> dict[str, list[Dialogue]]:
    sets = {
        "LoCoMo": datasets.locomo(data),
        "BEAM": datasets.beam(data),
        "LongMemEval": datasets.longmemeval(data),
    }
    if not any(sets.values()):
        parser.error(f"{data} has no data set; see docs/measurements/benchmarks.md")
    return {title: dialogues for title, dialogues in sets.items() if dialogues}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument(
        "data", type=Path, help="a folder that holds locomo/, beam/ or longmemeval/"
    )
    parser.add_argument("--keep", type=Path, help="a data directory to reuse between runs")
    parser.add_argument("--no-baselines", action="store_true")
    parser.add_argument("--embedder", help="a local model, in place of the default")
    options = parser.parse_args()
    sets = read_sets(parser, options.data)
    with scratch_broker(data_dir=options.keep, embeddings={"model": options.embedder}) as client:
        for title, dialogues in sets.items():
            Study(client, title, dialogues).report([OURS] if options.no_baselines else [*METHODS])


if __name__ == "__main__":
    main()
