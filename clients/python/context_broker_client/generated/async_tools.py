"""A method for each tool. `make reference` writes this from the tool definitions."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from datetime import date
from typing import Any, Literal, TypeVar
from uuid import UUID

from context_broker_client.definitions import JsonObject, Result
from context_broker_client.generated import models

R = TypeVar("R", bound=Result)


class AsyncTools(ABC):
    @abstractmethod
    async def _run(self, model: type[R], tool: str, given: dict[str, Any]) -> R: ...

    async def conv_create_conversation(
        self,
        *,
        conversation_id: str | UUID | None = None,
        conversation_name: str | None = None,
        title: str | None = None,
        flow_id: str | None = None,
        user_id: str | None = None,
        created_at: str | date | None = None,
        metadata: JsonObject | None = None,
    ) -> models.Conversation:
        """Start a conversation. Given an id that exists, returns that conversation unchanged.

        conversation_id: Your own id or name. Repeating it is safe.
        conversation_name: Its name, if you give an id too.
        flow_id: A label for the workflow that it belongs to.
        user_id: The end user whose memory it is.
        created_at: When it began (ISO 8601). Default: now.
        metadata: Your own JSON values, to filter by later.
        """
        return await self._run(models.Conversation, "conv_create_conversation", locals())

    async def conv_store_message(
        self,
        *,
        conversation_id: str | UUID | None = None,
        context_window_id: str | UUID | None = None,
        role: Literal["system", "user", "assistant", "tool"],
        sender: str | None = None,
        recipient: str | None = None,
        content: str | Sequence[JsonObject] | None = None,
        tool_calls: Sequence[JsonObject] | JsonObject | None = None,
        tool_call_id: str | None = None,
        name: str | None = None,
        model_name: str | None = None,
        priority: int | None = None,
        created_at: str | date | None = None,
        idempotency_key: str | None = None,
        interrupted: bool | None = None,
        pinned: bool | None = None,
        metadata: JsonObject | None = None,
        original: JsonObject | None = None,
        **more: Any,
    ) -> models.Stored:
        """Store one message. It is durable, and found by keyword, as soon as this returns.

        conversation_id: Give this or context_window_id.
        context_window_id: Stands for its conversation.
        sender: Who said it. The default is the role.
        content: Text, or a list of OpenAI content parts.
        tool_calls: An assistant's calls, in OpenAI's format.
        tool_call_id: The call that a tool message answers.
        name: OpenAI's word for `sender`.
        priority: Higher is worked on sooner.
        created_at: When it was said (ISO 8601), in the speaker's zone. Default: now.
        idempotency_key: Makes a retry store nothing twice.
        interrupted: Marks a reply that broke off.
        pinned: Keeps it verbatim in every window.
        metadata: Your own JSON values, to filter by later.
        original: As conv_get_history gives it, to copy a message whole.
        """
        return await self._run(models.Stored, "conv_store_message", locals())

    async def conv_store_messages(
        self,
        *,
        conversation_id: str | UUID | None = None,
        context_window_id: str | UUID | None = None,
        messages: Sequence[JsonObject],
        protocol: Literal["chat", "responses", "messages"] | None = None,
        idempotency_key: str | None = None,
    ) -> models.StoredMessages:
        """Store up to 500 messages in order: all of them, or none.

        conversation_id: Give this or context_window_id.
        context_window_id: Stands for its conversation.
        protocol: Takes `messages` as this protocol writes them, and keeps them whole.
        idempotency_key: Makes a retry store nothing twice.
        """
        return await self._run(models.StoredMessages, "conv_store_messages", locals())

    async def conv_update(
        self,
        *,
        conversation_id: str | UUID,
        title: str | None = None,
        metadata: JsonObject | None = None,
        pin: Sequence[str | UUID] | None = None,
        unpin: Sequence[str | UUID] | None = None,
    ) -> models.Conversation:
        """Change a conversation's title or metadata, or pin and unpin its messages. If any part is
        refused, nothing changes.

        title: An empty one removes the title.
        metadata: Takes the place of all that it had.
        pin: Messages to keep verbatim in every window.
        """
        return await self._run(models.Conversation, "conv_update", locals())

    async def conv_get_history(
        self,
        *,
        conversation_id: str | UUID,
        message_id: str | UUID | int | None = None,
        offset: int | None = None,
        contains: str | None = None,
        limit: int | None = None,
        after_sequence: int | None = None,
        before_sequence: int | None = None,
    ) -> models.History:
        """Read a conversation's messages whole, oldest first, or one that a window clipped or
        cleared. While has_more is true, page on.

        message_id: Read this one message. Give its id, or its number in the conversation.
        offset: With message_id: the character to start at.
        contains: With message_id: only the lines that hold this, and those around them.
        limit: Without after_sequence, keeps the newest.
        after_sequence: Page forward. 0 is the start.
        before_sequence: Page backward.
        """
        return await self._run(models.History, "conv_get_history", locals())

    async def conv_search(
        self,
        *,
        user_id: str | None = None,
        sender: str | None = None,
        date_from: str | date | None = None,
        date_to: str | date | None = None,
        metadata: JsonObject | None = None,
        related_only: bool | None = None,
        format: Literal["records", "text"] | None = None,
        limit: int | None = None,
        offset: int | None = None,
        query: str | None = None,
        conversation_id: str | UUID | None = None,
        conversation_name: str | None = None,
        flow_id: str | None = None,
    ) -> models.ConversationMatches:
        """Find conversations by name, title and content, or list them with the latest first.

        user_id: Only this user's conversations.
        date_from: ISO 8601.
        date_to: ISO 8601. A date alone includes that day.
        metadata: Only records with all of these values.
        related_only: Leave out what is only the nearest there is.
        format: `text` is far shorter.
        offset: Results to skip.
        query: What they are about. Leave out to list them.
        conversation_id: Only this one.
        conversation_name: Only those of this name.
        """
        return await self._run(models.ConversationMatches, "conv_search", locals())

    async def conv_search_messages(
        self,
        *,
        user_id: str | None = None,
        sender: str | None = None,
        date_from: str | date | None = None,
        date_to: str | date | None = None,
        metadata: JsonObject | None = None,
        related_only: bool | None = None,
        format: Literal["records", "text"] | None = None,
        limit: int | None = None,
        offset: int | None = None,
        query: str,
        conversation_id: str | UUID | None = None,
        role: Literal["system", "user", "assistant", "tool"] | None = None,
    ) -> models.MessageMatches:
        """Find past messages by keyword and by meaning, best first.

        user_id: Only this user's conversations.
        date_from: ISO 8601.
        date_to: ISO 8601. A date alone includes that day.
        metadata: Only records with all of these values.
        related_only: Leave out what is only the nearest there is.
        format: `text` is far shorter.
        offset: Results to skip.
        query: What to look for: a question, some words, or an identifier.
        conversation_id: Only this conversation.
        """
        return await self._run(models.MessageMatches, "conv_search_messages", locals())

    async def conv_create_context_window(
        self,
        *,
        conversation_id: str | UUID,
        participant_id: str,
        build_type: str | None = None,
        max_tokens: int | None = None,
    ) -> models.ContextWindow:
        """Make a participant's view of a conversation. The same inputs give the same window.

        participant_id: Who reads this window, such as an agent's name.
        build_type: Or passthrough, knowledge-enriched, agent, adaptive or your own.
        max_tokens: Overrides the build type's budget.
        """
        return await self._run(models.ContextWindow, "conv_create_context_window", locals())

    async def conv_retrieve_context(
        self,
        *,
        context_window_id: str | UUID,
        query: str | None = None,
        explain: bool | None = None,
        peek: bool | None = None,
        replay_steps: int | None = None,
        format: Literal["messages", "text"] | None = None,
        protocol: Literal["chat", "responses", "messages"] | None = None,
        native: str | None = None,
    ) -> models.Context:
        """Get a window: the conversation as an OpenAI message list that fits the window's budget.

        query: What to recall for. Default: the newest turns.
        explain: Also say what entered, what was left out, and why.
        peek: Only look: keep nothing for the next read.
        replay_steps: Also give its size and cost at this many last steps.
        protocol: Give the messages as any provider of this protocol takes them. Without it they are
            an OpenAI list, with each layer apart.
        native: For adapters: plain messages, each with this framework's own form.
        """
        return await self._run(models.Context, "conv_retrieve_context", locals())

    async def conv_search_context_windows(
        self,
        *,
        context_window_id: str | UUID | None = None,
        conversation_id: str | UUID | None = None,
        participant_id: str | None = None,
        build_type: str | None = None,
        limit: int | None = None,
        offset: int | None = None,
    ) -> models.ContextWindows:
        """List context windows, newest first.

        offset: Results to skip.
        """
        return await self._run(models.ContextWindows, "conv_search_context_windows", locals())

    async def conv_compress(
        self,
        *,
        context_window_id: str | UUID,
        strategy: Literal["summarize", "keyword_extract", "semantic_cluster", "temporal_compress"] | None = None,
    ) -> models.Compression:
        """Queue the older half of a window's verbatim messages for compression now. None is
        deleted.

        strategy: It stays the window's until it is changed.
        """
        return await self._run(models.Compression, "conv_compress", locals())

    async def space_put(
        self,
        *,
        name: str,
        members: Sequence[str] | None = None,
        writers: Sequence[str] | None = None,
    ) -> models.Space:
        """Make a space for shared facts and documents, or set who may read and write one.

        members: User ids, `group:NAME`, or `*` for everyone. Left out, they stay.
        writers: Likewise. A writer may also read.
        """
        return await self._run(models.Space, "space_put", locals())

    async def space_list(
        self,
        *,
        limit: int | None = None,
        offset: int | None = None,
    ) -> models.Spaces:
        """List the spaces that the caller may read.

        offset: Results to skip.
        """
        return await self._run(models.Spaces, "space_list", locals())

    async def space_delete(self, *, name: str) -> models.DeletedSpace:
        """Erase a space, with its facts and documents. It cannot be undone."""
        return await self._run(models.DeletedSpace, "space_delete", locals())

    async def knowledge_add(
        self,
        *,
        user_id: str | None = None,
        space: str | None = None,
        project: str | None = None,
        topic: str | None = None,
        content: str | None = None,
        subject: str | None = None,
        predicate: str | None = None,
        object: str | None = None,
        valid_from: str | None = None,
        invalid_at: str | None = None,
        category: Literal["ephemeral", "contextual", "factual", "historical"] | None = None,
        replaces: str | UUID | None = None,
        pinned: bool | None = None,
        metadata: JsonObject | None = None,
        memory_id: str | UUID | None = None,
        idempotency_key: str | None = None,
    ) -> models.AddedMemory:
        """Remember a fact. A repeat joins the memory that is there, and a change supersedes it.

        user_id: Whose memory. Needed unless already confined.
        space: A shared space, in place of user_id.
        content: One fact, worded to stand by itself.
        subject: With predicate and object, makes it an edge.
        predicate: Such as lives_in, works_at or likes.
        valid_from: When it became true: a year, a month, a day or a time. Default: now.
        invalid_at: When it stops being true.
        category: Sets how fast its rank fades.
        replaces: A memory that this one corrects or ends.
        pinned: Keeps it in the user's profile.
        metadata: Your own JSON values, to filter by later.
        memory_id: In place of content: set `pinned` or `metadata` on this memory.
        idempotency_key: Makes a retry add nothing.
        """
        return await self._run(models.AddedMemory, "knowledge_add", locals())

    async def knowledge_search(
        self,
        *,
        user_id: str | None = None,
        space: str | None = None,
        project: str | None = None,
        topic: str | None = None,
        metadata: JsonObject | None = None,
        query: str,
        limit: int | None = None,
        as_of: str | date | None = None,
        format: Literal["records", "text"] | None = None,
    ) -> models.FoundMemories:
        """Find a user's facts by meaning, by keyword, and through the entities that link them.

        user_id: Whose memory. Needed unless already confined.
        space: A shared space, in place of user_id.
        metadata: Only records with all of these values.
        as_of: What was true then.
        format: `text` is far shorter.
        """
        return await self._run(models.FoundMemories, "knowledge_search", locals())

    async def knowledge_get_context(
        self,
        *,
        user_id: str | None = None,
        space: str | None = None,
        project: str | None = None,
        topic: str | None = None,
        metadata: JsonObject | None = None,
        query: str | None = None,
        limit: int | None = None,
        as_of: str | date | None = None,
        max_tokens: int | None = None,
        format: Literal["records", "text"] | None = None,
    ) -> models.MemoryContext:
        """Get the facts that bear on a query, or with none the user's profile, as text for a
        prompt.

        user_id: Whose memory. Needed unless already confined.
        space: A shared space, in place of user_id.
        metadata: Only records with all of these values.
        limit: For a query.
        as_of: What was true then.
        max_tokens: For `context`.
        format: `text` is far shorter.
        """
        return await self._run(models.MemoryContext, "knowledge_get_context", locals())

    async def knowledge_list(
        self,
        *,
        user_id: str | None = None,
        space: str | None = None,
        project: str | None = None,
        topic: str | None = None,
        metadata: JsonObject | None = None,
        contains: str | None = None,
        include_expired: bool | None = None,
        limit: int | None = None,
        offset: int | None = None,
        format: Literal["records", "text"] | None = None,
    ) -> models.Memories:
        """List a user's facts, the newest first.

        user_id: Whose memory. Needed unless already confined.
        space: A shared space, in place of user_id.
        metadata: Only records with all of these values.
        contains: Literal text, in any case.
        include_expired: Also list what is no longer true.
        offset: Results to skip.
        format: `text` is far shorter.
        """
        return await self._run(models.Memories, "knowledge_list", locals())

    async def knowledge_delete(self, *, memory_id: str | UUID) -> models.DeletedMemory:
        """Erase a memory and its sentences. What it ended holds again, unless it corrected that."""
        return await self._run(models.DeletedMemory, "knowledge_delete", locals())

    async def doc_put(
        self,
        *,
        user_id: str | None = None,
        space: str | None = None,
        name: str,
        content: str | None = None,
        data: str | None = None,
        project: str | None = None,
        metadata: JsonObject | None = None,
    ) -> models.StoredDocument:
        """Add a document, or replace the one of that name.

        user_id: Whose memory. Needed unless already confined.
        space: A shared space, in place of user_id.
        name: Such as its file's. The same name and owner replaces.
        content: Text, Markdown or HTML.
        data: Or a file in base64: also PDF or DOCX.
        metadata: Your own JSON values, to filter by later.
        """
        return await self._run(models.StoredDocument, "doc_put", locals())

    async def doc_search(
        self,
        *,
        user_id: str | None = None,
        space: str | None = None,
        query: str | None = None,
        metadata: JsonObject | None = None,
        limit: int | None = None,
        offset: int | None = None,
        format: Literal["records", "text"] | None = None,
    ) -> models.FoundPassages:
        """Find passages in the documents of a user and their spaces, or of one space.

        user_id: Whose memory. Needed unless already confined.
        space: A shared space, in place of user_id.
        query: Leave it out to list the documents.
        metadata: Only records with all of these values.
        format: `text` is far shorter.
        """
        return await self._run(models.FoundPassages, "doc_search", locals())

    async def doc_get(
        self,
        *,
        document_id: str | UUID,
        offset: int | None = None,
        limit: int | None = None,
    ) -> models.DocumentPage:
        """Read a document's passages in order.

        offset: The number of the first passage to give.
        """
        return await self._run(models.DocumentPage, "doc_get", locals())

    async def doc_delete(self, *, document_id: str | UUID) -> models.DeletedDocument:
        """Erase a document. No window or open chat quotes it any more."""
        return await self._run(models.DeletedDocument, "doc_delete", locals())

    async def events_list(
        self,
        *,
        cursor: int | None = None,
        limit: int | None = None,
    ) -> models.Events:
        """List changes to facts and the graph, and erasures, in order. Events hold ids, never text.

        cursor: The last `next_cursor`. 0 is the start.
        """
        return await self._run(models.Events, "events_list", locals())

    async def inspect_schema(
        self,
        *,
        user_id: str | None = None,
        project: str | None = None,
    ) -> models.Schema:
        """List the graph's labels and relationship types, with counts and property names. Look here
        before you create an entity or write a query, and reuse the names that exist.

        user_id: Act within this end user's graph.
        project: Act within this project.
        """
        return await self._run(models.Schema, "inspect_schema", locals())

    async def create_entity(
        self,
        *,
        user_id: str | None = None,
        project: str | None = None,
        label: str,
        properties: JsonObject | None = None,
    ) -> models.CreatedEntity:
        """Add a node with any label and properties. Each call adds one, so try find_entities first.

        user_id: Act within this end user's graph.
        project: Act within this project.
        label: What kind of thing it is, such as Service or Invoice.
        properties: Any JSON object.
        """
        return await self._run(models.CreatedEntity, "create_entity", locals())

    async def create_relationship(
        self,
        *,
        user_id: str | None = None,
        project: str | None = None,
        source_id: str | UUID,
        target_id: str | UUID,
        relationship_type: str,
        properties: JsonObject | None = None,
    ) -> models.CreatedRelationship:
        """Add a directed edge of any type between two entities, including those that facts mention.

        user_id: Act within this end user's graph.
        project: Act within this project.
        source_id: The entity that it starts from.
        target_id: The entity that it points to.
        relationship_type: Such as DEPENDS_ON.
        properties: Any JSON object.
        """
        return await self._run(models.CreatedRelationship, "create_relationship", locals())

    async def find_entities(
        self,
        *,
        user_id: str | None = None,
        project: str | None = None,
        label: str | None = None,
        properties: JsonObject | None = None,
        limit: int | None = None,
        offset: int | None = None,
    ) -> models.Entities:
        """List entities by label, property values or both, oldest first.

        user_id: Act within this end user's graph.
        project: Act within this project.
        label: Those that facts mention are 'Entity'.
        properties: Values that an entity must have, matched exactly.
        offset: Results to skip.
        """
        return await self._run(models.Entities, "find_entities", locals())

    async def delete_entity(self, *, entity_id: str | UUID) -> models.DeletedEntity:
        """Delete an entity and its relationships. For one that facts mention, use knowledge_delete.
        """
        return await self._run(models.DeletedEntity, "delete_entity", locals())

    async def query_graph(
        self,
        *,
        user_id: str | None = None,
        project: str | None = None,
        query: str,
        parameters: JsonObject | None = None,
    ) -> models.Rows:
        """Run read-only Cypher. Facts are edges between Entity nodes, with content, valid_from,
        invalid_at and current. While has_more is true, page on with ORDER BY and SKIP.

        user_id: Act within this end user's graph.
        project: Act within this project.
        query: Such as MATCH (a {name: $name})-[r]->(b) RETURN r, b.name
        parameters: A value for each $name.
        """
        return await self._run(models.Rows, "query_graph", locals())

    async def graph_rebuild(self) -> models.Rebuilding:
        """Empty Neptune's copy of the graph and fill it again from PostgreSQL, in the background.
        The operator rebuilds every tenant's copy. Searches keep working meanwhile.
        """
        return await self._run(models.Rebuilding, "graph_rebuild", locals())

    async def trace_record(
        self,
        *,
        intent: str,
        constraints: Sequence[str] | None = None,
        action: str,
        justification: str,
        concepts: Sequence[str] | None = None,
        tool_calls: Sequence[JsonObject] | None = None,
        domain: str | None = None,
        user_id: str | None = None,
        project: str | None = None,
    ) -> models.Trace:
        """Record a decision and the reason for it. Report how it turned out with trace_validate.

        intent: What was to be achieved.
        constraints: What limited the choice.
        action: What was done.
        justification: Why that, and not something else.
        concepts: Topics. Rules that share one form a skill.
        """
        return await self._run(models.Trace, "trace_record", locals())

    async def trace_validate(self, *, trace_id: str | UUID, success: bool) -> models.Trace:
        """Report that a traced decision worked or failed, which moves its confidence."""
        return await self._run(models.Trace, "trace_validate", locals())

    async def trace_search(
        self,
        *,
        user_id: str | None = None,
        project: str | None = None,
        query: str | None = None,
        limit: int | None = None,
        offset: int | None = None,
    ) -> models.Traces:
        """Find earlier decisions by meaning, with their reasons and how they turned out.

        query: Leave out to list the newest.
        """
        return await self._run(models.Traces, "trace_search", locals())

    async def trace_stats(
        self,
        *,
        user_id: str | None = None,
        project: str | None = None,
        limit: int | None = None,
    ) -> models.Stats:
        """Count each tool's use in traces, and how those traces turned out."""
        return await self._run(models.Stats, "trace_stats", locals())

    async def trace_consolidate(
        self,
        *,
        user_id: str | None = None,
        project: str | None = None,
    ) -> models.Consolidated:
        """Turn outcomes into rules, anti-patterns and skills now. Scheduled upkeep does so too."""
        return await self._run(models.Consolidated, "trace_consolidate", locals())

    async def trace_delete(self, *, trace_id: str | UUID) -> models.DeletedTrace:
        """Erase a trace with its repeats and copies, and the rule or anti-pattern that it became.
        """
        return await self._run(models.DeletedTrace, "trace_delete", locals())

    async def guidance_put(
        self,
        *,
        user_id: str | None = None,
        project: str | None = None,
        kind: Literal["skill", "rule", "agent"],
        name: str,
        description: str,
        body: str | None = None,
        globs: Sequence[str] | None = None,
        tags: Sequence[str] | None = None,
        provenance: JsonObject | None = None,
    ) -> models.Guidance:
        """Add a skill, a rule or an agent for route_task to hand out, or replace one by its name.

        description: When it applies. Tasks are matched against this.
        globs: The files that it is for, as in gitignore.
        """
        return await self._run(models.Guidance, "guidance_put", locals())

    async def guidance_delete(
        self,
        *,
        user_id: str | None = None,
        project: str | None = None,
        kind: Literal["skill", "rule", "agent"],
        name: str,
    ) -> models.DeletedGuidance:
        """Delete a skill, a rule or an agent that was given."""
        return await self._run(models.DeletedGuidance, "guidance_delete", locals())

    async def guidance_review(
        self,
        *,
        id: str | UUID,
        approve: bool,
        description: str | None = None,
    ) -> models.Guidance:
        """Approve or reject sharing a rule or an anti-pattern that was learnt from one user.

        id: From list_skills with `waiting`.
        approve: True shares it. False leaves it, or puts it back, with its user.
        description: Words to share in place of its own.
        """
        return await self._run(models.Guidance, "guidance_review", locals())

    async def list_skills(
        self,
        *,
        user_id: str | None = None,
        project: str | None = None,
        kind: Literal["skill", "rule", "agent", "anti_pattern"] | None = None,
        every_version: bool | None = None,
        waiting: bool | None = None,
        limit: int | None = None,
        offset: int | None = None,
    ) -> models.Skills:
        """List skills, one line each. load_skill gives the whole of one.

        every_version: Each owner's, with its id, where names repeat.
        waiting: Instead, users' lessons that await guidance_review.
        offset: Results to skip.
        """
        return await self._run(models.Skills, "list_skills", locals())

    async def load_skill(
        self,
        *,
        user_id: str | None = None,
        project: str | None = None,
        name: str,
        kind: Literal["skill", "rule", "agent", "anti_pattern"] | None = None,
        id: str | UUID | None = None,
    ) -> models.Guidance:
        """Get a skill's whole text, and where it came from.

        id: Which one, where several have that name.
        """
        return await self._run(models.Guidance, "load_skill", locals())

    async def route_task(
        self,
        *,
        user_message: str,
        open_files: Sequence[str] | None = None,
        max_tokens: int | None = None,
        limits: JsonObject | None = None,
        user_id: str | None = None,
        project: str | None = None,
    ) -> models.RouteTaskRoute:
        """Call before a task. Gives the rules, warnings, skills, agents and memories that fit it.

        user_message: The task.
        max_tokens: For `text`.
        limits: The most of each kind.
        user_id: Whose memories and own lessons to include.
        """
        return await self._run(models.RouteTaskRoute, "route_task", locals())

    async def broker_catalog(self) -> models.ServerCatalog:
        """List the other servers whose tools you may call, and the skills that you may load."""
        return await self._run(models.ServerCatalog, "broker_catalog", locals())

    async def broker_expand(self, *, server: str, offset: int | None = None) -> models.ServerTools:
        """List one server's tools, with their schemas.

        offset: Results to skip.
        """
        return await self._run(models.ServerTools, "broker_expand", locals())

    async def broker_match(self, *, intent: str, limit: int | None = None) -> models.Matches:
        """Find other servers' tools for a task, best first. Empty when none fits.

        intent: What you want to do.
        """
        return await self._run(models.Matches, "broker_match", locals())

    async def broker_call(
        self,
        *,
        server: str,
        tool: str,
        arguments: JsonObject | None = None,
        intent: str | None = None,
        link: str | None = None,
    ) -> models.ServerResult:
        """Call a tool of another server. Find it, and its arguments, with broker_match first.

        intent: What you gave broker_match, so that it learns.
        link: The uri of a resource_link from this tool, to read in place of a call.
        """
        return await self._run(models.ServerResult, "broker_call", locals())

    async def imperator_chat(
        self,
        *,
        message: str,
        conversation_id: str | UUID | None = None,
    ) -> models.ImperatorReply:
        """Ask the broker's own agent about what is remembered. It looks things up, and changes
        none.

        conversation_id: Default: your standing one.
        """
        return await self._run(models.ImperatorReply, "imperator_chat", locals())

    async def chat_last_request(
        self,
        *,
        conversation_id: str | UUID | None = None,
        correlation_id: str | None = None,
        message_id: str | UUID | None = None,
        turn: int | None = None,
    ) -> models.LastRequest:
        """Show what the provider got for a turn through the proxy: by default, the last.

        correlation_id: A reply's X-Correlation-Id.
        message_id: A reply, or its question.
        turn: Its place in the conversation.
        """
        return await self._run(models.LastRequest, "chat_last_request", locals())

    async def export_records(
        self,
        *,
        user_id: str | None = None,
        cursor: str | None = None,
    ) -> models.ExportedRecords:
        """Get one page of all that is stored. `context-broker export` writes the pages to a file.

        user_id: Only this user's. Default: the whole tenant.
        cursor: The last page's `next_cursor`.
        """
        return await self._run(models.ExportedRecords, "export_records", locals())

    async def import_records(
        self,
        *,
        since: int | None = None,
        restore_erased: bool | None = None,
        records: Sequence[JsonObject],
    ) -> models.Imported:
        """Store a bundle's records under their own ids. One that is already there is left as it is.

        since: As the first call of this import returned it.
        restore_erased: Bring back what was erased before it began.
        records: In order.
        """
        return await self._run(models.Imported, "import_records", locals())

    async def import_messages(
        self,
        *,
        conversation_id: str | UUID,
        conversation_name: str | None = None,
        title: str | None = None,
        flow_id: str | None = None,
        user_id: str | None = None,
        created_at: str | date | None = None,
        metadata: JsonObject | None = None,
        default_user_id: str | None = None,
        since: int | None = None,
        restore_erased: bool | None = None,
        project: str | None = None,
        forked_from: Sequence[str | UUID] | None = None,
        messages: Sequence[JsonObject],
    ) -> models.MessagesReceipt:
        """Store a batch of an imported conversation, less whatever of it was erased.

        conversation_id: It is made, with the fields here, if it is new.
        conversation_name: Its name, if you give an id too.
        flow_id: A label for the workflow that it belongs to.
        user_id: The end user whose memory it is.
        created_at: When it began (ISO 8601). Default: now.
        metadata: Your own JSON values, to filter by later.
        default_user_id: If no user_id or key names one.
        since: As the first call of this import returned it.
        restore_erased: Bring back what was erased before it began.
        forked_from: Conversations whose messages it may repeat. The copies are not stored.
        messages: Each has an idempotency_key, and is a message or a `protocol` with `items`.
        """
        return await self._run(models.MessagesReceipt, "import_messages", locals())

    async def import_fact(
        self,
        *,
        user_id: str | None = None,
        space: str | None = None,
        project: str | None = None,
        topic: str | None = None,
        content: str | None = None,
        subject: str | None = None,
        predicate: str | None = None,
        object: str | None = None,
        valid_from: str | None = None,
        invalid_at: str | None = None,
        category: Literal["ephemeral", "contextual", "factual", "historical"] | None = None,
        replaces: str | UUID | None = None,
        pinned: bool | None = None,
        metadata: JsonObject | None = None,
        memory_id: str | UUID | None = None,
        idempotency_key: str | None = None,
        since: int | None = None,
        restore_erased: bool | None = None,
    ) -> models.Receipt:
        """Add an imported fact as knowledge_add would, unless its user has been erased since.

        user_id: Whose memory. Needed unless already confined.
        space: A shared space, in place of user_id.
        content: One fact, worded to stand by itself.
        subject: With predicate and object, makes it an edge.
        predicate: Such as lives_in, works_at or likes.
        valid_from: When it became true: a year, a month, a day or a time. Default: now.
        invalid_at: When it stops being true.
        category: Sets how fast its rank fades.
        replaces: A memory that this one corrects or ends.
        pinned: Keeps it in the user's profile.
        metadata: Your own JSON values, to filter by later.
        memory_id: In place of content: set `pinned` or `metadata` on this memory.
        idempotency_key: Makes a retry add nothing.
        since: As the first call of this import returned it.
        restore_erased: Bring back what was erased before it began.
        """
        return await self._run(models.Receipt, "import_fact", locals())

    async def project_claim(
        self,
        *,
        user_id: str | None = None,
        default_user_id: str | None = None,
        name: str,
        old_name: str | None = None,
        marks: Sequence[str] | None = None,
    ) -> models.Project:
        """Give a repository's project: its folder's name, unless another repository has that.

        user_id: The end user whose memory it is.
        default_user_id: If no user_id or key names one.
        name: The name of the repository's folder.
        old_name: Another that its sessions may be under.
        marks: Digests that tell the repository from others, the surest first.
        """
        return await self._run(models.Project, "project_claim", locals())

    async def conv_briefing(
        self,
        *,
        user_id: str | None = None,
        default_user_id: str | None = None,
        project: str | None = None,
        conversation_id: str | UUID | None = None,
        compacted: bool | None = None,
        query: str | None = None,
        told: Sequence[str] | None = None,
        max_tokens: int | None = None,
    ) -> models.Briefing:
        """Brief a coding agent: the profile, rules and last session, or those that bear on a
        prompt.

        user_id: The end user whose memory it is.
        default_user_id: If no user_id or key names one.
        project: The project that the session works in.
        conversation_id: The session's own, stored yet or not.
        compacted: Tell of that session, and not of earlier ones.
        query: The prompt in hand. Then only what bears on it is told.
        told: From this session's earlier briefings, to leave out.
        """
        return await self._run(models.Briefing, "conv_briefing", locals())

    async def conv_delete(
        self,
        *,
        conversation_id: str | UUID,
        message_ids: Sequence[str | UUID] | None = None,
        quote: str | None = None,
    ) -> models.Erased:
        """Erase a conversation, or some of its messages, with every summary and fact made from
        them.

        message_ids: Erase only these.
        quote: Forget these sentences of one message, and others that say the same.
        """
        return await self._run(models.Erased, "conv_delete", locals())

    async def user_erase(self, *, user_id: str) -> models.ErasedUser:
        """Erase all that a user said and all that is known of them. It cannot be undone."""
        return await self._run(models.ErasedUser, "user_erase", locals())

    async def user_merge(self, *, user_id: str, into: str) -> models.Merged:
        """Move one user's memory to another, as when a visitor signs in. It cannot be undone.

        user_id: The visitor, who is left with nothing.
        into: The user who gets it all.
        """
        return await self._run(models.Merged, "user_merge", locals())

    async def tenant_erase(self, *, tenant: str, confirm: str | None = None) -> models.ErasedTenant:
        """For the operator: erase a tenant, with all its records and keys. It cannot be undone.

        confirm: The tenant's name again.
        """
        return await self._run(models.ErasedTenant, "tenant_erase", locals())

    async def upkeep_run(self) -> models.Queued:
        """Queue this tenant's upkeep now: merge duplicates, apply retention, and tidy the graph."""
        return await self._run(models.Queued, "upkeep_run", locals())

    async def jobs_status(self) -> models.JobsStatus:
        """Show background work. When `pending` and `failed` are 0, everything stored is worked in.
        """
        return await self._run(models.JobsStatus, "jobs_status", locals())

    async def jobs_retry(self, *, kind: str | None = None) -> models.Retried:
        """Run failed jobs again now, with a fresh set of retries.

        kind: Only jobs of this kind, such as embedding.
        """
        return await self._run(models.Retried, "jobs_retry", locals())

    async def key_create(
        self,
        *,
        tenant: str | None = None,
        role: str | None = None,
        name: str | None = None,
        agent: str | None = None,
        user_id: str | None = None,
        project: str | None = None,
        expires_at: str | date | None = None,
    ) -> models.NewKey:
        """Make an API key. A tenant comes into being with its first key.

        tenant: Only the operator may name another tenant.
        role: admin, agent, reader, or a role from the settings.
        name: A note of what the key is for.
        agent: The agent that this key always acts as.
        user_id: The one user that this key is confined to.
        project: The one project that it is confined to.
        expires_at: ISO 8601. A date alone includes that day.
        """
        return await self._run(models.NewKey, "key_create", locals())

    async def key_list(
        self,
        *,
        tenant: str | None = None,
        limit: int | None = None,
        offset: int | None = None,
    ) -> models.Keys:
        """List keys, oldest first. The keys themselves are not stored, so they are not shown.

        tenant: For the operator: one tenant, not all.
        offset: Results to skip.
        """
        return await self._run(models.Keys, "key_list", locals())

    async def key_revoke(self, *, key_id: str | UUID) -> models.Key:
        """Revoke a key. It stops working at once.

        key_id: The key's id, from key_create or key_list.
        """
        return await self._run(models.Key, "key_revoke", locals())

    async def audit_search(
        self,
        *,
        server: str | None = None,
        tool: str | None = None,
        agent_role: str | None = None,
        agent: str | None = None,
        user_id: str | None = None,
        key_id: str | UUID | None = None,
        success: bool | None = None,
        error: str | None = None,
        denied: bool | None = None,
        correlation_id: str | None = None,
        date_from: str | date | None = None,
        date_to: str | date | None = None,
        before_id: int | None = None,
        limit: int | None = None,
    ) -> models.Records:
        """List tool calls, the newest first. A tenant sees its own, and the operator every
        tenant's.

        server: The broker's own tools are context-broker's.
        error: Such as forbidden.
        denied: For its role, or a key that has ended.
        before_id: The last id of a page.
        """
        return await self._run(models.Records, "audit_search", locals())

    async def metrics_get(self) -> models.Metrics:
        """Get Prometheus metrics, added up over the whole deployment. A tenant sees its own."""
        return await self._run(models.Metrics, "metrics_get", locals())

    async def overview_get(
        self,
        *,
        limit: int | None = None,
        offset: int | None = None,
    ) -> models.Overview:
        """List the build types, and the users who have anything stored, the latest to talk first.

        offset: Results to skip.
        """
        return await self._run(models.Overview, "overview_get", locals())

    async def providers_check(self) -> models.ProviderChecks:
        """Make one small call to each configured model, and check the size of the embeddings."""
        return await self._run(models.ProviderChecks, "providers_check", locals())

    async def usage_get(
        self,
        *,
        group_by: Sequence[Literal["tenant", "user", "agent", "conversation", "day", "model", "purpose"]] | None = None,
        user_id: str | None = None,
        conversation_id: str | UUID | None = None,
        message_id: str | UUID | None = None,
        correlation_id: str | None = None,
        date_from: str | date | None = None,
        date_to: str | date | None = None,
        limit: int | None = None,
        offset: int | None = None,
    ) -> models.UsageReport:
        """Add up the tokens and cost of calls to models. The operator sees every tenant's.

        group_by: With none, one row has the total.
        message_id: A proxied reply: the calls of its turn.
        correlation_id: The calls of one request.
        date_from: ISO 8601. Days are in UTC.
        offset: Results to skip.
        """
        return await self._run(models.UsageReport, "usage_get", locals())
