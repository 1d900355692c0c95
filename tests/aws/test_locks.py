"""One contract, for both kinds of lock."""

from concurrent.futures import ThreadPoolExecutor
from threading import Barrier

import pytest

from context_broker.backends.aws.dynamodb import DynamoLocks
from tests.support.broker import eventually


@pytest.fixture(params=["postgres", "dynamodb"])
def locks(request):
    if request.param == "postgres":
        return request.getfixturevalue("broker").services.locks
    return DynamoLocks(request.getfixturevalue("wiring").lock_table)


def test_one_of_sixteen_racers_wins(locks):
    line = Barrier(16)

    def race(name):
        line.wait()
        return locks.acquire("acme", name, 60)

    with ThreadPoolExecutor(16) as pool:
        for name in "abcde":
            assert sum(token is not None for token in pool.map(race, [name] * 16)) == 1


def test_a_released_lock_is_free_and_tenants_do_not_share_one(locks):
    token = locks.acquire("a", "b/c", 60)
    assert locks.acquire("a/b", "c", 60) and locks.acquire("A", "b/c", 60)
    locks.release("a", "b/c", token)
    assert locks.acquire("a", "b/c", 60)


def test_an_expired_lease_passes_on_and_its_old_holder_cannot_release_it(locks):
    stale = locks.acquire("acme", "job", 0.2)
    eventually(lambda: locks.acquire("acme", "job", 60))
    locks.release("acme", "job", stale)
    assert locks.acquire("acme", "job", 60) is None


def test_only_its_holder_can_renew_a_lease(locks):
    stale = locks.acquire("acme", "job", 0.01)
    token = eventually(lambda: locks.acquire("acme", "job", 0.01))
    assert locks.renew("acme", "job", token, 60) and not locks.renew("acme", "job", stale, 60)
    assert locks.acquire("acme", "job", 60) is None
