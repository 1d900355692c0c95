-- name: copy
SELECT clearing FROM graph_copies WHERE graph = %(graph)s;

-- name: begin
-- It waits for any change in progress, whose triggers found no copy to feed.
INSERT INTO graph_copies (tenant, graph)
SELECT tenant, %(graph)s FROM tenants WHERE IN_SCOPE FOR NO KEY UPDATE
ON CONFLICT (tenant) DO UPDATE SET graph = excluded.graph, clearing = true;

-- name: queue_every_fact
WITH cleared AS (
    UPDATE graph_copies SET clearing = false
    WHERE IN_SCOPE AND graph = %(graph)s AND clearing
    RETURNING tenant
)
INSERT INTO graph_changes (tenant, user_id, fact_id, subject_id, object_id)
SELECT tenant, user_id, id, subject_id, object_id FROM facts JOIN cleared USING (tenant)
WHERE subject_id IS NOT NULL AND object_id IS NOT NULL
ORDER BY user_id;

-- name: changes
-- The times are null for an edge that no longer exists.
SELECT c.id, c.user_id, c.fact_id, c.subject_id, c.object_id,
       f.valid_from, f.invalid_at, f.confirmed_at
FROM (SELECT * FROM graph_changes ORDER BY id LIMIT %(limit)s) AS c
LEFT JOIN facts AS f
    ON (f.tenant, f.id, f.user_id, f.subject_id, f.object_id)
     = (c.tenant, c.fact_id, c.user_id, c.subject_id, c.object_id);

-- name: copied
WITH reached AS (
    UPDATE graph_copies SET unreachable = false WHERE IN_SCOPE AND unreachable
)
DELETE FROM graph_changes WHERE IN_SCOPE AND id = ANY(%(ids)s::bigint[]);

-- name: lagging
SELECT tenant FROM tenants WHERE NOT EXISTS (
    SELECT FROM graph_copies
    WHERE tenant = tenants.tenant AND graph = %(graph)s AND NOT clearing AND NOT unreachable
) OR EXISTS (SELECT FROM graph_changes WHERE tenant = tenants.tenant);

-- name: unattended
{lagging} EXCEPT SELECT tenant FROM jobs WHERE kind = %(kind)s LIMIT %(limit)s;

-- name: rebuild
WITH marked AS (
    UPDATE graph_copies SET clearing = true WHERE IN_SCOPE
)
SELECT count(*) FROM tenants;

-- name: give_up_copies
DELETE FROM graph_copies;

-- name: problems
SELECT EXISTS (SELECT FROM graph_copies WHERE unreachable)
       OR EXISTS (SELECT FROM jobs WHERE kind = %(kind)s AND error IS NOT NULL),
       EXISTS (
           SELECT FROM jobs
           WHERE kind = %(kind)s AND created_at < now() - make_interval(secs => %(seconds)s)
       );
