"""The job that keeps a conversation's summaries and layers ahead of its windows."""

import time
from collections.abc import Sequence
from functools import partial
from uuid import UUID, uuid4

from context_broker.conversations.erasure import Erasure
from context_broker.core.caller import Caller
from context_broker.core.services import Services
from context_broker.jobs.kinds import Job
from context_broker.protocols.turn import Turn
from context_broker.windows.exchanges import group
from context_broker.windows.history.builder import SummaryNeed
from context_broker.windows.records import SQL, OpenWindow, Summary
from context_broker.windows.registry import history_named, layers_of
from context_broker.windows.settings import DAY_SECONDS, WindowSettings
from context_broker.windows.source import Source
from context_broker.windows.summaries.summariser import Summariser

SLICE_SECONDS = 1.0
# An archive is written for the window that has most room for it, within these bounds.
ARCHIVE_TOKENS = (200, 1_200)

_OF_CONVERSATION = SQL["open_windows"].format(filters="w.conversation_id = %(id)s")


class _Assembly:
    def __init__(self, job: Job, source: Source, needs: Sequence[SummaryNeed]) -> None:
        self._job = job
        self._source = source
        self._tuning = self._source.tuning
        self._summariser = Summariser(self._source.services, job)
        self._need = SummaryNeed(*map(max, zip(*needs, strict=True)))
        with job.connect() as session:
            where = {"id": UUID(job.subject)}
            self._frontier = list(map(Summary._make, session.rows(SQL["summary_frontier"], where)))

    def advance(self) -> bool:
        """Write the next summary, if one is due. Each commits alone, so a failure loses one."""
        return self._fold_chunks() or self._close_chunk()

    def _fold_chunks(self) -> bool:
        chunks = sum(summary.tier == "chunk" for summary in self._frontier)
        kept = chunks - self._tuning.consolidation_threshold
        if kept < self._tuning.consolidation_keep_recent:
            return False
        folded = self._frontier[: len(self._frontier) - kept]
        limit = min(max(self._need.archive_tokens, ARCHIVE_TOKENS[0]), ARCHIVE_TOKENS[1])
        written = self._summariser.archive([summary.content for summary in folded], limit)
        archive = Summary(str(uuid4()), "archive", 1, folded[-1].last_sequence, *written)
        self._frontier[: len(folded)] = [self._save(archive)]
        return True

    def _close_chunk(self) -> bool:
        covered = self._frontier[-1].last_sequence if self._frontier else 0
        if covered >= self._need.soon:
            return False
        # The newest exchange stays open: results may still join it.
        newest, size = self._source.recent[-1].first_sequence, self._tuning.chunk_size
        turns = self._source.turns_between(
            covered, newest, size, tokens=self._tuning.summarization_max_input_tokens
        )
        full = len(turns) == size
        if not turns or (not full and covered >= self._need.now):
            return False
        # Results stay with their calls.
        while full and len(turns) > 1 and turns[-1].tool_calls:
            del turns[-1]

        def request() -> list[Turn]:
            earlier = self._source.requests_before(group(turns[:1], self._source.encoding), 1)
            return [each.turns[0] for each in earlier]

        written = self._summariser.chunk(turns, self._tuning.chunk_summary_tokens, request)
        last = turns[-1].sequence_number if full else newest - 1
        chunk = Summary(str(uuid4()), "chunk", covered + 1, last, *written)
        self._frontier.append(self._save(chunk))
        return True

    def _save(self, summary: Summary) -> Summary:
        where = {"conversation_id": UUID(self._job.subject)}
        with self._job.commit() as tx:
            tx.run(SQL["add_summary"], summary._asdict() | where)
        return summary


def _sources(job: Job, services: Services) -> list[Source]:
    """One for each different window that is in use."""
    settings = WindowSettings.of(services)
    caller = Caller(job.tenant, role="reader")
    with job.connect() as session:
        where = {"id": UUID(job.subject)}
        windows = session.records(OpenWindow, _OF_CONVERSATION, where)
    in_use = {
        (window.build_type, window.budget, window.compressed_through): window
        for window in windows
        if window.build_type in settings.build_types
        and window.unread_seconds < settings.tuning.idle_window_days * DAY_SECONDS
    }
    return [
        Source(services, caller, window, settings.build_types[window.build_type])
        for window in in_use.values()
    ]


def assemble(job: Job, services: Services) -> bool:
    sources = _sources(job, services)
    steps = [partial(layer.prepare, job) for each in sources for layer in layers_of(each)]
    needs = {each: history_named(each.build_type.history).summary_need(each) for each in sources}
    if wanted := {source: need for source, need in needs.items() if need}:
        steps.append(partial(_Assembly(job, next(iter(wanted)), [*wanted.values()]).advance))
    deadline = time.monotonic() + SLICE_SECONDS
    while [step for step in steps if step()]:
        if time.monotonic() > deadline:
            return True
    return False


def erase(erasure: Erasure) -> dict[str, int]:
    """Assembly then writes the summaries again."""
    reaches = [(list(erasure.conversations), 0)]
    reaches += [([each.conversation_id], min(each.sequence_numbers)) for each in erasure.excerpts]
    return {
        "summaries": sum(
            erasure.tx.run(SQL["erase_from"], {"ids": ids, "sequence": first})
            for ids, first in reaches
        )
    }
