UPDATE sessions
SET facts = $2
WHERE id = $1;
