-- name: tenants
SELECT tenant, created_at FROM tenants ORDER BY tenant;

-- name: users
SELECT DISTINCT sender FROM messages m JOIN conversations c ON c.id = m.conversation_id
WHERE c.user_id IS NULL AND role = 'user'
UNION SELECT 'space:' || name FROM spaces
UNION SELECT user_id FROM ({owned}) AS owned WHERE user_id IS NOT NULL;

-- name: owners
-- By what stays the same in a merge. A lesson changes hands in other ways too, so it is not followed.
SELECT * FROM (
    SELECT md5((id, collection)::text), user_id FROM conversations
    UNION ALL SELECT md5((id, extract(epoch FROM said_at))::text), user_id FROM statements
    UNION ALL SELECT md5((id, extract(epoch FROM created_at))::text), user_id FROM documents
    UNION ALL SELECT md5((id, user_id)::text), user_id FROM traces
    UNION ALL SELECT md5((id, user_id)::text), user_id FROM guidance
) AS records
WHERE NOT starts_with(user_id, 'space:');

-- name: ids
SELECT id FROM {table};

-- name: messages
SELECT id FROM messages WHERE conversation_id = %(id)s;

-- name: revoked
SELECT id FROM keys WHERE revoked_at IS NOT NULL;

-- name: working_keys
SELECT id FROM keys WHERE revoked_at IS NULL;

-- name: deleted
-- An import may have brought one back.
SELECT record_id FROM events
WHERE type = %(type)s AND NOT EXISTS (SELECT FROM {table} WHERE id = record_id);

-- name: statements
SELECT id, fact_id FROM statements WHERE fact_id = ANY(%(ids)s::uuid[]);

-- name: still_stated
SELECT id FROM statements WHERE id = ANY(%(ids)s::bigint[]);

-- name: partly_forgotten
SELECT id, coalesce(parts, to_json(content)) FROM messages WHERE as_said IS NOT NULL;

-- name: contents
SELECT id, coalesce(parts, to_json(content)) FROM messages WHERE id = ANY(%(ids)s::uuid[]);

-- name: events_kept
SELECT last_event, coalesce((SELECT min(cursor) - 1 FROM events), last_event) FROM tenants;

-- name: tombstones
SELECT secret, array_agg(mark), array_agg(erased_at) FROM tenants, tombstones GROUP BY secret;

-- name: add_tombstones
-- They mean nothing under another secret.
INSERT INTO tombstones (tenant, mark, erased_at, event)
SELECT tenant, laid.mark, laid.erased_at, last_event
FROM tenants, unnest(%(marks)s::bytea[], %(times)s::timestamptz[]) AS laid(mark, erased_at)
WHERE secret = %(secret)s
ON CONFLICT (tenant, mark) DO NOTHING;
