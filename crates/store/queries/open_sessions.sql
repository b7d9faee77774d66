SELECT
    id,
    tenant
FROM sessions
WHERE ended_at IS NULL AND ($1 IS NULL OR node = $1);
