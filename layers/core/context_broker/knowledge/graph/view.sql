-- What a caller sees. A caller confined to a user sees that user's records alone. A caller in a
-- project sees that project's records, and those that have no project.

-- name: entities
-- A user's projects share the entities that facts mention, so one of those shows in a project only
-- through a fact that does. A space's are in nobody's graph: a key for every user is no member.
SELECT id, label, properties, user_id, project, agent, created_at, key IS NOT NULL AS from_facts
FROM entities e
WHERE NOT starts_with(coalesce(user_id, ''), 'space:') AND CASE
    WHEN %(project)s::text IS NULL THEN true
    WHEN key IS NULL THEN coalesce(project = %(project)s, true)
    ELSE EXISTS (
        SELECT FROM facts f WHERE f.subject_id = e.id
          AND coalesce(f.project = %(project)s, true)
        UNION ALL
        SELECT FROM facts f WHERE f.object_id = e.id
          AND coalesce(f.project = %(project)s, true)
    )
  END;

-- name: edges
SELECT id, type, properties, source_id, target_id
FROM (
    SELECT tenant, user_id, project, id, type, properties, source_id, target_id FROM relationships
    UNION ALL
    SELECT tenant, user_id, project, id,
        upper(regexp_replace(coalesce(predicate, 'related_to'), '[\s-]+', '_', 'g')),
        jsonb_build_object(
            'content', content,
            'valid_from', to_char(valid_from AT TIME ZONE 'UTC', 'YYYY-MM-DD"T"HH24:MI:SS"Z"'),
            'invalid_at', to_char(invalid_at AT TIME ZONE 'UTC', 'YYYY-MM-DD"T"HH24:MI:SS"Z"'),
            'current', valid_from <= now() AND coalesce(invalid_at > now(), true)
        ),
        subject_id, object_id
    FROM facts WHERE subject_id IS NOT NULL AND object_id IS NOT NULL
) AS edge
WHERE coalesce(project = %(project)s, true);

-- name: whole
-- Every capability's view as one graph. The statements below follow this one.
WITH nodes AS NOT MATERIALIZED ({nodes}), offered AS NOT MATERIALIZED ({edges}),
edges AS NOT MATERIALIZED (
    SELECT edge.*, source.label AS source_label, target.label AS target_label
    FROM offered edge
    JOIN nodes source ON source.id = edge.source_id
    JOIN nodes target ON target.id = edge.target_id
);

-- name: plan_for_whole
-- Statistics lag behind a tenant that has just grown, and a nested loop chosen for "one row" then
-- costs nodes times edges. This lasts until the transaction ends.
SELECT avoid_nested_loops();

-- name: copy
-- One JSON line for each node and edge. It stops one line past either limit.
SELECT line FROM (
    SELECT line, sum(octet_length(line) + 1)
        OVER (ROWS BETWEEN UNBOUNDED PRECEDING AND 1 PRECEDING) AS before
    FROM (
        SELECT json_build_object(
            'id', id, 'label', label, 'properties', properties, 'user_id', user_id
        )::text AS line FROM nodes
        UNION ALL
        SELECT json_build_object(
            'id', id, 'type', type, 'properties', properties,
            'source_id', source_id, 'target_id', target_id
        )::text FROM edges
        LIMIT %(elements)s::integer + 1
    ) AS lines
) AS measured
WHERE coalesce(before, 0) <= %(bytes)s;

-- name: property_names
SELECT {kind}, (array_agg(name ORDER BY uses DESC, name))[:%(details)s::integer] AS names
FROM (
    SELECT {kind}, name, count(*) AS uses
    FROM (SELECT {kind}, jsonb_object_keys(properties) AS name FROM {elements}) AS used
    GROUP BY {kind}, name
) AS ranked GROUP BY {kind};

-- name: labels
SELECT label, count, coalesce(names, ARRAY[]::text[]) AS properties
FROM (SELECT label, count(*) FROM nodes GROUP BY label) AS counted
LEFT JOIN ({names}) AS named USING (label)
ORDER BY count DESC, label
LIMIT %(limit)s;

-- name: types
SELECT type, count, coalesce(names, ARRAY[]::text[]) AS properties,
    pairs[:%(details)s::integer] AS connects
FROM (
    SELECT type, sum(uses)::bigint AS count, array_agg(
        jsonb_build_object('source', source_label, 'target', target_label)
        ORDER BY uses DESC, source_label, target_label
    ) AS pairs
    FROM (
        SELECT type, source_label, target_label, count(*) AS uses FROM edges GROUP BY 1, 2, 3
    ) AS ranked GROUP BY type
) AS counted
LEFT JOIN ({names}) AS named USING (type)
ORDER BY count DESC, type
LIMIT %(limit)s;

-- name: other_labels
-- Nothing if the name is in use, which is the usual case and needs no scan.
SELECT label FROM nodes WHERE NOT EXISTS (SELECT FROM nodes WHERE label = %(name)s)
GROUP BY label ORDER BY count(*) DESC, label LIMIT %(limit)s;

-- name: other_types
SELECT type FROM edges WHERE NOT EXISTS (SELECT FROM offered WHERE type = %(name)s)
GROUP BY type ORDER BY count(*) DESC, type LIMIT %(limit)s;

-- name: overview
SELECT name FROM (
    (SELECT '(' || label || ')' AS name FROM nodes LIMIT %(sample)s)
    UNION ALL
    (SELECT '[' || type || ']' FROM ({edges}) AS edge WHERE %(user)s::text IS NOT NULL LIMIT %(sample)s)
) AS sample
GROUP BY name ORDER BY count(*) DESC, name LIMIT %(limit)s;
