-- name: states
SELECT name, fingerprint, extract(epoch FROM now() - checked_at)::float8, error
FROM brokered_servers WHERE tenant = 'default';

-- name: entries
SELECT server, name, position, size FROM brokered_tools
WHERE tenant = 'default' AND server = ANY(%(servers)s::text[])
ORDER BY position;

-- name: definitions
SELECT position, definition FROM brokered_tools
WHERE tenant = 'default' AND position = ANY(%(positions)s::integer[]);

-- name: of_server
SELECT position, definition FROM brokered_tools WHERE tenant = 'default' AND server = %(server)s;

-- name: drop_tools
DELETE FROM brokered_tools WHERE tenant = 'default' AND position = ANY(%(positions)s::integer[]);

-- name: add_tools
INSERT INTO brokered_tools (tenant, server, name, position, definition, size)
SELECT 'default', %(server)s, name, position, definition, length(definition::text)
FROM json_to_recordset(%(tools)s::json) AS t(name text, position integer, definition json);

-- name: checked
INSERT INTO brokered_servers VALUES ('default', %(server)s, %(fingerprint)s, now(), %(error)s)
ON CONFLICT (tenant, name) DO UPDATE
SET fingerprint = excluded.fingerprint, checked_at = now(), error = excluded.error;

-- name: outdate
UPDATE brokered_servers SET checked_at = 'epoch'
WHERE tenant = 'default' AND name = ANY(%(servers)s::text[]);

-- name: drop_server
DELETE FROM brokered_servers WHERE tenant = 'default' AND name = %(server)s;

-- name: is_refreshing
SELECT FROM jobs WHERE kind = 'tool_refresh' AND NOT dead;
