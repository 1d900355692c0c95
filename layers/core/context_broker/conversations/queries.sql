-- name: create
INSERT INTO conversations
    (tenant, id, user_id, flow_id, project, agent, title, collection, created_at, updated_at, metadata,
     name)
VALUES (
    %(tenant)s, %(id)s, %(user_id)s, %(flow_id)s, %(project)s, %(agent)s, %(title)s, %(collection)s,
    %(created_at)s, %(created_at)s, %(metadata)s::jsonb, %(name)s
)
ON CONFLICT (tenant, id) DO NOTHING;

-- name: get
SELECT id, name, title, user_id, flow_id, project, created_at, updated_at, total_messages, total_tokens,
       metadata, collection
FROM conversations
WHERE id = %(id)s;

-- name: of_window
SELECT c.id
FROM context_windows w JOIN conversations c ON c.id = w.conversation_id
WHERE w.id = %(id)s;

-- name: append
-- Does nothing if the conversation is not the caller's, or if its newest message is `unless_after`.
WITH subject AS (
    UPDATE conversations SET
        last_sequence = last_sequence + %(count)s::integer,
        total_messages = total_messages + %(kept)s::integer,
        total_tokens = total_tokens + %(tokens)s::integer,
        last_digest = %(last_digest)s,
        updated_at = now()
    WHERE IN_SCOPE AND id = %(id)s
      AND last_digest IS DISTINCT FROM %(unless_after)s
    RETURNING tenant, id, collection, last_sequence - %(count)s::integer + 1 AS base,
              total_tokens + token_gaps - %(tokens)s::integer AS tokens_before
), new_messages AS (
    INSERT INTO messages (
        tenant, id, conversation_id, sequence_number, role, sender, recipient, content, parts,
        tool_calls, tool_call_id, model_name, priority, idempotency_key, repeat_count, tokens,
        token_offset, created_at, interrupted, discarded, pinned, original,
        metadata, utc_offset, aside, digest, follows, aliases, attached, as_said
    )
    SELECT tenant, m.id, subject.id, base + shift, role, sender, recipient, content, parts,
           tool_calls, tool_call_id, model_name, priority, idempotency_key, repeat_count, tokens,
           tokens_before + token_offset, created_at, interrupted, discarded, pinned, original,
           metadata, utc_offset, aside, m.digest, follows, aliases, attached, as_said
    FROM subject, json_to_recordset(%(messages)s::json) AS m(
        id uuid, shift integer, role text, sender text, recipient text, content text, parts json,
        tool_calls json, tool_call_id text, model_name text, priority integer,
        idempotency_key text, repeat_count integer, tokens integer, token_offset bigint,
        created_at timestamptz, interrupted boolean, discarded boolean, pinned boolean, original json,
        metadata jsonb, utc_offset smallint, aside boolean, digest text, follows uuid, aliases text[],
        attached text[], as_said json
    )
), new_attachments AS (
    INSERT INTO attachments (tenant, conversation_id, digest, body)
    SELECT tenant, subject.id, a.digest, convert_from(a.body, 'UTF8')
    FROM subject, unnest(%(digests)s::text[], %(bodies)b::bytea[]) AS a(digest, body)
    ON CONFLICT DO NOTHING
),
{index},
{request}
SELECT base, array(SELECT kind::text FROM requested WHERE is_new) FROM subject;

-- name: lock
SELECT last_digest FROM conversations
WHERE IN_SCOPE AND id = %(id)s
FOR NO KEY UPDATE;

-- name: by_keys
SELECT idempotency_key, id, sequence_number, created_at FROM messages
WHERE conversation_id = %(id)s AND idempotency_key = ANY(%(keys)s::text[]);

-- name: repeat_newest
UPDATE messages SET repeat_count = repeat_count + 1
WHERE IN_SCOPE AND conversation_id = %(id)s AND sequence_number = (
    SELECT last_sequence FROM conversations WHERE id = %(id)s
)
RETURNING id, sequence_number, created_at;

