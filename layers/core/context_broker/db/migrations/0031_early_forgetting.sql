-- The last turn whose request to forget was carried out before extraction reached it.
ALTER TABLE extraction_marks ADD COLUMN obeyed_through integer NOT NULL DEFAULT 0;
