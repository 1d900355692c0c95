-- name: hold_off_user_erasure
-- `user_erase` takes this lock alone, before it looks for the user's conversations.
SELECT FROM pg_advisory_xact_lock_shared(hashtextextended('user_erase ' || %(tenant)s, 0));

-- name: newest_event
SELECT coalesce(max(last_event), 0) FROM tenants;

-- name: erased_since
SELECT type, user_id, record_id FROM events
WHERE type IN ('user.erased', 'conversation.deleted', 'messages.deleted') AND cursor > %(since)s;

-- name: lost_sources
-- Records whose conversation had an erasure, and whose messages are not all there now. One user's
-- bundle may name a conversation that was never here, and that is no erasure.
SELECT given.id
FROM json_to_recordset(%(records)s::json) AS given(id uuid, conversation_id uuid, message_ids uuid[])
WHERE conversation_id IN (
    SELECT record_id FROM events
    WHERE type IN ('user.erased', 'conversation.deleted', 'messages.deleted')
) AND (
    NOT EXISTS (SELECT FROM conversations c WHERE c.id = given.conversation_id)
    OR EXISTS (
        SELECT FROM unnest(message_ids) AS source(id)
        WHERE NOT EXISTS (SELECT FROM messages m WHERE m.id = source.id AND (m.aside OR NOT m.discarded))
    )
);
