-- name: has_name
SELECT FROM conversations WHERE id = %(id)s AND name = %(name)s;

-- name: taken
SELECT FROM conversations WHERE id = %(id)s;

-- name: named
SELECT id, user_id AS user, project, collection FROM conversations
WHERE name = ANY(%(names)s::text[])
ORDER BY updated_at DESC, id;

-- name: owners_of_unnamed
WITH owners AS (
    SELECT DISTINCT user_id, project FROM conversations
    WHERE name IS NULL AND substr(id::text, 15, 1) = '5'
)
SELECT * FROM owners UNION SELECT former_id, project FROM owners JOIN former_ids USING (user_id);

-- name: unnamed
SELECT id FROM conversations
WHERE name IS NULL AND id = ANY(array(SELECT json_array_elements_text(%(ids)s::json)::uuid));

-- name: name
UPDATE conversations SET name = %(name)s WHERE IN_SCOPE AND id = %(id)s;

-- name: former_ids
SELECT former_id FROM former_ids WHERE user_id = %(user)s;
