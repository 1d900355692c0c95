"""Reading the public data sets, which docs/measurements/benchmarks.md credits."""

import csv
import gzip
import json
import re
from collections.abc import Iterator
from dataclasses import dataclass
from datetime import UTC, datetime
from itertools import count, pairwise, takewhile
from pathlib import Path
from typing import Any

Message = dict[str, Any]
# A tool in MCP's own form.
Definition = dict[str, Any]

LOCOMO_CATEGORIES = {1: "multi-hop", 2: "temporal", 3: "open-domain", 4: "single-hop"}


@dataclass(frozen=True, slots=True)
class Question:
    text: str
    category: str
    # The places, from 1, of the messages that answer it.
    evidence: frozenset[int]
    answer: str = ""


@dataclass(frozen=True, slots=True)
class Dialogue:
    name: str
    messages: list[Message]
    questions: list[Question]
    # The place in `messages` at which each of the user's conversations begins.
    starts: tuple[int, ...] = (0,)

    @property
    def conversations(self) -> list[list[Message]]:
        return [self.messages[a:b] for a, b in pairwise([*self.starts, len(self.messages)])]


@dataclass(frozen=True, slots=True)
class Intent:
    text: str
    tool: str


@dataclass(frozen=True, slots=True)
class ToolServer:
    name: str
    description: str
    tools: list[Definition]


@dataclass(frozen=True, slots=True)
class Preference:
    statement: str
    # A request whose answer should respect it.
    request: str


def prefeval(data: Path) -> list[list[Preference]]:
    """A list for each topic."""
    topics = (json.loads(file.read_text()) for file in sorted((data / "prefeval").glob("*.json")))
    return [[Preference(each["preference"], each["question"]) for each in t] for t in topics]


def self_instruct(data: Path) -> list[str]:
    tasks = map(json.loads, (data / "self-instruct/seed_tasks.jsonl").read_text().splitlines())
    return [f"{task['instruction']}\n{task['instances'][0]['input']}".strip() for task in tasks]


def metatool(data: Path) -> tuple[ToolServer, list[Intent]]:
    described = json.loads((data / "metatool/plugin_des.json").read_text())
    tools = [
        {"name": name, "description": text, "inputSchema": {"type": "object"}}
        for name, text in described.items()
    ]
    with (data / "metatool/queries.csv").open(newline="") as file:
        intents = [Intent(row["Query"], row["Tool"]) for row in csv.DictReader(file)]
    return ToolServer("metatool", "", tools), intents


def livemcpbench(data: Path) -> list[ToolServer]:
    """Only names, descriptions and schemas. The commands under `config` are never read."""
    return [
        ToolServer(
            re.sub(r"[^\w.-]", "-", name),
            entry["description"],
            [
                {key: tool[key] for key in ("name", "description", "inputSchema")}
                for tool in server["tools"]
            ],
        )
        for entry in json.loads((data / "livemcpbench/tools.json").read_text())
        for name, server in entry["tools"].items()
    ]


def transcripts(folder: Path) -> list[list[Message]]:
    files = sorted(folder.glob("*.jsonl"))
    return [json.loads(line)["messages"] for f in files for line in f.read_text().splitlines()]


def locomo(data: Path) -> list[Dialogue]:
    files = sorted((data / "locomo").glob("*.json"))
    return [_locomo_dialogue(sample) for f in files for sample in json.loads(f.read_text())]


def _locomo_dialogue(sample: dict[str, Any]) -> Dialogue:
    talk = sample["conversation"]
    messages: list[Message] = []
    sequences = {}
    for session in takewhile(talk.__contains__, (f"session_{n}" for n in count(1))):
        said = datetime.strptime(talk[f"{session}_date_time"], "%I:%M %p on %d %B, %Y").replace(
            tzinfo=UTC
        )
        for turn in talk[session]:
            messages.append(
                {
                    "role": "user" if turn["speaker"] == talk["speaker_a"] else "assistant",
                    "sender": turn["speaker"],
                    "content": f"{turn['text']} {turn.get('blip_caption', '')}".strip(),
                    "created_at": said.isoformat(),
                    "idempotency_key": turn["dia_id"],
                }
            )
            sequences[turn["dia_id"]] = len(messages)
    questions = [
        Question(
            qa["question"],
            LOCOMO_CATEGORIES[qa["category"]],
            frozenset(sequences[each] for each in qa["evidence"]),
        )
        for qa in sample["qa"]
        if qa["category"] in LOCOMO_CATEGORIES
        and qa["evidence"]
        and all(each in sequences for each in qa["evidence"])
    ]
    return Dialogue(sample["sample_id"], messages, questions)


def beam(data: Path) -> list[Dialogue]:
    return [_beam_dialogue(chat.parent) for chat in sorted((data / "beam").glob("*/chat.json"))]


def _beam_dialogue(folder: Path) -> Dialogue:
    batches = json.loads((folder / "chat.json").read_text())
    messages: list[Message] = []
    sequences, said = {}, None
    for turn in (turn for batch in batches for turns in batch["turns"] for turn in turns):
        if anchor := turn.get("time_anchor"):
            said = datetime.strptime(anchor, "%B-%d-%Y").replace(tzinfo=UTC).isoformat()
        text = re.sub(r"\s*->->[^\n]*$", "", turn["content"])
        key = str(len(messages))
        messages.append(
            {"role": turn["role"], "content": text, "created_at": said, "idempotency_key": key}
        )
        sequences[turn["id"]] = len(messages)
    probes = json.loads((folder / "probing_questions/probing_questions.json").read_text())
    questions = [
        Question(probe["question"], category.replace("_", " "), evidence)
        for category, each in probes.items()
        for probe in each
        if (
            evidence := frozenset(
                sequences[n] for n in _ids(probe.get("source_chat_ids")) if n in sequences
            )
        )
    ]
    return Dialogue(folder.name, messages, questions)


def _ids(nested: object) -> Iterator[int]:
    if isinstance(nested, int):
        yield nested
    elif isinstance(nested, dict | list):
        for each in nested.values() if isinstance(nested, dict) else nested:
            yield from _ids(each)


def longmemeval(data: Path) -> list[Dialogue]:
    """From the published JSON list, or from the same questions one a line and gzipped."""
    samples: list[dict[str, Any]] = []
    for file in sorted((data / "longmemeval").glob("*.json*")):
        text = gzip.decompress(file.read_bytes()) if file.suffix == ".gz" else file.read_bytes()
        samples += (
            json.loads(text) if file.suffix == ".json" else map(json.loads, text.splitlines())
        )
    return [each for each in map(_longmemeval_dialogue, samples) if each.questions[0].evidence]


def _longmemeval_dialogue(sample: dict[str, Any]) -> Dialogue:
    messages: list[Message] = []
    starts, evidence = [], set()
    for date, session in zip(sample["haystack_dates"], sample["haystack_sessions"], strict=True):
        said = datetime.strptime(date, "%Y/%m/%d (%a) %H:%M").replace(tzinfo=UTC).isoformat()
        starts += [len(messages)] * bool(session)
        for turn in session:
            stored = {"created_at": said, "idempotency_key": str(len(messages))}
            messages.append({"role": turn["role"], "content": turn["content"]} | stored)
            if turn.get("has_answer"):
                evidence.add(len(messages))
    asked = sample["question"], sample["question_type"]
    question = Question(*asked, frozenset(evidence), str(sample["answer"]))
    return Dialogue(sample["question_id"], messages, [question], tuple(starts))
