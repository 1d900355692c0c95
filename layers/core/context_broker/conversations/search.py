"""The search tools: for messages, and for whole conversations."""

from collections.abc import Iterator
from datetime import timedelta
from typing import Any, Self

from pydantic import Field, model_validator

from context_broker.conversations import names
from context_broker.conversations.matches import ConversationFilter, date_bounds, find_messages
from context_broker.conversations.records import SQL, Conversation, MessageRef, missing_conversation
from context_broker.core import limits
from context_broker.core.caller import Access, Caller
from context_broker.core.errors import InvalidInput
from context_broker.core.fields import (
    ConversationId,
    Format,
    Input,
    Limit,
    Matches,
    MetadataFilter,
    Moment,
    Name,
    Offset,
    Query,
    Role,
    Until,
    local,
)
from context_broker.core.services import Services
from context_broker.core.text import one_line
from context_broker.core.tool import Need, tool
from context_broker.db.database import as_json
from context_broker.search import rank
from context_broker.search.corpus import UNFILTERED, Condition, Corpus, Floor
from context_broker.search.passages import excerpt, matched_words
from context_broker.search.settings import SearchSettings

# Nonsense comes up to about this close to some short message.
RELATED = 0.35
# No clock is further than this from UTC.
DAY = timedelta(days=1)
_IS_IN_DATES = SQL["is_in_dates"].format(in_dates=SQL["in_dates"])


class _Search(Input):
    for_programs = ("metadata", "flow_id", "related_only", "conversation_name")
    user_id: Name | None = Field(None, description="Only this user's conversations.")
    sender: Name | None = None
    date_from: Moment | None = Field(None, description="ISO 8601.")
    date_to: Until | None = Field(None, description="ISO 8601. A date alone includes that day.")
    metadata: MetadataFilter | None = None
    related_only: bool = Field(False, description="Leave out what is only the nearest there is.")
    format: Format = "records"
    limit: Limit = 10
    offset: int = Field(0, ge=0, le=limits.RANKED, description="Results to skip.")

    @model_validator(mode="after")
    def _dates_in_order(self) -> Self:
        if self.date_from and self.date_to and self.date_from > self.date_to:
            raise ValueError("date_from: it is after date_to; swap them")
        return self

    def floor(self) -> Floor | None:
        return Floor(RELATED, RELATED, RELATED) if self.related_only else None

    @property
    def page(self) -> slice:
        return slice(self.offset, self.offset + self.limit)


class SearchMessages(_Search):
    query: Query = Field(description="What to look for: a question, some words, or an identifier.")
    conversation_id: ConversationId | None = Field(None, description="Only this conversation.")
    role: Role | None = None

    def condition(self) -> Condition:
        is_dated = self.date_from or self.date_to
        given = {SQL["has_metadata"]: self.metadata, _IS_IN_DATES: is_dated}
        values = {"metadata": as_json(self.metadata)} | date_bounds(self.date_from, self.date_to)
        sql = " AND ".join(filter(given.get, given))
        return Condition(sql, values, is_selective=True) if sql else UNFILTERED


class MessageMatch(MessageRef):
    role: Role
    sender: str
    content: str = Field(description="The passage that matched. conv_get_history has all of it.")
    score: float = Field(description="Higher is better. Comparable within one search.")
    metadata: dict[str, Any]
    utc_offset: int
    matched_words: list[str] = Field(description="Those of `content` that the query has a form of.")


class MessageMatches(Matches):
    listing = "messages"
    messages: list[MessageMatch]
    warnings: list[str]

    def lines(self) -> Iterator[str]:
        """With a conversation's id and a message's number, conv_get_history reads on."""
        for conversation in dict.fromkeys(each.conversation_id for each in self.messages):
            yield f"In conversation {conversation}:"
            for each in self.messages:
                if each.conversation_id == conversation:
                    day = local(each.created_at, each.utc_offset).date()
                    yield one_line(f"#{each.sequence_number} {day} {each.sender}: {each.content}")


