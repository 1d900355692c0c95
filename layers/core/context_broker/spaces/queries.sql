-- name: visible
-- A writer is a member too. With no `names`, every space.
SELECT * FROM spaces
WHERE coalesce(name = %(name)s::text, true)
  AND coalesce((members || writers) && %(names)s::text[] COLLATE "C", true)
ORDER BY name
LIMIT %(limit)s OFFSET %(offset)s;

-- name: hold
SELECT * FROM spaces WHERE IN_SCOPE AND name = %(name)s FOR {how};

-- name: put
INSERT INTO spaces (tenant, name, members, writers)
VALUES (%(tenant)s, %(name)s, %(members)s::text[], %(writers)s::text[])
ON CONFLICT (tenant, name) DO UPDATE
SET members = excluded.members, writers = excluded.writers, updated_at = now()
RETURNING *;

-- name: delete
DELETE FROM spaces WHERE IN_SCOPE AND name = %(name)s;

-- name: drop_user
UPDATE spaces
SET members = array_remove(members, %(user)s::text), writers = array_remove(writers, %(user)s::text)
WHERE IN_SCOPE AND %(user)s::text = ANY(members || writers);

-- name: exported
SELECT json_build_array(id) AS place, id, name, members, writers, created_at, updated_at FROM spaces
WHERE id > %(id)s AND %(user)s::text IS NULL
ORDER BY id;
