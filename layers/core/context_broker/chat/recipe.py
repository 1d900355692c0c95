"""Which window a chat's requests are made with."""

from dataclasses import dataclass, replace

from context_broker.chat.threads import Position
from context_broker.core import limits
from context_broker.windows.records import OpenWindow
from context_broker.windows.retrieval import build_type_named, live_window
from context_broker.windows.settings import BuildType, WindowSettings
from context_broker.windows.source import Live, Source

# A compaction leaves this share of the room in use, so that the next one is far off.
KEPT_SHARE = 0.6
# A stored budget is rounded down to this, so that a small change in a prompt leaves it as it is.
STEP_TOKENS = 256


@dataclass(frozen=True, slots=True)
class Recipe:
    position: Position
    build_type: str
    participant_id: str

    @property
    def definition(self) -> BuildType:
        return build_type_named(WindowSettings.of(self.position.services), self.build_type)

    def window(self, room: int) -> OpenWindow:
        """It is stored at the size of the next compaction, which the workers summarise for."""
        position, kept = self.position, int(room * KEPT_SHARE)
        return live_window(
            position.services,
            position.caller,
            position.conversation_id if position.exists else None,
            participant_id=self.participant_id,
            build_type=self.build_type,
            budget=_bounded(kept - kept % min(STEP_TOKENS, max(kept // 8, 1))),
        )

    def source(self, room: int, live: Live, budget: int | None = None) -> Source:
        """For a window of `budget`, or of the whole `room`. A chat's state is in its records."""
        window = replace(self.window(room), budget=_bounded(budget or room), saved=None)
        position = self.position
        source = Source(position.services, position.caller, window, self.definition, None, live)
        source.query_vectors = position.query_vectors
        return source


def _bounded(budget: int) -> int:
    return min(max(budget, limits.MIN_BUDGET), limits.MAX_BUDGET)
