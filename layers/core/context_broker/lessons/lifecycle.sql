-- name: standing
-- What a trace's outcomes make it, if anything.
CASE
    WHEN t.merged_into IS NOT NULL THEN NULL
    WHEN t.confidence >= 0.7 AND t.successes >= 3 THEN 'rule'
    WHEN t.confidence <= 0.2 AND t.failures >= 2 THEN 'anti_pattern'
END;

-- name: merge_one
-- A trace joins an earlier repeat of it with the same owner, unless their outcomes are opposed.
WITH pair AS (
    SELECT t.id, t.confidence, t.successes, t.failures, p.id AS keeper,
           greatest(t.created_at, t.reported_at) AS reported_at
    FROM precedents link
    JOIN traces t ON t.id = link.trace_id
    JOIN traces earlier ON earlier.id = link.precedent_id
    JOIN traces p ON p.id = coalesce(earlier.merged_into, earlier.id)
    WHERE link.repeats AND {sees_t}
      AND t.merged_into IS NULL AND t.id <> p.id
      AND (t.user_id, t.project, t.agent) IS NOT DISTINCT FROM (p.user_id, p.project, p.agent)
      AND sign(t.confidence - 0.5) * sign(p.confidence - 0.5) >= 0
    ORDER BY t.position, p.position
    LIMIT 1
), joined AS (
    UPDATE traces SET merged_into = keeper FROM pair
    WHERE IN_SCOPE AND (traces.id = pair.id OR merged_into = pair.id)
)
UPDATE traces k SET
    confidence = least(greatest(k.confidence + pair.confidence - 0.5, 0), 1),
    successes = k.successes + pair.successes,
    failures = k.failures + pair.failures,
    reported_at = greatest(k.reported_at, pair.reported_at)
FROM pair WHERE IN_SCOPE AND k.id = keeper
RETURNING k.id, k.user_id;

-- name: to_demote
SELECT g.id FROM traces t JOIN guidance g ON g.trace_id = t.id
WHERE {sees_t} AND coalesce(t.id = %(only)s::uuid, true) AND g.kind IS DISTINCT FROM {standing};

-- name: to_promote
SELECT t.id, {standing} FROM traces t
WHERE {sees_t} AND {standing} IS NOT NULL
  AND NOT EXISTS (SELECT FROM guidance WHERE trace_id = t.id)
ORDER BY t.position
LIMIT %(limit)s;

-- name: bundles_due
-- The id of each bundled skill that should go, and a null id for each that should be made.
WITH wanted AS (
    SELECT project, unnest(tags) AS concept FROM guidance
    WHERE kind = 'rule' AND trace_id IS NOT NULL
    GROUP BY project, concept HAVING count(*) >= 2
), made AS (
    SELECT id, project, tags[1] AS concept FROM guidance
    WHERE kind = 'skill' AND origin = 'bundled'
)
SELECT made.id, wanted.project, wanted.concept
FROM wanted FULL JOIN made
    ON made.concept = wanted.concept AND coalesce(made.project, '') = coalesce(wanted.project, '')
WHERE made.id IS NULL OR wanted.concept IS NULL;
