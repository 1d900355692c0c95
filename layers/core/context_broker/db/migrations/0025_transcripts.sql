-- What the proxy added to a chat's requests, so that each request can begin with the last one.

-- It is discarded, since its chat went another way, but nothing replaced it. So it stays in memory.
ALTER TABLE messages ADD COLUMN aside boolean NOT NULL DEFAULT false;

-- Insertions, checkpoints, and the prompts and tools that came with requests. No row ever changes.
CREATE TABLE chat_records (
    tenant text COLLATE "C" NOT NULL,
    id uuid NOT NULL,
    conversation_id uuid NOT NULL,
    kind text NOT NULL CHECK (kind IN ('insertion', 'checkpoint', 'preamble')),
    body json NOT NULL,
    -- It goes with any of these, and with any message of its conversation up to `through`.
    sources text[] COLLATE "C" NOT NULL,
    through integer NOT NULL,
    -- Of a checkpoint: the steps behind its work log, from which the next one goes on.
    steps json,
    PRIMARY KEY (tenant, id),
    FOREIGN KEY (tenant, conversation_id) REFERENCES conversations ON DELETE CASCADE
);
CREATE INDEX chat_records_by_conversation ON chat_records (tenant, conversation_id, through);
CREATE INDEX chat_records_by_source ON chat_records USING gin (sources);

-- One row for each request that went to a provider. It names records, and holds no text.
CREATE TABLE chat_requests (
    tenant text COLLATE "C" NOT NULL,
    conversation_id uuid NOT NULL,
    id bigint GENERATED ALWAYS AS IDENTITY,
    -- The last message of its history, and its answer if that was stored.
    question uuid,
    reply uuid,
    records uuid[] NOT NULL,
    -- A later request takes its records over only if it has the same protocol and rights.
    reader text,
    note json NOT NULL,
    -- Of all that it sent. It is cleared when any of that is erased.
    checksum text,
    sent_at timestamptz NOT NULL DEFAULT now(),
    PRIMARY KEY (tenant, conversation_id, id),
    FOREIGN KEY (tenant, conversation_id) REFERENCES conversations ON DELETE CASCADE
);
CREATE INDEX chat_requests_by_question ON chat_requests (tenant, question);

-- See protocols/thinking.py. A seal outlives its conversation, since a client may still hold the
-- thinking and send it again.
CREATE TABLE thinking_seals (
    tenant text COLLATE "C" NOT NULL REFERENCES tenants,
    block text COLLATE "C" NOT NULL,
    prefix text NOT NULL,
    follows text NOT NULL,
    is_foreign boolean NOT NULL,
    sealed_at timestamptz NOT NULL DEFAULT now(),
    PRIMARY KEY (tenant, block)
);

-- Whether every read of it has left a seal.
ALTER TABLE context_windows ADD COLUMN is_sealed boolean NOT NULL DEFAULT false;

-- The ids of what has been erased, forgotten or replaced since its request began.
ALTER TABLE pending_replies ADD COLUMN gone text[] NOT NULL DEFAULT '{}';

-- Nothing reads it now, and a rollback finds it empty.
TRUNCATE last_requests;
