-- name: records
-- Of a row `r` of chat_requests, in the order of records.Earlier.of.
r.note, cardinality(r.records) AS named, (
    SELECT coalesce(json_agg(json_build_array(
        id, kind, CASE WHEN kind <> 'preamble' OR %(with_preambles)s THEN body END
    ) ORDER BY place), '[]')
    FROM unnest(r.records) WITH ORDINALITY AS named(record, place), LATERAL (
        SELECT * FROM chat_records WHERE id = named.record LIMIT 1
    ) AS found
) AS kept;

-- name: earlier
-- The known turn is the question of a retry, or else the reply to the question before it.
SELECT {records} FROM (
    (
        SELECT * FROM chat_requests
        WHERE question = ANY(ARRAY[%(known)s::uuid, (SELECT follows FROM messages WHERE id = %(known)s)])
          AND reader = %(reader)s
        ORDER BY question = %(known)s DESC, reply IS NOT DISTINCT FROM %(known)s DESC, id DESC
        LIMIT 1
    ) UNION ALL (
        SELECT * FROM chat_requests
        WHERE conversation_id = %(id)s AND reader = %(reader)s AND %(known)s::uuid IS NOT NULL
        ORDER BY id DESC
        LIMIT 1
    )
    LIMIT 1
) AS r;

-- name: steps
SELECT steps FROM chat_records WHERE id = %(id)s;

-- name: add_records
INSERT INTO chat_records (tenant, id, conversation_id, kind, body, sources, through, steps)
SELECT %(tenant)s, id, %(id)s, kind, body, coalesce(sources, '{}'), through, steps
FROM json_to_recordset(%(rows)s::json) AS given(
    id uuid, kind text, body json, sources text[], through integer, steps json
)
ON CONFLICT DO NOTHING;

-- name: add_request
INSERT INTO chat_requests (tenant, conversation_id, question, reply, records, reader, note, checksum,
                           correlation_id)
VALUES (
    %(tenant)s, %(id)s, %(question)s, %(reply)s,
    array(SELECT json_array_elements_text(%(records)s::json)::uuid),
    %(reader)s, %(note)s::json, %(checksum)s, %(correlation_id)s
);

-- name: tell_pending
UPDATE pending_replies SET gone = gone || %(gone)s::text[]
WHERE IN_SCOPE AND id IN (SELECT id FROM pending_replies WHERE IN_SCOPE ORDER BY id FOR UPDATE {wait});

-- name: drop_records
-- A checksum could confirm a guess at what is gone, so it goes too.
WITH quoting AS (
    DELETE FROM chat_records WHERE IN_SCOPE AND sources && %(gone)s::text[]
    RETURNING id, conversation_id
), covering AS (
    DELETE FROM chat_records r USING json_array_elements(%(firsts)s::json) AS first
    WHERE IN_SCOPE AND conversation_id = (first ->> 0)::uuid AND through >= (first ->> 1)::integer
    RETURNING r.id, r.conversation_id
), dropped AS (
    SELECT conversation_id, array_agg(id) AS ids
    FROM (SELECT * FROM quoting UNION ALL SELECT * FROM covering) AS each
    GROUP BY conversation_id
)
UPDATE chat_requests r SET checksum = NULL FROM dropped
WHERE IN_SCOPE AND r.conversation_id = dropped.conversation_id AND records && dropped.ids;

-- name: drop_requests
WITH unchecked AS (
    UPDATE chat_requests SET checksum = NULL
    WHERE IN_SCOPE AND conversation_id = %(conversation_id)s AND question <> ALL(%(message_ids)s)
      AND sent_at >= (SELECT min(created_at) FROM messages WHERE id = ANY(%(message_ids)s))
)
DELETE FROM chat_requests WHERE IN_SCOPE AND question = ANY(%(message_ids)s::uuid[]);
