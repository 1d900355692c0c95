-- name: columns
t.id, t.intent, t.constraints, t.action, t.justification, t.concepts, t.tool_calls, t.domain,
t.user_id, t.project, t.agent, t.confidence::float8, t.successes, t.failures, t.method,
t.conversation_id, t.created_at, t.position,
coalesce(
    (SELECT kind FROM guidance WHERE trace_id = t.id),
    CASE WHEN t.successes + t.failures > 0 THEN 'validated' ELSE 'captured' END
) AS status,
array(
    SELECT p.id FROM precedents link JOIN traces p ON p.id = precedent_id
    WHERE link.trace_id = t.id AND p.merged_into IS NULL AND {sees_p}
    ORDER BY similarity DESC
) AS precedents;

-- name: add
INSERT INTO traces (
    tenant, id, user_id, project, agent, intent, constraints, action, justification, concepts,
    tool_calls, domain, method, conversation_id, message_ids, collection, position
)
SELECT %(tenant)s, id, user_id, project, agent, intent, constraints, action, justification, concepts,
       tool_calls, domain, method, conversation_id, message_ids, collection, position
FROM json_populate_record(NULL::traces, %(row)s::json);

-- name: copy_of
SELECT id FROM traces WHERE copy_of = %(id)s AND user_id = %(user)s;

-- name: copy
-- It names the same messages, so that erasing them erases it too.
INSERT INTO traces (
    tenant, id, user_id, copy_of, collection, position, project, agent, intent, constraints, action,
    justification, concepts, tool_calls, domain, method, conversation_id, message_ids
)
SELECT tenant, %(copy)s, %(user)s, id, %(collection)s, %(position)s, project, agent, intent,
       constraints, action, justification, concepts, '[]', domain, method, conversation_id,
       message_ids
FROM traces WHERE id = %(id)s;

-- name: get
SELECT {columns} FROM traces t
WHERE {sees_t}
  AND t.id = (SELECT coalesce(merged_into, id) FROM traces WHERE id = %(id)s);

-- name: at
SELECT {columns} FROM traces t
WHERE {sees_t} AND t.collection = %(collection)s AND t.position = ANY(%(positions)s::integer[]);

-- name: newest
SELECT {columns} FROM traces t WHERE {sees_t} AND t.merged_into IS NULL
ORDER BY t.collection DESC, t.position DESC
LIMIT %(limit)s OFFSET %(offset)s;

-- name: unlinked
SELECT {columns} FROM traces t WHERE {sees_t} AND NOT t.linked ORDER BY t.position LIMIT %(limit)s;

-- name: link
WITH done AS (
    UPDATE traces SET linked = true WHERE IN_SCOPE AND id = %(id)s AND NOT linked
    RETURNING id
)
INSERT INTO precedents (tenant, trace_id, precedent_id, similarity, repeats)
SELECT %(tenant)s, done.id, found.id, similarity, repeats
FROM done, json_to_recordset(%(found)s::json) AS found(id uuid, similarity real, repeats boolean)
WHERE EXISTS (SELECT FROM traces WHERE id = found.id);

-- name: validate
UPDATE traces SET
    confidence = least(greatest(confidence + %(step)s::numeric, 0), 1),
    successes = successes + %(success)s::boolean::integer,
    failures = failures + (NOT %(success)s::boolean)::integer,
    reported_at = now()
WHERE IN_SCOPE AND id = %(id)s;

-- name: tool_stats
-- A merged trace's outcomes are counted with the trace that it joined.
SELECT name, sum(calls)::bigint AS calls, sum(failed)::bigint AS failed_calls, count(*) AS traces,
       coalesce(sum(successes) FILTER (WHERE merged_into IS NULL), 0) AS successes,
       coalesce(sum(failures) FILTER (WHERE merged_into IS NULL), 0) AS failures
FROM traces t, LATERAL (
    SELECT call ->> 'name' AS name, count(*) AS calls,
           count(*) FILTER (WHERE call ->> 'success' = 'false') AS failed
    FROM jsonb_array_elements(tool_calls) AS call GROUP BY 1
) AS used
WHERE {sees_t}
GROUP BY name ORDER BY calls DESC, name
LIMIT %(limit)s;

-- name: guidance_from
SELECT id FROM guidance WHERE trace_id = ANY(%(ids)s::uuid[]);

-- name: delete
WITH freed AS (
    UPDATE traces SET merged_into = NULL
    WHERE IN_SCOPE AND merged_into = ANY(%(ids)s::uuid[]) AND id <> ALL(%(ids)s::uuid[])
)
DELETE FROM traces WHERE IN_SCOPE AND id = ANY(%(ids)s::uuid[])
RETURNING id, user_id, collection, position;

-- name: to_erase
SELECT id FROM traces
WHERE (
    user_id = %(user)s::text OR conversation_id = ANY(%(conversations)s::uuid[])
    OR conversation_id = ANY(%(partly)s::uuid[]) AND message_ids && %(messages)s::uuid[]
);

-- name: expired
SELECT id FROM traces t
WHERE greatest(created_at, reported_at) < now() - %(days)s::float8 * interval '1 day'
  AND NOT EXISTS (SELECT FROM guidance WHERE trace_id = t.id AND review = 'approved')
ORDER BY position DESC
LIMIT %(limit)s;

-- name: repeats_and_copies
WITH repeats AS (SELECT id FROM traces WHERE id = %(id)s OR merged_into = %(id)s)
SELECT id FROM repeats
UNION SELECT id FROM traces WHERE copy_of IN (SELECT id FROM repeats);


-- name: is_visible
EXISTS (
    SELECT FROM traces t
    WHERE t.collection = passages.collection AND t.position = passages.position
      AND t.merged_into IS NULL AND coalesce(t.position < %(before)s::integer, true) AND {sees_t}
    OFFSET 0
);

