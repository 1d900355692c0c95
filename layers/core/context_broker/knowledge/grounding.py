"""The facts that a model lists, and the check that the turns bear each one out."""

import re
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from datetime import datetime, timedelta
from typing import Annotated, Any, Self, get_args

from pydantic import BaseModel, BeforeValidator, Field, model_validator

from context_broker.core import limits
from context_broker.core.fields import YEARS
from context_broker.core.secrets import MARK, redact
from context_broker.core.text import one_line
from context_broker.knowledge.batch import Batch, Line
from context_broker.knowledge.matters import Section
from context_broker.knowledge.records import Memory
from context_broker.knowledge.statements import (
    Category,
    Statement,
    Triple,
    as_request,
    folded,
    names_the_user,
)
from context_broker.search.dates import Precision, partial_date
from context_broker.search.passages import sentences
from context_broker.search.terms import terms

FACT_CHARS = 1_000
# Forms of one word in an inflected language begin alike.
ROOT_CHARS = 3
_ENGLISH = re.compile(r"\b(?:I|(?i:the|and|with|you|that|my|we|is|it|has|have|user|\w+s in))\b")


def _date(given: Any, line: Line) -> tuple[datetime | None, Precision | None]:
    """A date that cannot be read is unknown, and costs the fact nothing else."""
    text, precision = partial_date(str(given))
    with suppress(ValueError):
        if (day := datetime.fromisoformat(text)).year in YEARS[1:]:
            return day.replace(tzinfo=day.tzinfo or line.said_at.tzinfo), precision
    return None, None


def _end_of(start: datetime, precision: Precision | None) -> datetime:
    if days := {"month": 31, "year": 366}.get(precision or ""):
        return (start + timedelta(days)).replace(day=1)
    return start + timedelta(1)


def _name(given: Any) -> str | None:
    name = redact(str(given).strip()) if isinstance(given, str | int | float) else ""
    return name if 0 < len(name) <= limits.NAME_CHARS else None


def _numbers(given: Any) -> list[int]:
    listed = map(str, given if isinstance(given, list) else [given])
    return [int(each) for each in listed if each.isdecimal() and len(each) < 6]


def _category(given: Any) -> str:
    return str(given) if given in get_args(Category) else "factual"


def _text(given: Any) -> str:
    return redact(one_line(given)) if isinstance(given, str) else ""


Numbers = Annotated[list[int], BeforeValidator(_numbers), Field(default_factory=list)]


class Item(BaseModel):
    text: Annotated[str, BeforeValidator(_text), Field(max_length=FACT_CHARS)] = ""
    subject: Annotated[str | None, BeforeValidator(_name)] = None
    predicate: Annotated[str | None, BeforeValidator(_name)] = None
    object: Annotated[str | None, BeforeValidator(_name)] = None
    category: Annotated[Category, BeforeValidator(_category)] = "factual"
    since: Any = None
    until: Any = None
    messages: Numbers
    quote: Annotated[str, BeforeValidator(_text)] = ""
    profile: Any = None
    replaces: Numbers
    leave_out: Annotated[str, BeforeValidator(_text)] = ""

    @model_validator(mode="after")
    def _says_something(self) -> Self:
        needs_no_text = self.leave_out or (self.replaces and self.messages)
        if len(self.text) < len("A b") and not needs_no_text:
            raise ValueError
        return self

    @property
    def claims_nothing(self) -> bool:
        """A small model may give the subject alone, or copy the user's question."""
        is_a_name = folded(self.text).strip(".") in ("the user", folded(self.subject or "user"))
        asks = all(each.endswith(("?", "？")) for each in sentences(self.text))
        return bool(self.text) and (is_a_name or (asks and self.profile != "request"))


