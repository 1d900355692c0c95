-- A visitor's id may be used again, so only work that began before the merge is the account's.
ALTER TABLE former_ids ADD COLUMN merged_at timestamptz NOT NULL DEFAULT now();
CREATE INDEX former_ids_by_former_id ON former_ids (tenant, former_id);
