-- name: columns
-- A skill's body may be long, and only load_skill wants it.
g.id, g.kind, g.name, g.description, g.tags, g.globs, g.user_id, g.project, g.agent, g.provenance,
g.origin, g.by_admin, g.review, g.trace_id, g.updated_at, g.collection, g.position,
CASE WHEN g.kind = 'rule' THEN g.body ELSE '' END AS body;

-- name: add
INSERT INTO guidance SELECT * FROM json_populate_record(NULL::guidance, %(row)s::json);

-- name: delete
DELETE FROM guidance WHERE IN_SCOPE AND id = ANY(%(ids)s::uuid[])
RETURNING id, user_id, collection, position;

-- name: own_first
-- Of those with one name, the one that counts for this caller.
g.user_id IS NOT DISTINCT FROM %(user)s::text DESC,
g.project IS NOT DISTINCT FROM %(project)s::text DESC,
g.agent IS NOT DISTINCT FROM %(reader)s::text DESC, g.origin = 'given' DESC, g.position DESC;

-- name: named
SELECT {columns} FROM guidance g WHERE {sees_g} AND g.kind = %(kind)s AND g.name = %(name)s
ORDER BY {own_first};

-- name: versions
-- For each kind and name, the given guidance that counts.
SELECT {columns} FROM unnest(%(kinds)s::text[], %(names)s::text[]) AS wanted(kind, name), LATERAL (
    SELECT * FROM guidance g
    WHERE {sees_g} AND g.kind = wanted.kind AND g.name = wanted.name AND g.origin = 'given'
    ORDER BY {own_first}
    LIMIT 1
) AS g;

-- name: body
SELECT CASE WHEN g.origin = 'bundled' THEN (
    SELECT string_agg('- ' || member.description, E'\n' ORDER BY member.description) {rules_of_g}
) ELSE g.body END
FROM guidance g WHERE g.id = %(id)s;

-- name: list
SELECT DISTINCT ON (g.name, g.project, g.trace_id) {columns} FROM guidance g
WHERE {sees_g} AND g.kind = %(kind)s AND NOT (%(learnt_only)s AND g.origin = 'given')
ORDER BY g.name, g.project, g.trace_id, {own_first}
LIMIT %(limit)s OFFSET %(offset)s;

-- name: list_every
SELECT {columns} FROM guidance g
WHERE {sees_g} AND g.kind = %(kind)s
ORDER BY g.name, g.position
LIMIT %(limit)s OFFSET %(offset)s;

-- name: list_waiting
SELECT {columns} FROM guidance g
WHERE {sees_g} AND g.trace_id IS NOT NULL AND g.user_id IS NOT NULL AND g.review IS NULL
ORDER BY g.updated_at, g.id
LIMIT %(limit)s OFFSET %(offset)s;

-- name: to_review
SELECT {columns} FROM guidance g JOIN traces t ON t.id = g.trace_id
WHERE {sees_g} AND g.id = %(id)s AND t.user_id IS NOT NULL;

-- name: learnt_from
SELECT user_id FROM traces WHERE id = %(id)s;

-- name: at
SELECT {columns}
FROM unnest(%(collections)s::bigint[], %(positions)s::integer[])
    WITH ORDINALITY AS hit(id, place, turn), LATERAL (
    SELECT * FROM guidance
    WHERE collection = hit.id AND position = hit.place LIMIT 1
) AS g
ORDER BY turn;

-- name: by_globs
-- Each set of patterns once, so that many of one set cannot hide another.
SELECT g.globs, g.collection, (array_agg(g.position ORDER BY g.position))[:%(each)s::integer]
FROM guidance g
WHERE {sees_g} AND g.glob_keys && %(keys)s::text[]
GROUP BY g.globs, g.collection
LIMIT %(limit)s;

-- name: bundles_of
SELECT {columns} FROM guidance g
WHERE {sees_g} AND g.kind = 'skill' AND g.name = ANY(%(names)s::text[]) AND g.origin = 'bundled';

-- name: of_user
SELECT id FROM guidance WHERE user_id = %(user)s::text;

-- name: to_generalise
SELECT {columns} FROM guidance g
WHERE g.origin = 'learnt' AND g.user_id IS NOT NULL AND g.review IS NULL
LIMIT 2;

-- name: still_learnt
SELECT FROM guidance WHERE id = %(id)s AND user_id = %(user)s AND origin = 'learnt' AND review IS NULL;

-- name: names_known
-- What is known to be personal: the user's id, and the names in their facts and conversations.
SELECT key FROM entities WHERE user_id = %(user)s AND key IS NOT NULL
UNION
SELECT unnest(speakers)
FROM conversations c JOIN collections k ON k.id = c.collection
WHERE c.user_id = %(user)s
UNION SELECT %(user)s::text;


-- name: is_visible
EXISTS (
    SELECT FROM guidance g
    WHERE g.collection = passages.collection AND g.position = passages.position AND {sees_g}
    OFFSET 0
);

