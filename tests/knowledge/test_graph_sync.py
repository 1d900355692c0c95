"""Feeding Neptune: outages, stalled workers, erasure and rebuilding."""

import threading
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace

import pytest

from context_broker.backends.aws import neptune as backend
from context_broker.core.errors import Unavailable
from context_broker.jobs.kinds import Job
from context_broker.knowledge.graph import sync
from context_broker.knowledge.graph.walk import BEHIND, UNREACHABLE, walk
from tests.support.broker import eventually
from tests.support.graphs import Memory, year
from tests.support.neptune import running_neptune


@pytest.fixture
def ada(neptune_broker):
    return Memory(neptune_broker.services)


@pytest.fixture
def services(neptune_broker):
    """With no workers: the test runs the job itself."""
    neptune_broker.workers.stop()
    return neptune_broker.services


def take_turn(services, tenant="default"):
    return sync.sync(Job(tenant, "graph", 0, services.db), services)


def catch_up(services, tenant="default"):
    while take_turn(services, tenant):
        pass


def walked(memory, name="a", services=None):
    seeds = [memory.entity(name)]
    return walk(services or memory.services, memory.tenant, memory.user, seeds, [], year(2020))


def test_neptune_holds_no_text_and_no_names(neptune_broker, neptune):
    fact = Memory(neptune_broker.services, "zanzibar-ltd", "zanzibar@example.com").link(
        "zanzibar", "zanzibar town"
    )
    neptune_broker.settle()
    assert str(fact) in str(neptune.dump())
    assert "zanzibar" not in str(neptune.dump())


def test_a_deleted_fact_takes_with_it_the_entities_that_only_it_had(neptune_broker, neptune, ada):
    kept = ada.link("a", "b")
    neptune_broker.settle()
    before = neptune.dump()
    gone = [ada.link("b", "c"), ada.link("a", "b"), ada.link("d", "d")]
    neptune_broker.settle()
    assert len(neptune.dump()) == len(before) + 5
    for fact in gone:
        ada.forget(fact)
    neptune_broker.settle()
    assert neptune.dump() == before
    ada.forget(kept)
    neptune_broker.settle()
    assert neptune.dump() == [] == neptune_broker.dump()["graph_changes"]


@pytest.mark.parametrize("stalls_at", ["MERGE (t:Turn", "MERGE (e:Entity", "MERGE (s)", "DELETE t"])
@pytest.mark.parametrize("overtaken", [True, False], ids=["overtaken", "alone"])
def test_a_worker_that_was_mid_job_leaves_no_erased_fact(
    services, neptune, ada, stalls_at, overtaken
):
    ada.link("a", "b"), ada.link("b", "c")  # So that the erased edge would have both its ends.
    catch_up(services)
    before = neptune.dump()
    erased = [ada.link("a", "c"), ada.link("a", "secret")]
    stalled, resume = threading.Event(), threading.Event()

    def stall_once(query):
        if stalls_at in query and not stalled.is_set():
            stalled.set()
            resume.wait(30)

    neptune.before = stall_once
    with ThreadPoolExecutor() as pool:
        worker = pool.submit(take_turn, services)
        assert stalled.wait(30)
        for fact in erased:
            ada.forget(fact)
        if overtaken:
            catch_up(services)
        resume.set()
    if not overtaken and worker.result():
        catch_up(services)
    assert neptune.dump() == before


def test_a_worker_whose_writes_were_void_leaves_its_changes_queued(services, neptune, ada):
    catch_up(services)
    fact = ada.link("a", "b")
    take_over = "MATCH (t:Turn) SET t.token = 'another'"
    neptune.before = lambda query: "MERGE (s)" in query and neptune.run(take_over)
    with pytest.raises(Unavailable, match="Another worker"):
        take_turn(services)
    neptune.before = lambda query: None
    catch_up(services)
    assert walked(ada) == ({fact: 1}, [])


def test_only_a_user_whose_changes_are_waiting_is_walked_in_postgres(services, neptune, ada):
    bob = Memory(services, user="bob")
    his = bob.link("a", "b")
    assert walked(bob) == ({his: 1}, [BEHIND])
    catch_up(services)
    hers = ada.link("a", "b")
    neptune.queries.clear()
    assert (walked(ada), neptune.queries) == (({hers: 1}, [BEHIND]), [])
    assert walked(bob) == ({his: 1}, [])
    assert neptune.queries


def test_in_an_outage_one_read_tries_neptune_and_writes_catch_up_later(
    neptune_broker, neptune, ada
):
    neptune_broker.configure(tuning={"max_retries": 1, "dead_letter_sweep_interval_seconds": 1})
    services, first = neptune_broker.services, ada.link("a", "b")
    neptune_broker.settle()
    assert sync.problem(services) is None
    with neptune_broker.workers_paused():
        neptune.down = True
        neptune.queries.clear()
        assert walked(ada) == walked(ada) == ({first: 1}, [UNREACHABLE])
        assert len(neptune.queries) == 1
        assert "Neptune is failing" in sync.problem(services)
    second = ada.link("b", "c")
    eventually(lambda: neptune_broker.call("jobs_status")["failed"])
    assert walked(ada) == ({first: 1, second: 2}, [UNREACHABLE])
    neptune.down = False
    eventually(lambda: sync.problem(services) is None)
    assert walked(ada) == ({first: 1, second: 2}, [])


