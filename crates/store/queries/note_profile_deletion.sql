INSERT INTO profile_deletions (session_id)
SELECT id FROM sessions
WHERE tenant = $1 AND ended_at IS NULL AND json_extract(facts, '$.profile') = $2
ON CONFLICT DO NOTHING;
