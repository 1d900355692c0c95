-- name: standing
SELECT id FROM conversations
WHERE flow_id = %(flow_id)s AND user_id IS NOT DISTINCT FROM %(user)s::text
  AND metadata @> %(metadata)s::jsonb AND project IS NOT DISTINCT FROM %(project)s::text
ORDER BY created_at
LIMIT 1;

-- name: owner
SELECT user_id FROM conversations
WHERE user_id IS NOT NULL AND (id = %(conversation)s::uuid OR id = (
    SELECT conversation_id FROM context_windows WHERE id = %(window)s::uuid
));
