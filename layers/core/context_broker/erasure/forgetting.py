"""Forgetting sentences: they leave all that a model is given, and stay in the history alone."""

from collections.abc import Callable, Collection, Iterator, Sequence
from datetime import datetime
from typing import NamedTuple
from uuid import UUID

from context_broker.conversations.erasure import Erasure, Excerpt
from context_broker.conversations.forgetting import MARK, Forgetting, sentences_of, without
from context_broker.conversations.matches import ConversationFilter
from context_broker.conversations.records import MESSAGES, indexed_text
from context_broker.core.caller import EVERY, Scope
from context_broker.core.services import Services
from context_broker.core.text import Json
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
    tool_call_id: str | None
    # As text, since its reasoning may say it again.
    original: str | None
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
        elif wanted.reach != "message" and wanted.sought:
            from context_broker.search.keywords import holding_all  # Brings numpy in.

            among = ConversationFilter(id=None if source.user else source.conversation_id)
            ids, is_claim = among.searchable(session).ids, wanted.reach == "claim"
            sets = [{term} for term in wanted.sought] if is_claim else [set(terms(wanted.words))]
            keys = min(
                filter(None, (holding_all(session, ids, s) for s in sets)), key=len, default=[]
            )
            where = source._asdict() | {"keys": keys, "later_answers": is_claim}
            for id_, numbers in session.rows(SQL["at_keys"], where):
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
        tx.run(SQL["rewrite"], {"id": id_, "rows": as_json(list(map(_row, changed)))})
        erase.drop_derived(erasure, [MESSAGES.job, ASSEMBLY])
        if is_everything:
            index.remove(tx, collection, numbers)
            tx.run(SQL["forget_through"], {"id": id_, "last": (unindexed := numbers[-1])})
        for each in changed:
            if each.is_remembered and each.sequence_number > unindexed:
                text = indexed_text(each.content, each.tool_calls)
                document = index.Document(text, each.created_at, each.sender, each.role)
                index.rewrite(tx, collection, each.sequence_number, document)


def _changed(found: Sequence[_Said], choose: Chooser, wanted: Forgetting) -> Iterator[_Said]:
    """A reply often says it back, in its text, its reasoning, or a call and that one's result."""
    echoes: set[str] = set()
    echoing_calls: set[str | None] = set()
    for said in found:
        text, calls = wire.text_of(said.content), said.tool_calls
        is_chosen = said.is_named and (said.role == "user" or wanted.reach != "everything")
        gone, has_thought_it = set(choose(text) if is_chosen else ()), False
        if said.role == "user":
            echoes = (wanted.sought or set(terms(" ".join(gone))) - CHATTER) if gone else set()
        elif said.role == "assistant" or said.tool_call_id in echoing_calls:
            gone |= {each for each in sentences_of(text) if not echoes.isdisjoint(terms(each))}
            has_thought_it = _repeats(said.original or "", echoes)
            repeating = {
                c["id"] for c in calls or () if _repeats(c["function"]["arguments"], echoes)
            }
            echoing_calls |= repeating
            calls = calls and [_emptied(c) if c["id"] in repeating else c for c in calls]
        if gone or has_thought_it or calls != said.tool_calls:
            yield said._replace(content=without(said.content, gone), tool_calls=calls)


def _repeats(text: str, words: set[str]) -> bool:
    return bool(words) and 2 * len(words.intersection(terms(text))) >= len(words)


def _emptied(call: Json) -> Json:
    return call | {"function": call["function"] | {"arguments": as_json({"arguments": MARK})}}


def _row(said: _Said) -> dict[str, object]:
    cost = wire.cost(
        wire.render(said.role, said.sender, said.content, said.tool_calls, said.tool_call_id)
    )
    column = "parts" if isinstance(said.content, list) else "content"
    return {"id": said.id, column: said.content, "tool_calls": said.tool_calls, "tokens": cost}
