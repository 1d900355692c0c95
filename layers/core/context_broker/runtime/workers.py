"""Worker threads that read the job table, and one that does the upkeep."""

import logging
import threading
import time
from collections.abc import Callable, Sequence

from context_broker.core.capability import Catalog
from context_broker.core.errors import as_broker_error
from context_broker.core.services import Services
from context_broker.jobs import runner
from context_broker.jobs.kinds import JobRef
from context_broker.runtime.settings import Settings
from context_broker.search.agreement import Agreement

log = logging.getLogger(__name__)

# The local embedder already uses every core. The other queues mostly wait for a provider.
THREADS = {"embedding": 1}
DEFAULT_THREADS = 2
TICK_SECONDS = 2.0
UPKEEP_SECONDS = 60.0
# A worker that is still busy after this is left behind. Its job runs again at the next start.
STOP_SECONDS = 5.0
SHORTEST_WAIT_SECONDS = 0.02
# The longest that a woken thread waits for the job that woke it, before it looks for any.
LULL_SECONDS = 0.1


class Workers:
    """Also the local queue: announcing a job wakes the threads that serve it."""

    # They share the cores with requests. This is under a tenth of the time that embedding takes.
    pause_for_a_message = 0.0004

    def __init__(self, catalog: Catalog) -> None:
        self._catalog = catalog
        self._wake = {kind.queue: threading.Event() for kind in catalog.jobs.values()}
        self._quiet_until = dict.fromkeys(self._wake, 0.0)
        self._stopping = threading.Event()
        self._threads: list[threading.Thread] = []
        self._agreement = Agreement()

    def announce(self, refs: Sequence[JobRef]) -> None:
        for ref in refs:
            queue = self._catalog.jobs[ref.kind].queue
            self._quiet_until[queue] = time.monotonic() + min(ref.delay_seconds, LULL_SECONDS)
            self._wake[queue].set()

    def start(self, services: Services, watch: Callable[[], None]) -> None:
        """`watch` is called every few seconds."""
        self._stopping.clear()
        runner.shorten_leases(services)
        # Before the first request, so that `jobs_status` never misses what is due at the start.
        settings = Settings.of(services)
        self._do_chores(services)
        self._threads = [
            threading.Thread(target=self._work, args=(services, queue), name=queue, daemon=True)
            for queue in self._wake
            for _ in range(THREADS.get(queue, DEFAULT_THREADS))
        ]
        self._threads.append(
            threading.Thread(target=self._tend, args=(services, watch, settings), daemon=True)
        )
        for thread in self._threads:
            thread.start()

    def stop(self) -> None:
        self._stopping.set()
        deadline = time.monotonic() + STOP_SECONDS
        for event in self._wake.values():
            event.set()
        for thread in self._threads:
            thread.join(max(deadline - time.monotonic(), 0))

    def _work(self, services: Services, queue: str) -> None:
        kinds = [kind.name for kind in self._catalog.jobs.values() if kind.queue == queue]
        broke_off = False
        while True:
            self._wake[queue].clear()
            if self._stopping.is_set():
                return
            wait = TICK_SECONDS
            try:
                wait = Settings.of(services).tuning.worker_poll_interval_seconds
                if broke_off:  # Its job would wait for the whole lease to run out.
                    runner.shorten_leases(services)
                    broke_off = False
                if queue == "embedding" and services.models.rival_embedder:
                    self._stopping.wait(TICK_SECONDS)
                    continue
                refs = runner.due(services, kinds, DEFAULT_THREADS)
                if any(runner.run(services, ref).ran for ref in refs):
                    continue
                if (until_due := runner.seconds_until_due(services, kinds)) is not None:
                    wait = min(wait, max(until_due, SHORTEST_WAIT_SECONDS))
            except Exception as error:
                broke_off = True
                as_broker_error(error, queue)
            self._wake[queue].wait(wait)
            # Looking at once would find nothing due, and slow the request that woke it.
            self._stopping.wait(self._quiet_until[queue] - time.monotonic())

    def _tend(self, services: Services, watch: Callable[[], None], settings: Settings) -> None:
        """The chores have just been done, under `settings`."""
        next_upkeep = time.monotonic() + UPKEEP_SECONDS
        while not self._stopping.wait(TICK_SECONDS):
            try:
                watch()
                services.save_records()
                self._agreement.keep(services)
                if Settings.of(services) is not settings or time.monotonic() >= next_upkeep:
                    settings, next_upkeep = Settings.of(services), time.monotonic() + UPKEEP_SECONDS
                    self._do_chores(services)
            except Exception as error:
                log.warning("Upkeep failed: %s", as_broker_error(error, "upkeep"))

    def _do_chores(self, services: Services) -> None:
        try:
            self._agreement.keep(services)
            for chore in self._catalog.upkeep:
                chore(services)
        except Exception as error:
            log.warning("Upkeep failed: %s", as_broker_error(error, "upkeep"))
