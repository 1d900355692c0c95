-- name: add
-- A job knows only its conversation, which says whose it is. A first turn's conversation is not
-- stored yet. A batch may be sent twice, if its first answer was lost. Work that began before its
-- user was merged falls to the account.
INSERT INTO model_usage (
    tenant, at, id, user_id, project, agent, conversation_id, message_id, correlation_id, purpose,
    model, input_tokens, cached_input_tokens, cache_write_tokens, output_tokens, memory_tokens,
    estimated, cost
)
SELECT r.tenant, r.at, r.id,
       CASE WHEN NOT erased.user_too THEN coalesce(merged.user_id, r.user_id, c.user_id) END,
       coalesce(r.project, c.project), r.agent,
       CASE WHEN NOT erased.turn AND (c.id IS NOT NULL OR r.message_id IS NOT NULL)
            THEN r.conversation_id END,
       CASE WHEN NOT erased.turn THEN r.message_id END,
       CASE WHEN NOT erased.turn THEN r.correlation_id END,
       r.purpose, r.model, r.input_tokens, r.cached_input_tokens, r.cache_write_tokens,
       r.output_tokens, r.memory_tokens, r.estimated, r.cost
FROM json_to_recordset(%(rows)s::json) AS r(
    tenant text, at timestamptz, id uuid, since timestamptz, user_id text, project text, agent text,
    conversation_id uuid, message_id uuid, correlation_id text, purpose text, model text,
    input_tokens integer, cached_input_tokens integer, cache_write_tokens integer,
    output_tokens integer, memory_tokens integer, estimated boolean, cost float8, user_mark text,
    conversation_mark text
)
JOIN tenants t ON t.tenant = r.tenant
LEFT JOIN LATERAL (
    SELECT id, user_id, project FROM conversations
    WHERE tenant = r.tenant AND id = r.conversation_id LIMIT 1
) AS c ON true
LEFT JOIN LATERAL (
    SELECT user_id FROM former_ids
    WHERE tenant = r.tenant AND former_id = r.user_id AND merged_at >= r.since
    ORDER BY merged_at LIMIT 1
) AS merged ON true, LATERAL (
    SELECT count(*) > 0 AS turn, coalesce(bool_or(name = r.user_mark), false) AS user_too
    FROM (VALUES (r.user_mark), (r.conversation_mark)) AS named(name), LATERAL (
        SELECT erased_at FROM tombstones
        WHERE tenant = r.tenant AND mark = keyed(t.secret, name) LIMIT 1
    ) AS found
    WHERE erased_at >= r.since
) AS erased
ON CONFLICT DO NOTHING;

-- name: report
SELECT {columns} count(*) AS requests,
       sum(input_tokens) AS input_tokens, sum(cached_input_tokens) AS cached_input_tokens,
       sum(cache_write_tokens) AS cache_write_tokens, sum(output_tokens) AS output_tokens,
       sum(memory_tokens) AS memory_tokens, count(*) FILTER (WHERE estimated) AS estimated_requests,
       count(*) - count(cost) AS unpriced_requests,
       round(coalesce(sum(cost), 0)::numeric, 12) AS known_cost,
       CASE WHEN count(cost) = count(*) THEN round(sum(cost)::numeric, 12) END AS cost
FROM model_usage
WHERE {filters}
GROUP BY {groups}
HAVING count(*) > 0
ORDER BY {days} known_cost DESC, {columns} requests
LIMIT %(limit)s OFFSET %(offset)s;

-- name: expire
DELETE FROM model_usage
WHERE IN_SCOPE AND at <= (
    SELECT max(at) FROM (
        SELECT at FROM model_usage WHERE at < now() - %(days)s * interval '1 day'
        ORDER BY at LIMIT %(limit)s
    ) AS oldest
);

-- name: forget_user
UPDATE model_usage
SET user_id = NULL, conversation_id = NULL, message_id = NULL, correlation_id = NULL
WHERE IN_SCOPE AND (user_id = %(user)s OR starts_with(user_id, %(about)s));

-- name: forget_conversations
UPDATE model_usage SET conversation_id = NULL, message_id = NULL, correlation_id = NULL
WHERE IN_SCOPE AND conversation_id = ANY(%(ids)s::uuid[]);
