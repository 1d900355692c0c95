-- For each purpose, the calls and the reply tokens that the job's current batch has been allowed.
ALTER TABLE jobs ADD COLUMN spent jsonb NOT NULL DEFAULT '{}';

-- What a job went on without. It holds none of the text.
CREATE TABLE passed_over (
    tenant text COLLATE "C" NOT NULL,
    kind text COLLATE "C" NOT NULL,
    subject text COLLATE "C" NOT NULL,
    item text NOT NULL,
    reason text NOT NULL,
    passed_at timestamptz NOT NULL DEFAULT now(),
    -- The subject, if it is a conversation, so that the row goes with it.
    conversation_id uuid,
    PRIMARY KEY (tenant, kind, subject, item),
    FOREIGN KEY (tenant, conversation_id) REFERENCES conversations (tenant, id) ON DELETE CASCADE
);
CREATE INDEX passed_over_by_conversation ON passed_over (tenant, conversation_id);

-- The tokens that a tenant's background work used on the last day that it had any.
CREATE TABLE background_days (
    tenant text COLLATE "C" PRIMARY KEY,
    day date NOT NULL,
    tokens bigint NOT NULL
);

-- One row: the embedder that the brokers on this database make vectors with.
CREATE TABLE chosen_embedder (
    is_only boolean PRIMARY KEY DEFAULT true CHECK (is_only),
    name text NOT NULL,
    seen_at timestamptz NOT NULL
);
