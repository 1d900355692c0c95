-- name: add_counters
-- Sorted, so that two processes on one shard cannot deadlock.
INSERT INTO counters (tenant, name, labels, shard, value)
SELECT tenant, name, labels, %(shard)s, value
FROM json_to_recordset(%(rows)s::json) AS r(tenant text, name text, labels jsonb, value float8)
ORDER BY tenant, name, labels
ON CONFLICT (tenant, name, labels, shard) DO UPDATE SET value = counters.value + excluded.value;

-- name: lock_migrations
SELECT pg_advisory_xact_lock(hashtext('context_broker.migrations'));

-- name: create_migrations
CREATE TABLE IF NOT EXISTS schema_migrations (
    version integer PRIMARY KEY,
    name text NOT NULL,
    -- Code whose newest migration is older than this may not use the database.
    oldest_code integer NOT NULL,
    applied_at timestamptz NOT NULL DEFAULT now()
);

-- name: schema_state
SELECT coalesce(max(version), 0), coalesce(max(oldest_code), 0) FROM schema_migrations;

-- name: record_migration
INSERT INTO schema_migrations (version, name, oldest_code)
VALUES (%(version)s, %(name)s, %(oldest_code)s);

-- name: pgvector_version
SELECT coalesce(installed_version, default_version) FROM pg_available_extensions
WHERE name = 'vector';

-- name: sampled_columns
-- Giving a column its own type again is the one way for its owner to drop what was sampled.
-- PostgreSQL refuses that for a column which a trigger names, so triggers are made again after it.
-- It would also build the vector index again under its lock, which a job does in the background.
SELECT concat_ws('; ', CASE WHEN bool_or(is_sampled AND typname = 'halfvec') THEN (
    SELECT string_agg('DROP INDEX ' || indexrelid::regclass, '; ')
    FROM pg_index JOIN pg_class ON oid = indexrelid
    WHERE indrelid = attrelid AND relname LIKE 'hnsw\_%%'
) END, (
    SELECT string_agg(format('DROP TRIGGER %%I ON %%s', tgname, tgrelid::regclass), '; ')
    FROM pg_trigger WHERE tgrelid = attrelid AND NOT tgisinternal
), format('ALTER TABLE %%s %%s', attrelid::regclass, string_agg(format(
    'ALTER %%1$I SET STATISTICS 0' || CASE WHEN is_sampled
        THEN ', ALTER %%1$I TYPE %%2$s %%3$s, ALTER %%1$I SET STORAGE %%4$s' ELSE '' END,
    attname, format_type(atttypid, atttypmod),
    CASE WHEN attcollation <> 0 THEN 'COLLATE ' || attcollation::regcollation END,
    CASE attstorage WHEN 'm' THEN 'MAIN' WHEN 'e' THEN 'EXTERNAL' ELSE 'EXTENDED' END
), ', ')), (
    SELECT string_agg(pg_get_triggerdef(oid), '; ')
    FROM pg_trigger WHERE tgrelid = attrelid AND NOT tgisinternal
))
FROM pg_attribute a JOIN pg_type t ON t.oid = atttypid, LATERAL (
    SELECT EXISTS (
        SELECT FROM pg_stats
        WHERE schemaname = current_schema() AND tablename = attrelid::regclass::text
          AND attname = a.attname
    ) AS is_sampled
) AS state
WHERE attrelid IN (SELECT to_regclass(name) FROM unnest(%(tables)s::text[]) AS name)
  AND attnum > 0 AND NOT attisdropped AND attstattarget IS DISTINCT FROM 0
  AND typname IN ('text', '_text', 'jsonb', 'bytea', 'halfvec') AND attname <> ALL(%(harmless)s)
GROUP BY attrelid;
