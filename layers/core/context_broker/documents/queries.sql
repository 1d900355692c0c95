-- name: columns
id, user_id AS owner, name, project, format, sha256, pages, passages, metadata, created_at, updated_at;

-- name: owner
SELECT user_id FROM documents WHERE id = %(id)s AND coalesce(project = %(project)s::text, true);

-- name: get
SELECT {columns} FROM documents WHERE id = %(id)s AND coalesce(project = %(project)s::text, true);

-- name: named
SELECT {columns} FROM documents WHERE user_id = %(owner)s AND md5(name) = md5(%(name)s::text COLLATE "C");

-- name: wanted
-- Of a row `d`. A project has its own documents, and those of none.
d.user_id = ANY(%(owners)s::text[]) AND coalesce(d.project = %(project)s::text, true)
AND d.metadata @> %(metadata)s::jsonb;

-- name: list
SELECT {columns} FROM documents d WHERE {wanted}
ORDER BY name, user_id
LIMIT %(limit)s OFFSET %(offset)s;

-- name: count_wanted
-- Their ids are given only if they have few passages.
SELECT coalesce(sum(d.passages), 0), CASE WHEN sum(d.passages) <= %(few)s THEN array_agg(id) END
FROM documents d WHERE {wanted};

-- name: wanted_places
unnest(%(documents)s::uuid[]) AS wanted,
LATERAL (SELECT * FROM document_passages WHERE document_id = wanted OFFSET 0) AS p;

-- name: is_among_wanted
-- For a few passages: the first list leads the index to them, and the second is a hash.
position = ANY(array(SELECT position FROM {wanted_places}))
AND ((collection << 32 | position) IN (
    SELECT unnest(array(SELECT collection << 32 | position FROM {wanted_places}))
)) IS TRUE;

-- name: is_wanted
EXISTS (
    SELECT FROM document_passages p JOIN documents d ON d.id = p.document_id
    WHERE p.collection = passages.collection AND p.position = passages.position AND {wanted}
    OFFSET 0
);

-- name: put
INSERT INTO documents (tenant, id, user_id, project, name, format, sha256, pages, passages, metadata)
VALUES (
    %(tenant)s, %(id)s, %(owner)s, %(project)s, %(name)s, %(format)s, %(sha256)s, %(pages)s,
    %(passages)s, %(metadata)s::jsonb
)
ON CONFLICT (tenant, id) DO UPDATE
SET (project, format, sha256, pages, passages, metadata, updated_at) = (
    excluded.project, excluded.format, excluded.sha256, excluded.pages, excluded.passages,
    excluded.metadata, now()
)
RETURNING {columns};

-- name: take_passages
DELETE FROM document_passages WHERE IN_SCOPE AND document_id = %(id)s
RETURNING collection, position, heading, content;

-- name: add_passages
INSERT INTO document_passages
SELECT %(tenant)s, %(id)s, number, %(collection)s, position, heading, page, given.text
FROM json_to_recordset(%(rows)s::json)
    AS given(number integer, position integer, heading text, page integer, text text);

-- name: delete
DELETE FROM documents WHERE IN_SCOPE AND id = %(id)s;

-- name: passage_columns
d.user_id AS owner, d.id AS document_id, d.name, number, heading, page, content;

-- name: passages
SELECT {passage_columns} FROM documents d JOIN document_passages p ON p.document_id = d.id
WHERE d.id = %(id)s AND number >= %(offset)s
ORDER BY number
LIMIT %(limit)s;

-- name: at_keys
SELECT {passage_columns}, hit.score
FROM unnest(%(keys)s::bigint[], %(scores)s::float8[]) AS hit(key, score), LATERAL (
    SELECT * FROM document_passages
    WHERE collection = key >> 32 AND position = (key & 4294967295)::integer LIMIT 1
) AS p, LATERAL (SELECT * FROM documents WHERE id = p.document_id LIMIT 1) AS d
ORDER BY hit.score DESC;

-- name: texts
SELECT position, heading, content FROM document_passages
WHERE collection = %(collection)s AND position = ANY(%(positions)s::integer[]);

-- name: delete_owners
DELETE FROM documents WHERE IN_SCOPE AND user_id = %(owner)s RETURNING id;

-- name: drop_library
WITH gone AS (DELETE FROM libraries WHERE IN_SCOPE AND user_id = %(owner)s RETURNING collection),
stopped AS (
    DELETE FROM jobs
    WHERE IN_SCOPE AND kind = 'document_embedding' AND subject IN (SELECT collection::text FROM gone)
)
SELECT collection FROM gone;

-- name: exported
SELECT json_build_array(id) AS place, id, user_id, project, name, format, sha256, pages, metadata,
       created_at, updated_at,
       (
           SELECT json_agg(json_build_array(heading, page, content) ORDER BY number)
           FROM document_passages WHERE document_id = d.id
       ) AS passages
FROM documents d
WHERE id > %(id)s
ORDER BY id;

-- name: date
UPDATE documents SET created_at = %(created_at)s, updated_at = %(updated_at)s
WHERE IN_SCOPE AND id = %(id)s;
