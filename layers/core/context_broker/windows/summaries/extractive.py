"""Summaries without a model: the sentences that carry names, numbers, dates and decisions."""

import heapq
import re
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass

from context_broker.core import tokens
from context_broker.core.secrets import redact
from context_broker.core.tokens import STORED
from context_broker.protocols import wire
from context_broker.protocols.turn import Turn
from context_broker.search.passages import sentences
from context_broker.search.terms import CHATTER, stem, terms, words
from context_broker.windows.exchanges import Exchange, group
from context_broker.windows.summaries.steps import steps_in
from context_broker.windows.summaries.work_log import brief_line

# How much of one message is read. What matters in a long one is nearly always early.
MESSAGE_CHARS = 4_000
# A line's mark and its line break.
LINE_TOKENS = 2
DAY_TOKENS = 11

NAME_WEIGHT = 3.0
NUMBER_WEIGHT = 3.0
TIME_WEIGHT = 2.0
DECISION_BOOST = 1.8
FIRST_PERSON_BOOST = 1.3
QUESTION_FACTOR = 0.4
# Tool traffic is dense with numbers, few of which anyone needs later.
ROLE_FACTORS = {"user": 1.0, "assistant": 0.8, "system": 0.8, "tool": 0.35}
# Each line taken from a message, or from a summary, makes the next from it worth this much.
SPREAD = 0.8

_DAY = re.compile(r"(?:On|From) [\d-]{10}(?: to [\d-]{10})?:")
_SPEAKER = re.compile(r"([^:]{1,40}): (.+)")
DECISION = re.compile(
    r"\b(?:decid|agree|cho[os]se|confirm|approv|cancel|book(?:ed|ing)|schedul|deadline|due\b|"
    r"prefer|remember|important|must\b|never\b|allerg|promis|instead|switch|settled|go with|"
    r"we(?:'ll| will)|let's|plan(?:ning)? to|moved|signed|refund|budget)",
    re.I,
)
FIRST_PERSON = re.compile(r"\b(?:I|[Mm]y|[Ww]e|[Oo]ur)\b")
_TIME_TERMS = frozenset(
    terms(
        """yesterday today tomorrow tonight week weekend month year ago monday tuesday wednesday
        thursday friday saturday sunday two three four five six seven eight nine ten"""
    )
)


@dataclass(frozen=True, slots=True)
class Point:
    """A sentence that could become a line of the summary."""

    day: str
    speaker: str
    text: str
    origin: int
    factor: float = 1.0

    @property
    def line(self) -> str:
        return f"{self.speaker}: {self.text}" if self.speaker else self.text


def day_heading(first: Turn, last: Turn) -> str:
    return dated_heading(*sorted(str(turn.created_at.date()) for turn in (first, last)))


def dated_heading(start: str, end: str) -> str:
    return f"On {start}:" if start == end else f"From {start} to {end}:"


def summarise(turns: Sequence[Turn], limit: int) -> str:
    """Lines of `speaker: sentence`, in order under their dates, in about `limit` tokens."""
    exchanges = enumerate(group(turns, STORED))
    return select([point for n, exchange in exchanges for point in _said(exchange, n)], limit)


def condense(summaries: Sequence[str], limit: int) -> str:
    """The best lines of some summaries, whoever wrote them."""
    return select(points_in(summaries), limit)


def points_in(summaries: Sequence[str]) -> list[Point]:
    return [point for n, summary in enumerate(summaries) for point in _points_of(summary, n)]


def _said(exchange: Exchange, origin: int) -> Iterator[Point]:
    """A call is one line, with how it ended. A tool's own text is no prose to pick from."""
    turn = exchange.turns[0]
    day, speaker = day_heading(turn, turn), " ".join(turn.sender.replace(":", " ").split())[:40]
    if turn.role != "tool":
        for sentence in sentences(redact(wire.text_of(turn.content))[:MESSAGE_CHARS]):
            yield Point(day, speaker, sentence, origin, ROLE_FACTORS[turn.role])
    for step in steps_in([exchange]) if turn.tool_calls else ():
        factor = ROLE_FACTORS["assistant" if step.failed else "tool"]
        yield Point(day, "", brief_line(step), origin, factor)


