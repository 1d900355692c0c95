-- name: shown
SELECT c.id AS conversation_id, r.correlation_id, reply AS message_id, question AS question_id,
       (SELECT count(*) FROM chat_requests WHERE conversation_id = c.id AND sent_at <= r.sent_at) AS turn,
       (SELECT count(*) FROM chat_requests WHERE conversation_id = c.id) AS turns,
       sent_at, checksum, {records}
FROM chat_requests r JOIN conversations c ON c.id = r.conversation_id
WHERE {which} AND (%(message_id)s::uuid IS NULL OR %(message_id)s IN (question, reply))
  AND (%(turn)s::integer IS NULL OR r.id = (
      SELECT id FROM chat_requests WHERE conversation_id = %(conversation_id)s
      ORDER BY sent_at, id OFFSET %(turn)s - 1 LIMIT 1
  ))
ORDER BY reply IS NOT DISTINCT FROM %(message_id)s AND reply IS NOT NULL DESC, r.id DESC
LIMIT 1;

-- name: origins
-- Whatever has one of these ids, with the tool and the arguments that remove it.
SELECT json_build_object(
    'id', m.id, 'kind', 'message', 'name', sender, 'message_id', m.id, 'conversation_id', c.id,
    'said_at', m.created_at, 'owner', c.user_id, 'forget_tool', 'conv_delete',
    'forget_arguments', json_build_object('conversation_id', c.id, 'message_ids', ARRAY[m.id])
) FROM messages m JOIN conversations c ON c.id = m.conversation_id WHERE m.id = ANY(%(ids)s::uuid[])
UNION ALL
SELECT json_build_object(
    'id', f.id, 'kind', 'fact', 'message_id', message_id, 'conversation_id', conversation_id,
    'said_at', s.said_at, 'owner', f.user_id, 'forget_tool', 'knowledge_delete',
    'forget_arguments', json_build_object('memory_id', f.id)
) FROM facts f LEFT JOIN LATERAL (
    SELECT message_ids[1] AS message_id, conversation_id, said_at FROM statements
    WHERE fact_id = f.id AND content <> '' AND said_at <= %(sent_at)s ORDER BY said_at DESC LIMIT 1
) AS s ON true WHERE f.id = ANY(%(ids)s::uuid[])
UNION ALL
SELECT json_build_object(
    'id', id, 'kind', 'document', 'name', name, 'owner', user_id, 'forget_tool', 'doc_delete',
    'forget_arguments', json_build_object('document_id', id)
) FROM documents WHERE id = ANY(%(ids)s::uuid[])
UNION ALL
SELECT json_build_object(
    'id', id, 'kind', 'decision', 'name', intent, 'text', action, 'owner', user_id,
    'forget_tool', 'trace_delete', 'forget_arguments', json_build_object('trace_id', id)
) FROM traces WHERE id = ANY(%(ids)s::uuid[])
UNION ALL
SELECT json_build_object(
    'id', id, 'kind', kind, 'name', name, 'text', description, 'owner', user_id,
    'forget_tool', CASE WHEN origin = 'given' THEN 'guidance_delete'
                        WHEN trace_id IS NOT NULL THEN 'trace_delete' END,
    'forget_arguments', CASE WHEN origin = 'given'
        THEN json_build_object('kind', kind, 'name', name, 'user_id', user_id, 'project', project)
        ELSE json_build_object('trace_id', trace_id) END
) FROM guidance WHERE id = ANY(%(ids)s::uuid[]);
