"""Each tool's result. `make reference` writes this from the tool definitions."""

from datetime import datetime
from typing import Any

from context_broker_client.definitions import Result


class Conversation(Result):
    id: str
    name: str | None = None
    """The app's own, which stands for its id."""
    title: str | None = None
    user_id: str | None = None
    flow_id: str | None = None
    project: str | None = None
    created_at: datetime
    updated_at: datetime
    total_messages: int
    total_tokens: int
    metadata: dict[str, Any]
    conversation_id: str


class Stored(Result):
    id: str
    conversation_id: str
    sequence_number: int
    created_at: datetime
    was_collapsed: bool
    """It repeated a message that is already stored."""
    message_id: str


class StoredMessages(Result):
    messages: list[Stored]


class Message(Result):
    id: str
    conversation_id: str
    sequence_number: int
    created_at: datetime
    role: str
    sender: str
    recipient: str | None = None
    content: str | list[dict[str, Any]] | None = None
    tool_calls: list[dict[str, Any]] | None = None
    tool_call_id: str | None = None
    model_name: str | None = None
    priority: int
    repeat_count: int
    interrupted: bool
    """It is the part of a reply that came before a failure."""
    pinned: bool
    metadata: dict[str, Any]
    utc_offset: int
    """The minutes by which the speaker's clock was ahead."""
    original: dict[str, Any] | None = None
    """Its `protocol` and `items` as they were sent, if those say more than the rest."""
    message_id: str


class History(Result):
    has_more: bool
    """Whether more follow this page."""
    messages: list[Message]
    next_offset: int | None = None
    """For the rest of one message, if there is more."""

    def listed(self) -> list[Message]:
        return self.messages


class ConversationMatch(Result):
    id: str
    name: str | None = None
    """The app's own, which stands for its id."""
    title: str | None = None
    user_id: str | None = None
    flow_id: str | None = None
    project: str | None = None
    created_at: datetime
    updated_at: datetime
    total_messages: int
    total_tokens: int
    metadata: dict[str, Any]
    relevance_score: float | None = None
    conversation_id: str


class ConversationMatches(Result):
    has_more: bool
    """Whether more follow this page."""
    text: str | None = None
    """With `format: text`, the results. The list is then empty."""
    conversations: list[ConversationMatch]
    warnings: list[str]

    def listed(self) -> list[ConversationMatch]:
        return self.conversations


class MessageMatch(Result):
    id: str
    conversation_id: str
    sequence_number: int
    created_at: datetime
    role: str
    sender: str
    content: str
    """The passage that matched. conv_get_history has all of it."""
    score: float
    """Higher is better. Comparable within one search."""
    metadata: dict[str, Any]
    utc_offset: int
    matched_words: list[str]
    """Those of `content` that the query has a form of."""
    message_id: str


class MessageMatches(Result):
    has_more: bool
    """Whether more follow this page."""
    text: str | None = None
    """With `format: text`, the results. The list is then empty."""
    messages: list[MessageMatch]
    warnings: list[str]

    def listed(self) -> list[MessageMatch]:
        return self.messages


class ContextWindow(Result):
    id: str
    conversation_id: str
    participant_id: str
    build_type: str
    max_token_budget: int
    created_at: datetime
    context_window_id: str


class Route(Result):
    server: str
    tool: str


class Tier(Result):
    tokens: int
    ids: list[str]
    """The messages, summaries or other records in this layer."""
    first_sequence: int | None = None
    last_sequence: int | None = None
    method: str | None = None
    """What made its summaries."""


class Decision(Result):
    layer: str
    ids: list[str]
    tokens: int
    reason: str
    details: dict[str, Any]
    text: str | None = None
    """What a layer quotes, or would have quoted."""
    positions: list[int]
    """Of verbatim messages, in a `chat` message list."""


class Placement(Result):
    form: str
    layer: str | None = None
    reason: str
    message_id: str | None = None
    first_sequence: int | None = None
    last_sequence: int | None = None


class Explanation(Result):
    included: list[Decision]
    left_out: list[Decision]
    message_layers: list[str]
    """For each message of a `chat` list, its layer."""
    placements: list[Placement]
    """The first that holds a stored message says in what form the window has it."""


