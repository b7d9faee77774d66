SELECT id FROM sessions
WHERE ended_at IS NULL;
