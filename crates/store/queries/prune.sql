DELETE FROM sessions
WHERE seq IN (
    SELECT expired.seq FROM sessions AS expired
    WHERE expired.ended_at < ?1
    LIMIT 100
);
