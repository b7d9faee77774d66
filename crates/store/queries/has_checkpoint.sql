SELECT id FROM checkpoints
WHERE id = $1;
