"""The history of a working agent: the user's requests, a log of earlier steps, and the newest."""

from collections.abc import Sequence
from dataclasses import replace
from itertools import starmap

from context_broker.core.text import Json
from context_broker.protocols import wire
from context_broker.windows.clips import clip_exchange
from context_broker.windows.draft import Draft, Item, Layer
from context_broker.windows.exchanges import group
from context_broker.windows.history.builder import SummaryNeed
from context_broker.windows.history.requests import Requests
from context_broker.windows.history.tiered import (
    NO_ROOM,
    Tiered,
    behind,
    history,
    history_need,
    is_whole,
)
from context_broker.windows.records import SQL
from context_broker.windows.source import Source
from context_broker.windows.summaries import work_log
from context_broker.windows.summaries.selection import Selection
from context_broker.windows.summaries.steps import Step, steps_in

WORK_LOG = "work_log"
# Of the history's room. The request being worked on is kept whatever it takes.
REQUESTS_SHARE, LOG_SHARE, SUMMARY_SHARE = 0.35, 0.27, 0.1
# A compaction keeps the last few calls if they fit the first share, and more up to the second.
LAST_CALLS, LAST_CALLS_SHARE, RECENT_SHARE = 3, 0.33, 0.15
# The log leaves this much of what is spare for new steps, and takes the least share even so.
FREE_SHARE, LEAST_LOG_SHARE = 0.4, 0.15
# For the reply that the user has just answered, which may end in the question.
ANSWERED_SHARE = 0.4
# For the note that may go before a pinned message, or before the newest ones.
NOTE_TOKENS = 20
# With nothing saved, a log is made from at most this many rooms of messages.
ROOMS_READ = 32
TOKENS_A_STEP, MOST_STEPS = 20, 1_000
# A compaction is made again if the room has grown by this much since.
OUTGROWN = 1.5


class Run(Tiered):
    """It grows at its end until it is full, and is then compacted in one large step.

    A conversation with no tool calls is tiered, with the user's requests beside the summaries.
    """

    takes_leftovers = logs_steps = True

    def fit(self, source: Source, tokens: int) -> Draft:
        is_changed = source.window.compressed_through or any(e.lacks_calls for e in source.recent)
        if is_whole(source, tokens) and not is_changed:
            return Draft(source.recent)
        if _is_at_work(source):
            return _continued(source, tokens) or _compacted(source, tokens)
        share = _for_requests_in_a_chat(source, tokens)
        draft = history(source, tokens - share)
        requests = Requests.before(source, draft.exchanges)
        return replace(draft, held=requests.within(requests.limits(share)))

    def summary_need(self, source: Source) -> SummaryNeed | None:
        tokens = source.history_tokens
        if not _is_at_work(source):
            return history_need(source, tokens - _for_requests_in_a_chat(source, tokens))
        if is_whole(source, int(tokens * (1 - RECENT_SHARE))):
            return None
        before = source.recent[_start(source, tokens)].first_sequence - 1
        return SummaryNeed(before, source.recent[0].first_sequence - 1, int(tokens * SUMMARY_SHARE))


def _is_at_work(source: Source) -> bool:
    return any(each.has_calls for each in source.recent)


def _for_requests_in_a_chat(source: Source, tokens: int) -> int:
    return int(tokens * RECENT_SHARE)


def _size(source: Source, draft: Draft) -> int:
    layers = sum(layer.demand(source.encoding) for layer in draft.layers)
    held = sum(each.tokens for each in draft.held)
    notes = NOTE_TOKENS * (1 + sum(not each.is_request for each in source.protected))
    count = len(draft.exchanges)
    clipped = source.recent[-count].tokens - draft.exchanges[0].tokens
    return source.sizes[-count] - clipped + held + notes + layers


def _continued(source: Source, tokens: int) -> Draft | None:
    """The last compaction with all that has come since, while that fits."""
    saved = source.saved.get("compaction")
    firsts = [each.first_sequence for each in source.recent]
    if not saved or saved["start"] not in firsts or tokens > OUTGROWN * saved["tokens"]:
        return None
    if saved["start"] <= min(source.window.compressed_through, firsts[-1] - 1):
        return None
    recent = source.recent[firsts.index(saved["start"]) :]
    if any(each.lacks_calls for each in recent):
        return None
    held = Requests.before(source, recent).within(saved["requests"])
    draft = Draft(recent, list(map(Layer.of, saved["layers"])), held=held)
    return draft if len(recent) == 1 or _size(source, draft) <= tokens else None


def _start(source: Source, tokens: int) -> int:
    recent, start, size = source.recent, len(source.recent) - 1, source.recent[-1].tokens
    calls, compressed = int(recent[-1].has_calls), source.window.compressed_through
    if _is_an_answer(source):
        start, size = start - 1, size + recent[-2].tokens
    while start and recent[start - 1].first_sequence > compressed:
        if recent[start - 1].lacks_calls:  # The log has a line for each of them.
            break
        most = (
            LAST_CALLS_SHARE * source.window.budget if calls < LAST_CALLS else RECENT_SHARE * tokens
        )
        if (size := size + recent[start - 1].tokens) > most or source.sizes[start - 1] > tokens:
            break
        start -= 1
        calls += 1 if recent[start].has_calls else 0
    return start


