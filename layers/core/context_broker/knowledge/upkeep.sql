-- name: merge_duplicates
-- A standing fact with no triple joins one that says the same. Its statements move to that one's
-- slot, so the two stay merged, and it ends when that one does.
WITH standing AS (
    SELECT id, predicate, first_value(id) OVER (
        PARTITION BY user_id, gist, CASE WHEN category = 'historical' THEN valid_from END
        ORDER BY predicate IS NULL, position
    ) AS keeper
    FROM facts WHERE invalid_at IS NULL
), duplicates AS (
    SELECT id, keeper FROM standing WHERE id <> keeper AND predicate IS NULL LIMIT %(limit)s
)
UPDATE statements s
SET fact_id = NULL, relation = home.relation, denies = home.denies, about = home.about,
    value = home.value
FROM duplicates, LATERAL (
    SELECT * FROM statements WHERE fact_id = keeper LIMIT 1
) AS home
WHERE IN_SCOPE AND s.fact_id = duplicates.id
RETURNING duplicates.id, s.user_id, s.relation, s.about, s.value;

-- name: drop_old_events
DELETE FROM events
WHERE IN_SCOPE
  AND created_at < now() - %(event_retention_days)s::float8 * interval '1 day'
  AND (NOT %(publishes)s OR cursor <= (SELECT published_event FROM tenants));