def test_a_read_gives_up_on_a_silent_neptune_and_upkeep_brings_it_back(
    neptune_broker, neptune, ada, monkeypatch
):
    fact, answer = ada.link("a", "b"), threading.Event()
    neptune_broker.settle()
    with neptune_broker.workers_paused(), monkeypatch.context() as patch:
        patch.setattr(backend, "READ_SECONDS", 0.05)
        neptune.before = lambda query: answer.wait(30)
        assert walked(ada) == ({fact: 1}, [UNREACHABLE])
        answer.set()
    sync.tend(neptune_broker.services)
    neptune_broker.settle()
    assert walked(ada) == ({fact: 1}, [])


def test_a_conflict_is_retried_but_not_for_ever(services, neptune, ada):
    fact = ada.link("a", "b")
    neptune.failures = ["ConcurrentModificationException"] * 2
    catch_up(services)
    assert walked(ada) == ({fact: 1}, [])
    neptune.failures = ["ConcurrentModificationException"] * backend.CONFLICT_TRIES
    with pytest.raises(Unavailable, match="ConcurrentModificationException"):
        take_turn(services)


def test_a_copy_that_stays_behind_shows_in_health(neptune_broker, services, ada):
    ada.link("a", "b")
    assert sync.problem(services) is None
    neptune_broker.sql("UPDATE jobs SET created_at = now() - interval '1 hour'")
    assert "catching up" in sync.problem(services)


def test_with_no_neptune_nothing_piles_up(broker):
    with broker.workers_paused():
        Memory(broker.services).link("a", "b")
        sync.tend(broker.services)
        assert broker.call("graph_rebuild") == {"tenants": 0}
        tables = broker.dump()
    assert tables["jobs"] == tables["graph_changes"] == tables["graph_copies"] == []
    assert sync.problem(broker.services) is None


def test_turning_neptune_on_fills_it_and_drops_what_was_erased_while_it_was_off(
    neptune_broker, neptune, ada, monkeypatch
):
    monkeypatch.setattr(sync, "EDGES_AT_ONCE", 2)
    erased = ada.link("a", "secret")
    neptune_broker.settle()
    with neptune_broker.workers_paused():
        off = replace(neptune_broker.services, graph=None)
        sync.tend(off)
        Memory(off).forget(erased)
        facts = {Memory(off).link("a", name): 1 for name in "bcdef"}
        theirs = Memory(off, tenant="acme").link("a", "b")
        assert neptune_broker.dump()["graph_changes"] == []
    sync.tend(neptune_broker.services)
    neptune_broker.settle()
    assert walked(ada) == (facts, [])
    assert walked(Memory(neptune_broker.services, tenant="acme")) == ({theirs: 1}, [])
    assert str(ada.entity("secret")) not in str(neptune.dump())


def test_a_new_cluster_is_filled_before_it_is_walked(services, ada):
    fact = ada.link("a", "b")
    catch_up(services)
    with running_neptune() as other:
        moved = replace(services, graph=backend.NeptuneGraph(other.url))
        assert walked(ada, services=moved) == ({fact: 1}, [BEHIND])
        catch_up(moved)
        assert walked(ada, services=moved) == ({fact: 1}, [])


def test_a_rebuild_mends_the_callers_tenant_and_the_operators_mends_all(
    neptune_broker, neptune, ada
):
    acme = Memory(neptune_broker.services, tenant="acme")
    admin = neptune_broker.with_key(tenant="acme")
    ada.link("a", "b")
    fact = acme.link("a", "b")
    neptune_broker.settle()
    whole = neptune.dump()
    neptune.run("MATCH ()-[f:FACT]->() SET f.fact = $wrong", {"wrong": str(ada.entity("x"))})
    assert admin.call("graph_rebuild") == {"tenants": 1}
    neptune_broker.settle()
    assert walked(acme) == ({fact: 1}, [])
    assert walked(ada) == ({ada.entity("x"): 1}, [])
    assert neptune_broker.call("graph_rebuild") == {"tenants": 2}
    neptune_broker.settle()
    assert neptune.dump() == whole


@pytest.mark.parametrize("key", [{"role": "agent"}, {"user_id": "ada"}])
def test_a_rebuild_needs_an_admin_of_the_whole_tenant(broker, key):
    assert broker.with_key(**key).refusal("graph_rebuild")[0] == 403


def test_an_erased_tenant_leaves_the_graph_even_if_that_was_down(neptune_broker, neptune):
    broker, edge = neptune_broker, {"subject": "user", "predicate": "likes", "object": "tea"}
    broker.with_key(tenant="other").call("knowledge_add", user_id="al", content="Tea.", **edge)
    broker.settle()
    before = neptune.dump()
    broker.with_key().call("knowledge_add", user_id="al", content="Tea.", **edge)
    broker.settle()
    assert neptune.dump() != before != []
    neptune.failures = ["InternalFailureException"]
    broker.call("tenant_erase", tenant="acme", confirm="acme")
    broker.settle()
    assert neptune.dump() == before
