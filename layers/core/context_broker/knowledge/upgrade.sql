-- name: old
SELECT id, fact_id, user_id, relation, about, value, content, category, subject, predicate, object,
       project, topic, denies, said_at, valid_from, method,
       CASE WHEN {misfiled} THEN conversation_id END AS misfiled_in,
       (
           SELECT coalesce(m.parts, to_json(left(m.content, 100000))) FROM messages m
           WHERE m.id = record.message_ids[1] AND m.role = 'user'
       ) AS said
FROM statements record
WHERE section IS NULL
LIMIT %(limit)s;

-- name: update
UPDATE statements s SET ({columns}) = (SELECT {columns} FROM (SELECT new.*) AS given)
FROM json_populate_recordset(NULL::statements, %(rows)s::json) AS new
WHERE IN_SCOPE AND s.id = new.id
RETURNING s.user_id, s.relation, s.about, s.value;

-- name: keep_linked_entities
-- One that an agent drew an edge to would go with its last fact. Without a key, it stays.
UPDATE entities e SET key = NULL
WHERE IN_SCOPE AND key IS NOT NULL
  AND id IN (SELECT unnest(ARRAY[source_id, target_id]) FROM relationships)
  AND NOT EXISTS (SELECT FROM facts f JOIN statements s ON s.fact_id = f.id WHERE subject_id = e.id)
  AND NOT EXISTS (SELECT FROM facts f JOIN statements s ON s.fact_id = f.id WHERE object_id = e.id);
