-- name: hold_off_user_erasure
-- `user_erase` takes this lock alone, before it looks for the user's conversations.
SELECT FROM pg_advisory_xact_lock_shared(hashtextextended('user_erase ' || %(tenant)s, 0));

-- name: newest_event
SELECT coalesce(max(last_event), 0) FROM tenants;

-- name: lost_sources
-- Records whose messages are not all there.
SELECT given.id
FROM json_to_recordset(%(records)s::json) AS given(id uuid, conversation_id uuid, message_ids uuid[])
WHERE NOT EXISTS (SELECT FROM conversations c WHERE c.id = given.conversation_id) OR EXISTS (
    SELECT FROM unnest(message_ids) AS source(id)
    WHERE NOT EXISTS (SELECT FROM messages m WHERE m.id = source.id AND (m.aside OR NOT m.discarded))
);
