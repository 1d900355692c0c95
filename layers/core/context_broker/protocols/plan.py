"""What a provider is to be sent for one turn, and the two records that this is worked out from."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import TYPE_CHECKING, NamedTuple
from uuid import uuid4

from context_broker.core.text import Json
from context_broker.protocols.thinking import Prefix, Seal, signature_in
from context_broker.protocols.turn import Turn

if TYPE_CHECKING:
    from context_broker.protocols.base import Protocol


@dataclass(frozen=True, slots=True, kw_only=True)
class Record:
    """Something that the broker put into a request, and so puts into each later one too."""

    id: str = field(default_factory=lambda: str(uuid4()))
    # The turn that it hangs on: its place along its branch, and its digest.
    depth: int
    digest: str
    # What it shows, by id: the passage, or None for a whole message.
    quoted: Mapping[str, str | None] = field(default_factory=dict)
    # It goes when one of these does.
    sources: Sequence[str] = ()
    # It also goes with any message of its own conversation up to this number.
    through: int = 0
    # What it holds of memory, apart from its own conversation's history.
    memory_tokens: int = 0


@dataclass(frozen=True, slots=True, kw_only=True)
class Insertion(Record):
    # Goes before the user's words.
    memory: str = ""
    # Go in place of a reply: its rounds as the model made them, with the results of our tool.
    rounds: Sequence[Json] = ()


@dataclass(frozen=True, slots=True, kw_only=True)
class Checkpoint(Record):
    """A compaction. It hangs on the last turn that it stands for."""

    items: Sequence[Json]
    # How many of the items the next compaction is likely to leave as they are.
    stable: int
    # Whether the first whole turn is one message with the last item.
    joins: bool
    offers_tool: bool
    # The tokens that a request could take when it was made.
    room: int
    # The model that refused more than that, whatever its size is said to be.
    refused_by: str | None = None
    # The tools and instructions among its items, which outlive every compaction.
    lasting: Sequence[Json] = ()
    # The summaries that it wanted were not written yet.
    is_behind: bool = False
    cuts_current_turn: bool = False
    # What its work log was made from. It is stored apart, and only the next compaction reads it.
    steps: Json | None = None


class Body(NamedTuple):
    # The request, but for the model's name.
    json: Json
    tokens: int
    prefix: Prefix


@dataclass(frozen=True)
class Plan:
    protocol: "Protocol"
    # The request's other fields, and the system messages that its history opens with.
    options: Json
    prompts: Sequence[Json]
    # The history, and the depth of its first turn.
    turns: Sequence[Turn]
    depth: int = 0
    checkpoint: Checkpoint | None = None
    insertions: Sequence[Insertion] = ()
    # The rounds so far of the reply that is being made.
    hidden: Sequence[Json] = ()
    # The broker's own tool, which goes if the checkpoint offers it.
    tool: Json | None = None
    seals: Mapping[str, Seal] = field(default_factory=dict)
    # The tokens that the request may take.
    room: int = 0
    # How many of the last turns the broker has never seen before.
    unseen: int = 0
    # Whether the client wrote its one message as a bare string, as Responses allows.
    is_bare: bool = False
    # Whether the history is only the end of a longer one, and so cannot go without a checkpoint.
    has_earlier: bool = False

    @property
    def first_whole(self) -> int:
        """The place of the first turn that no checkpoint stands for."""
        return self.checkpoint.depth - self.depth + 1 if self.checkpoint else 0

    @property
    def offers_tool(self) -> bool:
        return bool(self.checkpoint and self.checkpoint.offers_tool)

    @property
    def records(self) -> list[Record]:
        return [*filter(None, [self.checkpoint]), *self.insertions]

    @property
    def signatures(self) -> list[str]:
        """Of all the thinking that it could send."""
        items = [item for turn in self.turns[self.first_whole :] for item in turn.items]
        items += [*(item for each in self.insertions for item in each.rounds), *self.hidden]
        return [*filter(None, map(signature_in, items))]

    @cached_property
    def body(self) -> Body:
        return self.protocol.render(self)
