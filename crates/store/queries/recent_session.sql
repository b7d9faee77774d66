SELECT id FROM sessions
WHERE id = $1 AND (ended_at IS NULL OR ended_at >= $2);
