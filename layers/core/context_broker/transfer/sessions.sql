-- name: sharing_a_message
SELECT c.id FROM conversations c JOIN messages m ON m.conversation_id = c.id
WHERE c.flow_id = 'claude-code' AND c.id <> %(id)s AND c.user_id IS NOT DISTINCT FROM %(user)s::text
  AND m.idempotency_key = %(key)s AND m.created_at = %(time)s::timestamptz;

-- name: at_places
SELECT split_part(idempotency_key, ':', 1), content, tool_calls, tool_call_id FROM messages
WHERE conversation_id = ANY(%(ids)s::uuid[])
  AND split_part(idempotency_key, ':', 1) = ANY(%(places)s::text[]);

-- name: last_and_early
SELECT coalesce(m.idempotency_key, ''), m.content, m.sequence_number = c.last_sequence
FROM conversations c JOIN messages m ON m.conversation_id = c.id
WHERE c.id = %(id)s AND m.role = 'assistant' AND m.content <> ''
  AND (m.sequence_number = c.last_sequence OR m.idempotency_key LIKE %(early)s);

-- name: rekey
UPDATE messages SET idempotency_key = %(new)s
WHERE IN_SCOPE AND conversation_id = %(id)s AND idempotency_key = %(old)s AND NOT EXISTS (
    SELECT FROM messages m WHERE m.conversation_id = %(id)s AND m.idempotency_key = %(new)s
);
