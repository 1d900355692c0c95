"""A user's memory at one size, stored in the broker and in the bare tables."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from itertools import count
from statistics import median
from typing import NamedTuple

from benchmarks.client import Client
from benchmarks.datasets import Message
from benchmarks.speed import BUDGET, LONG_SECONDS
from benchmarks.talk import mixed, talk

# Makes one call, and gives the milliseconds that count.
Timed = Callable[[], float]
BUILD_TYPES = ("standard-tiered", "knowledge-enriched", "agent")
# Whatever is written while timing is this user's, and is erased before the next row.
WRITER = "writer"


class Size(NamedTuple):
    name: str
    text: Callable[[int, object], list[Message]]
    # What the user has: messages, and facts, rules and a document's paragraphs.
    messages: int
    records: int
    # The turns in one message, and in a batch, a new document or a chat's history.
    joined: int
    batch: int


SIZES = (Size("small", talk, 20, 5, 1, 10), Size("large", mixed, 1_000, 100, 30, 200))


@dataclass
class Scene:
    broker: Client
    bare: Client
    size: Size
    windows: dict[str, str] = field(default_factory=dict)
    numbers: Iterator[int] = field(default_factory=count)

    def __post_init__(self) -> None:
        call, size, self.user = self.broker.call, self.size, self.size.name
        self.conversation = self.broker.conversation(
            said := self.turns(size.messages), user_id=self.user
        )
        self.windows = {
            kind: self.broker.window(self.conversation, kind, BUDGET) for kind in BUILD_TYPES
        }
        facts, paragraphs = [self.query() for _ in range(size.records)], self.texts(size.records)
        for number, fact in enumerate(facts):
            edge = {"subject": "Ana", "predicate": "knows", "object": f"Person {number}"}
            call("knowledge_add", user_id=self.user, content=fact, **edge)
            call(
                "guidance_put", user_id=self.user, kind="rule", name=f"r{number}", description=fact
            )
        call("doc_put", user_id=self.user, name="notes.md", content="\n\n".join(paragraphs))
        kinds = {"messages": [t["content"] for t in said], "facts": facts, "documents": paragraphs}
        for kind, texts in kinds.items():
            self.bare.call("copy", owner=f"{self.user} {kind}", texts=texts)

    def turns(self, count: int) -> list[Message]:
        """Never the same twice, so that no cache has them."""
        return self.size.text(count, (self.size.name, next(self.numbers)))

    def texts(self, count: int) -> list[str]:
        return [turn["content"] for turn in self.turns(count)]

    def message(self) -> Message:
        return {"role": "user", "content": "\n\n".join(self.texts(self.size.joined))}

    def query(self) -> str:
        return str(talk(1, next(self.numbers))[0]["content"]).partition(".")[0]

    def search(self, kind: str) -> dict[str, str]:
        """For the bare search."""
        return {"owner": f"{self.user} {kind}", "query": self.query()}

    def medians(self, sides: Sequence[Timed], rounds: int) -> list[float]:
        """The sides take turns, and each round starts with the next. The first only warms up."""
        self.broker.settle(LONG_SECONDS)
        times: list[list[float]] = [[] for _ in sides]
        for number in range(rounds + 1):
            for place in range(number, number + len(sides)):
                times[place % len(sides)].append(sides[place % len(sides)]())
        self.broker.call("user_erase", user_id=WRITER)
        return [median(each[1:]) for each in times]
