INSERT INTO events (session_id, tenant, node, happened_at, body)
SELECT
    id,
    tenant,
    node,
    $2 AS happened_at,
    $3 AS body
FROM sessions
WHERE id = $1;
