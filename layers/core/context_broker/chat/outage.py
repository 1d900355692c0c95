"""Going on without memory, while the database is down, full or paused."""

from contextlib import AbstractContextManager, nullcontext, suppress
from dataclasses import replace

from context_broker.chat.request import ChatRequest
from context_broker.chat.settings import ChatSettings
from context_broker.chat.threads import Position, all_waiting, unplaced
from context_broker.core.caller import Caller
from context_broker.core.errors import DatabaseFault
from context_broker.core.services import Services

NO_MEMORY = "Memory is unavailable, so none was added and this turn may not be stored."
NOT_STORED = "This reply could not be stored."
NEEDS_HISTORY = (
    "This request continues a stored conversation, and the broker's database is unavailable. "
    "Send the whole history, or try again shortly."
)


def _continues(services: Services) -> bool:
    return ChatSettings.of(services).chat.when_down == "continue"


def impatient(services: Services) -> Services:
    """With a database that fails at once when it is known to be down."""
    return replace(services, db=services.db.hasty) if _continues(services) else services


def tolerated(services: Services) -> AbstractContextManager[None]:
    """For a count against a limit, which is not worth refusing a chat for."""
    return suppress(DatabaseFault) if _continues(services) else nullcontext()


def alone(
    services: Services, caller: Caller, request: ChatRequest, fault: DatabaseFault
) -> Position:
    """Raises for a request that would get a wrong answer without what is stored."""
    if not _continues(services):
        raise fault
    start = all_waiting(unplaced(services, caller, request))
    is_named = (request.conversation or request.window) and not request.client
    is_whole = start.history.answered and request.is_transparent
    if request.continues or (is_named and not is_whole and not request.is_housekeeping):
        raise DatabaseFault(NEEDS_HISTORY)
    return replace(start, is_alone=True)
