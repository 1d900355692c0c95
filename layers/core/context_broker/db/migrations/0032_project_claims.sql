-- Which project a user's repository is. A mark is a digest of its remote, or of its place on a disk.

CREATE TABLE project_claims (
    tenant text COLLATE "C" NOT NULL REFERENCES tenants,
    user_id text,
    mark text NOT NULL,
    project text NOT NULL,
    UNIQUE NULLS NOT DISTINCT (tenant, user_id, mark)
);
