-- name: users
-- Facts may be filed under a sender who has no conversation of their own.
SELECT user_id, count(updated_at) AS conversations, sum(documents) AS documents
FROM (
    SELECT user_id, updated_at, 0 AS documents FROM conversations WHERE user_id IS NOT NULL
    UNION ALL
    SELECT user_id, NULL, 0 FROM memories
    UNION ALL
    SELECT user_id, NULL, 1 FROM documents
) AS known
WHERE NOT starts_with(user_id, %(space)s)
GROUP BY user_id
ORDER BY max(updated_at) DESC NULLS LAST, user_id
LIMIT %(limit)s OFFSET %(offset)s;
