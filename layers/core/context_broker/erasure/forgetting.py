"""Forgetting sentences: they leave all that a model is given, and stay in the history alone."""

from collections.abc import Callable, Collection, Iterator, Sequence
from datetime import datetime
from itertools import pairwise
from typing import NamedTuple
from uuid import UUID

from context_broker.conversations.erasure import Erasure, Excerpt
from context_broker.conversations.forgetting import Forgetting, sentences_of, without
from context_broker.conversations.matches import ConversationFilter
from context_broker.conversations.records import MESSAGES, indexed_text
from context_broker.core.caller import EVERY, Scope
from context_broker.core.services import Services
from context_broker.db.database import Session, as_json, queries
from context_broker.erasure import erase
from context_broker.jobs.kinds import Job
from context_broker.protocols import wire
from context_broker.search import index
from context_broker.search.terms import CHATTER, terms
from context_broker.windows.capability import ASSEMBLY

SQL = queries(__package__, "forgetting.sql")

# Gives the sentences of a text that are to go.
Chooser = Callable[[str], Collection[str]]


class _Source(NamedTuple):
    """The message that a forgetting names."""

    conversation_id: UUID
    user: str | None
    sequence_number: int
    created_at: datetime


class _Said(NamedTuple):
    id: UUID
    sequence_number: int
    role: str
    sender: str
    created_at: datetime
    content: wire.Content
    tool_calls: wire.Parts | None
    is_remembered: bool
    # It is one of those asked for, and not only the reply to one.
    is_named: bool


def handle(job: Job, services: Services) -> bool:
    carry_out(services, job.tenant)
    return False


def carry_out(services: Services, tenant: str) -> None:
    """All that is waiting. Each step can be done twice, so two workers do no harm."""
    scope = Scope(tenant, EVERY)
    for id_, message, reach, quote, words, *said in services.db.rows(scope, SQL["waiting"]):
        wanted, source = Forgetting(message, reach, quote, words), _Source(*said)
        for conversation, numbers, choose in list(_reached(services, tenant, wanted, source)):
            with services.db.transaction(scope) as tx:
                _take_out(tx, services, conversation, numbers, choose, wanted)
        services.db.run(scope, SQL["done"], {"id": id_})


def _reached(
    services: Services, tenant: str, wanted: Forgetting, source: _Source
) -> Iterator[tuple[UUID, Sequence[int], Chooser]]:
    """Each conversation, with the numbers of its messages to look in."""
    with services.db.connect(Scope(tenant, source.user)) as session:
        if wanted.reach == "everything":
            for id_, first, last in session.rows(SQL["earlier"], source._asdict()):
                yield id_, range(first, last + 1), wanted.in_any
        elif wanted.reach == "mentions" and wanted.sought:
            from context_broker.search.keywords import holding_all  # Brings numpy in.

            among = ConversationFilter(id=None if source.user else source.conversation_id)
            keys = holding_all(session, among.searchable(session).ids, set(terms(wanted.words)))
            for id_, numbers in session.rows(SQL["at_keys"], source._asdict() | {"keys": keys}):
                yield id_, numbers, wanted.in_any
    if wanted.reach == "message" or wanted.quote:
        yield source.conversation_id, [source.sequence_number], wanted.in_source


def _take_out(
    tx: Session,
    services: Services,
    id_: UUID,
    numbers: Sequence[int],
    choose: Chooser,
    wanted: Forgetting,
) -> None:
    for collection, unindexed in tx.rows(SQL["lock"], {"id": id_}):
        found = tx.records(_Said, SQL["said"], {"id": id_, "numbers": list(numbers)})
        changed = list(_changed(found, choose, wanted))
        is_everything = wanted.reach == "everything"
        if not (changed or is_everything):
            return
        ids = [each.id for each in (found if is_everything else changed)]
        first = changed[0].sequence_number if changed else numbers[-1] + 1
        erasure = Erasure(tx, services, "", [], [Excerpt(id_, ids, [first])], cause="forgotten")
        erase.drop_derived(erasure, [MESSAGES.job, ASSEMBLY])
        tx.run(SQL["rewrite"], {"id": id_, "rows": as_json(list(map(_row, changed)))})
        if is_everything:
            index.remove(tx, collection, numbers)
            tx.run(SQL["forget_through"], {"id": id_, "last": (unindexed := numbers[-1])})
        for each in changed:
            if each.is_remembered and each.sequence_number > unindexed:
                text = indexed_text(each.content, each.tool_calls)
                document = index.Document(text, each.created_at, each.sender, each.role)
                index.rewrite(tx, collection, each.sequence_number, document)


def _changed(found: Sequence[_Said], choose: Chooser, wanted: Forgetting) -> Iterator[_Said]:
    """A reply often says it back, so its sentences with any of the same words go too."""
    echoes: set[str] = set()
    for before, said in pairwise([None, *found]):
        assert said
        text = wire.text_of(said.content)
        is_chosen = said.is_named and (said.role == "user" or wanted.reach != "everything")
        gone = set(choose(text) if is_chosen else ())
        if said.role == "assistant" and before and before.role == "user":
            gone |= {each for each in sentences_of(text) if not echoes.isdisjoint(terms(each))}
        echoes = (wanted.sought or set(terms(" ".join(gone))) - CHATTER) if gone else set()
        if gone:
            yield said._replace(content=without(said.content, gone))


def _row(said: _Said) -> dict[str, object]:
    cost = wire.cost(wire.render(said.role, said.sender, said.content, said.tool_calls, None))
    column = "parts" if isinstance(said.content, list) else "content"
    return {"id": said.id, column: said.content, "tokens": cost}
