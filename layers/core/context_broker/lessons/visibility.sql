-- name: reachable
coalesce({row}.project = %(project)s::text, true)
AND (%(sharing)s::jsonb IS NULL OR is_shared(
    %(sharing)s::jsonb, coalesce({row}.project, %(project)s::text), {author}, %(reader)s::text
));

-- name: rules_of_g
-- A bundled skill is only ever the rules that its reader may see.
FROM guidance member
WHERE member.kind = 'rule' AND member.trace_id IS NOT NULL AND member.tags @> g.tags
  AND member.project IS NOT DISTINCT FROM g.project AND {sees_rule};
