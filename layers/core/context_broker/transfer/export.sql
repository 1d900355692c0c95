-- name: page
-- The rows that start within so many bytes, each with the bytes up to its end.
SELECT text, through FROM (
    SELECT text, sum(octet_length(text)) OVER (ROWS UNBOUNDED PRECEDING) AS through
    FROM (SELECT row_to_json(chosen)::text AS text FROM ({rows} LIMIT %(limit)s) AS chosen OFFSET 0)
        AS written
) AS measured
WHERE through - octet_length(text) <= %(bytes)s::bigint;

-- name: tenants_with
SELECT tenant FROM tenants t WHERE EXISTS (
    SELECT FROM {table} WHERE tenant = t.tenant AND (%(user)s::text IS NULL OR user_id = %(user)s)
);
