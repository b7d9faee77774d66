SELECT 1 FROM checkpoints
WHERE id = ?1;
