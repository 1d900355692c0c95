"""Does the proxy quote the passages that an answer needs, and none when it needs none?"""

import argparse
import json
import math
from collections import Counter
from collections.abc import Callable, Iterator, Mapping, Sequence
from itertools import accumulate, chain, takewhile
from pathlib import Path
from statistics import mean
from typing import Any

from benchmarks import datasets
from benchmarks.proxy import running_provider
from benchmarks.recall import LOAD_SECONDS
from benchmarks.report import table
from benchmarks.selective import MODEL_TOKENS, SMALL_TALK, added_to, sent_for, use
from benchmarks.serving import Tunable, scratch_broker
from benchmarks.transcripts import Scripted
from context_broker.core import tokens
from context_broker.models.local import LocalEmbedder
from context_broker.models.settings import Endpoint
from context_broker.search.passages import split
from context_broker.search.terms import terms

Task = dict[str, Any]
TUNED_ON, BUDGET = 60, 2_500


def ask(client: Tunable, tasks: Sequence[Task]) -> Iterator[tuple[float, int]]:
    """For each task, the share of its cited passages that are quoted from, and the tokens added."""
    for task in tasks:
        roles = {"user": "user", "agent": "assistant"}
        chat = [{"role": roles[each["speaker"]], "content": each["text"]} for each in task["input"]]
        added = sent_for(client, task["Collection"], chat)[-1]["content"].removesuffix(
            chat[-1]["content"]
        )
        cited = [f"[{each['document_id']}," in added for each in task["contexts"]]
        yield mean(cited), tokens.count(added)


def bm25(texts: Sequence[str]) -> Callable[[str], Sequence[float]]:
    counts = [Counter(terms(text)) for text in texts]
    having, usual = Counter(chain(*counts)), mean(each.total() for each in counts)

    def score(each: Counter[str], term: str) -> float:
        rarity = math.log((len(texts) + 1) / (having[term] + 0.5))
        return rarity * each[term] / (each[term] + 1.2 * (0.25 + 0.75 * each.total() / usual))

    return lambda query: [sum(score(each, term) for term in set(terms(query))) for each in counts]


def vectors(texts: Sequence[str]) -> Callable[[str], Sequence[float]]:
    embedder = LocalEmbedder("embeddings", Endpoint(), None)
    known = embedder.embed(texts, "document")
    return lambda query: list(known @ embedder.embed([query], "query")[0])


Scorer = Callable[[Sequence[str]], Callable[[str], Sequence[float]]]
BASELINES: dict[str, Scorer] = {"BM25 alone": bm25, "Vectors alone": vectors}


def by_baseline(
    scorer: Scorer, texts: Mapping[tuple[str, str], str], tasks: Sequence[Task]
) -> Iterator[float]:
    """It splits documents as the broker does, is asked the last turn, and fills the budget."""
    for space in sorted({task["Collection"] for task in tasks}):
        pieces = [
            (name, text[a:b])
            for (s, name), text in texts.items()
            if s == space
            for a, b in split(text)
        ]
        scores_for = scorer([text for _, text in pieces])
        for task in (each for each in tasks if each["Collection"] == space):
            best = [
                piece
                for _, piece in sorted(
                    zip(scores_for(task["input"][-1]["text"]), pieces, strict=True), reverse=True
                )
            ]
            sizes = takewhile(BUDGET.__ge__, accumulate(tokens.count(text) for _, text in best))
            quoted = {name for (name, _), _ in zip(best, sizes, strict=False)}
            yield mean(each["document_id"] in quoted for each in task["contexts"])


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, help="holds mtrag/ and self-instruct/")
    parser.add_argument("--keep", type=Path, help="a data directory to reuse between runs")
    parser.add_argument("--no-baselines", action="store_true")
    options = parser.parse_args()
    tasks = list(map(json.loads, (options.data / "mtrag/reference.jsonl").read_text().splitlines()))
    texts = {(t["Collection"], c["document_id"]): c["text"] for t in tasks for c in t["contexts"]}
    scored = [
        t for t in tasks if t["contexts"] and t["answerability"][0] in ("ANSWERABLE", "PARTIAL")
    ]
    seeds = datasets.self_instruct(options.data)
    needless = [*seeds[:TUNED_ON], *SMALL_TALK], seeds[TUNED_ON:]
    rows: list[list[object]] = []
    with running_provider(Scripted) as provider, scratch_broker(None, options.keep) as client:
        # Each collection is a space, whose one member has its name.
        for space in (spaces := sorted({space for space, _ in texts})):
            client.call("space_put", name=space, members=[space])
        for (space, name), text in texts.items():
            client.call("doc_put", space=space, name=name, content=text)
        client.settle(LOAD_SECONDS)
        use(client, provider, MODEL_TOKENS)
        # The thresholds were chosen on the first of each pair.
        for half, name in enumerate(("Tuning", "Held out")):
            quiet = [
                not added_to(client, space, text) for space in spaces for text in needless[half]
            ]
            shares, sizes = zip(*ask(client, scored[half::2]), strict=True)
            rows.append(
                [
                    "The proxy",
                    name,
                    len(shares),
                    100 * mean(shares),
                    round(mean(sizes)),
                    max(sizes),
                    100 * mean(quiet),
                ]
            )
    for method, scorer in () if options.no_baselines else BASELINES.items():
        found = [*by_baseline(scorer, texts, scored[1::2])]
        rows.append([method, "Held out", len(found), 100 * mean(found), BUDGET, BUDGET, 0])
    header = [
        "Method",
        "Half",
        "Tasks",
        "Cited passages quoted, %",
        "Mean tokens",
        "Most",
        "Silent, %",
    ]
    table(f"Documents: {len(texts)} passages in {len(spaces)} spaces", header, rows)


if __name__ == "__main__":
    main()
