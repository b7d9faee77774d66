-- Copies the last session many times over, with its events, audit records and payloads.
CREATE TEMPORARY TABLE copies AS
SELECT
    latest.id AS original,
    'ses_' || left(md5(number::TEXT), 28) AS id,
    number
FROM generate_series(1, :count) AS number
CROSS JOIN (SELECT id FROM sessions ORDER BY seq DESC LIMIT 1) AS latest;

INSERT INTO sessions (id, tenant, node, created_at, facts, ended_at, end_reason, end_detail)
SELECT copies.id, tenant, node, created_at, facts, ended_at, end_reason, end_detail
FROM copies INNER JOIN sessions ON copies.original = sessions.id;

INSERT INTO events (session_id, tenant, node, happened_at, body)
SELECT copies.id, tenant, node, happened_at, body
FROM copies INNER JOIN events ON copies.original = events.session_id;

CREATE TEMPORARY TABLE records AS
SELECT
    nextval(pg_get_serial_sequence('audit', 'id')) AS id,
    (record::JSONB || jsonb_build_object(
        'node', 'past',
        'seq', number * 1000::BIGINT + seq,
        'session_id', copies.id,
        'request_id', 'req_' || left(md5(copies.id || seq), 16),
        'hash', encode(sha256((copies.id || seq)::BYTEA), 'hex')
    ))::TEXT AS record,
    sealed
FROM copies
INNER JOIN audit ON copies.original = audit.session_id
LEFT JOIN payloads ON audit.id = payloads.id;

INSERT INTO audit (id, record) SELECT id, record FROM records;
INSERT INTO payloads (id, sealed) SELECT id, sealed FROM records WHERE sealed IS NOT NULL;
DROP TABLE copies, records;
ANALYZE;