class Step(Result):
    sequence_number: int
    """Of the newest message that the model had."""
    tokens: int
    cost: int
    """With a prompt cache, in tokens at the plain price."""
    history_tokens: int
    """Of every message up to that one."""
    history_cost: int
    compacted: bool
    """Older messages left the window at this step."""


class Replay(Result):
    steps: list[Step]
    has_earlier: bool
    read_price: float
    write_price: float


class Context(Result):
    context_messages: list[dict[str, Any]]
    """A message list in the protocol asked for. Empty when the format is text."""
    system: str | None = None
    """The system prompt, for the protocol `messages`."""
    context_text: str | None = None
    """The window as one string, if asked for."""
    tools: list[dict[str, Any]]
    """A tools array in that protocol: the brokered tools that fit this turn."""
    tool_routes: dict[str, Route]
    """What broker_call takes for each of them."""
    context_tiers: dict[str, Tier]
    total_tokens_used: int
    max_token_budget: int
    warnings: list[str]
    explanation: Explanation | None = None
    replay: Replay | None = None


class ContextWindows(Result):
    has_more: bool
    """Whether more follow this page."""
    context_windows: list[ContextWindow]

    def listed(self) -> list[ContextWindow]:
        return self.context_windows


class Compression(Result):
    context_window_id: str
    strategy: str
    compressed_through: int
    """Messages up to this one will be summarised."""


class Space(Result):
    id: str
    name: str
    members: list[str]
    writers: list[str]
    created_at: datetime
    updated_at: datetime


class Spaces(Result):
    has_more: bool
    """Whether more follow this page."""
    spaces: list[Space]

    def listed(self) -> list[Space]:
        return self.spaces


class DeletedSpace(Result):
    name: str
    memories: int
    documents: int


class Origin(Result):
    message_id: str | None = None
    """Null if the fact was added directly."""
    conversation_id: str | None = None
    said_at: datetime


class Rival(Result):
    id: str
    content: str


class AddedMemory(Result):
    id: str
    user_id: str
    content: str
    subject: str | None = None
    predicate: str | None = None
    object: str | None = None
    category: str
    project: str | None = None
    topic: str | None = None
    valid_from: datetime | None = None
    """Null if the start is not known."""
    invalid_at: datetime | None = None
    """The first moment at which it was not true."""
    valid_from_precision: str | None = None
    """Null for an exact moment."""
    invalid_at_precision: str | None = None
    superseded_by: str | None = None
    confirmed_at: datetime
    """When it was last said."""
    created_at: datetime
    method: str
    """What made it: direct, rules, or model:NAME."""
    sources: list[Origin]
    """The newest 20."""
    quote: str | None = None
    """The user's sentence that it was last read from."""
    pinned: bool
    section: str | None = None
    """The part of the profile that it belongs in."""
    metadata: dict[str, Any]
    was_collapsed: bool
    """Its idempotency_key was known, so nothing changed."""
    may_contradict: list[Rival]
    """Facts on the same matter. To end one, add this again with it as `replaces`."""
    memory_id: str
    space: str | None = None


class ScoredMemory(Result):
    id: str
    user_id: str
    content: str
    subject: str | None = None
    predicate: str | None = None
    object: str | None = None
    category: str
    project: str | None = None
    topic: str | None = None
    valid_from: datetime | None = None
    """Null if the start is not known."""
    invalid_at: datetime | None = None
    """The first moment at which it was not true."""
    valid_from_precision: str | None = None
    """Null for an exact moment."""
    invalid_at_precision: str | None = None
    superseded_by: str | None = None
    confirmed_at: datetime
    """When it was last said."""
    created_at: datetime
    method: str
    """What made it: direct, rules, or model:NAME."""
    sources: list[Origin]
    """The newest 20."""
    quote: str | None = None
    """The user's sentence that it was last read from."""
    pinned: bool
    section: str | None = None
    """The part of the profile that it belongs in."""
    metadata: dict[str, Any]
    score: float
    hops: int | None = None
    """Steps from an entity of the query, if a walk reached it."""
    memory_id: str
    space: str | None = None


class Relation(Result):
    subject: str
    predicate: str
    object: str
    memory_id: str


