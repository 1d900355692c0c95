"""Reading a session, and telling it within some tokens."""

from collections.abc import Collection, Iterable, Sequence
from dataclasses import dataclass, replace
from datetime import UTC, datetime
from itertools import pairwise
from uuid import UUID

from context_broker.core import tokens
from context_broker.core.caller import Caller
from context_broker.core.secrets import redact
from context_broker.core.services import Services
from context_broker.core.text import quote
from context_broker.db.database import queries
from context_broker.search.passages import sentences
from context_broker.windows.exchanges import ONLY_DATA, Exchange, group
from context_broker.windows.records import OpenWindow
from context_broker.windows.settings import BuildType
from context_broker.windows.source import Source
from context_broker.windows.summaries.steps import cut, steps_in
from context_broker.windows.summaries.work_log import log_lines

SQL = queries(__package__)

# Of a session's room. The work log gets what the others leave.
REQUESTS_SHARE, SUMMARY_SHARE, REPLY_SHARE = 0.6, 0.2, 0.2
LEAST_LINE_TOKENS = 25
# A reply this short, such as "Seven.", says nothing without the question before it.
ANSWER_CHARS, QUESTION_TOKENS = 160, 60
REQUESTS_READ = 50
# The log is made from the newest messages, up to either of these.
MESSAGES_READ, TOKENS_READ = 600, 300_000
# Of one message. A longer one is read only in part.
MESSAGE_TOKENS = 8_000


@dataclass(frozen=True, slots=True)
class Session:
    id: UUID
    collection: int
    title: str | None
    last_sequence: int
    ended_at: datetime

    @property
    def label(self) -> str:
        return f"{self.ended_at.astimezone(UTC):%Y-%m-%d %H:%M} UTC, conversation {self.id}"

    def name_of(self, number: int) -> str:
        """Of one of its messages, in `told`."""
        return f"{self.id.hex[:12]}#{number}"


@dataclass(frozen=True, slots=True)
class Work:
    """What was read of one session. The requests are best first: the task, then the newest."""

    session: Session
    requests: Sequence[Exchange]
    exchanges: Sequence[Exchange]
    # What a language model wrote of it, the newest first.
    summaries: Sequence[str]

    @classmethod
    def of(cls, services: Services, reader: Caller, found: Session) -> "Work":
        end = found.last_sequence + 1
        window = OpenWindow(UUID(int=0), found.id, "", MESSAGE_TOKENS, reader.user, reader.project)
        source = Source(services, reader, replace(window, total_messages=end), BuildType())
        exchanges = group(source.turns_until(0, end, MESSAGES_READ, TOKENS_READ), source.encoding)
        opening = group(source.turns_between(0, end, 5, tokens=MESSAGE_TOKENS), source.encoding)
        requests = [
            *[each for each in opening if each.is_request][:1],
            *(each for each in reversed(exchanges) if each.is_request),
            *source.requests_before(exchanges, REQUESTS_READ),
        ]
        written = services.db.rows(reader.own_scope, SQL["summaries"], {"id": found.id})
        unique = {each.first_sequence: each for each in requests}
        return cls(found, list(unique.values()), exchanges, [text for (text,) in written])

    def telling(
        self, room: int, told: Collection[str], *, with_steps: bool
    ) -> tuple[str, list[str]]:
        """Without what has been `told`. Gives the names of what it tells, too."""
        name_of = self.session.name_of
        asked = self._asked(int(room * REQUESTS_SHARE), told)
        names = [name_of(number) for number in asked]
        requests = section("What the user asked", (asked[n] for n in sorted(asked)), room)
        summary = work_log = last_reply = ""
        logged = [each for each in self.exchanges if each.first_sequence not in asked]
        if name_of(0) not in told:
            names.append(name_of(0))
            written = "".join(map("{}\n".format, reversed(self.summaries)))
            summary = section("A summary", filter(None, [written]), int(room * SUMMARY_SHARE))
            if logged and logged[-1].role == "assistant" and not logged[-1].has_calls:
                reply = _said(logged.pop(), int(room * REPLY_SHARE))
                last_reply = section("The agent's last reply", [reply], room)
        if with_steps:
            steps, parts = steps_in(logged), [requests, summary, "", last_reply]
            left = room - tokens.count("\n".join(parts) + _heading("The agent's steps"))
            lines = log_lines(steps, max(left, 0), " ".join(parts))
            work_log = section("The agent's steps", map(str, lines), room)
        return "\n".join(filter(None, [requests, summary, work_log, last_reply])), names

    def _asked(self, room: int, told: Collection[str]) -> dict[int, str]:
        """The short ones are whole, and the long ones share what those leave."""
        news = [
            each for each in self.requests if self.session.name_of(each.first_sequence) not in told
        ]
        before = {b.first_sequence: a for a, b in pairwise(self.exchanges) if not a.has_calls}
        kept = sorted(news[: room // (2 * LEAST_LINE_TOKENS)], key=lambda each: each.tokens)
        asked = {}
        for place, each in enumerate(kept):
            line = _said(each, room // (len(kept) - place))
            answered = before.get(each.first_sequence)
            if answered and answered.role == "assistant" and len(line) < ANSWER_CHARS:
                for question in [*sentences(redact(answered.turns[0].text[-2_000:]))][-1:]:
                    line += f"\n(in reply to: {_shortened(question, QUESTION_TOKENS)})"
            asked[each.first_sequence] = line
            room -= tokens.count(quote(line))
        return asked


def _said(exchange: Exchange, most: int) -> str:
    text = redact(exchange.turns[0].text[: 8 * most + 10_000])
    return _shortened(f"#{exchange.first_sequence} {text}", most)


def _shortened(text: str, most: int) -> str:
    while (count := tokens.count(quote(text))) > most and len(text) > LEAST_LINE_TOKENS:
        text = cut(text, len(text) * most // count - 2)
    return text


def _heading(about: str) -> str:
    return f"{about} ({ONLY_DATA}):\n"


def section(about: str, lines: Iterable[str], room: int) -> str:
    """The first lines that fit. None takes all of the room unless it is the only one."""
    given, kept = list(lines), []
    most = room if len(given) == 1 else room // 2
    for line in given:
        if (cost := tokens.count(quoted := quote(_shortened(line, most)))) <= room:
            kept.append(quoted)
            room -= cost
    return _heading(about) + "".join(kept) if kept else ""
