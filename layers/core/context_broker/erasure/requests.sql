-- name: obey
-- No row, if extraction has meanwhile reached the first of the turns.
INSERT INTO extraction_marks AS mark (tenant, conversation_id, sequence_number, obeyed_through)
VALUES (%(tenant)s, %(id)s, 0, %(last)s)
ON CONFLICT (tenant, conversation_id) DO UPDATE SET obeyed_through = excluded.obeyed_through
WHERE mark.sequence_number < %(first)s;

-- name: read_early
-- A retraction keeps ended what a forgotten fact had ended, and so stays.
SELECT id FROM statements
WHERE conversation_id = %(id)s AND message_ids[1] = ANY(%(messages)s::uuid[])
  AND stance <> 'retracts';
