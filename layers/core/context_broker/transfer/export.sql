-- Each gives `place`, which orders its rows and is the cursor, and then the record's fields.

-- name: page
-- The rows that start within so many bytes, each with the bytes up to its end.
SELECT text, through FROM (
    SELECT text, sum(octet_length(text)) OVER (ROWS UNBOUNDED PRECEDING) AS through
    FROM (SELECT row_to_json(chosen)::text AS text FROM ({rows} LIMIT %(limit)s) AS chosen OFFSET 0)
        AS written
) AS measured
WHERE through - octet_length(text) <= %(bytes)s::bigint;

-- name: own
-- A user sees the lessons that are shared, and their bundle leaves those out.
(%(user)s::text IS NULL OR user_id = %(user)s);

-- name: tenants_with_data
SELECT tenant FROM tenants t
WHERE EXISTS (SELECT FROM conversations WHERE tenant = t.tenant AND {own})
   OR EXISTS (SELECT FROM statements WHERE tenant = t.tenant AND {own})
   OR EXISTS (SELECT FROM entities WHERE tenant = t.tenant AND {own})
   OR EXISTS (SELECT FROM traces WHERE tenant = t.tenant AND {own})
   OR EXISTS (SELECT FROM guidance WHERE tenant = t.tenant AND {own})
ORDER BY tenant;

-- name: conversation
SELECT json_build_array(id) AS place, id, user_id, flow_id, project, agent, title, created_at,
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

-- name: window
SELECT json_build_array(id) AS place, id, conversation_id, participant_id, build_type,
       requested_tokens, max_token_budget, compressed_through, strategy, created_at
FROM context_windows
WHERE id > %(id)s AND conversation_id IN (SELECT id FROM conversations)
ORDER BY id;

-- name: entity
SELECT json_build_array(id) AS place, id, user_id, project, agent, label, key, properties, created_at
FROM entities
WHERE id > %(id)s
ORDER BY id;

-- name: statement
-- In the order of knowledge/timeline.py, so that no part of an import merges what the rest splits.
SELECT json_build_array(s.key, s.id, held_at) AS place, s.key AS id, s.user_id, s.project, s.topic,
       s.content, s.category, s.subject, s.predicate, s.object, s.relation, s.denies, s.about,
       s.value, s.said_at, s.valid_from, s.invalid_at, s.method, s.conversation_id, s.message_ids,
       s.metadata, s.pinned, s.utc_offset, s.valid_from_precision, s.invalid_at_precision, s.quote,
       s.section, s.stance, s.matters,
       (SELECT key FROM statements WHERE id = s.replaced_by) AS replaced_by,
       array(SELECT key FROM statements WHERE replaced_by = s.id) AS replaces,
       (
           SELECT row_to_json(f) FROM (
               SELECT id, valid_from, invalid_at, superseded_by, created_at FROM facts
               WHERE id = s.fact_id
           ) AS f
       ) AS fact
FROM statements s, LATERAL (
    SELECT CASE WHEN invalid_at < said_at THEN valid_from ELSE greatest(said_at, valid_from) END
) AS held(held_at)
WHERE (held_at, s.id) > (coalesce(%(time)s::timestamptz, '-infinity'), %(number)s::bigint)
ORDER BY held_at, s.id;

-- name: relationship
-- Of one user's, only those whose ends are in the bundle too.
SELECT json_build_array(id) AS place, id, user_id, project, agent, source_id, target_id,
       type AS relationship_type, properties, created_at
FROM relationships r
WHERE id > %(id)s AND source_id IN (SELECT id FROM entities)
  AND target_id IN (SELECT id FROM entities)
ORDER BY id;

-- name: trace
SELECT json_build_array(id, position) AS place, id, user_id, project, agent, intent, constraints,
       action, justification, concepts, tool_calls, domain, confidence, successes, failures,
       merged_into, copy_of, method, conversation_id, message_ids, created_at, reported_at
FROM traces
WHERE position > %(number)s::bigint AND {own}
ORDER BY position;

-- name: guidance
SELECT json_build_array(id) AS place, id, user_id, project, agent, kind, name, description, body,
       tags, globs, provenance, origin, by_admin, review, trace_id, updated_at
FROM guidance
WHERE id > %(id)s AND {own}
ORDER BY id;
