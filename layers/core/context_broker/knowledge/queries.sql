-- name: by_ids
SELECT f.*, (SELECT max(id) FROM statements WHERE fact_id = f.id) AS last_statement,
(
    SELECT coalesce(json_agg(source), '[]') FROM (
        SELECT message_id, conversation_id, said_at
        FROM (
            SELECT * FROM statements WHERE fact_id = f.id AND content <> ''
            ORDER BY said_at DESC, id DESC LIMIT 20
        ) AS s LEFT JOIN LATERAL unnest(message_ids) AS message_id ON true
        ORDER BY said_at DESC, s.id DESC
        LIMIT 20
    ) AS source
) AS sources
FROM unnest(%(ids)s::uuid[]) WITH ORDINALITY AS wanted(id, place),
     LATERAL (SELECT * FROM facts WHERE id = wanted.id LIMIT 1) AS f
ORDER BY place;

-- name: owner
SELECT user_id FROM facts
WHERE id = %(id)s
  AND coalesce(project = %(project)s::text, true);

-- name: list
SELECT f.id FROM facts f
WHERE f.user_id = %(user)s AND {filters}
ORDER BY f.position DESC
LIMIT %(limit)s OFFSET %(offset)s;

-- name: profile
-- Of each section the newest on each matter, so that much news of one hides no change of another.
SELECT id FROM (
    SELECT f.id, row_number() OVER (
        PARTITION BY f.pinned, f.section, f.matters ORDER BY f.confirmed_at DESC, f.position DESC
    ) AS place
    FROM facts f
    WHERE f.user_id = ANY(%(user)s::text || %(spaces)s::text[]) AND (f.pinned OR f.section IS NOT NULL)
      AND {filters}
) AS ranked
WHERE place <= %(each)s;

-- name: ended
SELECT id FROM facts
WHERE user_id = ANY(%(user)s::text || %(spaces)s::text[]) AND invalid_at <= now()
  AND id::text IN (SELECT json_array_elements_text(%(ids)s::json));

-- name: said_in
SELECT DISTINCT f.id FROM statements s JOIN facts f ON f.id = s.fact_id
WHERE s.conversation_id = %(conversation)s AND %(message)s = ANY(s.message_ids)
  AND f.user_id = %(user)s AND f.invalid_at IS NULL;

-- name: last_said
-- The facts of the user's latest turn that had any, in whichever conversation.
SELECT DISTINCT fact_id FROM (
    SELECT s.fact_id, rank() OVER (ORDER BY s.said_at DESC) AS place
    FROM facts f JOIN statements s ON s.fact_id = f.id
    WHERE f.user_id = %(user)s AND f.invalid_at IS NULL AND {filters}
      AND f.confirmed_at >= %(since)s AND s.said_at BETWEEN %(since)s AND %(as_of)s
      AND s.conversation_id IS NOT NULL
) AS recent
WHERE place = 1;

-- name: last_turn
-- What the user said last before a message, in whichever conversation.
SELECT m.id FROM conversations c JOIN messages m ON m.conversation_id = c.id
WHERE c.user_id = %(user)s AND c.updated_at >= %(since)s AND role = 'user' AND NOT discarded
  AND m.created_at >= %(since)s AND m.created_at < (SELECT created_at FROM messages WHERE id = %(id)s)
ORDER BY m.created_at DESC, sequence_number DESC
LIMIT 1;

-- name: is_wanted
-- OFFSET 0 keeps this to one index probe a passage, whatever the statistics say.
EXISTS (
    SELECT FROM facts f
    WHERE f.collection = passages.collection
      AND f.position = passages.position AND {filters}
    OFFSET 0
);

-- name: is_among_wanted
-- For when every passage is read: the user's facts are listed once, which is several times cheaper
-- than a probe for each. The array and IS TRUE keep the list a hash, whatever the statistics say.
((passages.collection << 32 | passages.position) IN (
    SELECT unnest(array(SELECT f.collection << 32 | f.position FROM facts f WHERE {filters}))
)) IS TRUE;

-- name: edges_at
SELECT f.id, wanted AS key, subject_id, object_id, category, confirmed_at
FROM unnest(%(keys)s::bigint[]) AS wanted, LATERAL (
    SELECT * FROM facts
    WHERE collection = wanted >> 32 AND position = (wanted & 4294967295)::integer LIMIT 1
) AS f;

-- name: edges_by_id
SELECT f.id, collection << 32 | position AS key, subject_id, object_id, category, confirmed_at
FROM unnest(%(ids)s::uuid[]) AS wanted, LATERAL (
    SELECT * FROM facts WHERE id = wanted LIMIT 1
) AS f
WHERE f.user_id = %(user)s AND {filters};

-- name: entities_named
SELECT key, id FROM unnest(%(keys)s::text[]) AS wanted, LATERAL (
    SELECT * FROM entities WHERE user_id = %(user)s AND key = wanted LIMIT 1
) AS e;

-- name: texts
SELECT position, content, predicate, object FROM facts
WHERE collection = %(collection)s AND position = ANY(%(positions)s::integer[]);

-- name: superseded
SELECT id FROM facts WHERE superseded_by = ANY(%(ids)s::uuid[]);
