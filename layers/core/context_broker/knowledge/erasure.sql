-- name: sourced_from
SELECT id FROM statements
WHERE conversation_id = ANY(%(conversations)s::uuid[])
  AND (%(messages)s::uuid[] IS NULL OR message_ids && %(messages)s::uuid[]);

-- name: owners
SELECT id, user_id FROM conversations
WHERE id = ANY(%(conversations)s::uuid[]);

-- name: stop_embedding
DELETE FROM jobs
WHERE IN_SCOPE AND kind = 'fact_embedding' AND subject = (
    SELECT collection::text FROM memories WHERE user_id = %(user)s
);

-- name: of_user
DELETE FROM {table} WHERE IN_SCOPE AND user_id = %(user)s;

-- name: drop_memory
DELETE FROM memories WHERE IN_SCOPE AND user_id = %(user)s RETURNING collection;

-- name: unquote
-- Those whose sentence its message no longer has.
UPDATE statements s SET quote = NULL
WHERE IN_SCOPE AND conversation_id = ANY(%(conversations)s::uuid[]) AND quote IS NOT NULL
  AND message_ids[1] = ANY(%(messages)s::uuid[]) AND EXISTS (
      SELECT FROM messages m
      WHERE m.id = s.message_ids[1] AND as_said IS NOT NULL
        AND strpos(replace(coalesce(m.content, parts::text), '’', ''''), quote) = 0
  )
RETURNING id, predicate IS NULL, fact_id, user_id, relation, about, value;
