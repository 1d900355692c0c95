"""Asking a language model for background work, within its batch's and its tenant's limits."""

import json
import re
import threading
from contextlib import closing, suppress
from typing import TypeVar

from pydantic import BaseModel

from context_broker.access.settings import AccessSettings
from context_broker.core import tokens
from context_broker.core.caller import EVERY, Scope
from context_broker.core.errors import BadModelOutput, InvalidInput, ModelRefused, RateLimited
from context_broker.core.services import Services
from context_broker.core.text import Json, clean_json
from context_broker.db.database import queries
from context_broker.models.habits import REPLY_LIMITS
from context_broker.models.language import Completion, LanguageModel
from context_broker.models.port import Hangup, ProviderError
from context_broker.models.settings import ModelSettings
from context_broker.models.usage import Count, Usage

SQL = queries(__package__)


def require_tokens(services: Services, tenant: str) -> None:
    """Call before a model is asked. A call that has begun may end above the cap."""
    if (cap := AccessSettings.of(services).rate_limits.tenant_tokens_per_day) is None:
        return
    with (
        services.db.connect(Scope(tenant, EVERY)) as session,
        services.meter.unsaved(tenant, "model_tokens") as more,
    ):
        [(used, seconds)] = session.rows(SQL["used_today"], {"unsaved": more})
    if used >= cap:
        raise RateLimited(
            f"This tenant has used its {cap:,} model tokens for the day, which ends at 00:00 UTC. "
            "The operator can raise rate_limits.tenant_tokens_per_day.",
            retry_after=seconds,
        )


def _require_background_tokens(services: Services, tenant: str) -> None:
    if (cap := AccessSettings.of(services).rate_limits.background_tokens_per_day) is None:
        return
    [(used, seconds)] = services.db.rows(Scope(tenant, EVERY), SQL["background_today"])
    if used >= cap:
        raise RateLimited(
            f"This tenant's background work has used its {cap:,} model tokens for the day, which "
            "ends at 00:00 UTC. The operator can raise rate_limits.background_tokens_per_day.",
            retry_after=seconds,
        )


class _Calls:
    """The calls that one question takes. Each is charged as it is sent, and has a deadline."""

    def __init__(
        self, services: Services, tenant: str, purpose: str, read: int, limit: int, count: Count
    ) -> None:
        self._services, self._tenant, self._purpose = services, tenant, purpose
        self._read, self._limit, self._count = read, limit, count
        self.hangup = Hangup()
        # Of the call that is under way, if one is.
        self._deadline: threading.Timer | None = None

    def admit(self, body: Json) -> Json:
        self.close()
        require_tokens(self._services, self._tenant)
        _require_background_tokens(self._services, self._tenant)
        limits = body.keys() & set(REPLY_LIMITS)
        allowed = max((n for name in limits if isinstance(n := body[name], int)), default=0)
        allowed = allowed if allowed > 0 else self._limit
        if job := self._services.job:
            allowed = job.charge(self._purpose, allowed)
        self._add_to_day(self._read)
        seconds = ModelSettings.of(self._services).llm.timeout_seconds
        late = ProviderError("The llm provider timed out; see llm.timeout_seconds.", 504)
        self._deadline = threading.Timer(seconds, self.hangup.set, [late])
        self._deadline.daemon = True
        self._deadline.start()
        return body | dict.fromkeys(limits, allowed)

    def count(self, usage: Usage) -> None:
        self._stop_waiting()
        self._count(usage)
        self._add_to_day(usage.input_tokens + usage.output_tokens - self._read)

    def close(self) -> None:
        """A call that was refused is on no bill, but what it sent counts towards the limits."""
        if self._deadline:
            self._stop_waiting()
            self._services.meter.model_call(self._tenant, self._purpose, self._read, 0)

    def _stop_waiting(self) -> None:
        if self._deadline:
            self._deadline.cancel()
            self._deadline = None

    def _add_to_day(self, amount: int) -> None:
        if amount:
            scope = Scope(self._tenant, EVERY)
            self._services.db.run(scope, SQL["add_background"], {"tokens": amount})


Item = TypeVar("Item", bound=BaseModel)

_DECODER = json.JSONDecoder()


def ask(
    services: Services,
    model: LanguageModel,
    *,
    tenant: str,
    purpose: str,
    instructions: str,
    material: str,
    max_tokens: int,
) -> Completion:
    """See `jobs.kinds` for what it raises, and what a handler does then."""
    if model.provider.lacks_key:  # Nothing would be sent, so nothing is charged.
        raise ProviderError(str(model.problem()), 503)
    asked = services.job.asked if services.job else {}
    asked[purpose] = None
    read = tokens.count(instructions) + tokens.count(material)
    count = services.counter(purpose, model.provider, model.name)
    try:
        with closing(_Calls(services, tenant, purpose, read, max_tokens, count)) as calls:
            return model.complete(
                instructions,
                material,
                max_tokens=max_tokens,
                temperature=ModelSettings.of(services).tuning.summarization_temperature,
                count=calls.count,
                admit=calls.admit,
                hangup=calls.hangup,
            )
    except ModelRefused as refusal:
        asked[purpose] = refusal.message
        raise
    except ProviderError as error:
        if not error.may_blame_text:
            raise
        asked[purpose] = error.message
        raise ModelRefused(error.message) from None


def items_in(reply: Completion, kind: type[Item], key: str) -> list[Item]:
    """The valid items of a reply such as `{"key": [...]}`, whatever is written around it.

    Every flat object in the text is tried by itself, so one bad item costs no other. A reply with
    nothing usable is an error, unless it plainly says that there is nothing.
    """
    if reply.cut_off:
        raise BadModelOutput("The model's reply was cut off. Try another model.")
    items = []
    for start in re.finditer(r"\{", reply.text):
        with suppress(ValueError, RecursionError, InvalidInput):
            items.append(
                kind.model_validate(clean_json(_DECODER.raw_decode(reply.text, start.start())[0]))
            )
    if not items and not re.search(rf'(?:"{key}"\s*:|^)\s*\[\s*\]', reply.text):
        raise BadModelOutput(f"The model's reply had no usable {key}. Try another model.")
    return items
