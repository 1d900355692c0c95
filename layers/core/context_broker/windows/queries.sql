-- name: window_columns
w.id, w.conversation_id, w.participant_id, w.build_type, w.max_token_budget, w.created_at;

-- name: create_window
-- With no `budget`, because the provider did not say, a window that exists keeps the one it has.
INSERT INTO context_windows AS w
    (tenant, conversation_id, participant_id, build_type, requested_tokens, max_token_budget, is_sealed)
VALUES (
    %(tenant)s, %(conversation_id)s, %(participant_id)s, %(build_type)s, %(requested)s,
    coalesce(%(budget)s::integer, %(fallback)s::integer), true
)
ON CONFLICT (tenant, conversation_id, participant_id, build_type, requested_tokens)
DO UPDATE SET max_token_budget = coalesce(%(budget)s::integer, w.max_token_budget), read_at = now()
RETURNING {columns};

-- name: list_windows
SELECT {columns}
FROM context_windows w JOIN conversations c ON c.id = w.conversation_id
WHERE {filters}
ORDER BY w.created_at DESC, w.id
LIMIT %(limit)s OFFSET %(offset)s;

-- name: open_windows
SELECT w.id, w.conversation_id, w.build_type, w.max_token_budget AS budget, c.user_id, c.project,
       c.collection, c.total_messages, c.total_tokens, c.last_sequence, w.compressed_through,
       w.strategy, w.is_sealed,
       extract(epoch FROM now() - w.read_at)::float8 AS unread_seconds,
       (
           SELECT min(sequence_number) FROM messages
           WHERE conversation_id = c.id AND role = 'system' AND NOT discarded
       ) AS system_sequence,
       EXISTS (SELECT FROM messages WHERE conversation_id = c.id AND pinned) AS has_pins,
       (SELECT deletions FROM deletion_counts) AS deletions,
       (
           SELECT json_object_agg(name, body) FROM window_states
           WHERE window_id = w.id AND name <> 'steps'
       ) AS saved
FROM context_windows w JOIN conversations c ON c.id = w.conversation_id
WHERE {filters};

-- name: mark_read
UPDATE context_windows SET read_at = now() WHERE IN_SCOPE AND id = %(id)s;

-- name: turn_columns
-- Text that could never fit the reader's budget loses its middle here. No token is over 128
-- characters, so what is left is still too long, and is still clipped with a mark.
id::text, sequence_number, role, sender,
CASE WHEN tokens > %(budget)s::integer AND length(content) > %(budget)s::integer * 130
    THEN left(content, %(budget)s::integer * 65) || right(content, %(budget)s::integer * 65)
    ELSE content
END,
tool_calls, tool_call_id, created_at, tokens, token_offset,
with_attachments(original, tenant, conversation_id, attached), false,
with_attachments(parts, tenant, conversation_id, attached);

-- name: system_turns
SELECT {columns} FROM messages
WHERE conversation_id = %(id)s AND role = 'system' AND NOT discarded
ORDER BY sequence_number
LIMIT %(limit)s;

-- name: turns_before
-- Newest first, until `tokens` is spent. A message that will be clipped spends only `clipped`.
SELECT {columns}
FROM (
    SELECT *, sum(CASE WHEN tokens > %(room)s THEN %(clipped)s ELSE tokens END) OVER (
        ORDER BY sequence_number DESC ROWS BETWEEN UNBOUNDED PRECEDING AND 1 PRECEDING
    ) AS newer
    FROM messages
    WHERE conversation_id = %(id)s AND NOT discarded
      AND sequence_number > %(after)s AND sequence_number < %(before)s
      AND sequence_number NOT BETWEEN %(prompt_from)s AND %(prompt_to)s
    ORDER BY sequence_number DESC
    LIMIT %(limit)s
) AS m
WHERE coalesce(newer, 0) <= %(tokens)s;

