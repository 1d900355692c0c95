-- name: held
SELECT (SELECT count(*) FROM conversations) AS conversations,
       (SELECT count(*) FROM messages) AS messages, (SELECT count(*) FROM facts) AS memories,
       (SELECT count(*) FROM documents) AS documents, (SELECT count(*) FROM keys) AS keys
FROM tenants;

-- name: exists
SELECT FROM tenants;

-- name: any_key
SELECT FROM keys LIMIT 1;

-- name: revoke_keys
UPDATE keys SET revoked_at = coalesce(revoked_at, now()) WHERE IN_SCOPE RETURNING id::text;

-- name: drop_jobs
DELETE FROM jobs WHERE IN_SCOPE;

-- name: lock_conversations
SELECT FROM conversations WHERE IN_SCOPE ORDER BY id FOR NO KEY UPDATE;

-- name: lock_tenant
-- Every record refers to this row, so none can be added from here on.
SELECT FROM tenants WHERE IN_SCOPE FOR UPDATE;

-- name: delete_in
in_{table} AS (DELETE FROM {table} WHERE IN_SCOPE AND (SELECT may FROM allowed) RETURNING 1);

-- name: delete_all
WITH allowed AS (SELECT NOT (%(only_if_gone)s AND EXISTS (SELECT FROM tenants)) AS may),
{deletions}
{deleted} LIMIT 1;

-- name: only_counted
SELECT tenant FROM counters EXCEPT SELECT tenant FROM tenants;