class FoundMemories(Result):
    has_more: bool
    """Whether more follow this page."""
    text: str | None = None
    """With `format: text`, the results. The list is then empty."""
    memories: list[ScoredMemory]
    relations: list[Relation]
    """The triples of those memories."""
    warnings: list[str]


class MemoryContext(Result):
    has_more: bool
    """Whether more follow this page."""
    context: str
    """Text for a prompt. Empty if no fact is related."""
    memories: list[ScoredMemory]
    tokens_used: int
    warnings: list[str]


class Memory(Result):
    id: str
    user_id: str
    content: str
    subject: str | None = None
    predicate: str | None = None
    object: str | None = None
    category: str
    project: str | None = None
    topic: str | None = None
    valid_from: datetime | None = None
    """Null if the start is not known."""
    invalid_at: datetime | None = None
    """The first moment at which it was not true."""
    valid_from_precision: str | None = None
    """Null for an exact moment."""
    invalid_at_precision: str | None = None
    superseded_by: str | None = None
    confirmed_at: datetime
    """When it was last said."""
    created_at: datetime
    method: str
    """What made it: direct, rules, or model:NAME."""
    sources: list[Origin]
    """The newest 20."""
    quote: str | None = None
    """The user's sentence that it was last read from."""
    pinned: bool
    section: str | None = None
    """The part of the profile that it belongs in."""
    metadata: dict[str, Any]
    memory_id: str
    space: str | None = None


class Memories(Result):
    has_more: bool
    """Whether more follow this page."""
    text: str | None = None
    """With `format: text`, the results. The list is then empty."""
    memories: list[Memory]

    def listed(self) -> list[Memory]:
        return self.memories


class DeletedMemory(Result):
    memory_id: str
    deleted: bool


class StoredDocument(Result):
    id: str
    name: str
    project: str | None = None
    format: str
    sha256: str
    """Of the file or the text, as it was sent."""
    pages: int | None = None
    passages: int
    metadata: dict[str, Any]
    created_at: datetime
    updated_at: datetime
    warnings: list[str]
    user_id: str | None = None
    space: str | None = None


class Passage(Result):
    document_id: str
    name: str
    number: int
    """Its place in the document, which doc_get takes as `offset`."""
    heading: str
    page: int | None = None
    content: str
    score: float | None = None
    user_id: str | None = None
    space: str | None = None


class Document(Result):
    id: str
    name: str
    project: str | None = None
    format: str
    sha256: str
    """Of the file or the text, as it was sent."""
    pages: int | None = None
    passages: int
    metadata: dict[str, Any]
    created_at: datetime
    updated_at: datetime
    user_id: str | None = None
    space: str | None = None


class FoundPassages(Result):
    has_more: bool
    """Whether more follow this page."""
    text: str | None = None
    """With `format: text`, the results. The list is then empty."""
    passages: list[Passage]
    documents: list[Document]
    """With no `query`."""
    warnings: list[str]

    def listed(self) -> list[Passage] | list[Document]:
        return self.passages or self.documents


class DocumentPage(Result):
    has_more: bool
    """Whether more follow this page."""
    document: Document
    passages: list[Passage]

    def listed(self) -> list[Passage]:
        return self.passages


class DeletedDocument(Result):
    document_id: str
    deleted: bool


class Event(Result):
    cursor: int
    type: str
    """Such as memory.added, memory.updated or user.erased."""
    user_id: str | None = None
    record_id: str | None = None
    created_at: datetime


class Events(Result):
    events: list[Event]
    next_cursor: int
    has_more: bool

    def listed(self) -> list[Event]:
        return self.events


class Label(Result):
    label: str
    count: int
    properties: list[str]
    """Property names, commonest first."""


class LabelPair(Result):
    source: str
    target: str


class RelationshipType(Result):
    type: str
    count: int
    properties: list[str]
    connects: list[LabelPair]


class Schema(Result):
    labels: list[Label]
    relationship_types: list[RelationshipType]
    has_more: bool
    """Whether rarer labels or types were left out."""


class CreatedEntity(Result):
    id: str
    properties: dict[str, Any]
    user_id: str | None = None
    project: str | None = None
    agent: str | None = None
    created_at: datetime
    label: str
    from_facts: bool
    """Whether a fact brought it in, and not create_entity."""
    hint: str | None = None
    """Set if the name is unused but close to one in use."""
    entity_id: str


