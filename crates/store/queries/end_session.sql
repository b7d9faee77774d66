UPDATE sessions
SET ended_at = $2, end_reason = $3, end_detail = $4
WHERE id = $1 AND ended_at IS NULL;
