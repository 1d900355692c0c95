-- name: entity
SELECT json_build_array(id) AS place, id, user_id, project, agent, label, key, properties, created_at
FROM entities
WHERE id > %(id)s
ORDER BY id;

-- name: statement
-- In the order of knowledge/timeline.py, so that no part of an import merges what the rest splits.
SELECT json_build_array(s.key, s.id, held_at) AS place, s.key AS id, user_id, {wording},
       relation, denies, about, value, said_at, conversation_id, message_ids, stance,
       (SELECT key FROM statements WHERE id = s.replaced_by) AS replaced_by,
       array(SELECT key FROM statements WHERE replaced_by = s.id) AS replaces,
       (
           SELECT row_to_json(f) FROM (
               SELECT id, valid_from, invalid_at, superseded_by, created_at FROM facts
               WHERE id = s.fact_id
           ) AS f
       ) AS fact
FROM statements s, LATERAL (
    SELECT CASE WHEN invalid_at < said_at THEN valid_from ELSE greatest(said_at, valid_from) END
) AS held(held_at)
WHERE (held_at, s.id) > (coalesce(%(time)s::timestamptz, '-infinity'), %(number)s::bigint)
ORDER BY held_at, s.id;

-- name: relationship
-- Of one user's, only those whose ends are in the bundle too.
SELECT json_build_array(id) AS place, id, user_id, project, agent, source_id, target_id,
       type AS relationship_type, properties, created_at
FROM relationships r
WHERE id > %(id)s AND source_id IN (SELECT id FROM entities)
  AND target_id IN (SELECT id FROM entities)
ORDER BY id;

-- name: link_successors
UPDATE statements old SET replaced_by = new.id
FROM json_array_elements(%(pairs)s::json) AS pair JOIN statements new ON new.key = (pair ->> 1)::uuid
WHERE IN_SCOPE AND old.key = (pair ->> 0)::uuid
RETURNING old.user_id, old.relation, old.about, old.value;

-- name: date_facts
UPDATE facts SET created_at = given.created_at
FROM json_to_recordset(%(facts)s::json) AS given(id uuid, created_at timestamptz)
WHERE IN_SCOPE AND facts.id = given.id;
