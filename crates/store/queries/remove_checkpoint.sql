DELETE FROM checkpoints
WHERE tenant = $1 AND id = $2;
