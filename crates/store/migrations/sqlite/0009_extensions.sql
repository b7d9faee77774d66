-- The browser extensions that tenants have uploaded, each as a ZIP archive.
CREATE TABLE extensions (
    id TEXT PRIMARY KEY,
    tenant TEXT NOT NULL,
    file_name TEXT NOT NULL,
    created_at INTEGER NOT NULL,
    bytes INTEGER NOT NULL,
    sealed BLOB NOT NULL
);

CREATE INDEX extensions_by_tenant ON extensions (tenant);
