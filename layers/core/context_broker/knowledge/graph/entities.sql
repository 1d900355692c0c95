-- `{visible}` stands for the entities that the caller sees, as view.sql defines them.

-- name: add_entity
INSERT INTO entities (tenant, user_id, project, agent, label, properties)
VALUES (%(tenant)s, %(user)s, %(project)s, %(agent)s, %(label)s, %(properties)s::jsonb)
RETURNING *, false AS from_facts;

-- name: add_relationship
INSERT INTO relationships (tenant, user_id, project, agent, source_id, target_id, type, properties)
VALUES (
    %(tenant)s, %(user)s, %(project)s, %(agent)s, %(source_id)s, %(target_id)s,
    %(relationship_type)s, %(properties)s::jsonb
)
RETURNING *, type AS relationship_type;

-- name: get
SELECT * FROM ({visible}) AS entity WHERE id = %(id)s;

-- name: find
SELECT * FROM ({visible}) AS entity
WHERE (%(label)s::text IS NULL OR label = %(label)s) AND properties @> %(properties)s::jsonb
ORDER BY created_at, id
LIMIT %(limit)s OFFSET %(offset)s;

-- name: mentioned
SELECT FROM facts WHERE %(id)s IN (subject_id, object_id) LIMIT 1;

-- name: delete
WITH entity AS (DELETE FROM entities WHERE IN_SCOPE AND id = %(id)s)
DELETE FROM relationships
WHERE IN_SCOPE AND (source_id = %(id)s OR target_id = %(id)s)
RETURNING id, user_id;
