"""How large a request may be: by the settings, the model's size, and what the model has refused."""

import time
from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import cached_property, lru_cache
from typing import NamedTuple

from context_broker.chat.request import ChatRequest, items_of
from context_broker.core import limits
from context_broker.models.port import OVERFLOW, Provider, ProviderError, Relayed
from context_broker.models.relay import UsageOption
from context_broker.protocols.measures import cost_of_items
from context_broker.protocols.turn import Turn

# Kept free of a model's context, because its own tokenizer and template count differently.
MARGIN = 0.05
# What is tried of a request that was too long, if the provider does not say by how much.
SHRINK = 0.55
# A provider that counts over twice our tokens has met an odd request, which teaches nothing.
LEAST_SCALE = 0.5
# A model may be replaced by a larger one, so what was learnt of it is dropped this often.
HABIT_SECONDS = 6 * 3_600


@dataclass(slots=True)
class Habits:
    """What a model's refusals have shown."""

    # Our tokens for one of its own.
    scale: float = 1.0
    # What it took, after it had refused more and named no limit.
    took: int | None = None
    refuses_user: bool = False
    usage_option: UsageOption = field(default_factory=UsageOption)


@lru_cache(maxsize=256)
def _habits(provider: Provider, model: str, period: int) -> Habits:
    return Habits()


class Room(NamedTuple):
    """The tokens for a request's history and memory."""

    # None if nothing is known of the model.
    tokens: int | None
    is_guess: bool
    # What the prompts and the tools take beside that.
    fixed: int


@dataclass
class Budget:
    """Of one request. It shrinks each time that the provider finds the request too long."""

    request: ChatRequest
    provider: Provider
    model: str
    # From the settings: for a whole request with its reply, and for a reply that names no limit.
    configured: int | None
    reserve: int
    # Set by an overflow of this request.
    most: int | None = None
    most_is_guess: bool = False

    @property
    def habits(self) -> Habits:
        return _habits(self.provider, self.model, int(time.monotonic() / HABIT_SECONDS))

    def total(self) -> int | None:
        sizes = self.configured, self.provider.context_length(self.model)
        return min(filter(None, sizes), default=None)

    @cached_property
    def _fixed(self) -> tuple[int, int]:
        request, protocol = self.request, self.request.protocol
        prompts = protocol.prompt_cost(request.options, request.prompts)
        return prompts, protocol.schema_cost(request.options)

    def room(self) -> Room:
        request, (prompts, schemas) = self.request, self._fixed
        fixed = prompts + schemas
        known = []
        if self.configured:
            # Some clients always allow a reply that is longer than any budget.
            reply = min(self._reply(self.configured), self.configured // 2)
            known.append((self.configured - reply, reply, self.configured))
        if context := self.provider.context_length(self.model):
            reply = self._reply(context)
            if request.is_transparent and self._input(context, reply) - fixed < limits.MIN_BUDGET:
                reply = min(reply, context // 4)  # Many providers just end the reply sooner.
            known.append((self._input(context, reply), reply, context))
        most = None
        if known:
            most, reply, total = min(known)
            if most - fixed < limits.MIN_BUDGET:
                raise Relayed(
                    f"The system prompt ({prompts} tokens), the tools ({schemas}) and the reply "
                    f"({reply}) leave no room in a context of {total}. Lower "
                    f"{request.protocol.reply_limits[-1]}, or send fewer tools.",
                    400,
                    code=OVERFLOW,
                )
        took = self.habits.took
        # A guess never cuts the current turn. Only the provider's refusal does.
        learnt = self.most or (took and max(took, fixed + with_space_around(request.current)))
        if learnt and (most is None or learnt < most):
            return Room(learnt - fixed, self.most_is_guess or not self.most, fixed)
        return Room(most and most - fixed, most is None, fixed)

    def shrink(self, error: ProviderError, sent: int) -> bool:
        """After an overflow of a request of `sent` tokens. False if nothing smaller is left."""
        if error.limit and error.counted and (scale := sent / error.counted) >= LEAST_SCALE:
            self.habits.scale = min(scale, 1.0)
        room = self.room()
        self.most_is_guess = not error.limit
        if room.tokens is not None and error.limit and room.tokens + room.fixed < sent:
            self.most = min(room.tokens + room.fixed, int(sent * (1 - MARGIN)))
        else:
            self.most = room.fixed + int((sent - room.fixed) * SHRINK)
        return self.most - room.fixed >= limits.MIN_BUDGET

    def halve(self, sent: int) -> None:
        """For a refusal that says nothing of the model's size."""
        self.most = (sent + self.room().fixed) // 2

    def accept(self) -> None:
        """The provider took the request."""
        if self.most_is_guess:
            self.habits.took = self.most

    def _reply(self, total: int) -> int:
        asked = map(self.request.options.get, self.request.protocol.reply_limits)
        return next((n for n in asked if n and n > 0), min(self.reserve, total // 4))

    def _input(self, context: int, reply: int) -> int:
        return int((context * (1 - MARGIN) - reply) * self.habits.scale)


def with_space_around(turns: Sequence[Turn]) -> int:
    """A window's budget in which these turns stay whole, beside its layers."""
    return 2 * cost_of_items(items_of(turns)) + 32 * limits.MIN_BUDGET
