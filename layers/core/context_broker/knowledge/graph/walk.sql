-- name: one_way
-- Two things keep the planner on the index that is already in order, so that an entity with 50,000
-- facts costs what one with 50 does: a limit that it cannot see, and IS TRUE, which no index serves.
SELECT id AS fact, {far} AS "end", confirmed_at FROM facts
WHERE {near} = start AND {far} IS NOT NULL
  AND (user_id = %(user)s AND valid_from <= %(as_of)s) IS TRUE
  AND coalesce(invalid_at > %(as_of)s, true)
ORDER BY confirmed_at DESC
LIMIT (SELECT %(each)s::integer);

-- name: steps
SELECT start, near.*
FROM unnest(%(starts)s::uuid[]) AS start, LATERAL (
    ({outward}) UNION ({inward})
    ORDER BY confirmed_at DESC
    LIMIT %(each)s::integer
) AS near;

-- name: copy_state
SELECT unreachable,
       clearing OR EXISTS (
           SELECT FROM graph_changes WHERE user_id = %(user)s
       )
FROM graph_copies WHERE graph = %(graph)s;

-- name: note_unreachable
UPDATE graph_copies SET unreachable = true
WHERE IN_SCOPE AND EXISTS (SELECT FROM graph_copies WHERE IN_SCOPE FOR NO KEY UPDATE SKIP LOCKED);
