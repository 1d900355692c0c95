-- name: acquire
INSERT INTO leases (tenant, name, token, expires_at)
VALUES (%(tenant)s, %(name)s, %(token)s, now() + make_interval(secs => %(seconds)s))
ON CONFLICT (tenant, name) DO UPDATE SET token = excluded.token, expires_at = excluded.expires_at
WHERE leases.expires_at < now();

-- name: release
DELETE FROM leases WHERE IN_SCOPE AND name = %(name)s AND token = %(token)s;

-- name: renew
UPDATE leases SET expires_at = now() + make_interval(secs => %(seconds)s)
WHERE IN_SCOPE AND name = %(name)s AND token = %(token)s;
