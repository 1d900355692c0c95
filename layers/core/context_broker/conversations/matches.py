"""Choosing conversations, and finding the messages in them that best answer a query."""

from collections.abc import Sequence
from dataclasses import asdict, dataclass
from datetime import datetime
from typing import Any, NamedTuple
from uuid import UUID

from context_broker.conversations.records import SQL, Conversation, Message, indexed_text
from context_broker.core.caller import Scope
from context_broker.core.fields import ANY_CLOCK
from context_broker.core.services import Services
from context_broker.db.database import Session, as_json
from context_broker.search import rank
from context_broker.search.corpus import Collections, Corpus, Hit
from context_broker.search.reranker import depth_for, rerank

_SAID = "EXISTS (SELECT FROM messages m WHERE m.conversation_id = c.id AND"
_IN_DATES = (
    "c.created_at BETWEEN coalesce(%(since)s::timestamptz, '-infinity') "
    "AND coalesce(%(until)s::timestamptz, 'infinity')"
)
_ACTIVE = f"({_IN_DATES} OR {_SAID} {SQL['in_dates']}))"
_CONDITIONS = {
    "id": "c.id = %(id)s",
    "flow_id": "c.flow_id = %(flow_id)s",
    "within_project": "coalesce(c.project = %(within_project)s, true)",
    "collections": "c.collection = ANY(%(collections)s::bigint[])",
    "metadata": "c.metadata @> %(metadata)s::jsonb",
    "sender": f"{_SAID} m.sender = %(sender)s)",
    "since": _ACTIVE,
    "until": _ACTIVE,
}


def date_bounds(since: datetime | None, until: datetime | None) -> dict[str, Any]:
    """For `in_dates`. A date alone is a day by the speaker's clock, as results show it."""
    return {
        "from": since,
        "to": until,
        "from_is_local": bool(since and since.tzinfo is ANY_CLOCK),
        "to_is_local": bool(until and until.tzinfo is ANY_CLOCK),
    }


@dataclass(frozen=True, slots=True)
class ConversationFilter:
    """A conversation is within the dates if it began in them, or has a message in them."""

    id: UUID | None = None
    flow_id: str | None = None
    # That project's conversations, and those of no project.
    within_project: str | None = None
    collections: Sequence[int] | None = None
    sender: str | None = None
    since: datetime | None = None
    until: datetime | None = None
    # As JSON.
    metadata: str | None = None

    def page(self, session: Session, limit: int, offset: int = 0) -> list[Conversation]:
        """The most recently active first."""
        page = {"limit": limit, "offset": offset}
        return session.records(Conversation, self._sql("list"), self.parameters() | page)

    def searchable(self, session: Session) -> Collections:
        [(ids, ends, passages, terms, named)] = session.rows(
            self._sql("collections"), self.parameters()
        )
        return Collections(ids, ends, passages, terms, sorted(set().union(*named or ())))

    def parameters(self) -> dict[str, Any]:
        return asdict(self) | date_bounds(self.since, self.until)

    def _sql(self, name: str) -> str:
        used = [sql for field, sql in _CONDITIONS.items() if getattr(self, field) is not None]
        return SQL[name].format(filters=" AND ".join(dict.fromkeys(used)) or "true")


_AT_POSITIONS = SQL["at_positions"].format(columns=SQL["message_columns"])


class _Placed(Message):
    place: int


class Found(NamedTuple):
    message: Message
    # As it is indexed.
    text: str
    hit: Hit

    @property
    def passage(self) -> str:
        return self.text[self.hit.span]


def find_messages(
    services: Services, corpus: Corpus, query: str, limit: int
) -> tuple[list[Found], list[str]]:
    """Best first, and warnings of whatever the search had to do without."""
    ranking = rank(services, corpus, query, depth_for(services, limit))
    found = _load(services, corpus.scope, ranking.hits)
    order, warnings = rerank(services, query, [(each.hit, each.passage) for each in found])
    best = [found[place]._replace(hit=hit) for place, hit in order[:limit]]
    return best, ranking.warnings + warnings


def _load(services: Services, scope: Scope, hits: Sequence[Hit]) -> list[Found]:
    places = [
        {"collection": hit.collection, "position": hit.position, "place": place}
        for place, hit in enumerate(hits)
    ]
    with services.db.connect(scope) as session:
        rows = session.records(_Placed, _AT_POSITIONS, {"hits": as_json(places)})
    return [Found(row, indexed_text(row.content, row.tool_calls), hits[row.place]) for row in rows]
