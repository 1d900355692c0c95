"""From statements to the stretches of time for which each thing held. Nothing here does I/O."""

from collections.abc import Iterable
from dataclasses import dataclass, field
from datetime import datetime
from uuid import UUID, uuid4

from context_broker.core.fields import local
from context_broker.knowledge.statements import UNKNOWN_START, Stance, StoredWording
from context_broker.search.dates import written


@dataclass(frozen=True, kw_only=True)
class Said(StoredWording):
    """A stored statement."""

    id: int
    fact_id: UUID | None
    value: str
    denies: bool
    said_at: datetime
    # The statement that was added to replace it, with its fact, and when that began.
    replaced_by: int | None = None
    successor_id: UUID | None = None
    replaced_at: datetime | None = None
    stance: Stance = "states"

    @property
    def event_date(self) -> str:
        """Of an event, as exactly as it is known. Empty for anything else."""
        is_dated = self.valid_from_precision or self.method == "direct"
        if self.category != "historical" or not is_dated:
            return ""
        return written(local(self.valid_from, self.utc_offset), self.valid_from_precision)

    @property
    def only_ends(self) -> bool:
        return self.stance in ("retracts", "recants")

    @property
    def held_at(self) -> datetime:
        """The latest moment that it vouches for.

        "I moved last week" is about today too, so it wins over what was said yesterday.
        """
        is_history = self.invalid_at is not None and self.invalid_at < self.said_at
        return self.valid_from if is_history else max(self.said_at, self.valid_from)

    @property
    def end(self) -> datetime | None:
        replaced = self.replaced_at and max(self.replaced_at, self.valid_from)
        return min(filter(None, (self.invalid_at, replaced)), default=None)


@dataclass(slots=True, eq=False)
class Stretch:
    """Repeats of one statement with nothing against it in between: one fact."""

    start: datetime
    end: datetime | None = None
    statements: list[Said] = field(default_factory=list)
    ended_by: "Stretch | None" = None
    retractions: list[Said] = field(default_factory=list)
    # It is only suggested, and something else held at the time.
    is_contested: bool = False
    fact_id: UUID = field(default_factory=uuid4)

    def is_about(self, said: Said) -> bool:
        return (self.statements[-1].value, self.statements[-1].denies) == (said.value, said.denies)

    def takes(self, said: Said) -> bool:
        last = self.statements[-1]
        dates = (sorted([each.event_date, said.event_date]) for each in self.statements)
        if not self.is_about(said) or (
            said.event_date and any(not b.startswith(a) for a, b in dates)
        ):
            return False
        if last.replaced_at and said.replaced_at:
            return True
        return self.end is None or said.valid_from < self.end or said.end == self.end

    def add(self, said: Said) -> None:
        """A repeat that gives no end keeps the known one, unless it is about a later moment."""
        self.statements.append(said)
        self.start = min(self.start, said.valid_from)
        if said.end or (self.end and said.held_at >= self.end):
            self.end = said.end

    def retract(self, said: Said) -> None:
        self.retractions.append(said)
        self.end = min(filter(None, (self.end, max(self.start, said.valid_from))))

    def conflicts_with(self, said: Said, *, single_valued: bool) -> bool:
        last = self.statements[-1]
        if said.valid_from == UNKNOWN_START:  # It cannot say when anything else ended.
            return False
        if last.value == said.value:
            return last.denies != said.denies
        return single_valued and not last.denies and not said.denies

    def give_way_to(self, other: "Stretch") -> None:
        end = max(self.start, other.start)
        if self.end is None or end <= self.end:
            self.end, self.ended_by = end, other


def stretches(statements: Iterable[Said], *, single_valued: bool) -> list[Stretch]:
    """The statements share a subject and a relation. The order of arrival settles only ties."""
    standing: list[Stretch] = []
    ended: list[Stretch] = []
    in_order = sorted(statements, key=lambda said: (said.held_at, said.id))
    recanted = _recanted(in_order)
    for said in in_order:
        if said.only_ends:
            if own := next((s for s in [*ended, *standing][::-1] if s.is_about(said)), None):
                own.retract(said)
            continue
        own = next((each for each in standing if each.takes(said)), None)
        if own is None:
            is_contested = any(
                each.conflicts_with(said, single_valued=single_valued)
                for each in standing
                if each.end is None or each.end > said.held_at
            )
            standing.append(own := Stretch(said.valid_from, is_contested=is_contested))
        own.add(said)
        own.is_contested &= said.stance == "suggests"
        if said.stance == "suggests" or said.id in recanted:
            continue
        # A start in the past can also shorten what something else has already ended.
        for each in reversed(ended):
            if each.end and each.end <= own.start:
                break
            if each.conflicts_with(said, single_valued=single_valued):
                each.give_way_to(own)
        for each in [*standing]:
            if each.conflicts_with(said, single_valued=single_valued):
                each.give_way_to(own)
                standing.remove(each)
                ended.append(each)
    return _under_their_ids([*ended, *standing])


def _under_their_ids(found: list[Stretch]) -> list[Stretch]:
    """A fact keeps its id, and when two become one, the older id stays."""
    owners = {said.id: (said.fact_id, stretch) for stretch in found for said in stretch.statements}
    taken: set[UUID] = set()
    for _, (fact_id, stretch) in sorted(owners.items()):
        if fact_id and taken.isdisjoint([fact_id, stretch.fact_id]):
            stretch.fact_id = fact_id
            taken.add(fact_id)
    return found


def _recanted(in_order: Iterable[Said]) -> set[int | None]:
    latest: dict[tuple[str, bool], int] = {}
    recanted = set()
    for said in in_order:
        if said.stance == "recants":
            recanted.add(latest.get((said.value, said.denies)))
        elif not said.only_ends:
            latest[said.value, said.denies] = said.id
    return recanted
