"""What is being erased, as each capability that holds some of it is told."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Literal, NamedTuple
from uuid import UUID

from context_broker.db.database import Session

if TYPE_CHECKING:
    from context_broker.core.services import Services


class Excerpt(NamedTuple):
    """Some messages of a conversation that stays."""

    conversation_id: UUID
    message_ids: list[UUID]
    sequence_numbers: list[int]


@dataclass(frozen=True, slots=True)
class Erasure:
    """The conversations are locked, and no worker can commit work that it began on them."""

    tx: Session
    services: "Services"
    correlation_id: str
    conversations: Sequence[UUID] = field(default_factory=list)
    excerpts: Sequence[Excerpt] = field(default_factory=list)
    # Set when everything of one user goes.
    user: str | None = None
    # A turn that a chat has replaced stays in its table. One that is moved, to the end or off the
    # path, stays in memory too. One that has sentences forgotten keeps the rest, and its facts.
    cause: Literal["erased", "replaced", "moved", "forgotten"] = "erased"
    # Someone asked for it, so no copy may bring it back. What merely expired can be stored again.
    lasts: bool = False


# Removes what a capability derived or holds, before the messages go, and counts it by kind.
Eraser = Callable[[Erasure], Mapping[str, int]]
