SELECT
    id,
    title,
    session_id,
    created_at,
    bytes
FROM checkpoints
WHERE tenant = $1 AND session_id = coalesce($2, session_id)
ORDER BY created_at DESC;
