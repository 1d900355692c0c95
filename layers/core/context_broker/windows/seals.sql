-- name: find
SELECT block, prefix, follows, is_foreign FROM thinking_seals
WHERE block = ANY(array(SELECT json_array_elements_text(%(blocks)s::json)));

-- name: save
INSERT INTO thinking_seals (tenant, block, prefix, follows, is_foreign)
SELECT %(tenant)s, seal ->> 0, seal ->> 1, seal ->> 2, (seal ->> 3)::boolean
FROM json_array_elements(%(seals)s::json) AS seal
ORDER BY 2
ON CONFLICT (tenant, block) DO UPDATE
SET prefix = excluded.prefix, follows = excluded.follows, is_foreign = excluded.is_foreign,
    sealed_at = now();

-- name: sweep
DELETE FROM thinking_seals WHERE IN_SCOPE AND sealed_at < now() - %(age)s::interval;
