-- name: owner
SELECT user_id, flow_id, (
    SELECT sender FROM messages
    WHERE conversation_id = c.id AND sequence_number <= %(through)s
      AND role = 'user' AND sender <> 'memory'
    ORDER BY sequence_number DESC
    LIMIT 1
), agent, project
FROM conversations c WHERE id = %(id)s;

-- name: unread
SELECT id, sequence_number, role, coalesce(parts, to_json(left(content, %(chars)s))) AS content,
       tool_calls
FROM messages
WHERE conversation_id = %(id)s AND (aside OR NOT discarded) AND NOT interrupted
  AND role <> 'system' AND sender <> 'memory'
  AND sequence_number > coalesce((
      SELECT sequence_number FROM observation_marks
      WHERE conversation_id = %(id)s
  ), 0)
ORDER BY sequence_number
LIMIT %(limit)s;

-- name: advance
INSERT INTO observation_marks VALUES (%(tenant)s, %(id)s, %(through)s)
ON CONFLICT (tenant, conversation_id) DO UPDATE SET sequence_number = excluded.sequence_number;

-- name: await_answer
-- A repeat joins the trace that it repeats, which is then given its outcome.
WITH keeper AS (
    UPDATE traces SET reported_at = now()
    WHERE IN_SCOPE AND id = %(repeated)s::uuid AND merged_into IS NULL
    RETURNING id
)
UPDATE traces SET awaits_after = %(through)s, merged_into = (SELECT id FROM keeper)
WHERE IN_SCOPE AND id = %(trace)s;

-- name: answered
-- Only the person whom the turn answered can say how it went.
SELECT t.id, t.intent, t.action, coalesce(left(said.content, %(chars)s), '') AS answer
FROM traces t, LATERAL (
    SELECT content FROM messages
    WHERE conversation_id = %(id)s AND sequence_number > t.awaits_after AND role = 'user'
      AND NOT discarded AND sender = (
          SELECT sender FROM messages
          WHERE conversation_id = %(id)s AND sequence_number <= t.awaits_after
            AND role = 'user' AND sender <> 'memory'
          ORDER BY sequence_number DESC
          LIMIT 1
      )
    ORDER BY sequence_number
    LIMIT 1
) AS said
WHERE t.conversation_id = %(id)s AND t.awaits_after IS NOT NULL
  -- The user never answered a turn that was made again.
  AND NOT EXISTS (
      SELECT FROM messages
      WHERE conversation_id = %(id)s AND sequence_number = t.awaits_after AND discarded
  )
ORDER BY t.awaits_after
LIMIT 1;

-- name: stop_awaiting
UPDATE traces SET awaits_after = NULL WHERE IN_SCOPE AND id = %(id)s;