def _is_an_answer(source: Source) -> bool:
    """Whether the newest message is the user's answer to a reply, and leaves room for that."""
    *earlier, newest = source.recent
    is_reply = any(each.role == "assistant" and not each.has_calls for each in earlier[-1:])
    return is_reply and newest.is_request and 2 * newest.tokens < source.history_tokens


def _compacted(source: Source, tokens: int) -> Draft:
    recent = source.recent[_start(source, tokens) :]
    start = recent[0].first_sequence
    if not source.last_before(start):
        return Draft(recent)
    if len(recent) == 2 and _is_an_answer(source):
        reply = clip_exchange(recent[0], int(tokens * ANSWERED_SHARE), source.encoding)
        recent = [reply or recent[0], recent[1]]
    requests = Requests.before(source, recent)
    limits = requests.limits(int(tokens * REQUESTS_SHARE))
    draft = Draft(recent, held=requests.within(limits))
    spare = tokens - _size(source, draft)
    # The other layers give way to the log, and so does a newest exchange that is clipped anyway.
    most = spare + source.room - tokens
    least = min(LEAST_LOG_SHARE * tokens, most if most > 0 else (most + recent[-1].tokens) / 2)
    room = int(max(min(LOG_SHARE * tokens, (1 - FREE_SHARE) * spare), least))

    since, steps = _steps_before(source, start)
    summaries, warnings = _summaries(source, tokens, since, start, steps, spare - room)
    layer = Layer(
        WORK_LOG, _heading(source), [Item("")], covers=(since, start - 1), method="work log"
    )
    held = [*source.protected, *draft.held]
    elsewhere = " ".join(
        wire.full_text(r.message["content"], r.message.get("tool_calls"))
        for e in (*held, *recent)
        for r in e.rendered
    )
    numbers = {each.first_sequence for each in held if each.turns[0].id in limits}
    marked = [
        step._replace(text="(shown above)", seen=())
        if step.number in numbers and not step.is_call
        else step
        for step in steps
    ]
    lines = work_log.log_lines(marked, room - layer.demand(source.encoding), elsewhere)
    items = [
        Item(str(line), order=n, details={"first_sequence": line.first, "last_sequence": line.last})
        for n, line in enumerate(lines)
    ]
    layers = [*summaries, replace(layer, items=items[::-1])]
    source.to_save["steps"] = {"since": since, "before": start, "steps": list(map(tuple, steps))}
    if items and not source.wants_assembly:
        made = {"start": start, "tokens": tokens, "layers": layers, "requests": limits}
        source.to_save["compaction"] = made
    return replace(draft, layers=layers, warnings=warnings)


def _heading(source: Source) -> str:
    way_back = ". If you have conv_get_history, give it a number as message_id to read one"
    if (live := source.live) and live.reader != "conv_get_history":
        way_back = f". To read one again, call {live.reader} with its number" if live.reader else ""
    return f"Your earlier steps, by message number{way_back}"


def _steps_before(source: Source, start: int) -> tuple[int, list[Step]]:
    """The saved steps and those since, and the first message that they stand for."""
    since, after, steps = 1, 0, []
    if saved := _saved_steps(source):
        since, after = saved["since"], min(saved["before"], start) - 1
        steps = [step for step in starmap(Step, saved["steps"]) if step.number < start]
    # The last few are read again, to tell what is new in the results that follow them.
    known = after
    after = min([after, *(step.number - 1 for step in steps[-LAST_CALLS:] if step.is_call)])
    turns = source.turns_until(after, start, 2 * MOST_STEPS, ROOMS_READ * source.room)
    if (
        turns
        and source.last_before(turns[0].sequence_number) > known
        and source.turns_between(known, turns[0].sequence_number, 1, tokens=1)
    ):
        since, steps = turns[0].sequence_number, []
    steps += [step for step in steps_in(group(turns, source.encoding)) if step.number > known]
    return since, work_log.folded(steps, min(max(source.room // TOKENS_A_STEP, 50), MOST_STEPS))


def _saved_steps(source: Source) -> Json | None:
    """They are large, so a window's are read only now. A chat request brings its branch's own."""
    if source.live:
        return source.saved.get("steps")
    rows = source.rows(SQL["saved_steps"], window=source.window.id)
    return rows[0][0] if rows else None


def _summaries(
    source: Source, tokens: int, since: int, start: int, steps: Sequence[Step], spare: int
) -> tuple[list[Layer], list[str]]:
    """For what the log does not reach, for long talk, or if a model has written them."""
    is_talk = sum(not step.is_call for step in steps) > source.tuning.chunk_size
    if since == 1 and not (is_talk or source.services.models.language_model()):
        return [], []
    share, tuning = int(tokens * SUMMARY_SHARE), source.tuning
    summaries = source.summaries(tuning.consolidation_threshold + tuning.consolidation_keep_recent)
    selection = Selection.choose(summaries, start, share // 2, share, source.encoding)
    layers = selection.layers(share // 2, max(min(share, spare), 0), source.strategy)
    if selection.through >= since - 1:
        return layers, [] if layers or since == 1 else [NO_ROOM]
    source.wants_assembly = True
    return layers, [behind(selection.through + 1, since - 1)]
