-- name: waiting
SELECT f.id, message_id, reach, quote, words, c.id, c.user_id, sequence_number, m.created_at
FROM forgettings f JOIN messages m ON m.id = f.message_id
JOIN conversations c ON c.id = m.conversation_id
ORDER BY f.id;

-- name: done
DELETE FROM forgettings WHERE IN_SCOPE AND id = %(id)s;

-- name: earlier
-- Each conversation of the message's user, with the first and the last position to go.
SELECT c.id, c.forgotten_through, last
FROM conversations c, LATERAL (
    SELECT max(sequence_number) AS last FROM messages
    WHERE conversation_id = c.id AND CASE WHEN c.id = %(conversation_id)s
        THEN sequence_number <= %(sequence_number)s ELSE created_at <= %(created_at)s END
) AS said
WHERE (c.user_id IS NOT NULL OR c.id = %(conversation_id)s) AND last > c.forgotten_through;

-- name: at_keys
SELECT c.id, array_agg(sequence_number) FROM unnest(%(keys)s::bigint[]) AS key
JOIN conversations c ON c.collection = key >> 32
JOIN messages m ON m.conversation_id = c.id AND m.sequence_number = key & 4294967295
WHERE m.created_at <= %(created_at)s OR role = 'assistant' AND %(later_answers)s
GROUP BY c.id;

-- name: lock
SELECT collection, forgotten_through FROM conversations
WHERE IN_SCOPE AND id = %(id)s
FOR NO KEY UPDATE;

-- name: said
-- The messages at those numbers, each with what follows it up to the end of the reply.
SELECT DISTINCT ON (m.sequence_number)
       m.id, m.sequence_number, role, sender, created_at, tool_calls, tool_call_id, original::text,
       coalesce(parts, to_json(content)) AS content, aside OR NOT discarded AS is_remembered,
       m.sequence_number = number AND role <> 'tool' AS is_named
FROM unnest(%(numbers)s::integer[]) AS number, LATERAL (
    SELECT * FROM messages
    WHERE conversation_id = %(id)s AND role <> 'system'
      AND (aside OR NOT discarded OR sequence_number = number)
      AND sequence_number BETWEEN number AND coalesce((
          SELECT min(sequence_number) FROM messages
          WHERE conversation_id = %(id)s AND sequence_number > number AND (aside OR NOT discarded)
            AND role IN ('user', 'assistant') AND tool_calls IS NULL
      ), 2147483647)
    OFFSET 0
) AS m
ORDER BY m.sequence_number, is_named DESC;

-- name: rewrite
-- The messages after each move up by the tokens that it has lost.
WITH given AS (
    SELECT g.*, m.sequence_number, CASE WHEN discarded THEN 0 ELSE g.tokens - m.tokens END AS more
    FROM json_to_recordset(%(rows)s::json)
        AS g(id uuid, content text, parts json, tool_calls json, tokens integer)
    JOIN messages m ON m.id = g.id
), total AS (
    UPDATE conversations SET total_tokens = total_tokens + (SELECT coalesce(sum(more), 0) FROM given)
    WHERE IN_SCOPE AND id = %(id)s
), later AS (
    SELECT m.id, given.id IS NOT NULL AS is_given, given.content, given.parts, given.tokens,
           given.tool_calls,
           sum(coalesce(more, 0)) OVER (ORDER BY m.sequence_number) - coalesce(more, 0) AS shift
    FROM messages m LEFT JOIN given ON given.id = m.id
    WHERE conversation_id = %(id)s AND m.sequence_number >= (SELECT min(sequence_number) FROM given)
)
UPDATE messages m SET
    token_offset = token_offset + shift,
    tokens = coalesce(later.tokens, m.tokens),
    content = CASE WHEN is_given THEN later.content ELSE m.content END,
    parts = CASE WHEN is_given THEN later.parts ELSE m.parts END,
    tool_calls = CASE WHEN is_given THEN later.tool_calls ELSE m.tool_calls END,
    original = CASE WHEN NOT is_given THEN original END,
    as_said = coalesce(as_said, CASE WHEN is_given THEN json_build_object(
        'content', coalesce(m.parts, to_json(m.content)), 'original', original,
        'tool_calls', m.tool_calls
    ) END)
FROM later
WHERE IN_SCOPE AND m.id = later.id;

-- name: forget_through
UPDATE conversations SET forgotten_through = %(last)s WHERE IN_SCOPE AND id = %(id)s;
