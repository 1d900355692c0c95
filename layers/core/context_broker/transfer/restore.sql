-- name: known
SELECT {key} FROM {table} WHERE {key} = ANY(%(ids)s::uuid[]);

-- name: insert
INSERT INTO {table} (tenant, {columns})
SELECT %(tenant)s, {columns}
FROM json_populate_recordset(NULL::{table}, %(rows)s::json) WITH ORDINALITY
ORDER BY ordinality;

-- name: settle_conversation
-- Its marks come too, so that what was read for facts, or deleted since, is not read again.
WITH extracted AS (
    INSERT INTO extraction_marks VALUES (%(tenant)s, %(id)s, %(extracted_through)s, %(pretending_at)s)
), observed AS (
    INSERT INTO observation_marks VALUES (%(tenant)s, %(id)s, %(observed_through)s)
)
UPDATE conversations
SET updated_at = %(updated_at)s, title_source = %(title_source)s,
    erased_through = %(erased_through)s, forgotten_through = %(forgotten_through)s
WHERE IN_SCOPE AND id = %(id)s;

-- name: updated_at
SELECT updated_at, collection, forgotten_through FROM conversations WHERE id = %(id)s;

-- name: keep_updated_at
UPDATE conversations SET updated_at = %(updated_at)s WHERE IN_SCOPE AND id = %(id)s;

-- name: skip_to
UPDATE conversations SET last_sequence = %(sequence)s::integer - 1
WHERE IN_SCOPE AND id = %(id)s AND last_sequence < %(sequence)s::integer;

-- name: link_successors
UPDATE statements old SET replaced_by = new.id
FROM json_array_elements(%(pairs)s::json) AS pair JOIN statements new ON new.key = (pair ->> 1)::uuid
WHERE IN_SCOPE AND old.key = (pair ->> 0)::uuid
RETURNING old.user_id, old.relation, old.about, old.value;

-- name: date_facts
UPDATE facts SET created_at = given.created_at
FROM json_to_recordset(%(facts)s::json) AS given(id uuid, created_at timestamptz)
WHERE IN_SCOPE AND facts.id = given.id;

-- name: as_said
UPDATE messages SET as_said = %(as_said)s::json WHERE IN_SCOPE AND id = %(id)s;
