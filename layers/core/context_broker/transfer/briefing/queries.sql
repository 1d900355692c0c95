-- name: sessions
-- By their last message, since an import makes old sessions look newly changed.
SELECT c.id, c.collection, c.title, c.last_sequence, last.created_at AS ended_at
FROM conversations c, LATERAL (
    SELECT created_at FROM messages
    WHERE conversation_id = c.id AND NOT discarded
    ORDER BY sequence_number DESC
    LIMIT 1
) AS last
WHERE CASE WHEN %(own)s THEN c.id = %(id)s::uuid
           ELSE c.project = %(project)s AND c.id IS DISTINCT FROM %(id)s::uuid
                AND c.forgotten_through = 0 END
ORDER BY ended_at DESC, c.collection DESC
LIMIT %(limit)s;

-- name: summaries
SELECT content FROM summaries
WHERE conversation_id = %(id)s AND method LIKE 'model%%'
ORDER BY last_sequence DESC, tier
LIMIT 2;
