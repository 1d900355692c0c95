-- name: conversation
SELECT json_build_array(id) AS place, id, name, user_id, flow_id, project, agent, title, created_at,
       updated_at, metadata, title_source, erased_through, forgotten_through,
       least(newest, coalesce((
           SELECT sequence_number FROM extraction_marks WHERE conversation_id = c.id
       ), 0)) AS extracted_through,
       least(newest, coalesce((
           SELECT sequence_number FROM observation_marks WHERE conversation_id = c.id
       ), 0)) AS observed_through,
       (SELECT pretending_at FROM extraction_marks WHERE conversation_id = c.id) AS pretending_at
FROM conversations c, LATERAL (
    SELECT coalesce(max(sequence_number), 0) AS newest FROM messages
    WHERE conversation_id = c.id
) AS last
WHERE id > %(id)s
ORDER BY id;

-- name: message
SELECT json_build_array(conversation_id, sequence_number) AS place, id, conversation_id,
       sequence_number, role, sender, recipient,
       coalesce(with_attachments(parts, tenant, conversation_id, attached), to_json(content)) AS content,
       tool_calls, tool_call_id, model_name, priority, idempotency_key, repeat_count, discarded,
       aside, interrupted, pinned, created_at, utc_offset, metadata, digest, follows,
       aliases, with_attachments(original, tenant, conversation_id, attached) AS original,
       with_attachments(as_said, tenant, conversation_id, attached) AS as_said
FROM messages m
WHERE (conversation_id, sequence_number) > (%(id)s, %(number)s::integer)
  AND conversation_id IN (SELECT id FROM conversations)
ORDER BY conversation_id, sequence_number;

-- name: settle_conversation
-- Its marks come too, so that what was read for facts, or deleted since, is not read again.
WITH extracted AS (
    INSERT INTO extraction_marks VALUES (%(tenant)s, %(id)s, %(extracted_through)s, %(pretending_at)s)
), observed AS (
    INSERT INTO observation_marks VALUES (%(tenant)s, %(id)s, %(observed_through)s)
)
UPDATE conversations
SET updated_at = %(updated_at)s, title_source = %(title_source)s,
    erased_through = %(erased_through)s, forgotten_through = %(forgotten_through)s
WHERE IN_SCOPE AND id = %(id)s;

-- name: updated_at
SELECT updated_at, collection, forgotten_through FROM conversations WHERE id = %(id)s;

-- name: keep_updated_at
UPDATE conversations SET updated_at = %(updated_at)s WHERE IN_SCOPE AND id = %(id)s;

-- name: skip_to
UPDATE conversations SET last_sequence = %(sequence)s::integer - 1
WHERE IN_SCOPE AND id = %(id)s AND last_sequence < %(sequence)s::integer;
