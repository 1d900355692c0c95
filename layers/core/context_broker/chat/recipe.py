"""Which window a chat's requests are made with."""

from dataclasses import dataclass, replace
from typing import Literal

from context_broker.chat.position import Position
from context_broker.core import limits
from context_broker.windows.records import OpenWindow
from context_broker.windows.registry import history_named
from context_broker.windows.retrieval import build_type_named, live_window
from context_broker.windows.settings import BuildType, WindowSettings
from context_broker.windows.source import Live, Source

# A compaction leaves this share of the room in use, so that the next one is far off.
KEPT_SHARE = 0.6
# A stored budget is rounded down to this, so that a small change in a prompt leaves it as it is.
STEP_TOKENS = 256


@dataclass(frozen=True, slots=True)
class Recipe:
    build_type: str
    participant_id: str
    # The whole request's budget, the reply included. `auto` takes the build type's.
    max_tokens: int | Literal["auto"]
    # For a request with tools.
    agent_build_type: str | None = None

    def definition(self, position: Position) -> BuildType:
        return build_type_named(WindowSettings.of(position.services), self.build_type)

    def leaves_room(self, position: Position) -> bool:
        """Whether its history, once it has to compact, leaves room to grow by itself."""
        return history_named(self.definition(position).history).logs_steps

    def window(self, position: Position, room: int) -> OpenWindow:
        """It is stored at the size of the next compaction, which the workers summarise for."""
        kept = int(room * KEPT_SHARE)
        return live_window(
            position.services,
            position.caller,
            position.conversation_id if position.exists else None,
            participant_id=self.participant_id,
            build_type=self.build_type,
            budget=_bounded(kept - kept % min(STEP_TOKENS, max(kept // 8, 1))),
        )

    def source(
        self, position: Position, room: int, live: Live, budget: int | None = None
    ) -> Source:
        """For a window of `budget`, or of the whole `room`. A chat's state is in its records."""
        window = replace(self.window(position, room), budget=_bounded(budget or room), saved=None)
        services, caller = position.services, position.caller
        source = Source(services, caller, window, self.definition(position), None, live)
        source.query_vectors = position.query_vectors
        return source


def _bounded(budget: int) -> int:
    return min(max(budget, limits.MIN_BUDGET), limits.MAX_BUDGET)
