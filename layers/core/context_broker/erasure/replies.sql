-- name: hold_off
SELECT FROM pg_advisory_xact_lock_shared(
    hashtextextended('chats of ' || %(tenant)s || ' ' || %(user)s, 0)
);

-- name: wait_for_chats
SELECT FROM pg_advisory_xact_lock(hashtextextended('chats of ' || %(tenant)s || ' ' || %(user)s, 0));

-- name: follow_merge
UPDATE pending_replies SET gone = gone || %(quoted)s::text[]
WHERE IN_SCOPE AND id = %(id)s RETURNING user_id;

-- name: owners
SELECT DISTINCT user_id FROM conversations WHERE id = ANY(%(ids)s::uuid[]) AND user_id IS NOT NULL;

-- name: drop
DELETE FROM pending_replies
WHERE IN_SCOPE AND (
    conversation_id = ANY(%(whole)s::uuid[]) OR user_id = %(user)s::text
    OR starts_with(user_id, %(about)s::text)
);

-- name: outdate
UPDATE pending_replies p SET outdated = true
WHERE IN_SCOPE AND NOT outdated AND (
    reads_every_user OR conversation_id = ANY(%(ids)s::uuid[])
    OR user_id = ANY(%(owners)s::text[]) OR EXISTS (
        SELECT FROM conversations c
        WHERE c.id = p.conversation_id AND c.user_id = ANY(%(owners)s::text[])
    )
);

-- name: sweep
DELETE FROM pending_replies WHERE IN_SCOPE AND created_at < now() - interval '1 day';
