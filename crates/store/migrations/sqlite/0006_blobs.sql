-- The files in blob storage. One without an owner is being uploaded, or is to be deleted.
CREATE TABLE blobs (
    object_key TEXT PRIMARY KEY,
    kind TEXT NOT NULL,
    owner_id TEXT,
    file_path TEXT NOT NULL,
    bytes INTEGER NOT NULL,
    stored_at INTEGER NOT NULL
);

CREATE INDEX blobs_by_owner ON blobs (owner_id, kind);
CREATE INDEX blobs_by_age ON blobs (kind, stored_at);
