"""A briefing: at a session's start, after its agent has compacted it, or chosen by a prompt."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Annotated

from pydantic import Field

from context_broker.core import limits, tokens
from context_broker.core.caller import Access, Caller, narrow
from context_broker.core.fields import ConversationId, Name, Output, Query
from context_broker.core.secrets import redact
from context_broker.core.services import Services
from context_broker.core.text import one_line
from context_broker.core.tool import Need, tool
from context_broker.knowledge import profile
from context_broker.knowledge.records import FactFilter, Memory
from context_broker.lessons import guidance
from context_broker.lessons.selection import wordings
from context_broker.lessons.visibility import Visibility
from context_broker.spaces.membership import of_member, space_of
from context_broker.transfer.briefing.related import has_subject, related
from context_broker.transfer.briefing.sessions import SQL, Session, Work, section
from context_broker.transfer.briefing.shared import bearing_on
from context_broker.transfer.history_tools import ForUser

# Claude Code and Codex each move a hook's text to a file if it is over about 10,000.
MOST_BYTES = 9_500
# Of the budget. The last session gets what the others leave.
PROFILE_SHARE, RULES_SHARE, EARLIER_SHARE = 0.15, 0.15, 0.1
# Of the sessions that a prompt chooses, each takes at most this much of what is left.
CLOSEST_SHARE = 0.75
# Before them, documents and spaces take at most this much.
SHARED = 0.3
SESSIONS_LISTED, SESSIONS_SEARCHED, RULES_READ = 4, 2_000, 500
_READ_ON = "conv_get_history reads any of it in full, and # marks a message's number.\n"


class GetBriefing(ForUser):
    project: Name | None = Field(None, description="The project that the session works in.")
    conversation_id: ConversationId | None = Field(
        None, description="The session's own, stored yet or not."
    )
    compacted: bool = Field(False, description="Tell of that session, and not of earlier ones.")
    query: Query | None = Field(
        None, description="The prompt in hand. Then only what bears on it is told."
    )
    told: Annotated[list[Name], Field(max_length=limits.LISTED)] = Field(
        default_factory=list, description="From this session's earlier briefings, to leave out."
    )
    max_tokens: Annotated[int, Field(ge=500, le=2_500)] = 2_000


class Briefing(Output):
    text: str = Field(description="Under 10,000 bytes. Empty if there is nothing to tell.")
    told: list[str] = Field(description="Names for what it tells. They hold no text.")


Writer = Callable[[int], Briefing]


@tool(access=Access.READ, toolsets=["programs"], needs=[Need.MODELS])
def conv_briefing(request: GetBriefing, caller: Caller, services: Services) -> Briefing:
    """Brief a coding agent: the profile, rules and last session, or those that bear on a prompt."""
    project = narrow("project", caller.project, request.project)
    reader = replace(caller, user=request.user(caller), project=project)
    where = {"own": request.compacted, "id": request.conversation_id, "project": project}
    limit = SESSIONS_LISTED if request.query is None else SESSIONS_SEARCHED
    with services.db.connect(reader.own_scope) as session:
        sessions = session.records(Session, SQL["sessions"], where | {"limit": limit})
    written = (_at_the_start if request.query is None else _for_a_prompt)(
        services, reader, request, sessions
    )
    budget = request.max_tokens
    while len((text := (briefing := written(budget)).text).encode()) > MOST_BYTES or (
        tokens.count(text) > request.max_tokens
    ):
        budget = int(budget * 0.85)
    return briefing


def _for_a_prompt(
    services: Services, reader: Caller, request: GetBriefing, sessions: Sequence[Session]
) -> Writer:
    prompt = redact(request.query or "")
    if not has_subject(prompt):
        return lambda budget: Briefing(text="", told=[])
    works = [
        Work.of(services, reader, each) for each in related(services, reader, prompt, sessions)
    ]
    shared = bearing_on(services, reader, prompt)

    def written(budget: int) -> Briefing:
        names = [name for name in shared if name not in request.told]
        while names and tokens.count(" ".join(map(shared.__getitem__, names))) > budget * SHARED:
            names.pop()
        about = "From documents and shared facts, which others wrote"
        parts = [section(about, map(shared.__getitem__, names), budget)] if names else []
        for work in works:
            heading = f"An earlier session that may bear on this ({work.session.label}). {_READ_ON}"
            room = budget - tokens.count("\n".join([*parts, heading]))
            room = room if work is works[-1] else int(room * CLOSEST_SHARE)
            text, told = work.telling(max(room, 0), set(request.told), with_steps=False)
            parts += [heading, text] if text else []
            names += told if text else []
        return Briefing(text="\n".join(parts), told=names)

    return written


def _at_the_start(
    services: Services, reader: Caller, request: GetBriefing, sessions: Sequence[Session]
) -> Writer:
    known, rules = list[Memory](), _rules(services, reader)
    if reader.user:
        wanted = FactFilter.current(reader, reader.user, of_member(services, reader, reader.user))
        known = profile.candidates(services, wanted)
    work = Work.of(services, reader, sessions[0]) if sessions else None
    titles = [
        redact(one_line(f"{each.label}: {each.title or 'Untitled'}")) for each in sessions[1:]
    ]

    def written(budget: int) -> Briefing:
        room = budget * PROFILE_SHARE
        facts, _ = profile.chosen(known, lambda each: tokens.count(profile.as_text(each)) <= room)
        parts = [
            profile.as_text(facts) if facts else "",
            section("Rules from earlier work", rules, int(budget * RULES_SHARE)),
            section("Earlier sessions in this project", titles, int(budget * EARLIER_SHARE)),
        ]
        told = [str(fact.id) for fact in facts if space_of(fact.user_id)]
        if work:
            which = (
                "This session so far" if request.compacted else "The last session in this project"
            )
            parts.append(f"{which} ({work.session.label}). {_READ_ON}")
            text, more = work.telling(budget - tokens.count("\n".join(parts)), (), with_steps=True)
            parts.append(text)
            told += more
        return Briefing(text="\n".join(filter(None, parts)), told=told)

    return written


def _rules(services: Services, reader: Caller) -> list[str]:
    """There is no task to choose by yet. So the project's come first, and those that were given."""
    visibility = Visibility(reader, services, all_users=False)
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