@tool(access=Access.READ, toolsets=["conversations", "memory"], needs=[Need.MODELS])
def conv_search_messages(
    request: SearchMessages, caller: Caller, services: Services
) -> MessageMatches:
    """Find past messages by keyword and by meaning, best first."""
    if not request.query.strip():
        raise InvalidInput("query: it is empty. Say what to look for, or use conv_get_history.")
    scope, among = caller.scope_for(request.user_id), ConversationFilter(id=request.conversation_id)
    with services.db.connect(scope) as session:
        collections = among.searchable(session)
    if request.conversation_id and not collections.ids:
        raise missing_conversation(request.conversation_id)
    corpus = Corpus(
        scope,
        collections,
        speaker=request.sender,
        role=request.role,
        since=request.date_from and request.date_from - DAY,
        until=request.date_to and request.date_to + DAY,
        first_position=1,
        floor=request.floor(),
        condition=request.condition(),
    )
    found, warnings = find_messages(services, corpus, request.query, request.page.stop + 1)
    chars = SearchSettings.of(services).tuning.content_truncation_chars
    matches = [
        MessageMatch.model_validate(
            vars(each.message)
            | {"content": text, "score": each.hit.score}
            | {"matched_words": matched_words(text, request.query)}
        )
        for each in found[request.page]
        for text in [excerpt(each.passage, request.query, chars)]
    ]
    has_more = len(found) > request.page.stop
    result = MessageMatches(messages=matches, has_more=has_more, warnings=warnings)
    return result.formatted(request.format, caller)


class SearchConversations(_Search):
    query: Query | None = Field(None, description="What they are about. Leave out to list them.")
    conversation_id: ConversationId | None = Field(None, description="Only this one.")
    conversation_name: Name | None = Field(None, description="Only those of this name.")
    flow_id: Name | None = None
    offset: Offset = 0


class ConversationMatch(Conversation):
    relevance_score: float | None = None


class ConversationMatches(Matches):
    listing = "conversations"
    conversations: list[ConversationMatch]
    warnings: list[str]

    def lines(self) -> Iterator[str]:
        for each in self.conversations:
            title = ": ".join(filter(None, (each.name, each.title))) or "Untitled"
            about = f"{title} ({each.total_messages} messages)"
            yield one_line(f"{each.created_at.date()} {about} [{each.id}]")


def _names_in(query: str) -> set[str]:
    """All of it, and its first few words that have a digit, as a ticket's number has."""
    words = (word.strip("\"'.,;:!?()") for word in query.split())
    numbered = [word for word in words if len(word) > 2 and any(map(str.isdigit, word))]
    return {name for name in (query.strip(), *numbered[:3]) if len(name) <= limits.NAME_CHARS}


@tool(access=Access.READ, toolsets=["conversations", "memory"], needs=[Need.MODELS])
def conv_search(
    request: SearchConversations, caller: Caller, services: Services
) -> ConversationMatches:
    """Find conversations by name, title and content, or list them with the latest first."""
    scope = caller.scope_for(request.user_id)
    with_name = None
    if name := request.conversation_name:
        with services.db.connect(scope) as session:
            with_name = [each.collection for each in names.find(session, [name])]
    among = ConversationFilter(
        id=request.conversation_id,
        collections=with_name,
        flow_id=request.flow_id,
        sender=request.sender,
        since=request.date_from,
        until=request.date_to,
        metadata=as_json(request.metadata) if request.metadata else None,
    )
    scores: dict[int, float] = {}
    warnings: list[str] = []
    if request.query and request.query.strip():
        with services.db.connect(scope) as session:
            corpus = Corpus(scope, among.searchable(session), floor=request.floor())
            named = names.find(session, _names_in(request.query))
        ranking = rank(services, corpus, request.query, request.page.stop + 1, per_collection=True)
        scores = {hit.collection: hit.score for hit in ranking.hits}
        top, allowed = max(scores.values(), default=0) + 1, set(corpus.collections.ids)
        scores |= {each.collection: top for each in named if each.collection in allowed}
        scores = dict(sorted(scores.items(), key=lambda each: -each[1])[request.offset :])
        warnings = ranking.warnings
        best = ConversationFilter(collections=list(scores))
        with services.db.connect(scope) as session:
            found = sorted(best.page(session, len(scores)), key=lambda c: -scores[c.collection])
    else:
        with services.db.connect(scope) as session:
            found = among.page(session, request.limit + 1, request.offset)
    matches = [
        ConversationMatch(**vars(each), relevance_score=scores.get(each.collection))
        for each in found[: request.limit]
    ]
    has_more = len(found) > request.limit
    result = ConversationMatches(conversations=matches, has_more=has_more, warnings=warnings)
    return result.formatted(request.format, caller)
