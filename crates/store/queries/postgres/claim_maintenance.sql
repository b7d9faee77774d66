UPDATE chores
SET done_at = now()
WHERE done_at < now() - $1 * INTERVAL '1 millisecond';
