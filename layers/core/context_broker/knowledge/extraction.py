"""The job that reads a conversation's new turns for facts, from a mark that only moves forward."""

from dataclasses import replace
from typing import NamedTuple
from uuid import UUID

from psycopg import Rollback

from context_broker.conversations import forgetting
from context_broker.conversations import records as conversations
from context_broker.conversations.records import Conversation
from context_broker.core.errors import ProviderFailed
from context_broker.core.services import Services
from context_broker.db.database import Session
from context_broker.events.outbox import changing
from context_broker.jobs.kinds import Job
from context_broker.jobs.settings import JobSettings
from context_broker.knowledge.batch import SQL, Line, next_batch
from context_broker.knowledge.by_model import PURPOSE, by_model
from context_broker.knowledge.by_rules import RuleReader
from context_broker.knowledge.quoting import stated_in
from context_broker.knowledge.retractions import retractions_in
from context_broker.knowledge.settings import KnowledgeSettings


class Forgotten(NamedTuple):
    """How far forgetting has come in a conversation."""

    everything_through: int
    obeyed_through: int
    is_under_way: bool
    digest: int | None

    def out_of(self, line: Line) -> Line:
        """The turn without what is forgotten, and without a request that has been obeyed."""
        if line.sequence_number <= self.everything_through:
            return replace(line, text="", speech="")
        if line.sequence_number > self.obeyed_through:
            return line
        done = {each.sentence for each in retractions_in(line.speech) if each.forgets}
        return replace(line, speech="\n".join(s for s in line.speech.splitlines() if s not in done))


def forgotten_in(session: Session, id_: UUID) -> Forgotten | None:
    return session.record(Forgotten, SQL["forgotten"], {"id": id_})


def extract(job: Job, services: Services) -> bool:
    settings = KnowledgeSettings.of(services)
    where = {"id": (id_ := UUID(job.subject))}
    if (by := settings.knowledge.extraction) == "none":
        # What is said now stays unread when it is turned on. It may have ended a role-play.
        with job.commit() as tx:
            tx.run(SQL["advance"], where | {"through": None, "pretending_at": None})
        return False

    from context_broker.search.speech import Judge  # It is slow to import.

    model = services.models.language_model(PURPOSE) if by == "auto" else None
    with job.connect() as session:
        conversation = session.record(Conversation, conversations.SQL["get"], where)
        forgotten = forgotten_in(session, id_)
    if conversation is None or forgotten is None:
        return False
    if forgotten.is_under_way:
        forgetting.carry_out(services, job.tenant)
        return True
    judge = Judge(services, is_patient=True)
    try:
        batch, more = next_batch(job, judge, conversation, settings.tuning, bool(model))
    except ProviderFailed:  # The embedder may be on its way. Without it, words alone find less.
        batch, more = next_batch(job, Judge(), conversation, settings.tuning, bool(model))
        [(tries,)] = services.db.rows(job.scope, SQL["tries"], {"epoch": job.epoch})
        said = (each for line in batch.lines for each in retractions_in(line.speech))
        may_wait = tries <= JobSettings.of(services).tuning.max_retries
        if may_wait and not any(each.forgets for each in said):
            raise
    judge.is_patient = False
    if not batch.lines:
        return False
    batch = replace(batch, lines=[*map(forgotten.out_of, batch.lines)])

    reader, last = RuleReader(batch), batch.lines[-1]
    if model:
        stated, left_out = by_model(job, services, model, batch)
    else:
        stated, left_out = [[*stated_in(batch, line)] for line in batch.lines], []
    with job.commit() as tx:
        mark = {"through": last.sequence_number, "pretending_at": last.pretending_at}
        if not (any(stated) or left_out or reader.takes_anything_back):
            tx.run(SQL["advance"], where | mark)
            return more
        with changing(tx, services) as change:
            if forgotten_in(tx, id_) != forgotten:
                raise Rollback  # Something was forgotten while the model was reading.
            tx.run(SQL["advance"], where | mark)
            reader.record(change, stated)
            forgetting.request(tx, services, left_out)
        return more
    return True
