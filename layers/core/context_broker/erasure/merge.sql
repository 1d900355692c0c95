-- name: lock_conversations
SELECT id FROM conversations c
WHERE IN_SCOPE AND user_id = %(old)s
ORDER BY id
FOR NO KEY UPDATE;

-- name: note_quotes
-- See quotes.py. The Imperator's answers about the visitor now go when the account is erased.
UPDATE messages SET metadata = metadata || jsonb_build_object(
    'quotes', coalesce(metadata -> 'quotes', '[]') - %(old)s::text || to_jsonb(%(new)s::text)
)
WHERE IN_SCOPE AND id = ANY(array(
    SELECT id FROM messages
    WHERE metadata ? 'quotes' AND role = 'assistant' AND jsonb_typeof(metadata -> 'quotes') = 'array'
      AND metadata -> 'quotes' ? %(old)s::text
    UNION
    SELECT m.id FROM conversations c JOIN messages m ON m.conversation_id = c.id
    WHERE starts_with(c.user_id, %(about)s) AND role = 'assistant'
));

-- name: drop_quotes_of_spaces
-- The account may not belong to the visitor's spaces.
DELETE FROM chat_records
WHERE IN_SCOPE AND conversation_id IN (SELECT id FROM conversations WHERE user_id = %(old)s)
  AND EXISTS (
      SELECT FROM unnest(sources) AS source,
           LATERAL (SELECT CASE WHEN source ~ '^[0-9a-f-]{36}$' THEN source::uuid END) AS s(quoted)
      WHERE EXISTS (SELECT FROM facts WHERE id = quoted AND starts_with(user_id, 'space:'))
         OR EXISTS (SELECT FROM documents WHERE id = quoted AND starts_with(user_id, 'space:'))
  );

-- name: names
SELECT id, name, user_id = %(old)s FROM {table}
WHERE user_id IN (%(old)s, %(new)s) AND name IS NOT NULL
ORDER BY created_at;

-- name: rename
UPDATE {table} SET name = %(name)s WHERE IN_SCOPE AND id = %(id)s;

-- name: note_former
INSERT INTO former_ids VALUES (%(tenant)s, %(new)s, %(old)s, clock_timestamp())
ON CONFLICT (tenant, user_id, former_id) DO UPDATE SET merged_at = excluded.merged_at;

-- name: drop
DELETE FROM {table} WHERE IN_SCOPE AND user_id = %(old)s;

-- name: drop_twins
DELETE FROM {table}
WHERE IN_SCOPE AND user_id = %(old)s
  AND {column} IN (SELECT {column} FROM {table} WHERE user_id = %(new)s);

-- name: move
UPDATE {table} SET user_id = %(new)s WHERE IN_SCOPE AND user_id = %(old)s;

-- name: take_facts
DELETE FROM facts WHERE IN_SCOPE AND user_id = %(old)s RETURNING id, created_at;

-- name: join_entities
-- Two of one name become one, as do the two that stand for the users themselves.
WITH twins AS (
    SELECT * FROM (
        SELECT id, properties, first_value(id) OVER (
            PARTITION BY CASE WHEN (user_id, key) = (%(old)s, %(old_key)s) THEN %(new_key)s ELSE key END
            ORDER BY user_id = %(new)s DESC, id
        ) AS kept
        FROM entities WHERE user_id IN (%(old)s, %(new)s) AND key IS NOT NULL
    ) AS named
    WHERE id <> kept
), redrawn AS (
    UPDATE relationships SET
        source_id = coalesce((SELECT kept FROM twins WHERE twins.id = source_id), source_id),
        target_id = coalesce((SELECT kept FROM twins WHERE twins.id = target_id), target_id)
    WHERE IN_SCOPE AND (source_id IN (SELECT id FROM twins) OR target_id IN (SELECT id FROM twins))
), filled AS (
    UPDATE entities e SET properties = twins.properties || e.properties FROM twins
    WHERE IN_SCOPE AND e.id = twins.kept
)
DELETE FROM entities WHERE IN_SCOPE AND id IN (SELECT id FROM twins);

-- name: move_entities
UPDATE entities SET
    user_id = %(new)s,
    key = CASE WHEN key = %(old_key)s THEN %(new_key)s ELSE key END,
    properties = CASE WHEN key = %(old_key)s
        THEN properties || jsonb_build_object('name', %(new)s::text) ELSE properties END
WHERE IN_SCOPE AND user_id = %(old)s;

-- name: statements
SELECT id, project, relation, about, value, subject, object FROM statements WHERE user_id = %(old)s;

-- name: move_statements
UPDATE statements s
SET (user_id, about, value, subject, object) = (%(new)s, r ->> 1, r ->> 2, r ->> 3, r ->> 4)
FROM json_array_elements(%(rows)s::json) AS r
WHERE IN_SCOPE AND s.id = (r ->> 0)::bigint
RETURNING user_id, relation, about, s.value;
