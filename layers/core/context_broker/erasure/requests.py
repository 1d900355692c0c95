"""Obeying a user's request to forget at once, however far behind the language model is.

Rules read the turns up to the request, to find what it means. Their other facts are then withdrawn,
since the model has yet to read those turns.
"""

from dataclasses import replace
from uuid import UUID

from context_broker.conversations import records as conversations
from context_broker.conversations.records import Conversation, indexed_text
from context_broker.core.services import Services
from context_broker.db.database import queries
from context_broker.erasure import forgetting
from context_broker.events.outbox import changing
from context_broker.jobs.kinds import Job
from context_broker.knowledge import batch as batches
from context_broker.knowledge import ledger
from context_broker.knowledge.by_rules import RuleReader
from context_broker.knowledge.extraction import forgotten_in
from context_broker.knowledge.quoting import stated_in
from context_broker.knowledge.retractions import retractions_in
from context_broker.knowledge.settings import KnowledgeSettings
from context_broker.knowledge.speech import OWN_CHARS

SQL = queries(__package__, "requests.sql")
# How far ahead of extraction it looks.
MOST_TURNS, MOST_CHARS = 2_000, 10_000_000


def obey(job: Job, services: Services) -> bool:
    settings, where = KnowledgeSettings.of(services), {"id": (id_ := UUID(job.subject))}
    with job.connect() as session:
        forgotten = forgotten_in(session, id_)
        conversation = session.record(Conversation, conversations.SQL["get"], where)
        rows = session.rows(
            batches.SQL["unread"], where | {"limit": MOST_TURNS, "chars": OWN_CHARS}
        )
    if not (conversation and forgotten) or settings.knowledge.extraction == "none":
        return False
    asking = [
        place
        for place, (_, number, role, _, content, *_) in enumerate(rows, 1)
        if role == "user" and number > forgotten.obeyed_through
        if any(each.forgets for each in retractions_in(indexed_text(content, None)))
    ]
    if not asking:
        return False

    from context_broker.search.speech import Judge  # It is slow to import.

    size = {"extraction_batch_messages": asking[-1], "extraction_max_chars": MOST_CHARS}
    tuning = settings.tuning.model_copy(update=size)
    batch, _ = batches.next_batch(job, Judge(services), conversation, tuning, for_a_model=True)
    if not (lines := [*map(forgotten.out_of, batch.lines)]):
        return False
    batch = replace(batch, lines=lines)
    stated = [[*stated_in(batch, line)] for line in lines]
    span = {"first": lines[0].sequence_number, "last": lines[-1].sequence_number}
    with job.commit() as tx, changing(tx, services) as change:
        if not tx.run(SQL["obey"], where | span):
            return True
        RuleReader(batch).record(change, stated)
        early = tx.rows(SQL["read_early"], where | {"messages": [line.id for line in lines]})
        ledger.withdraw(change, [each for (each,) in early])
    forgetting.carry_out(services, job.tenant)
    return False
