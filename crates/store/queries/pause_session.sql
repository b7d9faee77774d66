UPDATE sessions
SET is_paused = $2
WHERE id = $1;
