-- name: separate_traces
UPDATE traces record SET user_id = %(prefix)s::text || conversation_id
WHERE IN_SCOPE AND {misfiled};

-- name: separate_rules
-- Until it is approved, a rule belongs to the user of its trace.
UPDATE guidance g SET user_id = t.user_id FROM traces t
WHERE IN_SCOPE AND g.trace_id = t.id AND t.user_id IS NOT NULL
  AND g.user_id IS DISTINCT FROM t.user_id AND g.review IS DISTINCT FROM 'approved';
