"""What a coding agent is told when a session starts, and after it has compacted its own context."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from datetime import UTC, datetime
from typing import Annotated
from uuid import UUID

from pydantic import Field

from context_broker.core import tokens
from context_broker.core.caller import Access, Caller, narrow
from context_broker.core.fields import Name, Output
from context_broker.core.secrets import redact
from context_broker.core.services import Services
from context_broker.core.text import one_line, quote
from context_broker.core.tool import tool
from context_broker.db.database import queries
from context_broker.knowledge import profile
from context_broker.knowledge.records import FactFilter, Memory
from context_broker.lessons import guidance
from context_broker.lessons.selection import wordings
from context_broker.lessons.settings import LessonSettings
from context_broker.lessons.visibility import Visibility
from context_broker.transfer.history_tools import ForUser
from context_broker.windows.exchanges import ONLY_DATA, Exchange, group
from context_broker.windows.records import OpenWindow
from context_broker.windows.settings import BuildType
from context_broker.windows.source import Source
from context_broker.windows.summaries.steps import cut, steps_of
from context_broker.windows.summaries.work_log import log_lines

SQL = queries(__package__, "briefing.sql")

# Claude Code and Codex each move a hook's text to a file if it is over about 10,000.
MOST_BYTES = 9_500
# Of the budget. The work log gets what the others leave.
PROFILE_SHARE, RULES_SHARE, EARLIER_SHARE, REQUESTS_SHARE, REPLY_SHARE = 0.15, 0.15, 0.1, 0.3, 0.1
# The first request is the task, so it may take this much of the room for requests.
TASK_SHARE = 0.6
LEAST_LINE_TOKENS = 25
SESSIONS, RULES_READ, REQUESTS_READ = 4, 500, 50
# The log is made from the newest messages, up to either of these.
MESSAGES_READ, TOKENS_READ = 600, 300_000
# Of one message. A longer one is read only in part.
MESSAGE_TOKENS = 8_000


class GetBriefing(ForUser):
    project: Name | None = Field(None, description="The project that the session works in.")
    conversation_id: UUID | None = Field(None, description="The session's own, stored yet or not.")
    compacted: bool = Field(False, description="Tell of that session, and not of earlier ones.")
    max_tokens: Annotated[int, Field(ge=500, le=2_500)] = 2_000


class Briefing(Output):
    text: str = Field(description="Under 10,000 bytes. Empty if there is nothing to tell.")


@dataclass(frozen=True, slots=True)
class _Session:
    id: UUID
    title: str | None
    last_sequence: int
    ended_at: datetime

    @property
    def label(self) -> str:
        return f"{self.ended_at.astimezone(UTC):%Y-%m-%d %H:%M} UTC, conversation {self.id}"


@dataclass(frozen=True, slots=True)
class _Work:
    """What was read of one session. The requests are best first: the task, then the newest."""

    requests: Sequence[Exchange]
    exchanges: Sequence[Exchange]


@tool(access=Access.READ, toolsets=["programs"])
def conv_briefing(request: GetBriefing, caller: Caller, services: Services) -> Briefing:
    """Brief a coding agent: the user's profile, the rules, and what was last done in a project."""
    project = narrow("project", caller.project, request.project)
    reader = replace(caller, user=request.user(caller), project=project)
    where = {"own": request.compacted, "id": request.conversation_id, "project": project}
    with services.db.connect(reader.own_scope) as session:
        sessions = session.records(_Session, SQL["sessions"], where | {"limit": SESSIONS})
    known, rules = list[Memory](), _rules(services, reader)
    if reader.user:
        wanted = FactFilter(
            reader.tenant,
            reader.user,
            datetime.now(UTC),
            within_project=project,
            key_project=caller.key_project,
        )
        known = profile.candidates(services, wanted)
    work = _read(services, reader, sessions[0]) if sessions else None

    def written(budget: int) -> str:
        room = budget * PROFILE_SHARE
        facts, _ = profile.chosen(known, lambda each: tokens.count(profile.as_text(each)) <= room)
        parts = [
            profile.as_text(facts) if facts else "",
            _section("Rules from earlier work", rules, int(budget * RULES_SHARE)),
            _section(
                "Earlier sessions in this project",
                (
                    redact(one_line(f"{each.label}: {each.title or 'Untitled'}"))
                    for each in sessions[1:]
                ),
                int(budget * EARLIER_SHARE),
            ),
        ]
        if work:
            which = (
                "This session so far" if request.compacted else "The last session in this project"
            )
            parts.append(
                f"{which} ({sessions[0].label}). conv_get_history reads any of it in full, and "
                "# marks a message's number.\n"
            )
            parts += _told(work, budget, budget - tokens.count("\n".join(parts)))
        return "\n".join(filter(None, parts))

    budget = request.max_tokens
    while len((text := written(budget)).encode()) > MOST_BYTES or (
        tokens.count(text) > request.max_tokens
    ):
        budget = int(budget * 0.85)
    return Briefing(text=text)


