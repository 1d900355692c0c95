"""Decision traces: their record, and storing, finding and deleting them."""

from collections.abc import Sequence
from datetime import datetime
from typing import Annotated, Any, Literal
from uuid import UUID, uuid4

import orjson
from pydantic import AfterValidator, BeforeValidator, Field, StringConstraints, computed_field

from context_broker.core import limits
from context_broker.core.caller import Caller
from context_broker.core.errors import NotFound
from context_broker.core.fields import Input, Name, Output
from context_broker.core.secrets import redact
from context_broker.core.services import Services
from context_broker.db.database import Session, as_json
from context_broker.events.outbox import Change
from context_broker.lessons import guidance
from context_broker.lessons.guidance import Tags
from context_broker.lessons.search import ranked
from context_broker.lessons.visibility import UNRESTRICTED, Visibility, statements
from context_broker.search.corpus import Hit, Vectors
from context_broker.search.index import Document
from context_broker.search.kinds import RecordKind, Wanted

SQL = statements("traces.sql")

TRACE = "trace"
ARGUMENT_CHARS = 500
Prose = Annotated[
    str,
    StringConstraints(strip_whitespace=True, min_length=1, max_length=limits.FACT_CHARS),
    AfterValidator(redact),
]


def _tool_use(given: Any) -> Any:
    """A name alone, or a call in OpenAI's form, will do."""
    if isinstance(given, str):
        return {"name": given}
    if not isinstance(given, dict):
        return given
    call = given["function"] if isinstance(given.get("function"), dict) else given
    arguments = next((call[key] for key in ("arguments", "args", "input") if call.get(key)), "")
    text = arguments if isinstance(arguments, str) else orjson.dumps(arguments).decode()
    name = call.get("name") or call.get("tool")
    return {
        "name": name,
        "arguments": redact(text)[:ARGUMENT_CHARS],
        "success": given.get("success"),
    }


class ToolUse(Input):
    name: Name
    arguments: str = Field("", description=f"Any JSON. The first {ARGUMENT_CHARS} characters stay.")
    success: bool | None = None


class Decision(Input):
    intent: Prose = Field(description="What was to be achieved.")
    constraints: list[Prose] = Field(
        default_factory=list, max_length=50, description="What limited the choice."
    )
    action: Prose = Field(description="What was done.")
    justification: Prose = Field(description="Why that, and not something else.")
    concepts: Tags = Field(
        default_factory=list, description="Topics. Rules that share one form a skill."
    )
    tool_calls: list[Annotated[ToolUse, BeforeValidator(_tool_use)]] = Field(
        default_factory=list, max_length=limits.TOOL_CALLS
    )
    domain: Name | None = None


class Trace(Output):
    id: UUID
    intent: str
    constraints: list[str]
    action: str
    justification: str
    concepts: list[str]
    tool_calls: list[ToolUse]
    domain: str | None
    user_id: str | None
    project: str | None
    agent: str | None
    confidence: float
    successes: int
    failures: int
    status: Literal["captured", "validated", "rule", "anti_pattern"]
    precedents: list[UUID] = Field(description="Earlier traces like it, found in the background.")
    method: str
    conversation_id: UUID | None
    created_at: datetime
    position: int = Field(exclude=True)

    @computed_field
    def trace_id(self) -> UUID:
        return self.id

    @property
    def owner(self) -> tuple[str | None, ...]:
        return self.user_id, self.project, self.agent


def text_of(decision: Decision | Trace) -> str:
    parts = (decision.intent, decision.action, *decision.concepts, *decision.constraints)
    return "\n".join([*parts, decision.justification])


def _texts(session: Session, wanted: Wanted) -> dict[int, str]:
    found = session.records(Trace, SQL["at"], wanted._asdict() | UNRESTRICTED)
    return {trace.position: text_of(trace) for trace in found}


TRACES = RecordKind("lesson_indexing", _texts, keys=[TRACE])


def indexed(change: Change, decision: Decision | Trace) -> dict[str, int]:
    """Index a trace, and give the place to store with it."""
    return TRACES.append(change.tx, change.services, TRACE, [Document(text_of(decision))])._asdict()


def add(
    change: Change,
    decision: Decision,
    author: Caller,
    method: str = "direct",
    conversation_id: UUID | None = None,
    message_ids: Sequence[UUID] = (),
) -> UUID:
    row = decision.model_dump(include=set(Decision.model_fields)) | {
        "id": (id_ := uuid4()),
        "user_id": author.user,
        "project": author.project,
        "agent": author.agent,
        "method": method,
        "conversation_id": conversation_id,
        "message_ids": list(message_ids),
    }
    row |= indexed(change, decision)
    change.tx.run(SQL["add"], {"row": as_json(row)})
    change.announce("trace.added", author.user, id_)
    return id_


def copy_for(change: Change, shared: Trace, user: str) -> UUID:
    """The id of a user's own copy of a shared trace. It is made, with no outcomes, if need be."""
    where = {"id": shared.id, "user": user}
    for (id_,) in change.tx.rows(SQL["copy_of"], where):
        return UUID(str(id_))
    change.tx.run(SQL["copy"], where | {"copy": (id_ := uuid4())} | indexed(change, shared))
    change.announce("trace.added", user, id_)
    return id_


def get(session: Session, visibility: Visibility, trace_id: UUID) -> Trace:
    """The id of a trace that was merged leads to the one that it joined."""
    trace = session.record(Trace, SQL["get"], visibility.parameters | {"id": trace_id})
    if trace is None:
        raise NotFound(f"trace_id: {trace_id} was not found. trace_search lists traces.")
    return trace


def find(
    services: Services,
    visibility: Visibility,
    query: str,
    limit: int,
    vectors: Vectors,
    before: int | None = None,
) -> tuple[list[tuple[Trace, Hit]], list[str]]:
    with services.db.connect(visibility.scope) as session:
        if (size := TRACES.size(session, TRACE)) is None:
            return [], []
    ranking = ranked(services, visibility, [size], SQL["is_visible"], query, limit, vectors, before)
    places = {"collection": size.ids[0], "positions": [hit.position for hit in ranking.hits]}
    with services.db.connect(visibility.scope) as session:
        found = {
            t.position: t for t in session.records(Trace, SQL["at"], visibility.parameters | places)
        }
    pairs = [(found[hit.position], hit) for hit in ranking.hits if hit.position in found]
    return pairs, ranking.warnings


def delete(change: Change, ids: Sequence[UUID]) -> None:
    """With the rules that they became. Traces that had merged into them stand alone again."""
    where = {"ids": list(ids)}
    guidance.delete(change, [id_ for (id_,) in change.tx.rows(SQL["guidance_from"], where)])
    gone = change.tx.rows(SQL["delete"], where)
    TRACES.remove(change.tx, (place for _, _, *place in gone))
    for id_, user, *_ in gone:
        change.announce("trace.deleted", user, id_)
