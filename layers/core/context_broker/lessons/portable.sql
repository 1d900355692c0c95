-- name: trace
SELECT json_build_array(id, position) AS place, id, user_id, project, agent, intent, constraints,
       action, justification, concepts, tool_calls, domain, confidence, successes, failures,
       merged_into, copy_of, method, conversation_id, message_ids, created_at, reported_at
FROM traces
WHERE position > %(number)s::bigint AND (%(user)s::text IS NULL OR user_id = %(user)s)
ORDER BY position;

-- name: guidance
SELECT json_build_array(id) AS place, id, user_id, project, agent, kind, name, description, body,
       tags, globs, provenance, origin, by_admin, review, trace_id, updated_at
FROM guidance
WHERE id > %(id)s AND (%(user)s::text IS NULL OR user_id = %(user)s)
ORDER BY id;
