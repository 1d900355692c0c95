"""Tiered windows: an archival summary, then chunk summaries, then verbatim messages."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

from context_broker.windows.draft import Draft, Layer
from context_broker.windows.history.builder import Builder, SummaryNeed, steps, with_edge
from context_broker.windows.packer import room_beside
from context_broker.windows.settings import (
    ARCHIVE,
    CHUNKS,
    HISTORY_LAYERS,
    IMMEDIATE,
    RECENT,
    SUMMARIZED,
)
from context_broker.windows.source import Source
from context_broker.windows.summaries.selection import LEAST_LAYER_TOKENS, Selection

STEP_SHARE = 0.2
USUAL_SHARES = {ARCHIVE: 0.08, CHUNKS: 0.20, RECENT: 0.72}
# Of an adaptive window's one share for summaries.
ARCHIVE_PART = 0.3
NO_ROOM = "The budget leaves no room for the summaries. Raise max_tokens."


@dataclass(frozen=True, slots=True)
class Shares:
    """How the tokens for a conversation's history divide."""

    total: int
    archive: int
    summaries: int
    step: int

    @classmethod
    def of(cls, source: Source, total: int) -> "Shares":
        kind = source.build_type
        given = kind.layers if kind.layers.keys() & HISTORY_LAYERS else USUAL_SHARES
        oldest, chunks, recent, summarized, immediate = (given.get(n, 0) for n in HISTORY_LAYERS)
        archive, summaries = oldest + summarized * ARCHIVE_PART, oldest + chunks + summarized
        per_share = total / ((summaries + recent + immediate) or 1)
        return cls(
            total=total,
            archive=int(archive * per_share),
            summaries=int(summaries * per_share),
            step=int((STEP_SHARE if kind.step_pct is None else kind.step_pct) * total),
        )


class Tiered(Builder):
    """Every message is verbatim or summarised, and the line between the two moves in steps."""

    def build(self, source: Source) -> Draft:
        return self.fit(source, source.room)

    def fit(self, source: Source, tokens: int) -> Draft:
        return history(source, tokens)

    def summary_need(self, source: Source) -> SummaryNeed | None:
        return history_need(source, source.history_tokens)

    def older_half(self, source: Source) -> int:
        """The sequence number that ends the older half of what would be verbatim.

        It ignores earlier compression and the summaries, so asking twice gives the same answer.
        """
        if not (recent := source.recent):
            return 0
        tokens, sizes = source.history_tokens, source.sizes
        whole = is_whole(source, tokens)
        verbatim = sizes[0] if whole else tokens - Shares.of(source, tokens).summaries
        newer = (each for each, size in zip(recent, sizes, strict=True) if size <= verbatim / 2)
        return source.last_before(next(newer, recent[-1]).first_sequence)


class Adaptive(Tiered):
    """The same, with the summaries as one layer."""

    def fit(self, source: Source, tokens: int) -> Draft:
        draft = history(source, tokens)
        return replace(draft, layers=_as_one(draft.layers), verbatim_name=IMMEDIATE)


def _as_one(summaries: Sequence[Layer]) -> list[Layer]:
    if not (ranges := [layer.covers for layer in summaries if layer.covers]):
        return []
    items = [item for layer in summaries for item in layer.items]
    covers = ranges[0][0], ranges[-1][1]
    return [replace(summaries[-1], name=SUMMARIZED, items=items, covers=covers)]


def history(source: Source, tokens: int, *, uncompressed: bool = False) -> Draft:
    """The whole conversation in `tokens`, with as much verbatim as the summaries leave."""
    recent, shares = source.recent, Shares.of(source, tokens)
    sizes = source.sizes
    compressed = 0 if uncompressed else _compressed_start(source)
    most = shares.summaries
    if is_whole(source, tokens):
        # It fits as it is, so summaries are worth showing only if they are much shorter.
        saving = (sizes[0] - sizes[compressed]) // 2 if compressed else 0
        if saving < LEAST_LAYER_TOKENS:
            return Draft(recent)
        most = min(most, saving)

    tuning = source.tuning
    # Enough to fill their share even if they are short, and to reach back to an archive.
    chunks = 2 * shares.summaries // tuning.chunk_summary_tokens
    chunks += tuning.consolidation_threshold + tuning.consolidation_keep_recent
    summaries = source.summaries(chunks)

    def selection_before(place: int) -> Selection:
        start = recent[place].first_sequence
        return Selection.choose(summaries, start, shares.archive, shares.summaries, source.encoding)

    def fits(place: int) -> bool:
        spare = tokens - sizes[place]
        return spare >= shares.summaries or (spare >= 0 and spare >= selection_before(place).tokens)

    places = ([0] if is_whole(source, tokens) else []) + steps(recent, shares.step)
    start = next(filter(fits, places), len(recent) - 1)
    if compressed > start and _reaches(selection_before(compressed), source, compressed):
        start = compressed
    elif is_whole(source, tokens):  # Compression was asked for, and is not ready yet.
        return Draft(recent)
    selection = selection_before(start)
    if not _reaches(selection, source, start):
        # Half a step is better than a gap: keep verbatim what no summary covers yet.
        edge = max((n for n in range(start) if _reaches(selection, source, n)), default=start)
        start = edge if fits(edge) else start

    allowance = min(most, room_beside(recent[-1], source.room - sizes[-1] + recent[-1].tokens))
    layers = selection.layers(shares.archive, allowance, source.strategy)
    warnings = []
    if not _reaches(selection, source, start):
        source.wants_assembly = True
        warnings.append(behind(selection.through + 1, recent[start].first_sequence - 1))
    if selection.through and not layers:
        warnings.append(NO_ROOM)
    spare = tokens - sizes[start] - sum(layer.demand(source.encoding) for layer in layers)
    if start == compressed:
        spare = 0
    return Draft(with_edge(source, start, spare, shares.step), layers, warnings)


def behind(first: int, last: int) -> str:
    return f"Summaries are behind: messages {first} to {last} are not in this window yet."


def history_need(source: Source, tokens: int) -> SummaryNeed | None:
    """Ask for summaries a little before `history` would miss them."""
    recent, shares = source.recent, Shares.of(source, tokens)
    sizes = source.sizes
    lead = int(source.tuning.trigger_threshold_percent * tokens)
    asked = source.window.compressed_through
    if is_whole(source, tokens - lead):
        return SummaryNeed(asked, asked, shares.archive) if asked and recent else None

    def before_the_newest(verbatim: int) -> int:
        start = next((place for place, size in enumerate(sizes) if size <= verbatim), -1)
        return recent[start].first_sequence - 1

    verbatim = tokens - shares.summaries - lead
    return SummaryNeed(
        soon=max(before_the_newest(verbatim - shares.step), asked),
        now=max(before_the_newest(verbatim), asked),
        archive_tokens=shares.archive,
    )


def is_whole(source: Source, tokens: int) -> bool:
    return source.recent_is_everything and (len(source.sizes) <= 1 or source.sizes[0] <= tokens)


def _compressed_start(source: Source) -> int:
    """The first exchange that `conv_compress` left verbatim."""
    through = source.window.compressed_through
    return next((n for n, each in enumerate(source.recent) if each.first_sequence > through), 0)


def _reaches(selection: Selection, source: Source, start: int) -> bool:
    return selection.through >= source.last_before(source.recent[start].first_sequence)
