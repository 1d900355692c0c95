-- name: lock_expired
SELECT id FROM conversations c
WHERE IN_SCOPE AND coalesce((
    SELECT min(created_at) FROM messages
    WHERE conversation_id = c.id AND role <> 'system'
), updated_at) < %(cutoff)s
ORDER BY id
LIMIT %(limit)s
FOR NO KEY UPDATE;

-- name: expired_messages
-- Only of conversations that still have something newer.
SELECT conversation_id,
       array_agg(id) FILTER (WHERE created_at < %(cutoff)s),
       array_agg(sequence_number) FILTER (WHERE created_at < %(cutoff)s)
FROM messages
WHERE conversation_id = ANY(%(ids)s::uuid[]) AND role <> 'system'
GROUP BY conversation_id
HAVING max(created_at) >= %(cutoff)s;

-- name: from_pins_on
-- The pinned facts that hold, and what their users have since said that a profile may show.
SELECT f.id FROM facts f JOIN (
    SELECT user_id, min(confirmed_at) AS since FROM facts
    WHERE pinned AND coalesce(invalid_at > now(), true) AND confirmed_at < %(cutoff)s OR id IN (
        SELECT fact_id FROM statements WHERE conversation_id = ANY(%(ids)s::uuid[]) AND pinned
    )
    GROUP BY user_id
) AS pins USING (user_id)
WHERE confirmed_at >= since AND (pinned OR section IS NOT NULL)
  AND coalesce(invalid_at > now(), true)
ORDER BY user_id;

-- name: detach
-- With no source left to follow, the erasure of these messages does not reach them.
UPDATE statements SET
    conversation_id = CASE WHEN conversation_id <> ALL(%(whole)s::uuid[]) THEN conversation_id END,
    message_ids = array(
        SELECT id FROM unnest(message_ids) AS id
        WHERE id <> ALL(%(messages)s::uuid[]) AND conversation_id <> ALL(%(whole)s::uuid[])
    )
WHERE IN_SCOPE AND conversation_id = ANY(%(ids)s::uuid[])
  AND (%(all)s OR fact_id = ANY(%(lasting)s::uuid[]));

-- name: too_old
SELECT id FROM facts
WHERE confirmed_at < %(cutoff)s AND id <> ALL(%(lasting)s::uuid[])
ORDER BY confirmed_at
LIMIT %(limit)s;

-- name: over_cap
SELECT id FROM (
    SELECT id, row_number() OVER (
        PARTITION BY user_id
        ORDER BY coalesce(invalid_at <= now(), false), NOT pinned, confirmed_at DESC, position DESC
    ) AS place
    FROM facts
) AS ranked
WHERE place > %(most)s::integer
ORDER BY place DESC
LIMIT %(limit)s;