-- name: message_columns
m.id, m.conversation_id, m.sequence_number, m.created_at, m.role, m.sender, m.recipient,
coalesce(with_attachments(m.parts, m.tenant, m.conversation_id, m.attached), to_json(m.content)) AS content,
m.tool_calls, m.tool_call_id, m.model_name, m.priority, m.repeat_count, m.interrupted, m.pinned,
with_attachments(m.original, m.tenant, m.conversation_id, m.attached) AS original, m.metadata,
m.utc_offset, with_attachments(m.as_said, m.tenant, m.conversation_id, m.attached) AS as_said;

-- name: history
-- The running size stops a page of huge messages before it is loaded, one row past the limit.
SELECT {columns}
FROM (
    SELECT *, sum(
        coalesce(octet_length(content), 0) + coalesce(octet_length(parts::text), 0)
        + coalesce(octet_length(tool_calls::text), 0) + coalesce(octet_length(original::text), 0)
        + CASE WHEN attached IS NULL THEN 0 ELSE (
            SELECT sum(octet_length(body)) FROM attachments a
            WHERE a.conversation_id = %(id)s AND a.digest = ANY(attached)
        ) END
    ) OVER (
        ORDER BY sequence_number {direction} ROWS BETWEEN UNBOUNDED PRECEDING AND 2 PRECEDING
    ) AS earlier_bytes
    FROM messages
    WHERE conversation_id = %(id)s AND NOT discarded
      AND sequence_number > %(after)s AND sequence_number < %(before)s
    ORDER BY sequence_number {direction}
    LIMIT %(limit)s
) AS m
WHERE coalesce(earlier_bytes, 0) <= %(bytes)s
ORDER BY sequence_number;

-- name: at_positions
-- The lateral joins keep this to two index look-ups a message, whatever the statistics say.
SELECT {columns}, hit.place
FROM json_to_recordset(%(hits)s::json) AS hit(collection bigint, position integer, place integer),
LATERAL (SELECT * FROM conversations WHERE collection = hit.collection LIMIT 1) AS c,
LATERAL (
    SELECT * FROM messages
    WHERE conversation_id = c.id AND sequence_number = hit.position
      AND (aside OR NOT discarded)
    LIMIT 1
) AS m
ORDER BY hit.place;

-- name: texts
SELECT sequence_number, coalesce(parts, to_json(content)), tool_calls FROM messages
WHERE conversation_id = %(id)s AND sequence_number = ANY(%(positions)s::integer[])
UNION ALL
SELECT 0, to_json(title), NULL FROM conversations WHERE id = %(id)s;

-- name: collections
-- In the form of search's `Collections`, but with a list of speakers for each. The array makes
-- this one pass through an index, where a join is often planned as a look-up a conversation.
SELECT coalesce(array_agg(id), '{{}}'), coalesce(array_agg(last_position), '{{}}'),
       coalesce(sum(passages), 0)::bigint, coalesce(sum(terms), 0)::bigint,
       json_agg(speakers) FILTER (WHERE speakers <> '{{}}')
FROM (
    SELECT * FROM collections
    WHERE id = ANY(array(SELECT collection FROM conversations c WHERE {filters}))
    ORDER BY id
) AS chosen;

-- name: list
SELECT id, name, title, user_id, flow_id, project, created_at, updated_at, total_messages, total_tokens,
       metadata, collection
FROM conversations c
WHERE {filters}
ORDER BY updated_at DESC, id
LIMIT %(limit)s OFFSET %(offset)s;

-- name: one_message
SELECT {columns} FROM messages m JOIN conversations c ON c.id = m.conversation_id
WHERE {which} AND (m.aside OR NOT m.discarded);

-- name: has_metadata
-- About a row of `passages`.
(collection, position) IN (
    SELECT c.collection, m.sequence_number
    FROM conversations c JOIN messages m ON m.conversation_id = c.id
    WHERE c.collection = ANY(%(collections)s::bigint[])
      AND m.metadata <> '{}' AND m.metadata @> %(metadata)s::jsonb
);

-- name: in_dates
coalesce(m.created_at + %(from_is_local)s::integer * m.utc_offset * interval '1 minute'
         >= %(from)s::timestamptz, true)
