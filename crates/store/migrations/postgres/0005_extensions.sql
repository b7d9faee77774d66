-- The browser extensions that tenants have uploaded, each as a ZIP archive.
CREATE TABLE extensions (
    id TEXT PRIMARY KEY,
    tenant TEXT NOT NULL,
    file_name TEXT NOT NULL,
    created_at BIGINT NOT NULL,
    bytes BIGINT NOT NULL,
    sealed BYTEA NOT NULL
);

CREATE INDEX extensions_by_tenant ON extensions (tenant);

CREATE TRIGGER fence BEFORE INSERT OR UPDATE OR DELETE ON extensions
FOR EACH STATEMENT EXECUTE FUNCTION fence();
