SELECT
    id,
    tenant
FROM sessions
WHERE ended_at IS NULL;
