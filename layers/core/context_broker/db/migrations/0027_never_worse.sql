-- Keys that expire or keep to a project, large attachments, and what remembers an erasure.

ALTER TABLE keys ADD COLUMN project text, ADD COLUMN expires_at timestamptz;

-- A long string of a message, such as an image. The message holds its digest in its place.
CREATE TABLE attachments (
    tenant text COLLATE "C" NOT NULL,
    conversation_id uuid NOT NULL,
    digest text COLLATE "C" NOT NULL,
    -- As a JSON string, with its quotes.
    body text NOT NULL,
    PRIMARY KEY (tenant, conversation_id, digest),
    FOREIGN KEY (tenant, conversation_id) REFERENCES conversations ON DELETE CASCADE
);
-- Most is base64, which compresses too little for the time that it takes.
ALTER TABLE attachments ALTER COLUMN body SET STORAGE EXTERNAL;
ALTER TABLE messages ADD COLUMN attached text[] COLLATE "C";

CREATE FUNCTION filled_in(part json, owner text, conversation uuid, digests text[])
RETURNS json LANGUAGE plpgsql STABLE STRICT AS $$
DECLARE
    whole text := part;
    each record;
BEGIN
    FOR each IN
        SELECT digest, body FROM attachments
        WHERE tenant = owner AND conversation_id = conversation AND digest = ANY(digests)
    LOOP
        whole := replace(whole, '"' || each.digest || '"', each.body);
    END LOOP;
    RETURN whole;
END $$;
-- This one is inlined, so a message with no attachments costs no call.
CREATE FUNCTION with_attachments(part json, owner text, conversation uuid, digests text[])
RETURNS json LANGUAGE sql STABLE AS $$
    SELECT CASE WHEN digests IS NULL THEN part ELSE filled_in(part, owner, conversation, digests) END
$$;

-- An attachment goes with the last message that has it.
CREATE FUNCTION drop_attachments() RETURNS trigger LANGUAGE plpgsql AS $$
BEGIN
    DELETE FROM attachments a
    WHERE (tenant, conversation_id) = (old.tenant, old.conversation_id) AND digest = ANY(old.attached)
      AND NOT EXISTS (
          SELECT FROM messages m
          WHERE (m.tenant, m.conversation_id) = (a.tenant, a.conversation_id)
            AND a.digest = ANY(m.attached)
      );
    RETURN NULL;
END $$;
CREATE TRIGGER drop_attachments AFTER DELETE ON messages
FOR EACH ROW WHEN (old.attached IS NOT NULL) EXECUTE FUNCTION drop_attachments();

-- See erasure/tombstones.py.
ALTER TABLE tenants ADD COLUMN secret bytea NOT NULL
    DEFAULT uuid_send(gen_random_uuid()) || uuid_send(gen_random_uuid());
CREATE FUNCTION keyed(secret bytea, value text) RETURNS bytea LANGUAGE sql IMMUTABLE AS $$
    SELECT substr(sha256(secret || sha256(secret || convert_to(value, 'UTF8'))), 1, 16)
$$;
CREATE TABLE tombstones (
    tenant text COLLATE "C" NOT NULL REFERENCES tenants,
    mark bytea NOT NULL,
    erased_at timestamptz NOT NULL DEFAULT now(),
    -- The tenant's newest event once the erasure was done.
    event bigint NOT NULL,
    PRIMARY KEY (tenant, mark)
);

-- See erasure/quotes.py. What the Imperator quoted to a caller with no user was not noted.
CREATE INDEX quoting_answers ON messages (tenant) WHERE metadata ? 'quotes';
UPDATE messages m SET metadata = m.metadata || '{"quotes": ["*"]}'
FROM conversations c
WHERE (c.tenant, c.id) = (m.tenant, m.conversation_id) AND c.flow_id = 'imperator'
  AND c.user_id IS NULL AND m.role = 'assistant' AND m.model_name IS NOT NULL;

INSERT INTO tombstones
SELECT tenant, keyed(secret, name), max(events.created_at), max(cursor)
FROM events JOIN tenants USING (tenant), LATERAL (
    SELECT CASE type
        WHEN 'user.erased' THEN 'user ' || user_id
        WHEN 'conversation.deleted' THEN 'conversation ' || record_id
        WHEN 'messages.deleted' THEN 'part of ' || record_id
    END
) AS named(name)
WHERE name IS NOT NULL
GROUP BY 1, 2;

UPDATE events e SET user_id = NULL
FROM events erasure
WHERE erasure.type = 'user.erased' AND (erasure.tenant, erasure.user_id) = (e.tenant, e.user_id)
  AND e.cursor <= erasure.cursor;
