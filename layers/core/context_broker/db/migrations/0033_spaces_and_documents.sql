-- Spaces, and documents. A space's own rows have `space:NAME` as their user.

-- A user whose id begins like another kind of owner's gets `user:` before it. One statement
-- changes every table, so that the keys between them hold.
DO $$
BEGIN
    CREATE TEMPORARY TABLE renamed ON COMMIT DROP AS
    SELECT tenant, user_id AS old FROM (
        SELECT tenant, user_id FROM conversations UNION SELECT tenant, user_id FROM keys
        UNION SELECT tenant, user_id FROM memories UNION SELECT tenant, user_id FROM entities
        UNION SELECT tenant, user_id FROM traces UNION SELECT tenant, user_id FROM guidance
    ) AS owner
    WHERE user_id ~ '^(space|anonymous|imperator):'
      AND user_id !~ '^(anonymous:import$|imperator:[0-9a-f]{32}:)'
      AND NOT EXISTS (
          SELECT FROM conversations c
          WHERE c.tenant = owner.tenant AND 'anonymous:' || c.id = owner.user_id
      );
    IF EXISTS (SELECT FROM renamed) THEN
        EXECUTE (
            SELECT 'WITH ' || string_agg(format(
                '%I AS (UPDATE %I t SET user_id = left(''user:'' || old, 256) FROM renamed r'
                ' WHERE t.tenant = r.tenant AND t.user_id = r.old)', 'in_' || name, name
            ), ', ') || ' SELECT'
            FROM unnest(ARRAY[
                'keys', 'conversations', 'memories', 'entities', 'relationships', 'facts',
                'statements', 'events', 'traces', 'guidance', 'broker_audit_log', 'tool_offers',
                'tool_intents', 'tool_links', 'window_states', 'pending_replies', 'project_claims'
            ]) AS name
        );
    END IF;
END $$;

CREATE TABLE spaces (
    tenant text COLLATE "C" NOT NULL REFERENCES tenants,
    id uuid NOT NULL DEFAULT gen_random_uuid(),
    name text COLLATE "C" NOT NULL,
    members text[] COLLATE "C" NOT NULL,
    writers text[] COLLATE "C" NOT NULL,
    created_at timestamptz NOT NULL DEFAULT now(),
    updated_at timestamptz NOT NULL DEFAULT now(),
    PRIMARY KEY (tenant, name)
);

-- The collection that holds all of one owner's passages.
CREATE TABLE libraries (
    tenant text COLLATE "C" NOT NULL REFERENCES tenants,
    user_id text COLLATE "C" NOT NULL,
    collection bigint NOT NULL,
    PRIMARY KEY (tenant, user_id),
    UNIQUE (tenant, collection)
);

CREATE TABLE documents (
    tenant text COLLATE "C" NOT NULL,
    id uuid NOT NULL,
    user_id text COLLATE "C" NOT NULL,
    project text,
    name text COLLATE "C" NOT NULL,
    format text NOT NULL,
    -- Of what was sent, which is not kept.
    sha256 text NOT NULL,
    pages integer,
    passages integer NOT NULL,
    metadata jsonb NOT NULL,
    created_at timestamptz NOT NULL DEFAULT now(),
    updated_at timestamptz NOT NULL DEFAULT now(),
    PRIMARY KEY (tenant, id),
    FOREIGN KEY (tenant, user_id) REFERENCES libraries
);

-- Three names together may be too long for an index.
CREATE UNIQUE INDEX documents_by_name ON documents (tenant, user_id, md5(name));

CREATE TABLE document_passages (
    tenant text COLLATE "C" NOT NULL,
    document_id uuid NOT NULL,
    -- Its place in the document, from 0, and in the search index.
    number integer NOT NULL,
    collection bigint NOT NULL,
    position integer NOT NULL,
    heading text NOT NULL,
    page integer,
    content text NOT NULL,
    PRIMARY KEY (tenant, document_id, number),
    UNIQUE (tenant, collection, position),
    FOREIGN KEY (tenant, document_id) REFERENCES documents ON DELETE CASCADE
);
