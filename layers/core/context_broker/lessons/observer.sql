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

-- name: separate_traces
UPDATE traces record SET user_id = %(prefix)s::text || conversation_id
WHERE IN_SCOPE AND {misfiled};

-- name: separate_rules
UPDATE guidance g SET user_id = t.user_id FROM traces t
WHERE IN_SCOPE AND g.trace_id = t.id AND g.user_id <> t.user_id
  AND starts_with(t.user_id, %(prefix)s);
