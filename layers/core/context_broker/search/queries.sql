-- name: create_collection
INSERT INTO collections (tenant) VALUES (%(tenant)s) RETURNING id;

-- name: index
-- A part of a larger statement, whose CTE `subject` gives the tenant, collection and base.
new_passages AS (
    INSERT INTO passages
        (tenant, collection, position, part, span_start, span_end, said_at, speaker, role, asks)
    SELECT tenant, collection, base + shift, part, span_start, span_end, said_at, speaker, role,
           asks
    FROM subject, json_to_recordset(%(passages)s::json) AS p(
        shift integer, part integer, span_start integer, span_end integer,
        said_at timestamptz, speaker text, role text, asks boolean
    )
), grown AS (
    UPDATE collections c
    SET passages = c.passages + %(passage_count)s::integer,
        terms = c.terms + %(term_count)s::integer,
        last_position = greatest(c.last_position, base + %(last_shift)s::integer),
        speakers = (c.speakers || array(
            SELECT json_array_elements_text(%(speakers)s::json) EXCEPT SELECT unnest(c.speakers)
        ))[:16]
    FROM subject WHERE IN_SCOPE AND c.id = subject.collection
);

-- name: new_postings
new_postings AS (
    INSERT INTO postings (tenant, term, collection, base, entries)
    SELECT tenant, term, collection, subject.base + p.base, decode(entries, 'hex')
    FROM subject, json_to_recordset(%(postings)s::json) AS p(term text, base integer, entries text)
);

-- name: new_buckets
new_buckets AS (
    INSERT INTO posting_buckets (tenant, collection, base, bucket, terms, entries)
    SELECT tenant, collection, subject.base + b.base, bucket,
           substr(%(bucket_bytes)b::bytea, start, terms),
           substr(%(bucket_bytes)b::bytea, start + terms, entries)
    FROM subject, json_to_recordset(%(buckets)s::json)
        AS b(base integer, bucket smallint, start integer, terms integer, entries integer)
);

-- name: index_alone
WITH subject AS (
    SELECT %(tenant)s::text AS tenant, %(collection)s::bigint AS collection, %(base)s::int AS base
),
{index}
SELECT 1;

-- name: hold
SELECT FROM collections WHERE IN_SCOPE AND id = %(collection)s FOR NO KEY UPDATE;

-- name: writes_between
SELECT base FROM postings WHERE collection = %(collection)s AND base BETWEEN %(first)s AND %(last)s
UNION
SELECT base FROM posting_buckets
WHERE collection = %(collection)s AND base BETWEEN %(first)s AND %(last)s;

-- name: take_writes
WITH own AS (
    DELETE FROM postings
    WHERE IN_SCOPE AND collection = %(collection)s AND base BETWEEN %(first)s AND %(last)s
    RETURNING base, term, NULL::bytea, entries
), shared AS (
    DELETE FROM posting_buckets
    WHERE IN_SCOPE AND collection = %(collection)s AND base BETWEEN %(first)s AND %(last)s
    RETURNING base, NULL::text, terms, entries
)
SELECT * FROM own UNION ALL SELECT * FROM shared;

-- name: find_model
SELECT id, dimensions FROM embedding_models WHERE name = %(name)s;

-- name: add_model
INSERT INTO embedding_models (name, dimensions) VALUES (%(name)s, %(dimensions)s)
ON CONFLICT (name) DO NOTHING;

-- name: unembedded
-- A mark that another model left counts for nothing, so a new model starts from the beginning.
WITH mark AS (
    SELECT coalesce(max(position), -1) AS position, coalesce(max(part), -1) AS part
    FROM embedding_marks JOIN embedding_models ON id = model
    WHERE collection = %(collection)s AND name = %(name)s
)
SELECT position, part, span_start, span_end, is_stale, is_spoken,
       (SELECT passages FROM collections WHERE id = %(collection)s)
FROM passages, LATERAL (
    SELECT coalesce(model <> (SELECT id FROM embedding_models WHERE name = %(name)s), true)
               AS is_stale,
           {is_spoken} AS is_spoken
) AS state
WHERE collection = %(collection)s AND part < %(parts)s
  AND (position, part) > ((SELECT position FROM mark), (SELECT part FROM mark))
  AND (is_stale OR (is_spoken AND sentence_count IS NULL))
ORDER BY position, part
LIMIT %(limit)s;