def _points_of(summary: str, origin: int) -> Iterator[Point]:
    day = ""
    for line in summary.splitlines():
        if _DAY.fullmatch(line):
            day = line
            continue
        if re.match(r"#\d+ ", line):
            yield Point(
                day, "", line, origin, ROLE_FACTORS["assistant" if "FAILED" in line else "tool"]
            )
            continue
        spoken = _SPEAKER.fullmatch(line)
        speaker, text = spoken.groups() if spoken else ("", line)
        is_data = text.count(": ") > 2 or text.endswith(")")
        factor = ROLE_FACTORS.get("tool" if is_data else speaker, 1.0)
        yield from (Point(day, speaker, sentence, origin, factor) for sentence in sentences(text))


def term_weights(text: str, speakers: Sequence[str]) -> dict[str, float]:
    """What each of a sentence's terms is worth. Naming one of the speakers says nothing new."""
    weights = {term: TIME_WEIGHT if term in _TIME_TERMS else 1.0 for term in terms(text)}
    for place, word in enumerate(words(text)):
        term = stem(word)
        if len(word) > 2 and any(speaker.startswith(word) for speaker in speakers):
            weights.pop(term, None)
        elif any(character.isdigit() for character in word):
            weights[term] = NUMBER_WEIGHT
        elif place and word[0].isupper() and term in weights:
            weights[term] = NAME_WEIGHT
    return {term: weight for term, weight in weights.items() if term not in CHATTER}


def _importance(point: Point) -> float:
    return (
        point.factor
        * (DECISION_BOOST if DECISION.search(point.text) else 1)
        * (FIRST_PERSON_BOOST if FIRST_PERSON.search(point.text) else 1)
        * (QUESTION_FACTOR if point.text.endswith(("?", "？")) else 1)
    )


def select(points: Sequence[Point], limit: int) -> str:
    """Greedily take the line that adds most for its length; what is said already adds nothing."""
    speakers = list({point.speaker for point in points})
    weights = [term_weights(point.text, speakers) for point in points]
    # A term that is everywhere in the text is its small talk, or its boilerplate.
    spread = Counter(term for each in weights for term in each)
    costs = [tokens.count(point.line) + LINE_TOKENS for point in points]
    worth = [_importance(point) / cost**0.7 for point, cost in zip(points, costs, strict=True)]
    said: set[str] = set()
    days: set[str] = {""}
    taken: Counter[int] = Counter()

    def gain(n: int) -> float:
        new = sum(w / spread[term] ** 0.3 for term, w in weights[n].items() if term not in said)
        return float(new * worth[n] * SPREAD ** taken[points[n].origin])

    heap = sorted((-gain(n), n) for n in range(len(points)))
    best = points[heap[0][1]] if heap else None
    chosen, left = [], limit
    while heap:
        _, n = heapq.heappop(heap)
        cost = costs[n] + (0 if points[n].day in days else DAY_TOKENS)
        if cost > left or (current := gain(n)) <= 0:
            continue
        if heap and current < -heap[0][0]:  # Gains only fall, so only the best needs a new look.
            heapq.heappush(heap, (-current, n))
            continue
        chosen.append(n)
        left -= cost
        said.update(weights[n])
        days.add(points[n].day)
        taken[points[n].origin] += 1
    if not chosen and best:  # No whole line fits.
        start = tokens.head(best.line, limit - LINE_TOKENS - 1)
        return start if start in ("", best.line) else f"{start}…"
    return _render(points[n] for n in sorted(chosen))


def _render(points: Iterable[Point]) -> str:
    lines, day = [], ""
    for point in points:
        if point.day and point.day != day:
            lines.append(day := point.day)
        lines.append(point.line)
    return "\n".join(lines)
