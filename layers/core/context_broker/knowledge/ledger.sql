-- name: stated
{wording}, user_id, relation, denies, about, value, said_at, conversation_id, message_ids, key, stance;

-- name: add
INSERT INTO statements (tenant, {columns})
SELECT %(tenant)s, {columns}
FROM json_populate_recordset(NULL::statements, %(rows)s::json) WITH ORDINALITY
ORDER BY ordinality
RETURNING id, user_id, relation, about, value;

-- name: replace
-- A statement that only repeated the fact that it was meant to replace ends nothing, unless a
-- caller has reworded it.
-- Nothing is left to work out for a fact that the successor has already ended by its triple.
WITH successor AS (
    SELECT fact_id, valid_from, method = 'direct' AND NOT EXISTS (
        SELECT FROM statements WHERE fact_id = s.fact_id AND content = s.content AND id <> s.id
    ) AS rewords
    FROM statements s WHERE id = %(successor)s
), replaced AS (
    UPDATE statements SET replaced_by = %(successor)s
    WHERE IN_SCOPE AND fact_id = ANY(%(facts)s::uuid[])
      AND id <> %(successor)s AND (SELECT rewords OR fact_id <> statements.fact_id FROM successor)
    RETURNING fact_id, user_id, relation, about, value, valid_from, invalid_at
)
SELECT user_id, relation, about, value FROM replaced r
WHERE NOT EXISTS (
    SELECT FROM facts f, successor s
    WHERE f.id = r.fact_id AND (f.superseded_by, f.invalid_at) = (s.fact_id, s.valid_from)
      AND r.valid_from < s.valid_from AND r.invalid_at IS NULL
);

-- name: retract
-- It has the slot of each fact, and none of its text.
INSERT INTO statements (
    tenant, user_id, project, content, category, relation, denies, about, value, said_at, valid_from,
    invalid_at, method, conversation_id, message_ids, section, stance
)
SELECT %(tenant)s, f.user_id, f.project, '', f.category, relation, denies, about, value, %(said_at)s,
       ended_at, ended_at, %(method)s, %(conversation_id)s, %(message_ids)s::uuid[], 'none', %(stance)s
FROM facts f, greatest(%(said_at)s::timestamptz, f.valid_from) AS ended_at,
     LATERAL (SELECT * FROM statements WHERE fact_id = f.id LIMIT 1) AS s
WHERE f.id = ANY(%(facts)s::uuid[])
RETURNING user_id, relation, about, value;

-- name: label
UPDATE statements
SET pinned = coalesce(%(pinned)s::boolean, pinned), metadata = coalesce(%(metadata)s::jsonb, metadata)
WHERE IN_SCOPE AND fact_id = %(fact)s AND content <> ''
RETURNING user_id, relation, about, value;

-- name: fact_by_key
SELECT fact_id FROM statements WHERE key = %(key)s AND user_id = %(user)s;

-- name: slot_of
SELECT relation, denies, about, value FROM statements WHERE fact_id = %(fact)s LIMIT 1;

-- name: to_forget
-- Someone said that what they replaced had stopped being true, which holds without them.
WITH own AS (SELECT * FROM statements WHERE fact_id = ANY(%(facts)s::uuid[])), kept_ended AS (
    UPDATE statements s SET invalid_at = least(s.invalid_at, greatest(s.valid_from, own.valid_from))
    FROM own WHERE IN_SCOPE AND s.replaced_by = own.id AND own.method = 'direct'
)
SELECT id FROM own;

-- name: sources
SELECT DISTINCT message_ids[1], quote, coalesce(object, quote, content) FROM statements
WHERE fact_id = ANY(%(facts)s::uuid[]) AND content <> '' AND cardinality(message_ids) > 0;

-- name: claims
-- Each with its source, or else the newest message of its user's.
SELECT DISTINCT coalesce(message_ids[1], newest.id), s.user_id, s.content
FROM statements s, LATERAL (
    SELECT m.id FROM conversations c, LATERAL (
        SELECT * FROM messages WHERE conversation_id = c.id ORDER BY sequence_number DESC LIMIT 1
    ) AS m
    WHERE c.user_id = s.user_id
    ORDER BY m.created_at DESC
    LIMIT 1
) AS newest
WHERE fact_id = ANY(%(facts)s::uuid[]) AND s.content <> '';

