-- name: unread
-- A window's quoted layers come from `memory`, and are not news if a client stores them. A
-- sub-agent's prompt was written by a model. Text is cut with some to spare, so that a secret at the
-- cut is still whole when it is redacted.
SELECT id, sequence_number, role, sender,
       coalesce(parts, to_json(left(content, %(chars)s::integer + 1000))), created_at, utc_offset
FROM messages
WHERE conversation_id = %(id)s AND (aside OR NOT discarded)
  AND role IN ('user', 'assistant') AND sender NOT IN ('memory', 'sub-agent')
  AND (content <> '' OR parts IS NOT NULL)
  AND sequence_number > coalesce((
      SELECT sequence_number FROM extraction_marks
      WHERE conversation_id = %(id)s
  ), 0)
ORDER BY sequence_number
LIMIT %(limit)s;

-- name: earlier
-- The senders are newest first. They show whether one person is speaking, or a group.
SELECT array(
           SELECT sender FROM messages
           WHERE conversation_id = %(id)s AND role = 'user' AND sender <> 'memory'
             AND sequence_number <= mark.sequence_number
           ORDER BY sequence_number DESC
           LIMIT 50
       ),
       pretending_at
FROM extraction_marks mark WHERE conversation_id = %(id)s;

-- name: last_read
-- In the form of `unread`: the last turn of a user and of an assistant, which the next may refer to.
SELECT said.* FROM extraction_marks mark, unnest(ARRAY['user', 'assistant']) AS wanted, LATERAL (
    SELECT id, sequence_number, role, sender,
           coalesce(parts, to_json(left(content, %(chars)s::integer + 1000))), created_at, utc_offset
    FROM messages
    WHERE conversation_id = %(id)s AND NOT discarded AND role = wanted AND sender <> 'memory'
      AND sequence_number <= mark.sequence_number
    ORDER BY sequence_number DESC
    LIMIT 1
) AS said
WHERE mark.conversation_id = %(id)s
ORDER BY said.sequence_number;

-- name: advance
INSERT INTO extraction_marks
SELECT tenant, id, coalesce(%(through)s::integer, last_sequence), %(pretending_at)s::timestamptz
FROM conversations WHERE id = %(id)s
ON CONFLICT (tenant, conversation_id) DO UPDATE
SET sequence_number = excluded.sequence_number, pretending_at = excluded.pretending_at;

-- name: prompts
-- The start of a system prompt, or of the instructions that came with a Responses request.
SELECT left(CASE WHEN role = 'system' THEN coalesce(content, parts -> 0 ->> 'text')
                 ELSE metadata ->> 'instructions' END, 600)
FROM messages WHERE conversation_id = %(id)s AND sequence_number <= 2 AND NOT discarded;

-- name: before
SELECT m.id, role, sender, coalesce(parts, to_json(content))
FROM messages m JOIN conversations c ON c.id = conversation_id
WHERE c.id = %(id)s AND sequence_number < %(before)s AND sequence_number > forgotten_through
  AND NOT discarded AND role IN ('user', 'assistant') AND sender NOT IN ('memory', 'sub-agent')
  AND (content <> '' OR parts IS NOT NULL)
ORDER BY sequence_number DESC
LIMIT %(limit)s;

-- name: forgotten
-- The digest is of the turns that a batch may hold or show, where sentences have been taken out.
SELECT forgotten_through AS everything_through, coalesce(obeyed_through, 0) AS obeyed_through,
       EXISTS (
           SELECT FROM forgettings f JOIN messages m ON m.id = f.message_id
           JOIN conversations asked ON asked.id = m.conversation_id
           WHERE asked.id = c.id OR asked.user_id = c.user_id
       ) AS is_under_way,
       (SELECT sum(hashtext(coalesce(content, parts::text))) FROM (
           SELECT * FROM messages
           WHERE conversation_id = c.id AND sequence_number > coalesce(mark.sequence_number, 0) - 50
           ORDER BY sequence_number LIMIT 1000
       ) AS near WHERE as_said IS NOT NULL) AS digest
FROM conversations c LEFT JOIN extraction_marks mark ON mark.conversation_id = c.id
WHERE c.id = %(id)s;

-- name: tries
SELECT coalesce(max(attempts), 0) FROM jobs WHERE epoch = %(epoch)s;
