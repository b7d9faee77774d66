DELETE FROM checkpoints
WHERE id IN (
    SELECT id FROM checkpoints
    WHERE created_at < $1
    LIMIT 10
);