-- name: withdraw
WITH gone AS (
    DELETE FROM statements WHERE IN_SCOPE AND id = ANY(%(ids)s::bigint[])
    RETURNING fact_id, user_id, relation, about, value
)
SELECT * FROM gone
UNION
SELECT fact_id, user_id, relation, about, value FROM statements
WHERE replaced_by = ANY(%(ids)s::bigint[]);

-- name: slot
SELECT {columns} FROM ({statements}) AS s
LEFT JOIN LATERAL (
    SELECT fact_id, valid_from FROM statements WHERE id = s.replaced_by LIMIT 1
) AS successor(successor_id, replaced_at) ON true;

-- name: statements
SELECT * FROM statements WHERE user_id = %(user)s AND about = %(about)s AND {value};

-- name: added_and_latest
-- The order is that of `Said.held_at`, and is indexed.
SELECT new.* FROM unnest(%(added)s::bigint[]) AS added,
LATERAL (SELECT * FROM statements WHERE id = added LIMIT 1) AS new
WHERE user_id = %(user)s AND about = %(about)s AND {value}
UNION ALL (
    SELECT * FROM statements
    WHERE user_id = %(user)s AND about = %(about)s AND {value} AND id <> ALL(%(added)s::bigint[])
    ORDER BY CASE WHEN invalid_at < said_at THEN valid_from ELSE greatest(said_at, valid_from) END DESC,
             id DESC
    LIMIT 1
);

-- name: others_holding
SELECT FROM facts f, LATERAL (
    SELECT FROM facts
    WHERE subject_id = f.subject_id AND predicate = ANY(%(predicates)s::text[])
      AND coalesce(invalid_at, 'infinity') > %(at)s
      AND id <> f.id AND project IS NOT DISTINCT FROM f.project
    LIMIT 1
) AS other
WHERE f.id = %(fact)s;

-- name: rehome
UPDATE statements SET fact_id = (home ->> 1)::uuid
FROM json_array_elements(%(homes)s::json) AS home
WHERE IN_SCOPE AND id = (home ->> 0)::bigint
  AND id = ANY(array(SELECT (e ->> 0)::bigint FROM json_array_elements(%(homes)s::json) AS e));

-- name: facts
SELECT {columns} FROM facts WHERE id = ANY(%(ids)s::uuid[]);

-- name: add_entities
INSERT INTO entities (tenant, user_id, label, key, properties)
SELECT %(tenant)s, %(user)s, 'Entity', key, jsonb_build_object('name', name)
FROM json_to_recordset(%(rows)s::json)
         AS f(subject text, subject_key text, object text, object_key text),
     LATERAL (VALUES (subject_key, subject), (object_key, object)) AS ends(key, name)
WHERE key IS NOT NULL
ON CONFLICT (tenant, user_id, key) DO NOTHING;

-- name: put_facts
INSERT INTO facts (tenant, collection, {columns}, gist, subject_id, object_id)
SELECT %(tenant)s, %(collection)s, {columns}, gist,
       (SELECT id FROM entities WHERE user_id = %(user)s AND key = given ->> 'subject_key'),
       (SELECT id FROM entities WHERE user_id = %(user)s AND key = given ->> 'object_key')
FROM json_array_elements(%(rows)s::json) AS given, json_populate_record(NULL::facts, given) AS f
ON CONFLICT (tenant, id) DO UPDATE SET ({columns}, gist, subject_id, object_id) = (
    SELECT {columns}, gist, subject_id, object_id FROM (SELECT excluded.*) AS new
);

-- name: delete_facts
DELETE FROM facts WHERE IN_SCOPE AND id = ANY(%(ids)s::uuid[]);

-- name: drop_unused
-- Its name came from the facts, so it goes with them, and takes any edge that an agent drew to it.
DELETE FROM entities e
WHERE IN_SCOPE AND {which}
  AND NOT EXISTS (SELECT FROM facts WHERE subject_id = e.id)
  AND NOT EXISTS (SELECT FROM facts WHERE object_id = e.id)
RETURNING user_id, id;
