-- Two indexes gain the columns that a search wants, so that it reads no rows for them. Older code
-- uses them as it did those that they replace.

-- What was said in a period. See 0024 for the condition.
CREATE INDEX positions_by_date ON passages (tenant, collection, said_at) INCLUDE (position)
    WHERE said_at IS NOT NULL;
-- A user's collections, in order. A third name would be too long for an index.
CREATE INDEX collections_by_user ON conversations (tenant, user_id, collection);

DROP INDEX passages_by_date, conversations_by_user;
