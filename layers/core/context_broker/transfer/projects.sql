-- name: lock_claims
SELECT pg_advisory_xact_lock(hashtextextended('project claims of ' || %(tenant)s, 0));

-- name: claims
SELECT user_id IS NOT DISTINCT FROM %(user)s::text AS is_own, mark, project FROM project_claims
WHERE user_id IS NOT DISTINCT FROM %(user)s::text
   OR mark = ANY(%(marks)s::text[]) OR project = ANY(%(names)s::text[]);

-- name: names_in_use
SELECT DISTINCT project FROM conversations
WHERE user_id IS NOT DISTINCT FROM %(user)s::text AND project = ANY(%(names)s::text[]);

-- name: release
DELETE FROM project_claims
WHERE IN_SCOPE AND user_id IS NOT DISTINCT FROM %(user)s::text AND mark = ANY(%(marks)s::text[]);

-- name: claim
INSERT INTO project_claims (tenant, user_id, mark, project)
SELECT DISTINCT %(tenant)s, %(user)s::text, unnest(%(marks)s::text[]), %(project)s;

-- name: erase_claims
DELETE FROM project_claims WHERE IN_SCOPE AND user_id = %(user)s;
