-- Spaces, and documents. A space's own rows have `space:NAME` as their user.

CREATE TABLE spaces (
    tenant text COLLATE "C" NOT NULL REFERENCES tenants,
    id uuid NOT NULL DEFAULT gen_random_uuid(),
    name text COLLATE "C" NOT NULL,
    members text[] COLLATE "C" NOT NULL,
    writers text[] COLLATE "C" NOT NULL,
    created_at timestamptz NOT NULL DEFAULT now(),
    updated_at timestamptz NOT NULL DEFAULT now(),
    PRIMARY KEY (tenant, name)
);

-- The collection that holds all of one owner's passages.
CREATE TABLE libraries (
    tenant text COLLATE "C" NOT NULL REFERENCES tenants,
    user_id text COLLATE "C" NOT NULL,
    collection bigint NOT NULL,
    PRIMARY KEY (tenant, user_id),
    UNIQUE (tenant, collection)
);

CREATE TABLE documents (
    tenant text COLLATE "C" NOT NULL,
    id uuid NOT NULL,
    user_id text COLLATE "C" NOT NULL,
    project text,
    name text COLLATE "C" NOT NULL,
    format text NOT NULL,
    -- Of what was sent, which is not kept.
    sha256 text NOT NULL,
    pages integer,
    passages integer NOT NULL,
    metadata jsonb NOT NULL,
    created_at timestamptz NOT NULL DEFAULT now(),
    updated_at timestamptz NOT NULL DEFAULT now(),
    PRIMARY KEY (tenant, id),
    UNIQUE (tenant, user_id, name),
    FOREIGN KEY (tenant, user_id) REFERENCES libraries
);

CREATE TABLE document_passages (
    tenant text COLLATE "C" NOT NULL,
    document_id uuid NOT NULL,
    -- Its place in the document, from 0, and in the search index.
    number integer NOT NULL,
    collection bigint NOT NULL,
    position integer NOT NULL,
    heading text NOT NULL,
    page integer,
    content text NOT NULL,
    PRIMARY KEY (tenant, document_id, number),
    UNIQUE (tenant, collection, position),
    FOREIGN KEY (tenant, document_id) REFERENCES documents ON DELETE CASCADE
);
