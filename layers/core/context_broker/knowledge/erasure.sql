-- name: sourced_from
SELECT id FROM statements
WHERE conversation_id = ANY(%(conversations)s::uuid[])
  AND (%(messages)s::uuid[] IS NULL OR message_ids && %(messages)s::uuid[]);

-- name: owners
SELECT id, user_id FROM conversations
WHERE id = ANY(%(conversations)s::uuid[]);

-- name: with_memories
SELECT user_id FROM memories WHERE user_id = ANY(%(users)s::text[]);

-- name: stop_embedding
DELETE FROM jobs
WHERE IN_SCOPE AND kind = 'fact_embedding' AND subject = (
    SELECT collection::text FROM memories WHERE user_id = %(user)s
);

-- name: of_user
DELETE FROM {table} WHERE IN_SCOPE AND user_id = %(user)s;

-- name: drop_memory
DELETE FROM memories WHERE IN_SCOPE AND user_id = %(user)s RETURNING collection;

-- name: only_quoted
-- Statements that hold a sentence which their message has lost.
SELECT s.id FROM statements s JOIN messages m ON m.id = s.message_ids[1]
WHERE s.conversation_id = ANY(%(conversations)s::uuid[]) AND m.id = ANY(%(messages)s::uuid[])
  AND as_said IS NOT NULL AND predicate IS NULL AND quote IS NOT NULL
  AND strpos(replace(coalesce(m.content, parts::text), '’', ''''), quote) = 0;

-- name: unquote
-- Those whose sentence its message no longer has.
UPDATE statements s SET quote = NULL
WHERE IN_SCOPE AND conversation_id = ANY(%(conversations)s::uuid[]) AND quote IS NOT NULL
  AND message_ids[1] = ANY(%(messages)s::uuid[]) AND EXISTS (
      SELECT FROM messages m
      WHERE m.id = s.message_ids[1] AND as_said IS NOT NULL
        AND strpos(replace(coalesce(m.content, parts::text), '’', ''''), quote) = 0
  )
RETURNING fact_id, user_id, relation, about, value;
