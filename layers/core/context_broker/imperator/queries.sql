-- name: of_flow
SELECT id FROM conversations
WHERE flow_id = %(flow_id)s AND user_id IS NOT DISTINCT FROM %(user)s::text
ORDER BY created_at
LIMIT 1;
