SELECT DISTINCT node FROM sessions
WHERE tenant = $1 AND profile_name = $2 AND ended_at IS NULL;
