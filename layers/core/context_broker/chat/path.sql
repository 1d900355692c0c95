-- name: whole
-- In the order of a Turn.
m.id::text, sequence_number, role, sender,
coalesce(with_attachments(m.parts, m.tenant, m.conversation_id, m.attached), to_json(content)), tool_calls,
tool_call_id, m.created_at, tokens, token_offset,
with_attachments(m.original, m.tenant, m.conversation_id, m.attached), false;

-- name: outline
m.id::text, sequence_number, role, sender, m.created_at, token_offset, digest,
sequence_number <= (SELECT erased_through FROM conversations WHERE id = %(id)s);

-- name: path
-- A turn with no link, or whose link has been erased, follows the current one before it.
-- With `is_whole` as a parameter, PostgreSQL would plan it anew at every call.
SELECT {columns} FROM (
    WITH RECURSIVE back AS (
        SELECT id, sequence_number AS number, follows, digest IS NULL AS is_unlinked,
               role, 0::bigint AS spent, 1 AS count
        FROM messages WHERE id = %(last)s AND conversation_id = %(id)s
        UNION ALL
        SELECT before.id, before.sequence_number, before.follows, before.digest IS NULL,
               before.role, spent + before.tokens, count + 1
        FROM back, LATERAL (
            (SELECT * FROM messages WHERE NOT {is_whole} AND id = back.follows)
            UNION ALL (
                SELECT * FROM messages
                WHERE conversation_id = %(id)s AND sequence_number < back.number
                  AND NOT discarded AND ({is_whole} OR is_unlinked OR back.follows IS NOT NULL)
                ORDER BY sequence_number DESC
                LIMIT 1
            )
            LIMIT 1
        ) AS before
        WHERE spent <= %(tokens)s OR count < %(count)s OR back.role = 'tool'
    )
    SELECT id, count FROM back
) AS found, LATERAL (SELECT * FROM messages WHERE id = found.id LIMIT 1) AS m
ORDER BY count DESC;

-- name: instructions
-- The items of those messages that may hold any.
SELECT with_attachments(original, tenant, conversation_id, attached) -> 'items' FROM messages
WHERE conversation_id = %(id)s AND sequence_number < %(before)s AND NOT discarded
  AND original ->> 'protocol' = %(protocol)s AND original::text ~ '"(system|developer|compaction)"'
ORDER BY sequence_number;

-- name: stored
SELECT total_messages, total_tokens,
       EXISTS (
           SELECT FROM messages WHERE conversation_id = c.id AND role = 'system' AND NOT discarded
       ),
       EXISTS (
           SELECT FROM messages
           WHERE conversation_id = c.id AND sequence_number > c.last_sequence - %(recent)s::integer
             AND role = 'tool' AND NOT discarded
       )
FROM conversations c
WHERE id = %(id)s;
