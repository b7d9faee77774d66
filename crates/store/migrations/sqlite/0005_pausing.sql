ALTER TABLE sessions ADD COLUMN is_paused INTEGER NOT NULL DEFAULT 0;

-- A session or a kernel whose machine is on its node's disk.
-- The content is JSON, and has the key of the machine's file.
CREATE TABLE sleepers (
    id TEXT PRIMARY KEY,
    tenant TEXT NOT NULL,
    node TEXT NOT NULL,
    sealed BLOB NOT NULL
);