@dataclass(frozen=True, slots=True)
class Check:
    """Nothing that a model says is stored unless the turns bear it out."""

    batch: Batch
    earlier: Sequence[Line]
    known: Sequence[Memory]
    items: Sequence[Item]
    left_out: Sequence[str]
    vocabulary: Sequence[set[str]]

    def statements(self, item: Item) -> Iterator[Statement]:
        sources = self._grounds(item) if item.text else self._cited(item)
        if not sources or MARK in item.text or item.claims_nothing:
            return
        if is_material(main := sources[0], self.batch.lines):
            return
        sentence = self._own_sentence(item, main)
        if any(has(each, sentence or item.quote) for each in self.left_out):
            return
        triple = _triple(item, self.batch.lines)
        # What came of a paste, or of an assistant that may be relaying a tool, ends no fact about
        # the user, and stays out of the profile.
        is_hearsay = sentence is None and (main.role == "user" or not triple or triple[0] == "user")
        replaces = [
            fact.id
            for n, fact in enumerate(self.known, 1)
            if n in item.replaces and sentence and fact.confirmed_at <= main.said_at
        ]
        if not item.text:
            yield self.batch.statement(sources, content="", stance="retracts", replaces=replaces)
            return
        since, since_precision = _date(item.since, main)
        until, until_precision = _date(item.until, main)
        section = self._section(item, main, sentence)
        is_a_request = section == "request" and sentence
        requests = {each.quote for each in self.items if each.profile == "request"}
        if is_a_request and sum(has(sentence or "", each) for each in requests) > 1:
            sentence = item.quote  # So that each can be taken back by itself.
        if since and until and until <= since:
            # Both name one day, month or year, and it holds through that. A past event stays so.
            is_past = item.category == "historical" and until <= main.said_at
            until = _end_of(until, until_precision)
            until = None if is_past or until <= since else until
        yield self.batch.statement(
            sources,
            content=as_request(main.speaker, sentence or "") if is_a_request else item.text,
            triple=None if is_a_request else triple,
            quote=sentence if is_a_request else None,
            category=item.category,
            valid_from=since,
            valid_from_precision=since_precision,
            invalid_at=until,
            invalid_at_precision=until_precision,
            stance="suggests" if is_hearsay else "states",
            section=section,
            replaces=replaces,
        )

    def _cited(self, item: Item) -> list[Line]:
        lines = self.batch.lines
        if quoted := [each for each in lines if has(each.text, item.quote)]:
            return quoted[:1]
        people = [each for each in lines if each.role == "user"]
        cited = [lines[n - 1] for n in dict.fromkeys(item.messages) if 0 < n <= len(lines)]
        return cited or (people if len(people) == 1 else [])

    def _grounds(self, item: Item) -> list[Line]:
        """The turns that it came from, or none if it is invented."""
        claimed = set(terms(f"{item.text} {item.object or ''}"))
        subject = set(terms(item.subject or ""))
        spoken = {term for line in self.batch.lines for term in terms(line.text)}
        cited = self._cited(item)
        sources = []
        if spoken & (claimed - subject - {"user"}):
            places = _sources(item.messages, claimed | subject, self.vocabulary)
            sources = [self.batch.lines[place] for place in places]
        # Words cannot vouch for a fact that is in another language, or in other forms.
        foreign = [line for line in cited if line not in sources and _may_restate(item, line.text)]
        sources = [*foreign, *sources] if not set(cited) & set(sources) else [*sources, *foreign]
        # "That one" takes its name from an earlier turn, whose erasure must then reach the fact.
        missing = claimed - subject - spoken - {"user"}
        lenders = [line for line in self.earlier if missing.intersection(terms(line.text))]
        return [*(sources or cited), *lenders] if lenders and (sources or cited) else sources

    def _own_sentence(self, item: Item, line: Line) -> str | None:
        """Where the speaker says it as themselves, if they do."""
        said = [*sentences(line.speech)]
        if has(line.text, item.quote):
            return next((s for s in said if has(s, item.quote) or has(item.quote, s)), None)
        claimed = set(terms(f"{item.text} {item.object or ''}"))
        if claimed & set(terms(line.text)) - set(terms(line.speech)):
            return None
        return max(said, key=lambda each: len(claimed.intersection(terms(each))), default=None)

    def _section(self, item: Item, line: Line, sentence: str | None) -> Section | None:
        if not (sentence and line.is_the_user):
            return "none"
        if item.profile == "request":
            if not line.may_order:
                return "none"
            return "request" if has(line.speech, item.quote) else "preference"
        if item.profile == "need" and item.category in ("ephemeral", "historical"):
            return "none"
        if "profile" not in item.model_fields_set:
            return None
        return item.profile if item.profile in ("identity", "need") else "none"


def has(text: str, words: str) -> bool:
    return len(words) > 1 and folded(words) in folded(text)


def _may_restate(item: Item, said: str) -> bool:
    """Whether a fact that shares no word with a turn may still be true to it."""
    if _is_latin(said) and _ENGLISH.search(said) and item.text.isascii():
        return False
    if item.quote:
        return has(said, item.quote)
    if _is_latin(said) or _is_latin(item.text):
        return True
    ours, theirs = ({term[:ROOT_CHARS] for term in terms(text)} for text in (said, item.text))
    return bool(ours & theirs)


def _is_latin(text: str) -> bool:
    letters = [each for each in text if each.isalpha()]
    return 2 * sum(each < "\u0250" for each in letters) >= len(letters)


def _sources(cited: Sequence[int], used: set[str], vocabulary: Sequence[set[str]]) -> list[int]:
    """The cited turns that share a word with the fact, and any that gave it a word they lack.

    Erasure follows sources, so they cannot rest on the model's word. The closest match is first.
    """
    chosen = {n - 1 for n in cited if 0 < n <= len(vocabulary) and used & vocabulary[n - 1]}
    confirmed = {*chosen}
    missing = used.difference(*(vocabulary[place] for place in chosen))
    while True:
        place = max(range(len(vocabulary)), key=lambda place: len(missing & vocabulary[place]))
        if not missing & vocabulary[place]:
            return sorted(
                chosen, key=lambda at: (-len(used & vocabulary[at]), at not in confirmed, -at)
            )
        chosen.add(place)
        missing -= vocabulary[place]


def _triple(item: Item, lines: Sequence[Line]) -> Triple | None:
    if not (item.subject and item.predicate and item.object):
        return None
    own = {line.speaker for line in lines if line.is_the_user}
    is_user = len(own) == 1 and names_the_user(item.subject, *own)
    return Triple("user" if is_user else item.subject, item.predicate, item.object)


def is_material(line: Line, lines: Sequence[Line]) -> bool:
    """Whether it is a user's turn with none of their own speech, or the answer to one."""
    turns = [e for e in lines if e.role == "user" and e.sequence_number <= line.sequence_number]
    return not (turns and turns[-1].speech) and bool(turns or line.pretending_at)