-- name: turns_after
SELECT {columns} FROM messages
WHERE conversation_id = %(id)s AND NOT discarded
  AND sequence_number > %(after)s AND sequence_number < %(before)s
  AND sequence_number NOT BETWEEN %(prompt_from)s AND %(prompt_to)s
ORDER BY sequence_number
LIMIT %(limit)s;

-- name: summaries_near
-- The chunks that reach `sequence` or beyond, a bounded number before them, and the archives that
-- any of those could follow.
WITH edge AS (
    SELECT coalesce(min(first_sequence), 1) - 1 AS sequence
    FROM (
        SELECT first_sequence FROM summaries
        WHERE conversation_id = %(id)s AND tier = 'chunk'
          AND last_sequence < %(sequence)s
        ORDER BY last_sequence DESC
        LIMIT %(limit)s
    ) AS earlier
)
SELECT id::text, tier, first_sequence, last_sequence, content, method
FROM summaries
WHERE conversation_id = %(id)s AND tier IN ('archive', 'chunk')
  AND last_sequence >= (SELECT sequence FROM edge)
ORDER BY last_sequence;

-- name: summary_frontier
-- The newest archive, and the chunks after it.
WITH archive AS (
    SELECT * FROM summaries
    WHERE conversation_id = %(id)s AND tier = 'archive'
    ORDER BY last_sequence DESC
    LIMIT 1
)
SELECT id::text, tier, first_sequence, last_sequence, content, method FROM archive
UNION ALL
SELECT id::text, tier, first_sequence, last_sequence, content, method FROM summaries
WHERE conversation_id = %(id)s AND tier = 'chunk'
  AND last_sequence > coalesce((SELECT last_sequence FROM archive), 0)
ORDER BY last_sequence;

-- name: add_summary
INSERT INTO summaries
    (tenant, id, conversation_id, tier, first_sequence, last_sequence, content, method)
VALUES (
    %(tenant)s, %(id)s, %(conversation_id)s, %(tier)s, %(first_sequence)s, %(last_sequence)s,
    %(content)s, %(method)s
);

-- name: compress
UPDATE context_windows SET
    compressed_through = greatest(compressed_through, %(through)s),
    strategy = coalesce(%(strategy)s, strategy),
    read_at = now()
WHERE IN_SCOPE AND id = %(id)s
RETURNING compressed_through;

-- name: scored_through
SELECT coalesce(max(sequence_number), 0) FROM message_scores
WHERE conversation_id = %(id)s;

-- name: add_scores
INSERT INTO message_scores (
    tenant, conversation_id, sequence_number, message_id, line, by_user, importance, sentiment,
    frequency, method
)
SELECT %(tenant)s, %(id)s, s.*
FROM json_to_recordset(%(rows)s::json) AS s(
    sequence_number integer, message_id uuid, line text, by_user boolean, importance real,
    sentiment real, frequency real, method text
);

-- name: best_scored
-- The best by each signal alone. Whatever the weights, the best overall are nearly all among them.
WITH scored AS NOT MATERIALIZED (
    SELECT sequence_number, message_id::text, line, by_user, importance, sentiment, frequency, method
    FROM message_scores
    WHERE conversation_id = %(id)s AND sequence_number < %(before)s
      AND line <> ''
)
(SELECT * FROM scored ORDER BY importance DESC, sequence_number DESC LIMIT %(limit)s)
UNION (SELECT * FROM scored ORDER BY sentiment DESC, sequence_number DESC LIMIT %(limit)s)
UNION (SELECT * FROM scored ORDER BY frequency DESC, sequence_number DESC LIMIT %(limit)s)
UNION (SELECT * FROM scored ORDER BY sequence_number DESC LIMIT %(limit)s);

-- name: erase_from
-- Each summary and score builds on those before it, so all from the first erased message on must go.
WITH scores AS (
    DELETE FROM message_scores
    WHERE IN_SCOPE AND conversation_id = ANY(%(ids)s::uuid[])
      AND sequence_number >= %(sequence)s
)
DELETE FROM summaries
WHERE IN_SCOPE AND conversation_id = ANY(%(ids)s::uuid[])
  AND last_sequence >= %(sequence)s;

