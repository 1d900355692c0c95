"""Dividing the pool's connections between tenants, so that none can hold them all."""

import threading
import time
from collections import Counter
from dataclasses import dataclass, field

from context_broker.core.errors import DatabaseFault

# A waiting request holds one of the server's 40 threads. So when a tenant has given nothing back
# for this long, only so many of its requests go on waiting, and other tenants still find a thread.
STALLED_SECONDS = 1.0
WAITING_WHEN_STALLED = 20


class TenantBusy(DatabaseFault):
    """This tenant's other requests hold its share of the database. Try again shortly."""


@dataclass(eq=False, slots=True)
class _Waiter:
    tenant: str
    admitted: threading.Event = field(default_factory=threading.Event)


class Shares:
    """A tenant holds at most four fifths of the pool, and the last connection only as its first.

    Those who must wait are served in the order that they came.
    """

    def __init__(self, pool_size: int, patience: float) -> None:
        self._patience = patience
        # A pool of one or two serves one request at a time, as in a Lambda function.
        is_shared = pool_size > 2
        self._each = pool_size - max(pool_size // 5, 1) if is_shared else pool_size
        self._together = pool_size - is_shared
        self._lock = threading.Lock()
        self._held: Counter[str] = Counter()
        self._moved_at: dict[str, float] = {}
        self._waiting: list[_Waiter] = []

    def take(self, tenant: str, timeout: float | None = None) -> None:
        with self._lock:
            if self._admit(tenant):
                return
            self._waiting.append(waiter := _Waiter(tenant))
        deadline = time.monotonic() + (self._patience if timeout is None else timeout)
        while True:
            with self._lock:
                if waiter.admitted.is_set():
                    return
                left = deadline - time.monotonic()
                if left <= 0 or self._is_surplus(waiter):
                    self._waiting.remove(waiter)
                    raise TenantBusy
            waiter.admitted.wait(min(left, STALLED_SECONDS))

    def give_back(self, tenant: str) -> None:
        with self._lock:
            self._held[tenant] -= 1
            if not self._held[tenant]:
                del self._held[tenant], self._moved_at[tenant]
            for waiter in list(self._waiting):
                if self._admit(waiter.tenant):
                    self._waiting.remove(waiter)
                    waiter.admitted.set()

    def _admit(self, tenant: str) -> bool:
        held = self._held[tenant]
        if held and (held >= self._each or self._held.total() >= self._together):
            return False
        self._held[tenant], self._moved_at[tenant] = held + 1, time.monotonic()
        return True

    def _is_surplus(self, waiter: _Waiter) -> bool:
        """Stalled tenants have one allowance between them, as they share the threads."""
        since = time.monotonic() - STALLED_SECONDS
        stalled = [each for each in self._waiting if self._moved_at[each.tenant] <= since]
        return waiter in stalled[WAITING_WHEN_STALLED:]
