-- API keys. The administrator's is not among them.
CREATE TABLE api_keys (
    id TEXT PRIMARY KEY,
    tenant TEXT NOT NULL,
    node TEXT NOT NULL,
    key_sha256 TEXT NOT NULL UNIQUE,
    -- JSON: the key as the API shows it.
    description TEXT NOT NULL
);

-- The keys that encrypt stored data, each encrypted with a master key.
CREATE TABLE data_keys (
    id INTEGER PRIMARY KEY,
    sealed BLOB NOT NULL
);

CREATE TABLE secrets (
    tenant TEXT NOT NULL,
    secret_name TEXT NOT NULL,
    node TEXT NOT NULL,
    -- JSON: where it may go. The value decrypts only beside this very text.
    binding TEXT NOT NULL, -- noqa: L029
    sealed BLOB NOT NULL,
    PRIMARY KEY (tenant, secret_name)
);

-- The linter cannot parse generated columns or partial indexes.
-- noqa: disable=PRS,L003
-- The columns follow from the record, so that none can be changed to hide it.
CREATE TABLE audit (
    id INTEGER PRIMARY KEY,
    record TEXT NOT NULL,
    tenant TEXT GENERATED ALWAYS AS (json_extract(record, '$.tenant')),
    node TEXT GENERATED ALWAYS AS (json_extract(record, '$.node')),
    seq INTEGER GENERATED ALWAYS AS (json_extract(record, '$.seq')),
    hash TEXT GENERATED ALWAYS AS (json_extract(record, '$.hash')),
    -- RFC 3339 in UTC with milliseconds, which sorts as text.
    happened_at TEXT GENERATED ALWAYS AS (json_extract(record, '$.time')),
    kind TEXT GENERATED ALWAYS AS (json_extract(record, '$.type')),
    actor TEXT GENERATED ALWAYS AS (json_extract(record, '$.actor')),
    session_id TEXT GENERATED ALWAYS AS (json_extract(record, '$.session_id')),
    run_id TEXT GENERATED ALWAYS AS (json_extract(record, '$.run_id')),
    kernel_id TEXT GENERATED ALWAYS AS (json_extract(record, '$.kernel_id')),
    request_id TEXT GENERATED ALWAYS AS (json_extract(record, '$.request_id')),
    payload_sha256 TEXT GENERATED ALWAYS AS (json_extract(record, '$.payload_sha256'))
);

CREATE UNIQUE INDEX audit_by_place ON audit (tenant, node, seq);
CREATE INDEX audit_by_tenant ON audit (tenant);
CREATE INDEX audit_by_hash ON audit (hash);
CREATE INDEX audit_by_kind ON audit (tenant, kind);
CREATE INDEX audit_by_request ON audit (request_id);
CREATE INDEX audit_by_session ON audit (session_id)
WHERE session_id IS NOT NULL;
CREATE INDEX audit_by_run ON audit (run_id) WHERE run_id IS NOT NULL;
CREATE INDEX audit_by_kernel ON audit (kernel_id) WHERE kernel_id IS NOT NULL;
CREATE INDEX audit_by_payload ON audit (payload_sha256)
WHERE payload_sha256 IS NOT NULL;

CREATE TABLE payloads (
    id INTEGER PRIMARY KEY REFERENCES audit (id) ON DELETE CASCADE,
    sealed BLOB NOT NULL
);
