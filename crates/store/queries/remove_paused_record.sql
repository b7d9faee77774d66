DELETE FROM sleepers
WHERE id = $1;