-- name: user_turns
-- Newest first, until `tokens` is spent. A long paste spends little, so that it hides no others.
SELECT {columns}
FROM (
    SELECT *, sum(least(tokens, %(tokens)s::integer / 8)) OVER (ORDER BY sequence_number DESC) AS newer
    FROM messages
    WHERE conversation_id = %(id)s AND role = 'user' AND sender <> 'memory' AND NOT discarded
      AND sequence_number < %(before)s
    ORDER BY sequence_number DESC
    LIMIT %(limit)s
) AS m
WHERE newer <= %(tokens)s;

-- name: pinned_turns
SELECT {columns} FROM messages
WHERE conversation_id = %(id)s AND pinned AND NOT discarded
  AND sequence_number NOT BETWEEN %(prompt_from)s AND %(prompt_to)s
ORDER BY sequence_number DESC
LIMIT %(limit)s;

-- name: exchange_turns
-- The message at `sequence`, with the call that it answers and all of that call's results.
WITH opening AS (
    SELECT coalesce(max(sequence_number), 0) AS first FROM messages
    WHERE conversation_id = %(id)s AND role <> 'tool' AND NOT discarded
      AND sequence_number BETWEEN %(sequence)s::integer - %(limit)s::integer AND %(sequence)s
)
SELECT {columns} FROM messages, opening
WHERE conversation_id = %(id)s AND NOT discarded AND first > 0 AND sequence_number >= first
  AND sequence_number < (
      SELECT coalesce(min(sequence_number), first + %(limit)s) FROM messages
      WHERE conversation_id = %(id)s AND role <> 'tool' AND NOT discarded
        AND sequence_number BETWEEN first + 1 AND first + %(limit)s
  )
ORDER BY sequence_number;

-- name: saved_steps
SELECT body FROM window_states WHERE window_id = %(window)s AND name = 'steps';

-- name: count_deletions
INSERT INTO deletion_counts VALUES (%(tenant)s, %(more)s)
ON CONFLICT (tenant) DO UPDATE SET deletions = deletion_counts.deletions + excluded.deletions;

-- name: save_states
-- The lock makes a deletion that starts now wait, and so find these rows.
WITH unchanged AS (
    SELECT FROM deletion_counts WHERE IN_SCOPE AND deletions = %(deletions)s FOR SHARE SKIP LOCKED
)
INSERT INTO window_states (tenant, window_id, name, conversation_id, user_id, body)
SELECT %(tenant)s, %(id)s, key, %(conversation_id)s, %(user_id)s, value
FROM unchanged, json_each(%(states)s::json)
ORDER BY key
ON CONFLICT (tenant, window_id, name) DO UPDATE SET body = excluded.body, saved_at = now();

-- name: drop_states
-- Layers quote a user's other conversations and facts, and what belongs to no user. An erasure
-- takes them all, since a layer need not say what it quotes.
DELETE FROM window_states
WHERE IN_SCOPE AND name = 'layers'
  AND (%(shared)s OR user_id IS NULL OR user_id = ANY(%(users)s::text[]))
  AND (%(is_erasure)s OR EXISTS (
      SELECT FROM unnest(%(records)s::text[]) AS id WHERE strpos(body::text, id) > 0
  ));

-- name: owners
SELECT user_id FROM conversations WHERE id = ANY(%(ids)s::uuid[]) AND user_id IS NOT NULL;

-- name: drop_own_states
DELETE FROM window_states WHERE IN_SCOPE AND conversation_id = ANY(%(ids)s::uuid[]);

-- name: drop_idle_states
DELETE FROM window_states WHERE IN_SCOPE AND saved_at < now() - %(days)s * interval '1 day';

-- name: newest_offset
SELECT utc_offset FROM messages
WHERE conversation_id = %(id)s AND role = 'user'
ORDER BY sequence_number DESC
LIMIT 1;
