-- name: lock_conversation
SELECT FROM conversations
WHERE IN_SCOPE AND id = %(id)s
FOR NO KEY UPDATE;

-- name: wait_for_imports
-- An import shares this lock while it makes a conversation, which would otherwise not be seen here.
SELECT FROM pg_advisory_xact_lock(hashtextextended('user_erase ' || %(tenant)s, 0));

-- name: lock_of_user
-- Their own conversations, and those of no user in which they spoke.
SELECT id, user_id IS NOT NULL FROM conversations c
WHERE IN_SCOPE AND (user_id = %(user)s OR user_id IS NULL AND %(shared_too)s AND EXISTS (
    SELECT FROM messages
    WHERE conversation_id = c.id AND sender = %(user)s AND role = 'user'
))
ORDER BY id
FOR NO KEY UPDATE;

-- name: turns_of_user
-- What they said, and what an assistant or a tool answered, up to the next person's turn.
SELECT conversation_id, array_agg(id), array_agg(sequence_number)
FROM (
    SELECT *, first_value(sender) OVER (
        PARTITION BY conversation_id, exchange ORDER BY sequence_number
    ) AS opener
    FROM (
        SELECT conversation_id, id, sequence_number, role, sender,
               count(*) FILTER (WHERE role = 'user') OVER (
                   PARTITION BY conversation_id ORDER BY sequence_number
               ) AS exchange
        FROM messages WHERE conversation_id = ANY(%(ids)s::uuid[])
    ) AS numbered
) AS turns
WHERE opener = %(user)s AND exchange > 0 AND role <> 'system'
GROUP BY conversation_id;

-- name: restart_jobs
UPDATE jobs
SET epoch = NULL, running_until = NULL, attempts = 0, dead = false, error = NULL, run_at = now()
WHERE IN_SCOPE AND kind = ANY(%(kinds)s::text[]) AND subject = ANY(%(subjects)s::text[]);

-- name: drop_jobs
DELETE FROM jobs
WHERE IN_SCOPE AND kind = ANY(%(kinds)s::text[]) AND subject = ANY(%(subjects)s::text[]);

-- name: delete_messages
WITH noted AS (
    UPDATE conversations SET erased_through = greatest(
        erased_through, (SELECT max(n) FROM unnest(%(sequence_numbers)s::integer[]) AS n)
    )
    WHERE IN_SCOPE AND id = %(conversation_id)s
)
DELETE FROM messages WHERE IN_SCOPE AND id = ANY(%(message_ids)s::uuid[])
RETURNING tokens, NOT discarded;

-- name: discard_messages
UPDATE messages SET discarded = true
WHERE IN_SCOPE AND id = ANY(%(message_ids)s::uuid[]) AND NOT discarded
RETURNING tokens, true;

-- name: set_aside
UPDATE messages SET discarded = %(aside)s, aside = %(aside)s
WHERE IN_SCOPE AND id = ANY(%(message_ids)s::uuid[])
  AND discarded = aside AND aside <> %(aside)s
RETURNING tokens;

-- name: recount
-- Later messages keep their offsets, since to close a gap would rewrite every one of them.
UPDATE conversations SET
    total_messages = total_messages + %(messages)s::integer,
    total_tokens = total_tokens + %(tokens)s::bigint,
    token_gaps = coalesce((
        SELECT token_offset + tokens FROM messages
        WHERE conversation_id = %(conversation_id)s AND NOT discarded
        ORDER BY sequence_number DESC
        LIMIT 1
    ), 0) - (total_tokens + %(tokens)s::bigint),
    last_digest = NULL,
    chat_tip = NULL
WHERE IN_SCOPE AND id = %(conversation_id)s
RETURNING collection;

-- name: delete_conversations
DELETE FROM conversations WHERE IN_SCOPE AND id = ANY(%(ids)s::uuid[])
RETURNING collection, total_messages;

-- name: lock_quoting
SELECT id FROM conversations c
WHERE IN_SCOPE AND id = ANY(array(
    SELECT conversation_id FROM messages
    WHERE metadata ? 'quotes' AND role = 'assistant'
      AND metadata -> 'quotes' ?| array(SELECT json_array_elements_text(%(sought)s::json))
))
ORDER BY id
FOR NO KEY UPDATE;

-- name: lock_about
SELECT id FROM conversations
WHERE IN_SCOPE AND starts_with(user_id, %(about)s)
ORDER BY id
FOR NO KEY UPDATE;

-- name: quoting_answers
-- The first that quotes it, and those after, which had that one in their history.
SELECT conversation_id, array_agg(id), array_agg(sequence_number)
FROM (
    SELECT conversation_id, id, sequence_number, bool_or(
        metadata -> 'quotes' ?| array(SELECT json_array_elements_text(%(sought)s::json))
    ) OVER (PARTITION BY conversation_id ORDER BY sequence_number) AS may_quote
    FROM messages WHERE conversation_id = ANY(%(ids)s::uuid[]) AND role = 'assistant'
) AS answers
WHERE may_quote
GROUP BY conversation_id;

-- name: versions
SELECT id, sequence_number, role, follows, digest IS NOT NULL, discarded, aside FROM messages
WHERE conversation_id = %(id)s AND (discarded OR id = ANY(%(message_ids)s::uuid[]));

-- name: has_others
SELECT FROM messages
WHERE conversation_id = %(id)s AND NOT discarded AND role <> 'system'
  AND id <> ALL(%(message_ids)s::uuid[])
LIMIT 1;

-- name: forget_formers
DELETE FROM former_ids WHERE IN_SCOPE AND %(user)s IN (user_id, former_id)
RETURNING former_id;
