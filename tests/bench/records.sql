-- Fills the audit log with records of a usual size, and picks some to look up.
PRAGMA cache_size = -1000000;

WITH RECURSIVE counter (n) AS (
    SELECT 1
    UNION ALL
    SELECT n + 1 FROM counter
    WHERE n < @count
)

INSERT INTO audit (record)
SELECT json_object(
    'tenant', 'default',
    'node', 'bench',
    'seq', n,
    'type', 'action',
    'actor', 'admin',
    'time', strftime('%Y-%m-%dT%H:%M:%fZ'),
    'session_id', printf('ses_%020x', n / 50),
    'request_id', 'req_' || lower(hex(randomblob(8))),
    'payload_sha256', lower(hex(randomblob(32))),
    'previous', lower(hex(randomblob(32))),
    'hash', lower(hex(randomblob(32)))
) AS record
FROM counter;

SELECT payload_sha256 FROM audit
ORDER BY random()
LIMIT 3000;