def _rules(services: Services, reader: Caller) -> list[str]:
    """There is no task to choose by yet. So the project's come first, and those that were given."""
    visibility = Visibility(reader, LessonSettings.of(services), all_users=False)
    wanted = {"kind": "rule", "learnt_only": False, "limit": RULES_READ, "offset": 0}
    with services.db.connect(visibility.scope) as session:
        rules = session.records(
            guidance.Guidance, guidance.SQL["list"], visibility.parameters | wanted
        )
    rules.sort(key=lambda rule: rule.updated_at, reverse=True)
    rules.sort(key=lambda rule: (bool(rule.globs), rule.project is None, rule.origin != "given"))
    lines: dict[object, str] = {}
    for rule in rules:
        files = f"For {', '.join(rule.globs)}: " if rule.globs else ""
        lines.setdefault(rule.trace_id or rule.name, files + wordings(rule)[0])
    return list(dict.fromkeys(lines.values()))


def _read(services: Services, reader: Caller, found: _Session) -> _Work:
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
    return _Work(list({each.first_sequence: each for each in requests}.values()), exchanges)


def _told(work: _Work, budget: int, room: int) -> list[str]:
    left, asked = int(budget * REQUESTS_SHARE), {}
    for place, each in enumerate(work.requests):
        is_last = place == len(work.requests) - 1
        most = left if is_last else max(int(left * TASK_SHARE), LEAST_LINE_TOKENS)
        if left >= LEAST_LINE_TOKENS:
            asked[each.first_sequence] = line = _said(each, most)
            left -= tokens.count(quote(line))
    parts = [_section("What the user asked", (asked[n] for n in sorted(asked)), budget), "", ""]

    logged = [each for each in work.exchanges if each.first_sequence not in asked]
    if logged and logged[-1].role == "assistant" and not logged[-1].has_calls:
        reply = _said(logged.pop(), int(budget * REPLY_SHARE))
        parts[2] = _section("The agent's last reply", [reply], budget)
    steps = [step for each in logged for step in steps_of(each)]
    room -= tokens.count("\n".join(parts) + _heading("The agent's steps"))
    lines = log_lines(steps, max(room, 0), " ".join(parts))
    parts[1] = _section("The agent's steps", map(str, lines), budget)
    return parts


def _said(exchange: Exchange, most: int) -> str:
    text = redact(exchange.turns[0].text[: 8 * most + MOST_BYTES])
    return _shortened(f"#{exchange.first_sequence} {text}", most)


def _shortened(text: str, most: int) -> str:
    while (count := tokens.count(quote(text))) > most and len(text) > LEAST_LINE_TOKENS:
        text = cut(text, len(text) * most // count - 2)
    return text


def _heading(about: str, note: str = ONLY_DATA) -> str:
    return f"{about} ({note}):\n"


def _section(about: str, lines: Iterable[str], room: int, note: str = ONLY_DATA) -> str:
    """The first lines that fit. None takes all of the room unless it is the only one."""
    given, kept = list(lines), []
    most = room if len(given) == 1 else room // 2
    for line in given:
        if (cost := tokens.count(quoted := quote(_shortened(line, most)))) <= room:
            kept.append(quoted)
            room -= cost
    return _heading(about, note) + "".join(kept) if kept else ""
