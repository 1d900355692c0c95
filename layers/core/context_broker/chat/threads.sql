-- name: lock
SELECT id FROM conversations
WHERE IN_SCOPE AND id = ANY(%(ids)s::uuid[])
ORDER BY id
FOR NO KEY UPDATE;

-- name: held
SELECT c.id, last_sequence, erased_through, m.id, left(m.idempotency_key, 37),
       EXISTS (SELECT FROM pending_replies WHERE question = m.id), c.user_id
FROM conversations c LEFT JOIN LATERAL (
    SELECT id, idempotency_key FROM messages
    WHERE conversation_id = c.id AND sequence_number = c.last_sequence
      AND digest IS NOT NULL AND NOT discarded
    LIMIT 1
) AS m ON true
WHERE c.id = ANY(%(ids)s::uuid[]);

-- name: by_keys
-- A conversation that the request continues comes before those that have gone on.
SELECT c.id, max(given.turns)::integer
FROM json_array_elements_text(%(keys)s::json) WITH ORDINALITY AS given(key, turns),
LATERAL (
    SELECT conversation_id, sequence_number FROM messages
    WHERE left(idempotency_key, 37) = given.key AND idempotency_key LIKE 'chat:%%'
    OFFSET 0
) AS m,
LATERAL (
    SELECT * FROM conversations WHERE id = m.conversation_id LIMIT 1
) AS c
WHERE c.user_id IS NOT DISTINCT FROM %(user)s::text
GROUP BY c.id, c.updated_at
ORDER BY bool_or(c.last_sequence = m.sequence_number AND given.turns >= %(answered)s::integer) DESC,
         max(given.turns) DESC, c.updated_at DESC
LIMIT %(limit)s;

-- name: by_answer
-- Turns that an earlier release stored have no digest, and their conversation has a tip instead.
SELECT id FROM conversations
WHERE user_id = %(user)s AND project IS NOT DISTINCT FROM %(project)s::text
  AND agent IS NOT DISTINCT FROM %(agent)s::text
  AND id IN (
      SELECT conversation_id FROM messages WHERE digest = %(digest)s AND role = 'assistant'
      UNION ALL
      SELECT id FROM conversations WHERE chat_tip = %(tip)s
  )
ORDER BY updated_at DESC
LIMIT %(limit)s;

-- name: by_tip
SELECT id FROM conversations
WHERE chat_tip = %(tip)s AND user_id IS NOT DISTINCT FROM %(user)s::text
ORDER BY updated_at DESC
LIMIT %(limit)s;

-- name: set_tip
UPDATE conversations SET chat_tip = %(tip)s WHERE IN_SCOPE AND id = %(id)s;

-- name: by_aliases
SELECT aliases, m.conversation_id, m.id,
       with_attachments(m.original, m.tenant, m.conversation_id, m.attached)
FROM messages m JOIN conversations c ON c.id = m.conversation_id
WHERE aliases && %(aliases)s::text[] AND aliases IS NOT NULL
  AND (c.user_id IS NOT DISTINCT FROM %(user)s::text
       OR %(or_named)s AND c.user_id = m.original -> 'response' ->> 'safety_identifier')
ORDER BY c.user_id IS NOT NULL, m.stored_at, m.sequence_number;

-- name: nodes
-- In the order of tree.Node. What a message says is read only if it has no digest.
SELECT id, sequence_number, role, digest, follows,
       CASE WHEN digest IS NULL THEN {said} END,
       discarded, aside, tool_calls IS NOT NULL, interrupted,
       digest IS NOT NULL OR coalesce(idempotency_key LIKE 'chat:%%', false),
       role = 'assistant' AND (model_name IS NOT NULL OR sender = %(memory)s),
       id IN (SELECT question FROM pending_replies WHERE question IS NOT NULL),
       stored_at > statement_timestamp() - %(waited)s::float8 * interval '1 second'
FROM messages
WHERE conversation_id = %(id)s AND role <> 'system' AND (digest IS NOT NULL OR NOT discarded)
ORDER BY sequence_number DESC
LIMIT %(limit)s;

-- name: said
-- As Turn.of takes it.
json_build_array(
    role, coalesce(with_attachments(parts, tenant, conversation_id, attached), to_json(content)),
    tool_calls, tool_call_id, with_attachments(original, tenant, conversation_id, attached)
);

-- name: said_by
SELECT id, {said} FROM messages WHERE id = ANY(%(ids)s::uuid[]);

-- name: link
UPDATE messages m SET digest = given.digest, follows = given.follows
FROM json_to_recordset(%(links)s::json) AS given(id uuid, digest text, follows uuid)
WHERE IN_SCOPE AND m.id = ANY(%(ids)s::uuid[]) AND m.id = given.id AND m.digest IS NULL;

-- name: take
DELETE FROM messages m WHERE IN_SCOPE AND id = ANY(%(ids)s::uuid[])
RETURNING {columns}, m.idempotency_key, m.aliases;

-- name: await_reply
INSERT INTO pending_replies (tenant, id, user_id, conversation_id, question, reads_every_user)
VALUES (%(tenant)s, %(id)s, %(user)s, %(conversation)s, %(question)s, %(reads_every_user)s);

-- name: end_wait
DELETE FROM pending_replies WHERE IN_SCOPE AND id = %(id)s RETURNING outdated, gone;

-- name: move_erased_mark
UPDATE conversations SET erased_through = %(past)s
WHERE IN_SCOPE AND id = %(id)s AND erased_through > %(first)s;

-- name: owners
SELECT id, user_id FROM conversations WHERE id = ANY(%(ids)s::uuid[]);

-- name: outline
SELECT id, digest, follows, idempotency_key, discarded FROM messages
WHERE conversation_id = %(id)s AND role <> 'system'
ORDER BY sequence_number;
