-- name: users
SELECT user_id, count(*) AS conversations, sum(total_messages) AS messages,
       sum(total_tokens)::bigint AS tokens, max(updated_at) AS last_active
FROM conversations
GROUP BY user_id ORDER BY tokens DESC LIMIT %(limit)s;

-- name: largest_conversations
SELECT id, title, user_id, total_messages, total_tokens, updated_at
FROM conversations
ORDER BY total_tokens DESC LIMIT %(limit)s;

-- name: messages_by_day
SELECT (m.stored_at AT TIME ZONE 'UTC')::date AS day, count(*) AS messages, sum(tokens) AS tokens
FROM messages m JOIN conversations c ON c.id = m.conversation_id
GROUP BY day ORDER BY day DESC LIMIT %(limit)s;

-- name: predicates
SELECT predicate, count(*) AS facts, count(*) FILTER (WHERE invalid_at <= now()) AS ended
FROM facts
GROUP BY predicate ORDER BY facts DESC LIMIT %(limit)s;

-- name: windows
SELECT build_type, count(*) AS windows, max(max_token_budget) AS largest_budget
FROM context_windows w JOIN conversations c ON c.id = w.conversation_id
GROUP BY build_type ORDER BY windows DESC LIMIT %(limit)s;
