-- The app's own name for a conversation, a turn's correlation id, and users who were merged.

ALTER TABLE conversations ADD COLUMN name text COLLATE "C";
CREATE INDEX conversations_by_name ON conversations (tenant, name) WHERE name IS NOT NULL;
-- Those whose id may be a digest of a name that was not kept. See conversations/names.py.
CREATE INDEX conversations_maybe_named ON conversations (tenant, user_id)
    WHERE name IS NULL AND substr(id::text, 15, 1) = '5';

ALTER TABLE chat_requests ADD COLUMN correlation_id text COLLATE "C";
CREATE INDEX chat_requests_by_correlation ON chat_requests (tenant, correlation_id);

-- The ids that a user had before `user_merge`. Digests that were made then still have them.
CREATE TABLE former_ids (
    tenant text COLLATE "C" NOT NULL REFERENCES tenants,
    user_id text NOT NULL,
    former_id text NOT NULL,
    PRIMARY KEY (tenant, user_id, former_id)
);
