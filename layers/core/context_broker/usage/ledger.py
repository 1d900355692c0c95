"""Calls to models on their way to the database, in batches, so that no call waits for its row."""

import logging
import threading
from datetime import UTC, datetime
from typing import NamedTuple
from uuid import UUID, uuid4

from context_broker.core import limits
from context_broker.core.caller import DEFAULT_TENANT, DEPLOYMENT, Payer
from context_broker.core.errors import as_broker_error
from context_broker.core.services import Services
from context_broker.core.text import Json, clean
from context_broker.db.database import as_json, queries
from context_broker.models.usage import Usage
from context_broker.usage.settings import UsageSettings

log = logging.getLogger(__name__)
SQL = queries(__package__)

# Past this, what the database would not take goes to the log instead of waiting for it.
MOST_WAITING = 20_000
SAVE_SECONDS = 1.0
# These use no language model, so the metrics and the tenant's daily cap leave them out.
_OF_SEARCH = ("embeddings", "reranking")


class _Call(NamedTuple):
    id: UUID
    at: datetime
    payer: Payer
    purpose: str
    url: str
    model: str
    usage: Usage
    memory_tokens: int


class Ledger:
    def __init__(self) -> None:
        self._adding, self._saving = threading.Lock(), threading.Lock()
        self._new: list[_Call] = []
        self._unsaved: list[Json] = []

    def add(
        self, services: Services, purpose: str, url: str, model: str, usage: Usage, memory: int = 0
    ) -> None:
        now = datetime.now(UTC)
        payer = services.payer or Payer(DEFAULT_TENANT, now)
        if purpose not in _OF_SEARCH:
            read, written = usage.input_tokens, usage.output_tokens
            services.meter.model_call(payer.tenant, purpose, read, written)
        with self._adding:
            self._new.append(_Call(uuid4(), now, payer, purpose, url, model, usage, memory))

    def save(self, services: Services, *, last: bool = False) -> None:
        """Never raises. If it may be the `last` chance, what cannot be saved goes to the log."""
        with self._saving:
            with self._adding:
                new, self._new = self._new, []
            if not (new or self._unsaved):
                return
            try:
                self._unsaved += [_row(call, UsageSettings.of(services)) for call in new]
                with services.db.hasty.connect(DEPLOYMENT, timeout=SAVE_SECONDS) as session:
                    session.run(SQL["add"], {"rows": as_json(self._unsaved)})
            except Exception as error:
                as_broker_error(error, "usage")
                if not last and len(self._unsaved) <= MOST_WAITING:
                    return
                for row in self._unsaved:
                    log.error("Unsaved usage record: %s", as_json(row))
            self._unsaved = []


def _row(call: _Call, settings: UsageSettings) -> Json:
    from context_broker.conversations import tombstones
    from context_broker.usage.prices import cost_of

    payer, model = call.payer, clean(call.model[: limits.NAME_CHARS])
    return {
        **payer._asdict(),
        **call.usage._asdict(),
        "steps": len(call.usage.steps),
        "id": call.id,
        "at": call.at,
        "purpose": call.purpose,
        "model": model,
        "memory_tokens": call.memory_tokens,
        "cost": cost_of(call.usage, call.url, model, call.at, settings.usage.prices),
        "user_mark": payer.user_id and tombstones.of_user(payer.user_id),
        "conversation_mark": payer.conversation_id
        and tombstones.of_conversation(payer.conversation_id),
    }
