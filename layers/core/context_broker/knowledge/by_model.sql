-- name: before
SELECT m.id, role, sender, coalesce(parts, to_json(content))
FROM messages m JOIN conversations c ON c.id = conversation_id
WHERE c.id = %(id)s AND sequence_number < %(before)s AND sequence_number > forgotten_through
  AND NOT discarded AND role IN ('user', 'assistant') AND sender NOT IN ('memory', 'sub-agent')
  AND (content <> '' OR parts IS NOT NULL)
ORDER BY sequence_number DESC
LIMIT %(limit)s;

-- name: forgotten
-- The digest is of the turns that a batch may hold or show, where sentences have been taken out.
SELECT forgotten_through AS everything_through, coalesce(obeyed_through, 0) AS obeyed_through,
       EXISTS (
           SELECT FROM forgettings f JOIN messages m ON m.id = f.message_id
           JOIN conversations asked ON asked.id = m.conversation_id
           WHERE asked.id = c.id OR asked.user_id = c.user_id
       ) AS is_under_way,
       (SELECT sum(hashtext(coalesce(content, parts::text))) FROM (
           SELECT * FROM messages
           WHERE conversation_id = c.id AND sequence_number > coalesce(mark.sequence_number, 0) - 50
           ORDER BY sequence_number LIMIT 1000
       ) AS near WHERE as_said IS NOT NULL) AS digest
FROM conversations c LEFT JOIN extraction_marks mark ON mark.conversation_id = c.id
WHERE c.id = %(id)s;

-- name: tries
SELECT coalesce(max(attempts), 0) FROM jobs WHERE epoch = %(epoch)s;