-- name: is_spoken
-- About a row of `passages`: whether it is early in a turn that a person said.
(part < 4 AND (role = 'user' OR (role = 'assistant' AND speaker <> role)));

-- name: set_vector
WITH outdated AS (
    DELETE FROM sentences
    WHERE IN_SCOPE AND (collection, position, part) = (%(collection)s, %(position)s, %(part)s)
      AND %(is_spoken)s
)
UPDATE passages
SET model = %(model)s, embedding = coalesce(%(vector)b::halfvec, embedding),
    sentence_count = %(sentences)s
WHERE IN_SCOPE AND collection = %(collection)s
  AND position = %(position)s AND part = %(part)s;

-- name: add_sentence
INSERT INTO sentences
    (tenant, collection, position, part, span_start, span_end, model, lasting, idle, embedding)
SELECT tenant, collection, position, part, %(start)s, %(end)s, %(model)s, %(lasting)s, %(idle)s,
       %(vector)b::halfvec
FROM passages WHERE (collection, position, part) = (%(collection)s, %(position)s, %(part)s);

-- name: calibration
SELECT calibration, calibrated_on FROM embedding_models
WHERE name = %(name)s AND calibration IS NOT NULL;

-- name: newest_sentences
SELECT embedding::vector::real[] FROM sentences
WHERE model = (SELECT id FROM embedding_models WHERE name = %(name)s)
ORDER BY collection DESC, position DESC
LIMIT %(limit)s;

-- name: calibrate
UPDATE embedding_models SET calibration = %(calibration)b::bytea, calibrated_on = %(digest)s
WHERE name = %(name)s;

-- name: set_mark
INSERT INTO embedding_marks (tenant, collection, model, position, part, passages)
VALUES (%(tenant)s, %(collection)s, %(model)s, %(position)s, %(part)s, %(passages)s)
ON CONFLICT (tenant, collection) DO UPDATE
SET model = excluded.model, position = excluded.position, part = excluded.part,
    passages = excluded.passages;

-- name: rewind_mark
UPDATE embedding_marks SET position = least(position, %(position)s::integer), part = -1
WHERE IN_SCOPE AND collection = %(collection)s;

-- name: postings
-- One row a term: the key of each posting's base, its size, and its entries. Each term is looked
-- up by itself. Given them all at once, a stored plan may read every row of the collections.
SELECT term, found.*
FROM unnest(%(terms)s::text[], %(buckets)s::smallint[]) AS wanted(term, bucket),
LATERAL (SELECT '\xff'::bytea || convert_to(term, 'UTF8') || '\xfe'::bytea OFFSET 0) AS m(mark),
LATERAL (
    SELECT string_agg(int8send(collection << 32 | base), ''),
           string_agg(int4send(length(entries)), ''), string_agg(entries, '')
    FROM (
        SELECT collection, base, entries FROM postings
        WHERE term = wanted.term AND collection = ANY(%(collections)s::bigint[])
        UNION ALL
        SELECT collection, base,
               substr(entries, 6 * get_byte(terms, at - 1) + 1, 6 * get_byte(terms, at))
        FROM (
            SELECT collection, base, terms, entries, position(mark IN terms) + length(mark) AS at
            FROM posting_buckets
            WHERE bucket = wanted.bucket AND collection = ANY(%(collections)s::bigint[])
            OFFSET 0
        ) AS listed
        WHERE at > length(mark)
    ) AS runs
    HAVING count(*) > 0
) AS found;

