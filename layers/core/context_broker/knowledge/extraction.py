"""The job that reads a conversation's new turns for facts, from a mark that only moves forward."""

from collections import deque
from contextlib import suppress
from dataclasses import replace
from typing import NamedTuple
from uuid import UUID

from context_broker.conversations import forgetting
from context_broker.conversations import records as conversations
from context_broker.conversations.records import Conversation
from context_broker.core.errors import BadModelOutput, ProviderFailed
from context_broker.core.services import Services
from context_broker.db.database import Session
from context_broker.events.outbox import changing
from context_broker.jobs.kinds import BatchSpent, Job
from context_broker.jobs.settings import JobSettings
from context_broker.knowledge.batch import SQL, Batch, Line, next_batch
from context_broker.knowledge.by_model import PURPOSE, by_model
from context_broker.knowledge.retractions import retractions_in
from context_broker.knowledge.settings import KnowledgeSettings
from context_broker.knowledge.statements import Statement, folded
from context_broker.models.language import LanguageModel

_PASSED_OVER = "rules (the model refused the text, or gave nothing usable)"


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


class _Outdated(Exception):
    """Something was forgotten while the model was reading."""


def forgotten_in(session: Session, id_: UUID) -> Forgotten | None:
    return session.record(Forgotten, SQL["forgotten"], {"id": id_})


def extract(job: Job, services: Services) -> bool:
    settings = KnowledgeSettings.of(services)
    where = {"id": (id_ := UUID(job.subject))}
    if (by := settings.knowledge.extraction) == "none":
        with job.commit() as tx:
            tx.run(SQL["pass_over"], where)
        return False

    from context_broker.knowledge.by_rules import RuleReader  # These are slow to import.
    from context_broker.search.speech import Judge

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
        if tries <= JobSettings.of(services).tuning.max_retries and not any(
            s.forgets for s in said
        ):
            raise
    judge.is_patient = False
    if not batch.lines:
        return False
    batch = replace(batch, lines=[*map(forgotten.out_of, batch.lines)])

    reader, last = RuleReader(batch), batch.lines[-1]
    if model:
        stated, left_out = _modelled(job, services, model, batch)
    else:
        stated, left_out = [reader.statements(line, None) for line in batch.lines], []
    with suppress(_Outdated), job.commit() as tx:
        mark = {"through": last.sequence_number, "pretending_at": last.pretending_at}
        if not (any(stated) or left_out or reader.takes_anything_back):
            tx.run(SQL["advance"], where | mark)
            return more
        with changing(tx, services) as change:
            if forgotten_in(tx, id_) != forgotten:
                raise _Outdated
            tx.run(SQL["advance"], where | mark)
            reader.record(change, stated)
            forgetting.request(tx, services, left_out)
        return more
    return True


def _modelled(
    job: Job, services: Services, model: LanguageModel, batch: Batch
) -> tuple[list[list[Statement]], list[forgetting.Forgetting]]:
    """Each turn's statements, and the sentences that the operator does not want remembered.

    What the model cannot read is halved. A turn that fails alone, or is left when the calls run
    out, is read by rules.
    """
    from context_broker.knowledge.by_rules import RuleReader

    found: list[Statement] = []
    left_out: list[forgetting.Forgetting] = []
    unread: set[UUID] = set()
    parts = deque([batch.lines])
    while parts:
        try:
            answer = by_model(services, model, replace(batch, lines=(part := parts.popleft())))
        except BadModelOutput as error:
            if (half := len(part) // 2) and not isinstance(error, BatchSpent):
                parts += [part[:half], part[half:]]
                continue
            unread |= {line.id for line in part}
            first, last = part[0].sequence_number, part[-1].sequence_number
            job.pass_over(
                f"messages {first} to {last}" if half else f"message {first}", error.message
            )
        else:
            found += answer.statements
            left_out += answer.left_out

    # Rules cannot tell what the operator's instructions leave out.
    may_guess = not KnowledgeSettings.of(services).knowledge.instructions
    stated = []
    for line in batch.lines:
        if line.id in unread and may_guess:
            stated.append(RuleReader(batch, _PASSED_OVER).statements(line, None))
            continue
        gone = [folded(each.quote or "") for each in left_out if each.message_id == line.id]
        own = [each for each in found if each.message_ids[0] == line.id]
        taken = [*gone, *(folded(each.quote) for each in own if each.quote)]
        others = (s for s in line.speech.splitlines() if not any(t in folded(s) for t in taken))
        stated.append(RuleReader(batch).statements(replace(line, speech="\n".join(others)), own))
    return stated, left_out
