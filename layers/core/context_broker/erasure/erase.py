"""One erasure, in one commit: stop the workers, tell every capability, then drop the messages."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import replace

from context_broker.conversations.erasure import Erasure, Excerpt
from context_broker.db.database import Session, queries
from context_broker.jobs.kinds import JobKind
from context_broker.jobs.outbox import JobRequest
from context_broker.search import index
from context_broker.windows import assembly, state
from context_broker.windows.capability import ASSEMBLY

SQL = queries(__package__)


def carry_out(erasure: Erasure) -> Counter[str]:
    """The caller has locked the conversations. Gives the number of each kind of record erased."""
    # What came of a message goes, whoever it was filed under.
    tx = (erasure := replace(erasure, tx=erasure.tx.of_every_user())).tx
    counts = drop_derived(erasure, erasure.services.catalog.after_messages)
    for excerpt in erasure.excerpts:
        removal = "delete_messages" if erasure.cause == "erased" else "discard_messages"
        removed = tx.rows(SQL[removal], excerpt._asdict())
        counts["messages"] += len(removed)
        costs = [-tokens for tokens, was_current in removed if was_current]
        index.remove(tx, _recount(tx, excerpt, costs), excerpt.sequence_numbers)
    gone = tx.rows(SQL["delete_conversations"], {"ids": list(erasure.conversations)})
    index.drop_collections(tx, [collection for collection, _ in gone])
    counts.update(conversations=len(gone), messages=sum(messages for _, messages in gone))
    return counts


def drop_derived(erasure: Erasure, jobs: Sequence[JobKind]) -> Counter[str]:
    """All that was made from the messages. Those `jobs` make again what is still wanted."""
    fence_workers(erasure, jobs)
    counts: Counter[str] = Counter()
    for eraser in erasure.services.catalog.erasers:
        counts.update(eraser(erasure))
    state.drop_for(erasure)
    return counts


def set_aside(erasure: Erasure, *, aside: bool) -> None:
    """Take turns off their conversation's path, or put them back. They stay in memory.

    Only what stood for the path as a whole goes, such as its summaries.
    """
    fence_workers(erasure, [ASSEMBLY])
    assembly.erase(erasure)
    state.drop_for(erasure)
    for excerpt in erasure.excerpts:
        changed = erasure.tx.rows(SQL["set_aside"], excerpt._asdict() | {"aside": aside})
        _recount(erasure.tx, excerpt, [-tokens if aside else tokens for (tokens,) in changed])


def _recount(tx: Session, excerpt: Excerpt, costs: list[int]) -> int:
    """`costs` are negative for messages that have left the path. Gives its collection."""
    more = {"messages": sum(1 if cost > 0 else -1 for cost in costs), "tokens": sum(costs)}
    [(collection,)] = tx.rows(SQL["recount"], excerpt._asdict() | more)
    return int(collection)


def fence_workers(erasure: Erasure, kinds: Sequence[JobKind]) -> None:
    """A worker that has read the text loses its epoch, and so can commit nothing made from it.

    A conversation that stays has its jobs requested first: none can then start until this commits,
    and afterwards they rebuild what was derived.
    """
    tx, services, tenant = erasure.tx, erasure.services, erasure.tx.tenant
    staying = [str(each.conversation_id) for each in erasure.excerpts]
    for subject in staying:
        JobRequest(services, kinds, tenant, subject, erasure.correlation_id).add(tx)
    where = {"kinds": [kind.name for kind in kinds]}
    tx.run(SQL["restart_jobs"], where | {"subjects": staying})
    tx.run(SQL["drop_jobs"], where | {"subjects": list(map(str, erasure.conversations))})