-- name: packed
-- Each column comes back as one packed array, which is far cheaper than a row a passage. The
-- order of columns is that of candidates.py.
WITH current AS (
    SELECT id FROM embedding_models WHERE name = %(space)s AND dimensions = %(dimensions)s::integer
)
SELECT string_agg(int8send(collection << 32 | position), ''),
       string_agg(int4send(part), ''),
       string_agg(int8send(span_start::bigint << 32 | span_end), ''),
       string_agg(timestamptz_send(said_at), ''),
       string_agg(int4send(
           asks::integer | ((role = 'user')::integer << 1)
           | ((speaker = ANY(%(named)s::text[]))::integer << 2) | ((role = 'tool')::integer << 3)
       ), ''),
       string_agg(float4send(
           CASE WHEN model = (SELECT id FROM current)
           THEN -(embedding <#> %(vector)b::halfvec) ELSE 'NaN' END::real
       ), ''),
       string_agg(CASE WHEN sentence_count > 0 THEN (
           SELECT string_agg(
               int8send(collection << 32 | position) || int4send(part)
               || int4send(span_start) || int4send(span_end)
               || float4send(-(embedding <#> %(vector)b::halfvec)::real)
               || float4send(lasting) || float4send(idle), ''
           )
           FROM sentences
           WHERE (collection, position, part) = (p.collection, p.position, p.part)
             AND model = (SELECT id FROM current)
       ) END, '')
FROM (SELECT * FROM {rows}) AS p;

-- name: in_corpus
passages WHERE collection = ANY(%(collections)s::bigint[]) AND {filters};

-- name: in_corpus_by_hnsw
-- As `in_corpus`, with the list hidden from the planner, which takes longer to weigh thousands of
-- collections than the index takes to search. IS TRUE keeps it a hash, however long it is.
passages
WHERE (collection IN (SELECT unnest((SELECT %(collections)s::bigint[])))) IS TRUE AND {filters};

-- name: in_ranges
-- OFFSET 0 keeps this to one index probe a range, whatever the statistics say.
unnest(%(in)s::bigint[], %(from)s::integer[], %(to)s::integer[]) AS range(id, first, last),
LATERAL (
    SELECT * FROM passages
    WHERE collection = range.id
      AND position BETWEEN range.first AND range.last AND {filters}
    OFFSET 0
) AS found;

-- name: by_named
-- The latest passages of the named speakers, read only from collections that list one of them.
(
    SELECT found.* FROM (
        SELECT id FROM collections
        WHERE id = ANY(%(collections)s::bigint[])
          AND speakers && %(named)s::text[]
        ORDER BY id DESC OFFSET 0
    ) AS theirs,
    LATERAL (
        SELECT * FROM passages
        WHERE collection = theirs.id
          AND speaker = ANY(%(named)s::text[]) AND {filters}
        ORDER BY position DESC OFFSET 0
    ) AS found
    LIMIT %(limit)s
) AS latest;

-- name: in_periods
-- Packed keys, in the order given and the latest of each period first, until there are enough. Each
-- collection's dates are looked up once, so that a period costs nothing in the many outside it.
WITH spans AS MATERIALIZED (
    SELECT id, first, last FROM unnest(%(collections)s::bigint[]) AS id,
    LATERAL (
        SELECT said_at AS first FROM passages
        WHERE collection = id AND said_at >= %(earliest)s AND said_at < %(latest)s
        ORDER BY said_at LIMIT 1
    ) AS oldest,
    LATERAL (
        SELECT said_at AS last FROM passages
        WHERE collection = id AND said_at >= first ORDER BY said_at DESC LIMIT 1
    ) AS newest
    ORDER BY id DESC
)
SELECT string_agg(int8send(key), '') FROM (
    SELECT key
    FROM unnest(%(starts)s::timestamptz[], %(ends)s::timestamptz[]) AS period(first, last),
    LATERAL (SELECT id FROM spans WHERE first < period.last AND last >= period.first OFFSET 0) span,
    LATERAL (
        SELECT collection << 32 | position AS key FROM passages
        WHERE collection = span.id AND said_at >= period.first AND said_at < period.last
          AND {filters}
        ORDER BY said_at DESC OFFSET 0
    ) AS found
    LIMIT %(limit)s
) AS dated;

-- name: count_up_to
SELECT count(*) FROM (SELECT FROM {rows} LIMIT %(limit)s) AS some_rows;

-- name: model_state
SELECT id,
       EXISTS (
           SELECT FROM pg_index JOIN pg_class ON oid = indexrelid
           WHERE relname LIKE 'hnsw\_' || id || '\_%%' AND indisvalid
       ),
       (SELECT reltuples::float8 FROM pg_class WHERE oid = 'passages'::regclass)
FROM embedding_models WHERE name = %(space)s AND dimensions = %(dimensions)s::integer;

-- name: nearest
SELECT collection << 32 | position FROM {rows} AND model = {model}
ORDER BY embedding{cast} <#> %(vector)b::halfvec{size}
LIMIT %(limit)s;

-- name: prefer_hnsw
SELECT prefer_hnsw(%(ef_search)s::integer);

-- name: hnsw_indexes
SELECT relname::text, indisvalid FROM pg_index JOIN pg_class ON oid = indexrelid
WHERE indrelid = 'passages'::regclass AND relname LIKE 'hnsw\_%';

-- name: hnsw_is_building
SELECT FROM pg_stat_progress_create_index
WHERE datname = current_database() AND relid = 'passages'::regclass;

-- name: largest_tenant
SELECT coalesce(max(size), 0) FROM (
    SELECT sum(passages) AS size FROM collections GROUP BY tenant
) AS tenants;

-- name: create_hnsw
CREATE INDEX CONCURRENTLY {name} ON passages
USING hnsw ((embedding::halfvec({dimensions})) halfvec_ip_ops)
WITH (m = {m}, ef_construction = {ef_construction})
WHERE model = {model};

-- name: drop_collections
WITH no_postings AS (
    DELETE FROM postings WHERE IN_SCOPE AND collection = ANY(%(collections)s::bigint[])
), no_passages AS (
    DELETE FROM passages WHERE IN_SCOPE AND collection = ANY(%(collections)s::bigint[])
)
DELETE FROM collections WHERE IN_SCOPE AND id = ANY(%(collections)s::bigint[]);

-- name: write_of
SELECT greatest(
    (SELECT max(base) FROM postings WHERE collection = %(collection)s AND base <= %(position)s),
    (SELECT max(base) FROM posting_buckets
     WHERE collection = %(collection)s AND base <= %(position)s)
);

-- name: take_postings
-- From the write that added each document, the rows that have the bytes of its shift anywhere.
WITH writes AS (
    SELECT start, array_agg(substr(int4send(position - start), 3)) AS shifts
    FROM unnest(%(positions)s::integer[]) AS position, LATERAL (
        SELECT greatest(
            (SELECT max(base) FROM postings WHERE collection = %(collection)s AND base <= position),
            (SELECT max(base) FROM posting_buckets
             WHERE collection = %(collection)s AND base <= position)
        ) AS start OFFSET 0
    ) AS latest
    GROUP BY start
), own AS (
    DELETE FROM postings USING writes
    WHERE IN_SCOPE AND collection = %(collection)s AND base = ANY(array(SELECT start FROM writes))
      AND base = start AND EXISTS (SELECT FROM unnest(shifts) s WHERE position(s IN entries) > 0)
    RETURNING base, term, NULL::bytea, entries
), shared AS (
    DELETE FROM posting_buckets USING writes
    WHERE IN_SCOPE AND collection = %(collection)s AND base = ANY(array(SELECT start FROM writes))
      AND base = start AND EXISTS (SELECT FROM unnest(shifts) s WHERE position(s IN entries) > 0)
    RETURNING base, NULL::text, terms, entries
)
SELECT * FROM own UNION ALL SELECT * FROM shared;

-- name: remove
WITH subject AS (
    SELECT %(tenant)s::text AS tenant, %(collection)s::bigint AS collection, 0 AS base
),
{postings},
gone AS (
    DELETE FROM passages
    WHERE IN_SCOPE AND collection = %(collection)s
      AND position = ANY(%(positions)s::integer[])
    RETURNING 1
), marked AS (
    UPDATE embedding_marks SET passages = greatest(passages - (SELECT count(*) FROM gone), 0)
    WHERE IN_SCOPE AND collection = %(collection)s
)
UPDATE collections SET
    passages = passages - (SELECT count(*) FROM gone),
    terms = terms - %(terms)s::bigint,
    speakers = array(
        SELECT name FROM unnest(speakers) AS name WHERE EXISTS (
            SELECT FROM passages
            WHERE collection = %(collection)s AND speaker = name
              AND position <> ALL(%(positions)s::integer[])
        )
    )
WHERE IN_SCOPE AND id = %(collection)s;

-- name: forget_prefixes
-- A space whose name ends in +N has vectors that include the N documents before their own.
WITH tainted AS (
    UPDATE passages SET model = NULL, embedding = NULL
    FROM unnest(%(positions)s::integer[]) AS gone
    WHERE IN_SCOPE AND collection = %(collection)s
      AND position BETWEEN gone AND gone + %(reach)s::integer
      AND model IN (SELECT id FROM embedding_models WHERE name ~ '\+\d+$')
    RETURNING position
)
UPDATE embedding_marks
SET position = least(position, (SELECT min(position) FROM tainted)), part = -1, passages = 0
WHERE IN_SCOPE AND collection = %(collection)s AND EXISTS (SELECT FROM tainted);

-- name: speech_fit
SELECT fit FROM speech_fits WHERE name = %(name)s;

-- name: add_speech_fit
INSERT INTO speech_fits VALUES (%(name)s, %(fit)s) ON CONFLICT DO NOTHING;
