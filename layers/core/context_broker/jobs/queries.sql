-- name: request
-- A part of a larger statement, which names the subject in a CTE called `subject`. A new write
-- gives a dead job one more try, but no sooner than its next sweep would. Only a job that is not
-- due yet is put off, so a busy subject keeps its place in a backlog.
requested AS (
    INSERT INTO jobs (tenant, kind, subject, priority, correlation_id, run_at)
    SELECT subject.tenant, job.kind, subject.id::text, %(priority)s, %(correlation_id)s,
           now() + make_interval(secs => greatest(job.delay, %(pause)s::float8))
    FROM subject, json_to_recordset(%(jobs)s::json) AS job(kind text, delay float8)
    ON CONFLICT (tenant, kind, subject) DO UPDATE SET
        requests = jobs.requests + 1,
        priority = greatest(jobs.priority, excluded.priority),
        correlation_id = excluded.correlation_id,
        run_at = CASE
            WHEN jobs.run_at IS NULL THEN now() + make_interval(secs => %(revive_after)s)
            WHEN jobs.run_at <= now() THEN jobs.run_at
            ELSE greatest(jobs.run_at, now() + make_interval(secs => %(pause)s::float8))
        END
    RETURNING kind, requests = 1 AS is_new
);

-- name: request_alone
WITH subject AS (SELECT %(tenant)s::text AS tenant, %(subject)s::text AS id),
{request}
SELECT kind FROM requested WHERE is_new;

-- name: due
-- Every tenant's first job comes before any tenant's second. `lanes` steps through `jobs_in_turn`
-- from one tenant to the next, so only the head of each backlog is read. A lease may outlast its
-- worker, and the job that it locks must not stand at the head of the queue.
WITH RECURSIVE lanes(kind, tenant) AS (
    SELECT kind COLLATE "C", '' COLLATE "C" FROM unnest(%(kinds)s::text[]) AS kind
    UNION ALL
    SELECT lanes.kind, next.tenant FROM lanes, LATERAL (
        SELECT tenant FROM jobs
        WHERE kind = lanes.kind AND tenant > lanes.tenant AND run_at IS NOT NULL
        ORDER BY tenant LIMIT 1
    ) AS next
)
SELECT tenant, kind, subject, correlation_id
FROM lanes, LATERAL (
    SELECT subject, correlation_id, dead, priority, run_at FROM jobs
    WHERE kind = lanes.kind AND tenant = lanes.tenant AND run_at <= now()
      AND coalesce(running_until < now(), true)
      AND coalesce((
          SELECT expires_at < now() FROM leases
          WHERE tenant = jobs.tenant AND name = kind || '/' || subject
      ), true)
    ORDER BY dead, priority DESC, run_at
    LIMIT %(limit)s
) AS head
ORDER BY row_number() OVER (PARTITION BY tenant ORDER BY dead, priority DESC, run_at),
         (SELECT served_at FROM job_turns WHERE (tenant, kind) = (lanes.tenant, lanes.kind))
             NULLS FIRST
LIMIT %(limit)s;

-- name: seconds_until_due
-- Asked when no job could be taken, so those whose time has come are the few in a worker's hands.
SELECT extract(epoch FROM least(
    (SELECT min(run_at) FROM jobs WHERE kind = ANY(%(kinds)s) AND run_at > now()),
    (
        SELECT min(greatest(run_at, running_until, expires_at))
        FROM (SELECT * FROM jobs WHERE kind = ANY(%(kinds)s) AND run_at <= now() LIMIT 100) AS jobs
        LEFT JOIN leases ON leases.tenant = jobs.tenant AND name = kind || '/' || subject
    )
) - now())::float8;

-- name: claim
-- The attempt is counted now, so that a job that kills its worker still runs out of tries.
WITH claimed AS (
    UPDATE jobs SET
        epoch = next_job_epoch(),
        running_until = now() + make_interval(secs => %(seconds)s),
        attempts = attempts + 1,
        swept_at = NULL
    WHERE IN_SCOPE AND kind = %(kind)s AND subject = %(subject)s AND run_at <= now()
    RETURNING tenant, kind, epoch, requests, attempts, dead, spent
), served AS (
    INSERT INTO job_turns SELECT tenant, kind, now() FROM claimed
    ON CONFLICT (tenant, kind) DO UPDATE SET served_at = excluded.served_at
)
SELECT epoch, requests, attempts, dead, spent FROM claimed;

-- name: renew
UPDATE jobs SET running_until = now() + make_interval(secs => %(seconds)s)
WHERE IN_SCOPE AND epoch = %(epoch)s AND running_until IS NOT NULL;

