"""The job that reads a conversation's new turns for facts, from a mark that only moves forward."""

from dataclasses import replace
from uuid import UUID

from context_broker.conversations import records as conversations
from context_broker.conversations.records import Conversation
from context_broker.core.errors import ModelRefused
from context_broker.core.services import Services
from context_broker.events.outbox import changing
from context_broker.jobs.kinds import Job
from context_broker.knowledge.batch import SQL, next_batch
from context_broker.knowledge.by_model import PURPOSE, CutOff, by_model
from context_broker.knowledge.settings import KnowledgeSettings
from context_broker.knowledge.statements import Statement


def extract(job: Job, services: Services) -> bool:
    settings = KnowledgeSettings.of(services)
    where = {"id": UUID(job.subject)}
    if (by := settings.knowledge.extraction) == "none":
        with job.commit() as tx:
            tx.run(SQL["pass_over"], where)
        return False

    from context_broker.knowledge.by_rules import RuleReader  # These are slow to import.
    from context_broker.search.speech import Judge

    model = services.models.language_model(PURPOSE) if by == "auto" else None
    with job.connect() as session:
        conversation = session.record(Conversation, conversations.SQL["get"], where)
    if conversation is None:
        return False
    batch, more = next_batch(job, Judge(services), conversation, settings.tuning, bool(model))
    if not batch.lines:
        return False

    method = "rules"
    modelled: list[Statement] | None = None
    while model and modelled is None:
        try:
            modelled = by_model(services, model, batch)
        except (CutOff, ModelRefused) as error:
            if len(batch.lines) > 1:
                batch, more = replace(batch, lines=batch.lines[: len(batch.lines) // 2]), True
            elif isinstance(error, ModelRefused):  # It must not hold up all that follows.
                model, method = None, "rules (the model refused the text)"
            else:
                raise

    reader = RuleReader(batch, method)
    stated = [reader.statements(line, modelled) for line in batch.lines]
    last = batch.lines[-1]
    with job.commit() as tx:
        mark = {"through": last.sequence_number, "pretending_at": last.pretending_at}
        tx.run(SQL["advance"], where | mark)
        if any(stated) or reader.takes_anything_back:
            with changing(tx, services) as change:
                reader.record(change, stated)
    return more
