-- name: lock
SELECT FROM tenants WHERE IN_SCOPE FOR NO KEY UPDATE;

-- name: add_events
WITH numbered AS (
    UPDATE tenants SET last_event = last_event + %(count)s::integer WHERE IN_SCOPE
    RETURNING last_event - %(count)s::integer AS base
)
INSERT INTO events (tenant, cursor, type, user_id, record_id)
SELECT %(tenant)s, base + place, event ->> 0, event ->> 1, (event ->> 2)::uuid
FROM numbered, json_array_elements(%(events)s::json) WITH ORDINALITY AS e(event, place);

-- name: events_after
SELECT cursor, type, user_id, record_id, created_at FROM events
WHERE cursor > %(after)s
ORDER BY cursor
LIMIT %(limit)s;

-- name: published
SELECT published_event FROM tenants;

-- name: mark_published
WITH unnamed AS (
    UPDATE events SET user_id = NULL
    WHERE IN_SCOPE AND type = 'user.erased' AND cursor > %(after)s AND cursor <= %(cursor)s
)
UPDATE tenants SET published_event = %(cursor)s WHERE IN_SCOPE;

-- name: forget_user
-- Subscribers must hear who was erased, so that event keeps the id until it is published.
UPDATE events SET user_id = NULL
WHERE IN_SCOPE AND user_id = %(user)s AND NOT (%(publishes)s AND type = 'user.erased');
