-- One row for each version. The content is Playwright's storageState.
CREATE TABLE profiles (
    tenant TEXT NOT NULL,
    profile_name TEXT NOT NULL,
    revision INTEGER NOT NULL,
    node TEXT NOT NULL,
    saved_at INTEGER NOT NULL,
    session_id TEXT,
    bytes INTEGER NOT NULL,
    sealed BLOB NOT NULL,
    PRIMARY KEY (tenant, profile_name, revision)
);

-- Its files are in a folder that has its id. They count in its bytes.
CREATE TABLE checkpoints (
    id TEXT PRIMARY KEY,
    tenant TEXT NOT NULL,
    node TEXT NOT NULL,
    session_id TEXT NOT NULL,
    title TEXT NOT NULL,
    created_at INTEGER NOT NULL,
    bytes INTEGER NOT NULL,
    sealed BLOB NOT NULL
);

CREATE INDEX checkpoints_by_tenant ON checkpoints (tenant, created_at);
CREATE INDEX checkpoints_by_age ON checkpoints (created_at);