class CreatedRelationship(Result):
    id: str
    properties: dict[str, Any]
    user_id: str | None = None
    project: str | None = None
    agent: str | None = None
    created_at: datetime
    source_id: str
    target_id: str
    relationship_type: str
    hint: str | None = None
    """Set if the name is unused but close to one in use."""


class Entity(Result):
    id: str
    properties: dict[str, Any]
    user_id: str | None = None
    project: str | None = None
    agent: str | None = None
    created_at: datetime
    label: str
    from_facts: bool
    """Whether a fact brought it in, and not create_entity."""
    entity_id: str


class Entities(Result):
    has_more: bool
    """Whether more follow this page."""
    entities: list[Entity]
    hint: str | None = None
    """Set if the name is unused but close to one in use."""

    def listed(self) -> list[Entity]:
        return self.entities


class DeletedEntity(Result):
    entity_id: str
    relationships_deleted: int


class Rows(Result):
    has_more: bool
    """Whether more follow this page."""
    rows: list[dict[str, Any]]
    """Each maps the names after RETURN to their values."""


class Rebuilding(Result):
    tenants: int
    """How many tenants are being rebuilt. 0 with no Neptune."""


class ToolUse(Result):
    name: str
    arguments: str
    """Any JSON. The first 500 characters stay."""
    success: bool | None = None


class Trace(Result):
    id: str
    intent: str
    constraints: list[str]
    action: str
    justification: str
    concepts: list[str]
    tool_calls: list[ToolUse]
    domain: str | None = None
    user_id: str | None = None
    project: str | None = None
    agent: str | None = None
    confidence: float
    successes: int
    failures: int
    status: str
    precedents: list[str]
    """Earlier traces like it, found in the background."""
    method: str
    conversation_id: str | None = None
    created_at: datetime
    trace_id: str


class ScoredTrace(Result):
    id: str
    intent: str
    constraints: list[str]
    action: str
    justification: str
    concepts: list[str]
    tool_calls: list[ToolUse]
    domain: str | None = None
    user_id: str | None = None
    project: str | None = None
    agent: str | None = None
    confidence: float
    successes: int
    failures: int
    status: str
    precedents: list[str]
    """Earlier traces like it, found in the background."""
    method: str
    conversation_id: str | None = None
    created_at: datetime
    score: float | None = None
    trace_id: str


class Traces(Result):
    has_more: bool
    """Whether more follow this page."""
    traces: list[ScoredTrace]
    warnings: list[str]

    def listed(self) -> list[ScoredTrace]:
        return self.traces


class ToolStats(Result):
    name: str
    calls: int
    failed_calls: int
    traces: int
    successes: int
    """Of the traces that used it."""
    failures: int


class Stats(Result):
    tools: list[ToolStats]


class Provenance(Result):
    repository: str | None = None
    commit: str | None = None
    license: str | None = None
    path: str | None = None


class Guidance(Result):
    id: str
    kind: str
    name: str
    description: str
    body: str
    tags: list[str]
    globs: list[str]
    user_id: str | None = None
    project: str | None = None
    agent: str | None = None
    provenance: Provenance | None = None
    origin: str
    by_admin: bool | None = None
    """Whether an admin gave it. Null if not known."""
    review: str | None = None
    """An admin's word on sharing what was learnt from one user."""
    updated_at: datetime


class Consolidated(Result):
    has_more: bool
    """Whether more follow this page."""
    rules: list[Guidance]
    """Those learnt so far, up to 100 of each kind."""
    anti_patterns: list[Guidance]
    skills: list[Guidance]
    changes: int


class DeletedTrace(Result):
    trace_id: str
    deleted: bool


class DeletedGuidance(Result):
    kind: str
    name: str
    deleted: bool


class SkillLine(Result):
    name: str
    description: str
    project: str | None = None
    id: str | None = None
    user_id: str | None = None
    agent: str | None = None
    kind: str | None = None
    tags: list[str] | None = None


class Skills(Result):
    has_more: bool
    """Whether more follow this page."""
    skills: list[SkillLine]

    def listed(self) -> list[SkillLine]:
        return self.skills


class RelevantMemory(Result):
    topic: str | None = None
    fact: str
    score: float


