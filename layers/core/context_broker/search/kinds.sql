-- `{table}` has a row for each collection of one kind, and its column `{key}` names that.

-- name: sizes
-- After the key, in the form of `Collections`.
SELECT owner.{key}, ARRAY[k.id], ARRAY[k.last_position], k.passages, k.terms, k.speakers
FROM {table} owner JOIN collections k ON k.id = owner.collection
WHERE owner.{key} = ANY(%(keys)s);

-- name: lock
SELECT FROM {table} WHERE IN_SCOPE AND {key} = %(key)s FOR NO KEY UPDATE;

-- name: add
INSERT INTO {table} (tenant, {key}, collection) VALUES (%(tenant)s, %(key)s, %(collection)s)
ON CONFLICT DO NOTHING;

-- name: of_job
SELECT {key}, collection FROM {table} owner WHERE {subject} = %(subject)s AND {own};

-- name: behind
-- The subjects that a model has not caught up with, and that no job will bring up to date. A local
-- model's name lacks its `#pooling` until it has loaded.
WITH current AS MATERIALIZED (
    SELECT id FROM embedding_models WHERE %(name)s IN (name, regexp_replace(name, '#\w+', ''))
    ORDER BY name = %(name)s DESC LIMIT 1
), unmarked AS MATERIALIZED (
    SELECT k.tenant, k.id
    FROM collections k
    LEFT JOIN embedding_marks mark ON mark.tenant = k.tenant AND mark.collection = k.id
        AND mark.model = (SELECT id FROM current)
    WHERE k.passages > coalesce(mark.passages, 0)
)
SELECT owner.tenant, {subject}::text AS subject, max(k.id) AS newest
FROM unmarked k JOIN {table} owner ON k.tenant = owner.tenant AND k.id = owner.collection
WHERE {own} AND CASE WHEN NOT EXISTS (
    SELECT FROM jobs WHERE tenant = owner.tenant AND kind = %(job)s AND subject = {subject}::text
) THEN EXISTS (
    SELECT FROM passages
    WHERE tenant = k.tenant AND collection = k.id AND part < %(parts)s
      AND (coalesce(model <> (SELECT id FROM current), true)
           OR ({is_spoken} AND sentence_count IS NULL))
) END
GROUP BY 1, 2;

-- name: count_behind
SELECT count(*) FROM ({behind}) AS behind;

-- name: request_behind
-- The clock keeps the newest at the head of the queue.
INSERT INTO jobs (tenant, kind, subject, priority, correlation_id, run_at)
SELECT tenant, %(job)s, subject, %(priority)s, '', clock_timestamp()
FROM (SELECT * FROM ({behind}) AS behind ORDER BY newest DESC LIMIT %(limit)s) AS batch
ON CONFLICT DO NOTHING
RETURNING tenant, subject;
