-- name: lay
INSERT INTO tombstones (tenant, mark, erased_at, event)
SELECT tenant, keyed(secret, name), clock_timestamp(), last_event
FROM tenants, json_array_elements_text(%(names)s::json) AS name
ON CONFLICT (tenant, mark) DO UPDATE SET erased_at = excluded.erased_at, event = excluded.event;

-- name: lift
DELETE FROM tombstones
WHERE IN_SCOPE AND mark = ANY(array(
    SELECT keyed(secret, name) FROM tenants, json_array_elements_text(%(names)s::json) AS name
));

-- name: find
-- The lateral join keeps this to one index look-up a name, whatever the statistics say.
SELECT name, erased_at, event
FROM tenants, json_array_elements_text(%(names)s::json) AS name, LATERAL (
    SELECT erased_at, event FROM tombstones WHERE mark = keyed(secret, name) LIMIT 1
) AS found
WHERE event > %(after)s::bigint;

-- name: any_after
SELECT FROM tombstones WHERE event > %(after)s::bigint LIMIT 1;