class RouteTaskRoute(Result):
    recommended_agents: list[str]
    recommended_skills: list[str]
    """Names, for load_skill."""
    applicable_rules: list[str]
    anti_patterns: list[str]
    relevant_memory: list[RelevantMemory]
    text: str
    """All of the above, for a prompt."""
    tokens_used: int
    latency_ms: int
    warnings: list[str]


class ServerLine(Result):
    name: str
    tool_count: int
    description: str
    """Its description, tags and tools' names, cut to fit."""
    status: str | None = None
    error: str | None = None


class ServerCatalog(Result):
    servers: list[ServerLine]
    skills: list[SkillLine]
    warnings: list[str]


class ToolSchema(Result):
    name: str
    description: str
    input_schema: dict[str, Any]
    output_schema: dict[str, Any] | None = None
    annotations: Any


class ServerTools(Result):
    has_more: bool
    """Whether more follow this page."""
    tools: list[ToolSchema]
    warnings: list[str]

    def listed(self) -> list[ToolSchema]:
        return self.tools


class ToolMatch(Result):
    server: str
    tool: str
    score: float
    description: str
    input_schema: dict[str, Any]
    output_schema: dict[str, Any] | None = None
    annotations: Any


class Matches(Result):
    has_more: bool
    """Whether more follow this page."""
    matches: list[ToolMatch]
    warnings: list[str]


class ServerResult(Result):
    pass


class ImperatorReply(Result):
    response: str
    conversation_id: str | None = None
    """Null if nothing was stored."""


class MemoryLine(Result):
    id: str
    kind: str
    """message, fact, document, decision, or a kind of guidance."""
    text: str
    is_new: bool
    """Whether it goes with the user's newest words."""
    name: str | None = None
    """Of its speaker, its document or its lesson."""
    passage: int | None = None
    user_id: str | None = None
    space: str | None = None
    conversation_id: str | None = None
    message_id: str | None = None
    said_at: datetime | None = None
    forget_tool: str | None = None
    forget_arguments: dict[str, Any]


class SentRequest(Result):
    conversation_id: str
    correlation_id: str | None = None
    message_id: str | None = None
    """Its reply, if that was stored."""
    question_id: str | None = None
    """The last message that it sent."""
    turn: int
    turns: int
    """How many the conversation has on record."""
    sent_at: datetime
    protocol: str
    build_type: str
    tokens: int
    """Of the request as it was sent, with its prompt and tools."""
    is_same: bool
    """Whether its prompt, tools and history are those sent."""
    memory_ids: list[str]
    """The facts and other records that it quoted."""
    memory: list[MemoryLine]
    """What it quoted, and where each line is from."""
    system_prompt: str
    body: dict[str, Any]
    """Without the client's options."""
    messages: list[dict[str, Any]]
    """Its history, as plain chat."""


class LastRequest(Result):
    request: SentRequest | None = None
    """Null if no such turn is on record."""


class ExportedRecords(Result):
    records: list[dict[str, Any]]
    next_cursor: str | None = None
    """Null after the last page."""
    other_tenants: list[str]
    """For the operator, on the last page: tenants whose data is not in this export."""

    def listed(self) -> list[dict[str, Any]]:
        return self.records


class Imported(Result):
    added: dict[str, int]
    already_there: dict[str, int]
    failures: list[str]
    erased: int
    """Records left out, because they were erased."""
    erased_conversations: list[str]
    """Those among them. Leave their messages out too."""
    since: int
    """Send it with the rest of this import."""


class MessagesReceipt(Result):
    added: int
    already_there: int
    erased: str | None = None
    """What was erased. Nothing was stored."""
    left_out: int
    """How many were not stored, because they were erased."""
    since: int
    """Send it with the rest of this import."""
    user_id: str | None = None
    is_new: bool
    """The conversation had no messages before."""
    skipped: dict[str, int]
    failures: list[str]


class Receipt(Result):
    added: int
    already_there: int
    erased: str | None = None
    """What was erased. Nothing was stored."""
    left_out: int
    """How many were not stored, because they were erased."""
    since: int
    """Send it with the rest of this import."""


class Project(Result):
    project: str


class Briefing(Result):
    text: str
    """Under 10,000 bytes. Empty if there is nothing to tell."""
    told: list[str]
    """Names for what it tells. They hold no text."""


