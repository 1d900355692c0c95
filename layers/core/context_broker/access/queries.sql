-- name: create_key
-- 0.2.0 knows of no project or expiry. A key that has either is stored under a second hash, so that
-- after a rollback it is unknown, and not unlimited.
WITH founded AS (INSERT INTO tenants (tenant) VALUES (%(tenant)s) ON CONFLICT DO NOTHING)
INSERT INTO keys (tenant, digest, prefix, role, name, agent, user_id, project, expires_at)
SELECT %(tenant)s,
       CASE WHEN project IS NULL AND ends IS NULL THEN digest ELSE sha256(digest) END,
       %(prefix)s, %(role)s, %(name)s, %(agent)s, %(user)s, project, ends
FROM (VALUES (
    %(digest)s::bytea, %(project)s::text,
    -- A key cannot make one that outlives it.
    least(%(expires_at)s::timestamptz, (SELECT expires_at FROM keys WHERE id = %(maker)s::uuid))
)) AS given(digest, project, ends)
RETURNING id, tenant, prefix, role, name, agent, user_id, project, created_at, expires_at, revoked_at;

-- name: find_key
-- The one query without a tenant: this is where the tenant comes from.
SELECT tenant, role, user_id, agent, project, id::text, expires_at, revoked_at
FROM keys WHERE digest IN (%(digest)s::bytea, sha256(%(digest)s::bytea));

-- name: list_keys
SELECT id, tenant, prefix, role, name, agent, user_id, project, created_at, expires_at, revoked_at
FROM keys
WHERE (%(agent)s::text IS NULL OR agent = %(agent)s)
ORDER BY created_at, id
LIMIT %(limit)s OFFSET %(offset)s;

-- name: revoke_key
UPDATE keys SET revoked_at = coalesce(revoked_at, now())
WHERE IN_SCOPE AND id = %(id)s AND (%(agent)s::text IS NULL OR agent = %(agent)s)
RETURNING id, tenant, prefix, role, name, agent, user_id, project, created_at, expires_at, revoked_at;

-- name: revoke_users
-- The row stays, as the sign that this broker has had a key.
UPDATE keys SET revoked_at = coalesce(revoked_at, now()), user_id = NULL, name = NULL
WHERE IN_SCOPE AND user_id = %(user)s
RETURNING id::text;

-- name: any_key
-- The marks here and below are those of conversations/tombstones.py.
SELECT FROM keys UNION ALL
SELECT FROM tombstones JOIN tenants USING (tenant)
WHERE tenant = 'default' AND mark = keyed(secret, 'keys')
LIMIT 1;

-- name: found_tenant
-- Gives a row if the tenant was erased. Only a new key brings such a one back.
WITH absent AS (
    SELECT EXISTS (
        SELECT FROM tombstones JOIN tenants USING (tenant)
        WHERE tenant = 'default' AND mark = keyed(secret, 'tenant ' || %(tenant)s::text)
    ) AS is_erased
    WHERE NOT EXISTS (SELECT FROM tenants WHERE tenant = %(tenant)s::text)
), founded AS (
    INSERT INTO tenants (tenant) SELECT %(tenant)s::text FROM absent WHERE NOT is_erased
    ON CONFLICT DO NOTHING
)
SELECT FROM absent WHERE is_erased;

-- name: add_requests
-- A part of the next statement. A subject's minute starts with its first request.
ON CONFLICT (tenant, subject) DO UPDATE SET
    requests = excluded.requests + CASE WHEN c.ends_at > now() THEN c.requests ELSE 0 END,
    ends_at = CASE WHEN c.ends_at > now() THEN c.ends_at ELSE excluded.ends_at END
RETURNING requests - %(requests)s AS earlier, ends_at;

-- name: count_requests
-- Gives the limit that was met, if any. What a user's limit refuses is not counted against the key,
-- or one user could use up a key that many share. That also locks the two rows in one order.
WITH of_user AS (
    INSERT INTO request_counts AS c
    SELECT %(tenant)s, %(user)s, now() + interval '1 minute', %(requests)s
    WHERE %(per_user)s::integer IS NOT NULL
    {add_requests}
), of_key AS (
    INSERT INTO request_counts AS c
    SELECT %(tenant)s, %(key)s, now() + interval '1 minute', %(requests)s
    WHERE %(per_key)s::integer IS NOT NULL
      AND NOT EXISTS (SELECT FROM of_user WHERE earlier >= %(per_user)s)
    {add_requests}
)
SELECT kind, allowed, least(ceil(extract(epoch FROM ends_at - now())), 60)::integer
FROM (
    SELECT 'user' AS kind, %(per_user)s::integer AS allowed, * FROM of_user
    UNION ALL
    SELECT 'key', %(per_key)s::integer, * FROM of_key
) AS counted
WHERE earlier >= allowed;

-- name: forget_requests
DELETE FROM request_counts WHERE (tenant, subject) IN (
    SELECT tenant, subject FROM request_counts WHERE ends_at < now() FOR UPDATE SKIP LOCKED
);


-- name: add_audit
INSERT INTO broker_audit_log (
    tenant, ts, agent_role, agent, user_id, server, tool, args_hash, success, result_size,
    duration_ms, error, correlation_id, key_id
)
SELECT tenant, ts, agent_role, agent, user_id, server, tool, args_hash, success, result_size,
       duration_ms, error, correlation_id, key_id
FROM json_populate_recordset(NULL::broker_audit_log, %(rows)s::json);

