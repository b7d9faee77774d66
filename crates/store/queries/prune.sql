DELETE FROM sessions
WHERE seq IN (
    SELECT seq FROM sessions
    WHERE ended_at < $1
    LIMIT 100
);