AND coalesce(m.created_at + %(to_is_local)s::integer * m.utc_offset * interval '1 minute'
             <= %(to)s::timestamptz, true);

-- name: is_in_dates
-- About a row of `passages`. Only within a day of a bound does the speaker's clock matter.
(
    coalesce(said_at > %(from)s::timestamptz + interval '1 day', true)
    AND coalesce(said_at < %(to)s::timestamptz - interval '1 day', true)
    OR EXISTS (
        SELECT FROM conversations c JOIN messages m ON m.conversation_id = c.id
        WHERE c.collection = passages.collection AND m.sequence_number = position AND {in_dates}
        OFFSET 0
    )
);

-- name: may_be_recalled
-- About a row of `passages`. Of another agent's chats, only what the user said is for this one.
(collection = %(own)s OR (speaker <> %(sub_agent)s AND (role = 'user' OR collection NOT IN (
    SELECT collection FROM conversations WHERE agent IS DISTINCT FROM %(agent)s::text
)))) AND (%(takes_results)s OR role <> 'tool');

-- name: misfiled
EXISTS (
    SELECT FROM conversations c
    WHERE c.id = record.conversation_id AND c.user_id IS NULL
      AND record.user_id <> 'anonymous:' || c.id
      AND (lower(record.user_id) = 'user' OR c.flow_id IN ({flows}))
);

-- name: flow
SELECT flow_id FROM conversations WHERE id = %(id)s;

-- name: set_metadata
UPDATE conversations SET metadata = %(metadata)s::jsonb WHERE IN_SCOPE AND id = %(id)s;

-- name: set_title
UPDATE conversations SET title = %(title)s, title_source = %(source)s
WHERE IN_SCOPE AND id = %(id)s;

-- name: restart_embedding
UPDATE jobs SET epoch = NULL, running_until = NULL, run_at = now()
WHERE IN_SCOPE AND kind = %(kind)s AND subject = %(subject)s AND epoch IS NOT NULL;

-- name: pin
UPDATE messages SET pinned = %(pinned)s
WHERE IN_SCOPE AND conversation_id = %(id)s AND id = ANY(%(ids)s::uuid[]) AND NOT discarded
RETURNING id;

-- name: wants_title
-- A source with no title means that the message went, and that nobody has chosen a title since.
SELECT FROM conversations
WHERE id = %(id)s AND title IS NULL AND (%(is_new)s OR title_source IS NOT NULL);

-- name: title_source
-- With the first question among those that go.
SELECT title, title_source, first.id, first.content
FROM conversations c LEFT JOIN LATERAL (
    SELECT id, coalesce(parts, to_json(content)) AS content FROM messages
    WHERE conversation_id = c.id AND sequence_number = ANY(%(sequence_numbers)s::integer[])
      AND role = 'user' AND c.title_source IS NULL
    ORDER BY sequence_number
    LIMIT 1
) AS first ON true
WHERE c.id = %(conversation_id)s AND title IS NOT NULL;

-- name: lock_orphaned_titles
SELECT id, title_source FROM conversations c
WHERE IN_SCOPE AND title IS NOT NULL AND title_source IS NOT NULL
  AND NOT EXISTS (SELECT FROM messages WHERE id = c.title_source AND (aside OR NOT discarded))
ORDER BY id
LIMIT %(limit)s
FOR NO KEY UPDATE;

-- name: forget
INSERT INTO forgettings (tenant, message_id, reach, quote, words)
SELECT %(tenant)s, message_id, reach, quote, words
FROM json_to_recordset(%(rows)s::json) AS f(message_id uuid, reach text, quote text, words text)
WHERE EXISTS (SELECT FROM messages WHERE id = f.message_id);

-- name: latest
SELECT collection FROM conversations c
WHERE collection = ANY(%(among)s::bigint[])
ORDER BY (
    SELECT created_at FROM messages WHERE conversation_id = c.id AND sequence_number = last_sequence
) DESC NULLS LAST, collection DESC
LIMIT %(limit)s;
