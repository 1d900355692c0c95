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

-- name: save_in_advance
-- After two reads that differ, nobody can say which of them a reply was made under.
INSERT INTO thinking_seals AS old (tenant, block, prefix, follows, is_foreign)
VALUES (%(tenant)s, %(block)s, %(prefix)s, %(follows)s, false)
ON CONFLICT (tenant, block) DO UPDATE SET prefix = ''
WHERE (old.prefix, old.follows) <> (excluded.prefix, excluded.follows);

-- name: sweep
DELETE FROM thinking_seals WHERE IN_SCOPE AND sealed_at < now() - %(age)s::interval;
