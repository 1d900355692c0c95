"""Building one window, from what is stored now. It never waits for a model to write."""

from dataclasses import replace
from uuid import UUID

from context_broker.conversations.records import missing_conversation, missing_window
from context_broker.core import limits
from context_broker.core.caller import Caller
from context_broker.core.errors import InvalidInput
from context_broker.core.services import Services
from context_broker.core.text import suggest
from context_broker.jobs.outbox import JobRequest
from context_broker.windows import state
from context_broker.windows.capability import ASSEMBLY
from context_broker.windows.draft import Draft
from context_broker.windows.layers.builder import drafted
from context_broker.windows.packer import Window, pack
from context_broker.windows.records import SQL, OpenWindow
from context_broker.windows.registry import history_named, layers_of
from context_broker.windows.settings import DAY_SECONDS, BuildType, WindowSettings
from context_broker.windows.source import Live, Source

_BY_ID = SQL["open_windows"].format(filters="w.id = %(id)s")
_OF_PARTICIPANT = SQL["open_windows"].format(
    filters="w.conversation_id = %(conversation_id)s AND w.participant_id = %(participant_id)s"
    " AND w.build_type = %(build_type)s AND w.requested_tokens = 0"
)
_CREATE = SQL["create_window"].format(columns="w.id")
# A read is recorded only once this much of the idle period has passed, so most reads write nothing.
READ_RECORDED_AFTER = 0.01


def build_type_named(settings: WindowSettings, name: str) -> BuildType:
    if name not in settings.build_types:
        hint = suggest(name, settings.build_types)
        raise InvalidInput(f"build_type: '{name}' is not in the settings' build_types. {hint}")
    return settings.build_types[name]


def request_assembly(services: Services, caller: Caller, conversation_id: UUID) -> JobRequest:
    subject = str(conversation_id)
    return JobRequest(services, [ASSEMBLY], caller.tenant, subject, caller.correlation_id)


def open_window(services: Services, caller: Caller, window_id: UUID) -> OpenWindow:
    with services.db.connect(caller.scope) as session:
        window = session.record(OpenWindow, _BY_ID, {"id": window_id})
    if window is None:
        raise missing_window(window_id)
    return window


def live_window(
    services: Services,
    caller: Caller,
    conversation_id: UUID | None,
    *,
    participant_id: str,
    build_type: str,
    budget: int,
) -> OpenWindow:
    """The stored window follows the newest budget, so that the workers summarise for that one."""
    if conversation_id is None:
        nothing = UUID(int=0)
        return OpenWindow(nothing, nothing, build_type, budget, caller.user, caller.project)
    where = {
        "conversation_id": conversation_id,
        "participant_id": participant_id[: limits.NAME_CHARS],
        "build_type": build_type,
    }
    with services.db.connect(caller.scope) as session:
        window = session.record(OpenWindow, _OF_PARTICIPANT, where)
        if window is None or window.budget != budget:
            session.run(_CREATE, where | {"requested": 0, "budget": budget, "fallback": budget})
            window = window or session.record(OpenWindow, _OF_PARTICIPANT, where)
    if window is None:
        raise missing_conversation(conversation_id)
    # Another request may have stored a budget of its own meanwhile.
    return replace(window, budget=budget)


def draft_of(source: Source) -> Draft:
    draft = drafted(source, history_named(source.build_type.history), layers_of)
    if source.recent and source.recent[-1] not in draft.exchanges[-1:]:
        older = [each for each in draft.exchanges if each is not source.recent[-1]]
        draft = replace(draft, exchanges=[*older, source.recent[-1]])
    warnings = list(dict.fromkeys([*draft.warnings, *source.warnings]))
    return replace(draft, held=[*source.protected, *draft.held], warnings=warnings)


def retrieve(
    services: Services,
    caller: Caller,
    window: OpenWindow,
    query: str | None,
    *,
    explain: bool = False,
    peek: bool = False,
    live: Live | None = None,
) -> Window:
    build_type = build_type_named(WindowSettings.of(services), window.build_type)
    services = services.charging(caller, conversation_id=window.conversation_id)
    source = Source(services, caller, window, build_type, query, live)
    draft = draft_of(source)
    record_read(source, peek=peek)
    return pack(source.frame, draft, explain=explain)


def record_read(source: Source, *, peek: bool = False) -> None:
    """Keep what the next read needs, and have the workers catch up."""
    services, caller, window = source.services, source.caller, source.window
    if source.to_save and window.total_messages and not peek:
        with source.connect() as session:
            state.save(session, window, source.to_save)
    idle_seconds = source.tuning.idle_window_days * DAY_SECONDS
    is_due = source.wants_assembly or window.unread_seconds > idle_seconds * READ_RECORDED_AFTER
    if is_due and window.total_messages:
        with source.connect() as session:  # Holding both rows could deadlock with an erasure.
            session.run(SQL["mark_read"], {"id": window.id})
            request_assembly(services, caller, window.conversation_id).add(session)
