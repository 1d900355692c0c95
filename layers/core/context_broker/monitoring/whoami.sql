-- name: whoami
-- The key's name and end, figures that any write to a conversation moves, and the newest event.
SELECT (SELECT coalesce(name, prefix) FROM keys WHERE id = %(key)s::uuid),
       (SELECT expires_at FROM keys WHERE id = %(key)s::uuid),
       count(*), sum(total_messages), sum(hashtext(title)), max(updated_at),
       (SELECT max(cursor) FROM events)
FROM conversations;