-- name: set_spent
UPDATE jobs SET spent = %(spent)s::jsonb WHERE IN_SCOPE AND epoch = %(epoch)s;

-- name: pass_over
INSERT INTO passed_over (tenant, kind, subject, item, reason, conversation_id)
VALUES (%(tenant)s, %(kind)s, %(subject)s, %(item)s, %(reason)s,
        (SELECT id FROM conversations WHERE id::text = %(subject)s))
ON CONFLICT (tenant, kind, subject, item) DO UPDATE SET reason = excluded.reason, passed_at = now();

-- name: passed_over
SELECT tenant, kind, subject, item, reason, passed_at FROM passed_over
WHERE {visible}
ORDER BY passed_at DESC
LIMIT %(limit)s;

-- name: trim_passed_over
DELETE FROM passed_over WHERE IN_SCOPE AND passed_at < now() - make_interval(days => %(days)s);

-- name: finish
DELETE FROM jobs WHERE IN_SCOPE AND epoch = %(epoch)s AND requests = %(requests)s;

-- name: reschedule
UPDATE jobs SET
    run_at = now() + make_interval(secs => %(delay)s),
    running_until = NULL,
    attempts = %(attempts)s,
    dead = %(dead)s,
    error = %(error)s
WHERE IN_SCOPE AND epoch = %(epoch)s;

-- name: overdue
-- Jobs whose announcement was lost, or whose worker died. One that is merely queued behind others
-- looks the same, so each is announced again only now and then. Tenants share the limit.
UPDATE jobs SET swept_at = now()
WHERE (tenant, kind, subject) IN (
    SELECT tenant, kind, subject
    FROM jobs JOIN (
        SELECT tenant, kind, subject,
               row_number() OVER (PARTITION BY tenant ORDER BY swept_at NULLS FIRST, run_at) AS place
        FROM jobs
        WHERE greatest(run_at, running_until) < now() - make_interval(secs => %(grace)s)
          AND run_at IS NOT NULL
          AND coalesce(swept_at < now() - make_interval(secs => %(repeat)s), true)
    ) AS waiting USING (tenant, kind, subject)
    ORDER BY place, swept_at NULLS FIRST, run_at
    LIMIT %(limit)s
    FOR NO KEY UPDATE OF jobs SKIP LOCKED
)
RETURNING tenant, kind, subject, correlation_id;

-- name: shorten_leases
WITH shortened AS (
    UPDATE leases SET expires_at = least(expires_at, now() + make_interval(secs => %(seconds)s))
)
UPDATE jobs SET running_until = now() + make_interval(secs => %(seconds)s)
WHERE running_until > now() + make_interval(secs => %(seconds)s);

-- name: stuck
-- The kinds that have work long overdue, and of which no job has begun in all that time.
SELECT kind FROM jobs
WHERE run_at < now() - make_interval(secs => %(seconds)s)
EXCEPT
SELECT kind FROM job_turns WHERE served_at > now() - make_interval(secs => %(seconds)s)
ORDER BY kind;

-- name: status
SELECT kind,
       count(*) FILTER (WHERE NOT dead) AS pending,
       count(*) FILTER (WHERE NOT dead AND running_until > now()) AS running,
       count(*) FILTER (WHERE NOT dead AND error IS NOT NULL) AS retrying,
       count(*) FILTER (WHERE dead) AS failed,
       coalesce(extract(epoch FROM now() - min(created_at) FILTER (WHERE NOT dead)), 0)::float8
           AS oldest_seconds
FROM jobs
WHERE {visible}
GROUP BY kind;

-- name: failures
SELECT tenant, kind, subject, attempts, dead, error, run_at AS next_try_at, correlation_id
FROM jobs
WHERE error IS NOT NULL AND {visible}
ORDER BY dead DESC, created_at
LIMIT %(limit)s;

-- name: retry
UPDATE jobs SET run_at = now(), attempts = 0, dead = false, error = NULL, swept_at = NULL,
    spent = '{{}}'
WHERE IN_SCOPE AND error IS NOT NULL AND (%(kind)s::text IS NULL OR kind = %(kind)s) AND {visible}
RETURNING tenant, kind, subject, correlation_id;

-- name: visible
-- A caller who is confined to a user or a project sees the jobs of its conversations and facts.
subject IN (SELECT id::text FROM conversations UNION ALL SELECT collection::text FROM memories);

-- name: hold_epoch
-- `epoch` is a unique column, so this lock blocks a takeover until the commit, and blocks no writer
-- who only requests the job again.
SELECT 1 FROM jobs WHERE IN_SCOPE AND epoch = %(epoch)s FOR KEY SHARE;
