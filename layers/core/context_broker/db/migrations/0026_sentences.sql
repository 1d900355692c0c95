-- A vector for each sentence that a person said, a scale for each embedder, and forgetting.

CREATE TABLE sentences (
    tenant text COLLATE "C" NOT NULL,
    collection bigint NOT NULL,
    position integer NOT NULL,
    part integer NOT NULL,
    span_start integer NOT NULL,
    span_end integer NOT NULL,
    model integer NOT NULL,
    -- From about 0 to 1: how much it reads like a lasting preference or need of the speaker's,
    -- and how much like a request or a courtesy.
    lasting real NOT NULL,
    idle real NOT NULL,
    embedding halfvec NOT NULL,
    PRIMARY KEY (tenant, collection, position, part, span_start),
    FOREIGN KEY (tenant, collection, position, part) REFERENCES passages ON DELETE CASCADE
) WITH (toast_tuple_target = 8160);
ALTER TABLE sentences ALTER COLUMN embedding SET STORAGE MAIN;

-- How many rows it has there. Null until they have been made.
ALTER TABLE passages ADD COLUMN sentence_count smallint;
-- The embedding job goes over what is stored once more, for its sentences alone.
UPDATE embedding_marks SET position = -1, part = -1, passages = 0
WHERE (tenant, collection) IN (SELECT tenant, collection FROM conversations);

-- See search/calibration.py. The digest is that of the examples that it was fitted to.
ALTER TABLE embedding_models ADD COLUMN calibration bytea, ADD COLUMN calibrated_on text;

-- Only an admin's rule is given to a model as an instruction.
ALTER TABLE guidance ADD COLUMN by_admin boolean;

-- The message as it came, once some of its sentences have been forgotten. Its other columns then
-- lack them, so that nothing which reads those can quote them.
ALTER TABLE messages ADD COLUMN as_said json;
-- Its messages up to this one are out of the search index, since their user asked for that.
ALTER TABLE conversations ADD COLUMN forgotten_through integer NOT NULL DEFAULT 0;

-- What is waiting to be forgotten. See conversations/forgetting.py.
CREATE TABLE forgettings (
    tenant text COLLATE "C" NOT NULL,
    id bigint GENERATED ALWAYS AS IDENTITY,
    message_id uuid NOT NULL,
    reach text NOT NULL CHECK (reach IN ('message', 'mentions', 'claim', 'everything')),
    quote text,
    words text NOT NULL,
    PRIMARY KEY (tenant, id),
    FOREIGN KEY (tenant, message_id) REFERENCES messages (tenant, id) ON DELETE CASCADE
);
CREATE INDEX forgettings_by_message ON forgettings (tenant, message_id);

-- What users had asked to have forgotten lost only its facts. Its sentences now go too.
INSERT INTO forgettings (tenant, message_id, reach, quote, words)
SELECT DISTINCT said.tenant, source.id, 'message', said.quote, coalesce(said.object, said.content)
FROM statements asked
JOIN messages request ON (request.tenant, request.id) = (asked.tenant, asked.message_ids[1])
JOIN statements said ON (said.tenant, said.user_id, said.about, said.value)
    = (asked.tenant, asked.user_id, asked.about, asked.value)
JOIN messages source ON (source.tenant, source.id) = (said.tenant, said.message_ids[1])
WHERE asked.content = '' AND said.content <> '' AND said.said_at <= asked.said_at
  AND request.content ~* '\m(forget|remember|store|save|record|delete|remove|erase)\M';
INSERT INTO jobs (tenant, kind, subject, correlation_id, run_at)
SELECT DISTINCT tenant, 'forgetting', 'tenant', '', now() FROM forgettings;
