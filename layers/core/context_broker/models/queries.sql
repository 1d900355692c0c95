-- name: used_today
-- The counters only grow, so a day's use is their distance from a mark, which this sets once a day.
WITH total AS (
    SELECT coalesce(sum(value), 0) + %(unsaved)s AS tokens, (now() AT TIME ZONE 'UTC')::date AS today
    FROM counters WHERE name = 'model_tokens'
), mark AS (
    SELECT tokens_before FROM token_days, total WHERE day >= today
), marked AS (
    INSERT INTO token_days SELECT %(tenant)s, today, tokens FROM total
    WHERE NOT EXISTS (SELECT FROM mark)
    ON CONFLICT (tenant) DO UPDATE SET day = excluded.day, tokens_before = excluded.tokens_before
    WHERE token_days.day < excluded.day
)
SELECT tokens - coalesce((SELECT tokens_before FROM mark), tokens),
       ceil(extract(epoch FROM (today + 1) - (now() AT TIME ZONE 'UTC')))::integer
FROM total;

-- name: background_today
SELECT coalesce((SELECT tokens FROM background_days WHERE day >= today), 0),
       ceil(extract(epoch FROM (today + 1) - (now() AT TIME ZONE 'UTC')))::integer
FROM (SELECT (now() AT TIME ZONE 'UTC')::date AS today) AS clock;

-- name: add_background
INSERT INTO background_days VALUES (%(tenant)s, (now() AT TIME ZONE 'UTC')::date, %(tokens)s)
ON CONFLICT (tenant) DO UPDATE SET day = excluded.day, tokens = greatest(0, excluded.tokens
    + CASE WHEN background_days.day = excluded.day THEN background_days.tokens ELSE 0 END);
