INSERT INTO used_routes (session_id, route)
SELECT
    id,
    $2 AS route
FROM sessions
WHERE id = $1
ON CONFLICT DO NOTHING;
