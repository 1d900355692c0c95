-- name: window
SELECT json_build_array(id) AS place, id, conversation_id, participant_id, build_type,
       requested_tokens, max_token_budget, compressed_through, strategy, created_at
FROM context_windows
WHERE id > %(id)s AND conversation_id IN (SELECT id FROM conversations)
ORDER BY id;