class Erased(Result):
    conversations: int
    messages: int
    summaries: int
    memories: int
    traces: int


class ErasedUser(Result):
    conversations: int
    messages: int
    summaries: int
    memories: int
    traces: int
    entities: int
    intents: int
    keys: int
    """Their keys, which are revoked."""


class Merged(Result):
    conversations: int
    memories: int
    entities: int
    relationships: int
    traces: int
    guidance: int
    documents: int
    renamed: dict[str, str]
    """By id, those whose name `into` already had."""


class ErasedTenant(Result):
    conversations: int
    messages: int
    memories: int
    documents: int
    keys: int


class Queued(Result):
    queued: bool


class KindStatus(Result):
    kind: str
    pending: int
    running: int
    retrying: int
    failed: int
    oldest_seconds: float


class Failure(Result):
    tenant: str
    kind: str
    subject: str
    attempts: int
    dead: bool
    error: str
    next_try_at: datetime | None = None
    correlation_id: str


class PassedOver(Result):
    tenant: str
    kind: str
    subject: str
    item: str
    reason: str
    passed_at: datetime


class JobsStatus(Result):
    pending: int
    """Jobs that are waiting, batching, retrying or running."""
    failed: int
    """Jobs that have used up their retries."""
    kinds: dict[str, KindStatus]
    failures: list[Failure]
    passed_over: list[PassedOver]
    """The latest items done without a model."""


class Retried(Result):
    retried: int


class NewKey(Result):
    id: str
    tenant: str
    prefix: str
    role: str
    name: str | None = None
    agent: str | None = None
    user_id: str | None = None
    project: str | None = None
    created_at: datetime
    expires_at: datetime | None = None
    revoked_at: datetime | None = None
    key: str
    """The key itself. It is shown this once."""
    key_id: str


class Key(Result):
    id: str
    tenant: str
    prefix: str
    role: str
    name: str | None = None
    agent: str | None = None
    user_id: str | None = None
    project: str | None = None
    created_at: datetime
    expires_at: datetime | None = None
    revoked_at: datetime | None = None
    key_id: str


class Keys(Result):
    has_more: bool
    """Whether more follow this page."""
    keys: list[Key]

    def listed(self) -> list[Key]:
        return self.keys


class Record(Result):
    id: int
    ts: datetime
    tenant: str
    agent_role: str
    agent: str | None = None
    user_id: str | None = None
    server: str
    tool: str
    args_hash: str | None = None
    success: bool
    result_size: int | None = None
    duration_ms: int
    error: str | None = None
    correlation_id: str
    key_id: str | None = None
    key_name: str | None = None
    key_prefix: str | None = None


class Records(Result):
    has_more: bool
    """Whether more follow this page."""
    records: list[Record]
    warnings: list[str]

    def listed(self) -> list[Record]:
        return self.records


class Metrics(Result):
    metrics: str
    """Prometheus's text format."""


class User(Result):
    user_id: str
    conversations: int
    documents: int


class Overview(Result):
    has_more: bool
    """Whether more follow this page."""
    tenant: str
    role: str
    build_types: list[str]
    users: list[User]

    def listed(self) -> list[User]:
        return self.users


class Check(Result):
    status: str
    detail: str


class ProviderChecks(Result):
    checks: dict[str, Check]


class UsageRow(Result):
    tenant: str | None = None
    user_id: str | None = None
    agent: str | None = None
    conversation_id: str | None = None
    day: str | None = None
    model: str | None = None
    purpose: str | None = None
    requests: int
    """Calls to a model. One turn may take several."""
    input_tokens: int
    """The cache's reads and writes included."""
    cached_input_tokens: int
    cache_write_tokens: int
    output_tokens: int
    memory_tokens: int
    """What memory added, once for each turn."""
    cost: float | None = None
    """In US dollars. Null if any call has no known price."""
    known_cost: float
    """Of the calls that have a price."""
    unpriced_requests: int
    estimated_requests: int
    """Calls that the provider did not fully count."""


class UsageReport(Result):
    has_more: bool
    """Whether more follow this page."""
    rows: list[UsageRow]

    def listed(self) -> list[UsageRow]:
        return self.rows
