-- What a quoted sentence is about, and each embedder's fit to the examples of speech.

-- See knowledge/matters.py. Null for a statement whose triple says what it is about.
ALTER TABLE statements ADD COLUMN matters text[];
ALTER TABLE facts ADD COLUMN matters text[];

-- See search/speech.py.
CREATE TABLE speech_fits (
    name text COLLATE "C" PRIMARY KEY,
    fit bytea NOT NULL
);
