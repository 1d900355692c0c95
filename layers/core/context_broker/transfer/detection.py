"""Telling each record's format by its shape, and reading it."""

from collections import Counter
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, field
from itertools import chain, groupby, islice
from operator import itemgetter

from context_broker.core.errors import InvalidInput
from context_broker.core.text import Json
from context_broker.transfer.formats import chatgpt, claude, librechat, open_webui, plain
from context_broker.transfer.formats.items import Chat, Fact, Skipped
from context_broker.transfer.sessions import READERS
from context_broker.transfer.sessions.places import Exclusions
from context_broker.transfer.sessions.reader import Reader
from context_broker.transfer.values import Value

# What mem0 lists unless it is asked for more.
MEM0_PAGE = 20
# Past this many, failures are only counted.
FAILURES_KEPT = 100
# A session file may open with this many lines of the tool's own records.
OPENING_LINES = 100
UNKNOWN = (
    "not a record of a known format: ChatGPT, Claude, Open WebUI, LibreChat, Claude Code, Codex, "
    "OpenAI messages, ShareGPT, mem0, or a bundle from `context-broker export`"
)
# What a record of the wrong shape raises in a reader.
MISREAD = (AttributeError, LookupError, TypeError, ValueError)

_READERS: dict[str, Callable[[Json, Skipped], Chat | Fact | None]] = {
    "mapping": chatgpt.read,
    "chat_messages": claude.read,
    "messages": plain.read_openai,
    "conversations": plain.read_sharegpt,
    "memory": plain.read_mem0,
}


@dataclass
class Report:
    formats: set[str] = field(default_factory=set)
    added: Counter[str] = field(default_factory=Counter)
    already_there: Counter[str] = field(default_factory=Counter)
    skipped: Skipped = field(default_factory=Counter)
    failed: int = 0
    failures: list[str] = field(default_factory=list)
    warnings: list[str] = field(default_factory=list)
    # Only for a dry run.
    estimated_tokens: Counter[str] = field(default_factory=Counter)

    def fail(self, where: str, why: object) -> None:
        self.failed += 1
        if len(self.failures) < FAILURES_KEPT:
            self.failures.append(f"{where}: {why}")


def items(
    name: str, found: Iterator[Value], user: str | None, exclusions: Exclusions, report: Report
) -> Iterator[tuple[str, Chat | Fact]]:
    """Each with where it is. A session, or a run of bare messages, is read as it is used."""
    opening, reader = [], None
    for each in islice(found, OPENING_LINES):
        opening.append(each)
        if isinstance(each.value, dict) and "type" in each.value:
            reader = next((r for r in READERS.values() if r.recognises(each.value)), None)
        if reader or not (each.problem or (isinstance(each.value, dict) and "type" in each.value)):
            break
    if reader:
        return _sessions(name, chain(opening, found), reader(exclusions), report)
    return _records(name, chain(opening, found), user, report)


def _sessions(
    name: str, found: Iterable[Value], reader: Reader, report: Report
) -> Iterator[tuple[str, Chat]]:
    def entries() -> Iterator[tuple[str, str | None, Json, list[str]]]:
        for each in found:
            try:
                if not isinstance(each.value, dict):
                    raise ValueError(each.problem or "not a record")
                yield from reader.feed(each.value)
            except MISREAD as error:
                report.fail(f"{name}, line {each.line}", cause_of(error))
        yield from reader.flush()

    report.formats.add(reader.format)
    reader.skipped = report.skipped
    for (session, folder, parents), its_own in groupby(entries(), itemgetter(0, 1, 3)):
        messages = (entry[2] for entry in its_own)
        chat = Chat(
            reader.format, session, messages, folder=folder, parents=parents, flow_id=reader.tool
        )
        yield name, chat


def _records(
    name: str, found: Iterable[Value], user: str | None, report: Report
) -> Iterator[tuple[str, Chat | Fact]]:
    def parsed() -> Iterator[Value]:
        for each in found:
            if isinstance(each.value, list):
                yield each._replace(value={"messages": each.value})
            elif not isinstance(each.value, dict):
                report.fail(f"{name}, line {each.line}", each.problem or UNKNOWN)
            elif each.value.get("type") == "message" and "repeat_count" in each.value:
                # Read as bare messages, all of its users' conversations would become one.
                raise InvalidInput("It is a bundle that has lost its header line. Export it again.")
            else:
                yield from _unwrapped(each, report)

    owners: set[str] = set()
    facts = number = 0
    for (is_bare, _), run in groupby(parsed(), lambda each: (_is_bare(each.value), each.group)):
        if is_bare:
            messages = plain.openai_messages((each.value for each in run), report.skipped)
            yield name, Chat("OpenAI messages", None, messages)
            continue
        for each in run:
            where = f"{name}, record {(number := number + 1)} (line {each.line})"
            if item := _read(each.value, where, report):
                if isinstance(item, Fact):
                    facts += 1
                    owners.update([item.user] if item.user else [])
                yield where, item
    if user and len(owners) > 1:
        report.warnings.append(
            f"It has facts of {len(owners):,} users. --user gives all to {user}."
        )
    if facts == MEM0_PAGE:
        report.warnings.append(
            f"There are exactly {MEM0_PAGE} facts, which is mem0's default page. More may exist."
        )


def _reader(record: Json) -> Callable[[Json, Skipped], Chat | Fact | None] | None:
    match record:
        case {"chat": {"history": dict()} | {"messages": list()}} | {
            "history": {"messages": dict()}
        }:
            return open_webui.read
        case {"conversationId": _, "messages": [{"messageId": _}, *_]} | {"messagesTree": list()}:
            return librechat.read
    return next((read for key, read in _READERS.items() if key in record), None)


def _is_bare(record: Json) -> bool:
    """A fact of mem0's may have a role too."""
    return "role" in record and ("content" in record or not _reader(record))


def _unwrapped(each: Value, report: Report) -> Iterator[Value]:
    listed = next((each.value[key] for key in ("results", "memories") if key in each.value), None)
    if not isinstance(listed, list) or _reader(each.value) or _is_bare(each.value):
        yield each
        return
    if each.value.get("next"):
        report.warnings.append("mem0's listing has a `next` page, so more facts exist.")
    yield from (each._replace(value=row if isinstance(row, dict) else {}) for row in listed)


def _read(record: Json, where: str, report: Report) -> Chat | Fact | None:
    if (read := _reader(record)) is None:
        report.fail(where, UNKNOWN)
        return None
    try:
        return read(record, report.skipped)
    except MISREAD as error:
        report.fail(where, cause_of(error))
        return None


def cause_of(error: Exception) -> str:
    if isinstance(error, KeyError):
        return f"{str(error)[:60]} is missing or unknown"
    return str(error) if isinstance(error, ValueError) else f"a field has the wrong type ({error})"
