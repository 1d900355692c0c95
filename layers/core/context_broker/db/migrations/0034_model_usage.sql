-- One row for each call to a model. It holds no text, and outlives what it names.
CREATE TABLE model_usage (
    at timestamptz NOT NULL,
    -- In dollars, at that day's price. Null if none was known.
    cost double precision,
    -- Stored, so that the planner knows how few days there are.
    day date GENERATED ALWAYS AS ((at AT TIME ZONE 'UTC')::date) STORED,
    input_tokens integer NOT NULL,
    cached_input_tokens integer NOT NULL,
    cache_write_tokens integer NOT NULL,
    output_tokens integer NOT NULL,
    memory_tokens integer NOT NULL,
    estimated boolean NOT NULL,
    id uuid NOT NULL,
    tenant text COLLATE "C" NOT NULL,
    user_id text COLLATE "C",
    model text NOT NULL,
    purpose text NOT NULL,
    agent text,
    project text,
    conversation_id uuid,
    -- The reply that a proxied turn stored, or would have stored.
    message_id uuid,
    correlation_id text COLLATE "C",
    PRIMARY KEY (tenant, at, id)
);
CREATE INDEX model_usage_by_user ON model_usage (tenant, user_id);
CREATE INDEX model_usage_by_conversation ON model_usage (tenant, conversation_id);
CREATE INDEX model_usage_by_message ON model_usage (message_id) WHERE message_id IS NOT NULL;
CREATE INDEX model_usage_by_turn ON model_usage (correlation_id) WHERE correlation_id IS NOT NULL;
