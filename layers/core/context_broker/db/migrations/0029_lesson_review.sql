-- An admin's review of what was learnt from one user, and how a trace comes by its outcomes.

ALTER TABLE guidance ADD COLUMN review text CHECK (review IN ('approved', 'rejected'));

-- The shared trace on which this one holds a user's own reports.
ALTER TABLE traces ADD COLUMN copy_of uuid;
CREATE INDEX traces_by_original ON traces (tenant, copy_of) WHERE copy_of IS NOT NULL;
-- When it last had an outcome or a repeat.
ALTER TABLE traces ADD COLUMN reported_at timestamptz;
-- The number of a captured turn's last message, until the user's answer to it has been read.
ALTER TABLE traces ADD COLUMN awaits_after integer;

-- What was shared without approval goes back to its user, and waits for it.
UPDATE guidance g SET user_id = t.user_id FROM traces t
WHERE t.tenant = g.tenant AND t.id = g.trace_id AND g.user_id IS NULL AND t.user_id IS NOT NULL;
